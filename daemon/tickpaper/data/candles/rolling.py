"""Sums that use no later row, so that a longer file changes no earlier one."""

import numpy as np

from tickpaper.arrays import Array


def recent_sums(values: Array, window: int) -> Array:
    """At each row, the sum of the last `window` values, its own included."""
    sums: Array = np.cumsum(values, dtype=float)
    sums[window:] = sums[window:] - sums[:-window]
    return sums
