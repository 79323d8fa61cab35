"""`train gbm`. LightGBM is imported only when a model is fitted."""

from typing import TYPE_CHECKING

from tickpaper.training import TableTrainer
from tickpaper_strategies.gbm.params import GbmParams

if TYPE_CHECKING:
    import pandas as pd


class GbmTrainer(TableTrainer):
    """Fits a regressor of the return, or a classifier of its direction."""

    Params = GbmParams
    requires = ("lightgbm", "onnx", "onnxmltools")
    kind = "gbm"

    def fit(self, table: "pd.DataFrame", params: GbmParams) -> bytes:
        from tickpaper_strategies.gbm.boosting import boost, to_onnx

        return to_onnx(*boost(table, params))


TRAINER = GbmTrainer()
