"""Fewer points for a chart, with no peak or trough lost."""

import numpy as np
from numpy.typing import NDArray

from tickpaper.kernels import kernel
from tickpaper.report.records import Floats, Times


def extremes(times: Times, values: Floats, stretches: int) -> Times:
    """The first and the last row, and those of the lowest and highest value in each stretch of time."""
    if len(times) <= 2 * stretches:
        return np.arange(len(times))
    inner = times[0] + (times[-1] - times[0]) // stretches * np.arange(1, stretches)
    edges = np.concatenate([[0], np.searchsorted(times, inner), [len(times)]])
    return np.flatnonzero(_are_extremes(np.ascontiguousarray(values), edges))


@kernel
def _are_extremes(values: Floats, edges: Times) -> NDArray[np.bool_]:
    chosen = np.zeros(len(values), np.bool_)
    chosen[0] = chosen[-1] = True
    for stretch in range(len(edges) - 1):
        lowest = highest = edges[stretch]
        if lowest < edges[stretch + 1]:
            low = high = values[lowest]
            for row in range(edges[stretch], edges[stretch + 1]):
                if values[row] < low:
                    lowest, low = row, values[row]
                elif values[row] > high:
                    highest, high = row, values[row]
            chosen[lowest] = chosen[highest] = True
    return chosen
