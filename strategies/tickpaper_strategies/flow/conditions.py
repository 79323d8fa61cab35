"""What the next return is conditioned on: recent returns, recent ranges, and the clock.

A bar enters as a move, its log return and log true range. A sampled path can then go on from sampled moves.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tickpaper import Array, kernel

CONDITIONS_VERSION = 1
MOVES = 168
WARM_UP_BARS = MOVES + 1
RETURN_SPANS = (1, 5, 10, 20)
HALF_LIVES = (0.5, 2, 6, 24, 96)
UNIT_HALF_LIFE = 24
HARMONICS = (1, 2, 3, 4)
LEAST_UNIT = 1e-6
STILL = 0.02  # of the unit, added before a log is taken

CONDITION_NAMES = (
    "log_unit",
    *(f"return_{span}" for span in RETURN_SPANS),
    *(f"log_{what}_{life:g}" for life in HALF_LIVES for what in ("move", "range")),
    "log_range_at_this_time",
    *(f"day_{wave}_{harmonic}" for harmonic in HARMONICS for wave in ("sin", "cos")),
    "saturday",
    "sunday",
)

_DAY_NS = 86_400 * 10**9
_WIDTH, _UNIT = len(CONDITION_NAMES), HALF_LIVES.index(UNIT_HALF_LIFE)
_AGES = np.arange(MOVES)[::-1]
# Oldest first. The last column picks the bars a multiple of 24 before the next one.
_WEIGHTS = np.column_stack([*(0.5 ** (_AGES / life) for life in HALF_LIVES), _AGES % 24 == 23])
_WEIGHTS /= _WEIGHTS.sum(0)


def moves_of(bars: Array) -> Array:
    """Two rows, returns and ranges, with a column for each bar after the first."""
    before, bars = bars["close"][:-1], bars[1:]
    return np.log(
        [bars["close"] / before, np.maximum(bars["high"], before) / np.minimum(bars["low"], before)]
    )


@kernel
def _fill(returns: Array, ranges: Array, close_ns: Array, out: Array) -> None:
    moved, ranged = np.empty(_WEIGHTS.shape[1]), np.empty(_WEIGHTS.shape[1])
    for row in range(len(out)):
        moved[:] = ranged[:] = 0.0
        for at in range(MOVES):
            for average in range(_WEIGHTS.shape[1]):
                moved[average] += _WEIGHTS[at, average] * abs(returns[row, at])
                ranged[average] += _WEIGHTS[at, average] * ranges[row, at]
        unit = max(ranged[_UNIT], LEAST_UNIT)
        out[row, 0], column = np.log(unit), 1
        for span in RETURN_SPANS:
            out[row, column] = returns[row, MOVES - span :].sum() / unit
            column += 1
        for average in range(len(HALF_LIVES)):
            out[row, column] = np.log(moved[average] / unit + STILL)
            out[row, column + 1] = np.log(ranged[average] / unit + STILL)
            column += 2
        out[row, column] = np.log(ranged[-1] / unit + STILL)
        day, time_ns = divmod(close_ns[row], _DAY_NS)
        for harmonic in HARMONICS:
            angle = 2 * np.pi * harmonic * (time_ns / _DAY_NS)
            out[row, column + 1], out[row, column + 2] = np.sin(angle), np.cos(angle)
            column += 2
        out[row, -2], out[row, -1] = day % 7 == 2, day % 7 == 3  # day 0 was a Thursday


def conditions_of(windows: Array, close_ns: Array) -> Array:
    """`windows` is [2, rows, MOVES], and `close_ns` is when each row's last bar closed."""
    out = np.empty((len(close_ns), _WIDTH))
    _fill(windows[0], windows[1], close_ns, out)
    return out


def condition_table(moves: Array, close_ns: Array) -> Array:
    """A row for each bar from the end of the warm-up on. `close_ns` is of all the bars."""
    return conditions_of(sliding_window_view(moves, MOVES, axis=1), close_ns[MOVES:])
