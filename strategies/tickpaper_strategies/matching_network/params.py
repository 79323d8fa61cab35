"""The keys of `train matching_network --set`."""

from typing import Annotated

from msgspec import Meta

from tickpaper.training import TrainParams
from tickpaper_strategies.matching_network.design import MOST_SUPPORTS, Embedding, Head, Shape, View
from tickpaper_strategies.matching_network.patterns import CLASSES

# With every feature of prices and volume, the network overfits sooner and validates worse.
FEATURES = (
    *("atr", "resistance_distance", "support_distance", "return_1", "return_5", "return_20", "bar_range"),
    *("bar_body", "relative_volume", "volatility_ratio", "sma_distance_50", "bollinger_width", "rsi"),
    *("rsi_divergence", "macd_histogram", "volume_profile", "stochastic_d"),
)
CONV_WINDOW = 8


class MatchingParams(TrainParams, frozen=True, kw_only=True):
    interval: str | None = None  # by default, that of the candles
    features: tuple[str, ...] = FEATURES
    horizon_bars: Annotated[int, Meta(ge=1, le=1000)] = 8
    embedding: Embedding = "mlp"
    window: Annotated[int, Meta(ge=1, le=128)] | None = None  # bars; by default 1, or CONV_WINDOW
    width: Annotated[int, Meta(ge=2, le=256)] = 16
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    context: bool = True
    context_steps: Annotated[int, Meta(ge=1, le=10)] = 3
    head: Head = "matching"
    ways: Annotated[int, Meta(ge=2, le=len(CLASSES))] = len(CLASSES)
    shots: Annotated[int, Meta(ge=1, le=MOST_SUPPORTS // len(CLASSES))] = 64
    episodes: Annotated[int, Meta(ge=1)] = 100  # in an epoch
    batch_size: Annotated[int, Meta(ge=1, le=8192)] = 320  # queries in an episode
    epochs: Annotated[int, Meta(ge=1)] = 30
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 5e-3

    def __post_init__(self) -> None:
        if "atr" not in self.features or len(set(self.features)) < len(self.features):
            raise ValueError("features must include atr, the unit of price moves, and name none twice")

    @property
    def shape(self) -> Shape:
        context_steps = self.context_steps if self.context else 0
        return Shape(self.embedding, self.width, context_steps, self.head, self.dropout)

    @property
    def view(self) -> View:
        window = self.window or (1 if self.embedding == "mlp" else CONV_WINDOW)
        return View(self.features, window, self.horizon_bars)
