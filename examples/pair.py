"""A pair. In a config: kind = "pair.py:Pair"."""

import numpy as np

import tickpaper


class Pair(tickpaper.Portfolio):
    """Bets that the ratio of ETH to BTC comes back to its average."""

    bars = tickpaper.BarNeed("1h", 72)

    def on_bars(self, bars):
        if "BTCUSDT" not in bars or "ETHUSDT" not in bars:
            return {}
        ratio = np.log(bars["ETHUSDT"]["close"] / bars["BTCUSDT"]["close"])
        score = (ratio[-1] - ratio.mean()) / (ratio.std() or 1)
        if abs(score) > 2:
            return {"ETHUSDT": -np.sign(score), "BTCUSDT": np.sign(score)}
        has_crossed = score * self.positions["ETHUSDT"].qty >= 0
        return {} if has_crossed else None
