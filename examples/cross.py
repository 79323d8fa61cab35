"""A rule on whole columns. In a config: kind = "cross.py:Cross"."""

import numpy as np
import pandas as pd

import tickpaper


class Cross(tickpaper.TableStrategy):
    """Long while the fast average is above the slow one, and short while it is below."""

    class Params(tickpaper.Params, frozen=True):
        fast: int = 50
        slow: int = 200

    def setup(self):
        self.bars = tickpaper.BarNeed("1m", self.params.slow)

    def signals(self, frame):
        gap = frame.close.rolling(self.params.fast).mean() - frame.close.rolling(self.params.slow).mean()
        return pd.DataFrame({"exposure": np.sign(gap), "expires_after_s": 300})
