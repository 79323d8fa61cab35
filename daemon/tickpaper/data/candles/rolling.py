"""Sums that use no later row, so that a longer file changes no earlier one."""

import numpy as np

from tickpaper.arrays import Array


def recent_sums(values: Array, window: int) -> Array:
    """At each row, the sum of the last `window` values, its own included."""
    totals = np.cumsum(values, dtype=float)
    sums: Array = np.empty_like(totals)
    sums[:window] = totals[:window]
    np.subtract(totals[window:], totals[:-window], out=sums[window:])
    return sums
