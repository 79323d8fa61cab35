"""Slow features, in units of each symbol's own volatility so that one model fits them all."""

import numpy as np
import pandas as pd

import tickpaper


class Slow(tickpaper.BarFeatures):
    bars = tickpaper.BarNeed("1d", 31)

    def table(self, frame):
        price = np.log(frame.close)
        volatility = price.diff().rolling(30).std()
        columns = {f"move_{days}": price.diff(days) / volatility / days**0.5 for days in (1, 3, 7, 14, 30)}
        low, high = frame.low.rolling(30).min(), frame.high.rolling(30).max()
        columns["place"] = (frame.close - low) / (high - low)
        columns["volatility"] = volatility
        columns["calm"] = price.diff().rolling(7).std() / volatility
        columns["volume"] = frame.volume.rolling(3).mean() / frame.volume.rolling(30).mean()
        columns["weekday"] = frame.index.dayofweek
        return pd.DataFrame(columns, frame.index)
