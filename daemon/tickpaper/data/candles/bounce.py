"""The spread that candles show, when their prices bounce between bid and ask.

A close at the ask lies above the middle of its own candle, and above the middle of the next. The product of
those two distances averages a quarter of the squared spread. Drift is taken out of each, so that a price
which really turns back, over the length of a candle, is not mistaken for bounce.
"""

import numpy as np

from tickpaper.arrays import Array
from tickpaper.data.candles.rolling import recent_sums

WINDOW = 2_000  # candles
# The wicks of liquid coins look like a small spread, so one counts only if it is both sure and large.
LEAST_STANDARD_ERRORS = 4
LEAST_SHARE_OF_MOVE = 0.4  # of the typical move from close to close


def bounce_spreads(bars: Array) -> Array:
    """As a fraction of the price, known at each candle's open. Zero where no bounce stands out."""
    opens, highs, lows, closes = (np.log(bars[name]) for name in ("open", "high", "low", "close"))
    # Where the quotes' middle was at each end. Without wicks, only the closes beside it tell.
    has_wick = highs - lows > abs(closes - opens)
    middle_at_close = np.where(has_wick, (highs + lows) / 2, np.r_[opens[0], closes[:-1]])
    middle_at_open = np.where(has_wick, highs + lows - closes, closes)
    squares = 4 * (closes - middle_at_close)[:-1] * (closes[:-1] - middle_at_open[1:])
    total, scatter, moves, count = (
        recent_sums(values, WINDOW)
        for values in (squares, squares**2, np.diff(closes) ** 2, np.ones(len(squares)))
    )
    sure = total > LEAST_STANDARD_ERRORS * np.sqrt(scatter.clip(0))
    large = total > LEAST_SHARE_OF_MOVE**2 * moves
    spreads: Array = np.r_[0.0, 0.0, np.sqrt(sure * large * abs(total) / count)][: len(closes)]
    return spreads
