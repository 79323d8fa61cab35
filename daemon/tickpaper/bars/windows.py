"""Ways to give many rows their windows of bars at once, with another past and future around them."""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.bar import BAR, OPTIONAL_COLUMNS, PRICE_COLUMNS

BLANKS = 16
BARS_AT_ONCE = 30_000
LEAST_STRETCH = 64


def rescaled(bars: Array, scale: float) -> Array:
    bars = bars.copy()
    for name in PRICE_COLUMNS + OPTIONAL_COLUMNS:
        bars[name] *= scale
    return bars


def stretches(total: int, rows: Array, count: int) -> Iterator[tuple[int, int]]:
    """The first row and the end of runs of rows that have `count` bars.

    Short ones lead up to these rows, and are much like a live window. A quarter as many long ones cover all.
    """
    for row in rows.tolist():
        yield max(row - max(count // 2, LEAST_STRETCH), count - 1), row + 1
    yield from pairwise(np.unique(np.linspace(count - 1, total, len(rows) // 4 + 3, dtype=int)).tolist())


def spaced_groups(rows: Array, count: int, least: int) -> Iterator[Array]:
    """The rows dealt out in turn, so that each window of `count` bars is far from the next in its group."""
    length = count + BLANKS
    groups = deque(list[int]() for _ in range(max(len(rows) * length // BARS_AT_ONCE, least)))
    for row in np.sort(rows).tolist():
        group = [] if groups[0] and row - groups[0][-1] < length else groups.popleft()
        group.append(row)
        groups.append(group)
    return map(np.array, filter(None, groups))


def windows_apart(bars: Array, rows: Array, count: int) -> tuple[Array, Array]:
    """Each row's window followed by blank bars, all in one array, and where in it each row is."""
    length = count + BLANKS
    places = (rows[:, None] + np.arange(1 - count, 1 + BLANKS)).ravel()
    cells = np.ascontiguousarray(bars).view(float).reshape(len(bars), -1).take(places, axis=0, mode="clip")
    cells.reshape(len(rows), length, -1)[:, count:, 1:] = np.nan
    apart, step_ns = cells.view(BAR).ravel(), bars["open_ns"][1] - bars["open_ns"][0]
    apart["open_ns"][-BLANKS:] = bars["open_ns"][rows[-1]] + step_ns * np.arange(1, 1 + BLANKS)
    return apart, np.arange(len(rows)) * length + count - 1
