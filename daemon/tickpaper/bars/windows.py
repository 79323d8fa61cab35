"""Many windows of bars in one array, each cut off from its past and its future by blank bars."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.bar import BAR

BLANKS = 16
BARS_AT_ONCE = 20_000
LEAST_GROUPS = 30
DECOY_SHARE = 0.25


def spaced_groups(rows: Array, count: int) -> Iterator[Array]:
    """The rows dealt out in turn, so that each window of `count` bars is far from the next in its group."""
    length = count + BLANKS
    groups = deque(list[int]() for _ in range(max(len(rows) * length // BARS_AT_ONCE, LEAST_GROUPS)))
    for row in np.sort(rows).tolist():
        group = [] if groups[0] and row - groups[0][-1] < length else groups.popleft()
        groups.append([*group, row])
    return map(np.array, filter(None, groups))


def windows_apart(bars: Array, rows: Array, count: int) -> tuple[Array, Array]:
    """The bars, and where in them each of these rows is.

    After the last come decoys of wild sizes, which upset any statistic of a whole column.
    """
    length, random = count + BLANKS, np.random.default_rng(rows[0])
    windows = len(rows) * length
    places = (rows[:, None] + np.arange(1 - count, 1 + BLANKS)).ravel()
    places = np.r_[places, np.full(max(int(DECOY_SHARE * windows), BLANKS), rows[-1])]
    cells = np.ascontiguousarray(bars).view(float).reshape(len(bars), -1).take(places, axis=0, mode="clip")
    cells[:windows].reshape(len(rows), length, -1)[:, count:, 1:] = np.nan
    cells[windows:, 1:] *= random.lognormal(random.choice([-3, 3]), 0.5, (len(cells) - windows, 1))
    apart, last = cells.view(BAR).ravel(), windows - BLANKS - 1
    step_ns = bars["open_ns"][1] - bars["open_ns"][0]
    apart["open_ns"][last:] = apart["open_ns"][last] + step_ns * np.arange(len(apart) - last)
    return apart, np.arange(len(rows)) * length + count - 1
