"""A cross-sectional portfolio. In a config: kind = "cross_section.py:Winners"."""

import tickpaper


class Winners(tickpaper.Portfolio):
    """Long the week's best quarter of its symbols, and short the worst."""

    bars = tickpaper.BarNeed("1d", 8)

    def on_bars(self, bars):
        ranked = sorted(bars, key=lambda symbol: bars[symbol]["close"][-1] / bars[symbol]["close"][0])
        count = len(ranked) // 4
        return dict.fromkeys(ranked[:count], -1) | dict.fromkeys(ranked[len(ranked) - count :], 1)
