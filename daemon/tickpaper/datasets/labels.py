"""What the mid did next, and the class of that move."""

import numpy as np

from tickpaper.arrays import Array
from tickpaper.market.features import BPS

CLASSES = ("SELL", "HOLD", "BUY")
SELL, HOLD, BUY = range(3)
NO_LABEL = -1
HOLD_SHARE = 1 / 3


def forward_moves_bps(time_ns: Array, mid: Array, stretch: Array, count: int, horizons_ns: Array) -> Array:
    """For each of the first `count` rows and each horizon, the move to the mid that stood then.

    NaN unless the row's unbroken stretch of book lasts to the horizon.
    """
    moves = np.full((count, len(horizons_ns)), np.nan)
    order = np.argsort(stretch, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(stretch[order])) + 1):
        times, rows = time_ns[members], members[members < count]
        for column, horizon_ns in enumerate(horizons_ns):
            due = time_ns[rows] + horizon_ns
            later = mid[members[np.searchsorted(times, due, "right") - 1]]
            moves[rows, column] = np.where(due <= times[-1], (later / mid[rows] - 1) * BPS, np.nan)
    return moves


def default_threshold_bps(moves_bps: Array) -> float:
    """The size that a third of the moves stay within. It is 0 where the mid mostly stands still."""
    sizes = np.abs(moves_bps[~np.isnan(moves_bps)])
    return float(np.quantile(sizes, HOLD_SHARE)) if len(sizes) else 0.0


def label_moves(moves_bps: Array, threshold_bps: float) -> Array:
    """Positions in CLASSES, or NO_LABEL. A move must exceed the threshold to be more than HOLD."""
    # Two books with the same mid can differ in its last bit, which is no move.
    least = threshold_bps + 1e-9
    return np.select(
        [np.isnan(moves_bps), moves_bps > least, moves_bps < -least], [NO_LABEL, BUY, SELL], HOLD
    )
