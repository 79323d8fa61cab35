"""The keys of `train gbm --set`."""

from typing import Annotated

from msgspec import Meta

from tickpaper.training import TableParams


class GbmParams(TableParams, frozen=True, kw_only=True):
    trees: Annotated[int, Meta(ge=1, le=10_000)] = 300  # at most
    leaves: Annotated[int, Meta(ge=2, le=1024)] = 8
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.05
    min_leaf_share: Annotated[float, Meta(ge=0, lt=0.5)] = 0.01  # of the rows
    feature_share: Annotated[float, Meta(gt=0, le=1)] = 0.7
    validation_share: Annotated[float, Meta(ge=0, lt=1)] = 0.2  # chooses the number of trees; 0 grows all
    threshold_bps: Annotated[float, Meta(ge=0, le=10_000)] | None = None  # of the three classes

    def __post_init__(self) -> None:
        if self.window > 1:
            raise ValueError("trees take one row at a time, so `window` must be 1")
