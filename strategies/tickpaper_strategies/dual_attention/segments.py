"""Piecewise linear regression.

Where a piece ends depends on what follows it, so these are only ever given bars on one side of a forecast.
"""

import numpy as np

from tickpaper import Array, kernel


@kernel
def piece_ends(values: Array, tolerance: float) -> Array:
    """Top-down: a piece is split at the point farthest from its chord, until none is beyond `tolerance`.

    Returns the positions where pieces meet, with the first and the last.
    """
    is_end = np.zeros(len(values), np.bool_)
    is_end[0] = is_end[-1] = True
    start = 0
    while start < len(values) - 1:
        stop = start + 1 + int(is_end[start + 1 :].argmax())
        chord = (values[stop] - values[start]) / (stop - start)
        farthest, most = start, tolerance
        for at in range(start + 1, stop):
            distance = abs(values[at] - values[start] - chord * (at - start))
            if distance > most:
                farthest, most = at, distance
        is_end[farthest] = True
        if farthest == start:
            start = stop
    return np.flatnonzero(is_end)


@kernel
def fitted_slope(values: Array) -> float:
    """By least squares, per step."""
    count, total = len(values), 0.0
    for at in range(count):
        total += (at - (count - 1) / 2) * (values[at] - values[0])
    return 12 * total / (count * (count * count - 1))


@kernel
def coming_trends(log_closes: Array, now: Array, tolerances: Array, bars: int) -> Array:
    """Slope and duration of the first piece of the `bars` after each position in `now`. A target only."""
    trends = np.empty((len(now), 2))
    for row in range(len(now)):
        ahead = log_closes[now[row] : now[row] + bars + 1]
        duration = piece_ends(ahead, tolerances[row])[1]
        trends[row, 0], trends[row, 1] = fitted_slope(ahead[: duration + 1]), duration
    return trends
