"""Fewer points for a chart, with no peak or trough lost."""

from itertools import pairwise

import numpy as np

from tickpaper.report.records import Floats, Times


def extremes(times: Times, values: Floats, stretches: int) -> Times:
    """The first and the last row, and those of the lowest and highest value in each stretch of time."""
    if len(times) <= 2 * stretches:
        return np.arange(len(times))
    inner = times[0] + (times[-1] - times[0]) // stretches * np.arange(1, stretches)
    edges = np.unique([0, *np.searchsorted(times, inner), len(times)]).tolist()
    rows = [0, len(times) - 1]
    for start, end in pairwise(edges):
        rows += start + int(values[start:end].argmin()), start + int(values[start:end].argmax())
    return np.unique(rows)
