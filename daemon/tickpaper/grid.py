"""The moments at which a report samples a stretch of time. Retention keeps what is read at them."""

import numpy as np
from numpy.typing import NDArray

from tickpaper.units import MILLISECOND, SECOND

MAX_STEPS = 50_000
# Each divides the next, so that periodic returns fall on the grid, and a coarser grid on a finer one.
STEPS_NS = (250 * MILLISECOND, *(s * SECOND for s in (1, 5, 15, 60, 300, 900, 3600, 21_600, 86_400)))
ADVERSE_AFTER_NS = 5 * SECOND  # when a quote's fill is judged; one of the markouts' horizons

MID = np.dtype([("time", "<i8"), ("mid", "<f8")])  # a point of a `MidsRow`
Times = NDArray[np.int64]


def step_for(length_ns: int) -> int:
    return next((step for step in STEPS_NS if length_ns <= step * MAX_STEPS), STEPS_NS[-1])


def grid_of(start_ns: int, end_ns: int, step_ns: int) -> Times:
    inside = np.arange((start_ns + 1) // step_ns + 1, -(-end_ns // step_ns)) * step_ns
    return np.concatenate([[start_ns], inside, [end_ns]])


def inside_steps(grid: Times) -> Times:
    """A moment in each step at which to sample what was held through it.

    Not its ends nor its middle, since these fall on candles' closes, between an exit and the next entry.
    """
    moments: Times = grid[:-1] + np.diff(grid) * 4 // 7
    return moments
