"""The three distances that the paper compares with. Each gives a [windows, templates] table."""

import numpy as np

from tickpaper import Array, kernel
from tickpaper_strategies.hopfield_patterns.representations import pips

AMPLITUDE_WEIGHT = 0.5


def euclidean(windows: Array, ideals: Array) -> Array:
    return np.asarray(np.linalg.norm(windows[:, None] - ideals, axis=-1))


@kernel
def dtw(windows: Array, ideals: Array) -> Array:
    """Dynamic time warping with no band: the least sum of absolute differences along a path."""
    distances = np.empty((len(windows), len(ideals)))
    points = np.ascontiguousarray(ideals.T)  # all templates advance together, which the CPU does in parallel
    above, costs = np.empty((len(points) + 1, len(ideals))), np.empty((len(points) + 1, len(ideals)))
    for row in range(len(windows)):
        costs[:] = np.inf
        costs[0] = 0.0
        for value in windows[row]:
            above, costs = costs, above
            costs[0] = np.inf
            for at in range(len(points)):
                for ideal in range(len(ideals)):
                    cheapest = min(above[at, ideal], above[at + 1, ideal], costs[at, ideal])
                    costs[at + 1, ideal] = cheapest + abs(value - points[at, ideal])
        distances[row] = costs[-1]
    return distances


def pip_distance(windows: Array, times: Array, heights: Array) -> Array:
    """PIP-VD: how far the important points lie from each template's, in height and in time.

    Time is a share of the window.
    """
    found_times, found_heights = pips(windows)
    amplitude = np.sqrt(((found_heights[:, None] - heights) ** 2).mean(axis=-1))
    lags = (found_times[:, None] - times)[..., 1:] / (windows.shape[1] - 1)
    return np.asarray(
        AMPLITUDE_WEIGHT * amplitude + (1 - AMPLITUDE_WEIGHT) * np.sqrt((lags**2).mean(axis=-1))
    )
