"""Many guesses at who stands where in one queue, each consistent with all that the feed has shown.

A guess is a row of lots, front first. A lot is what one book message added, so it may hold several orders.
Additions go to the back and prints take from the front, alike in every guess. The guesses part where the feed
is silent: each gives a cancel to a lot of its own, so that together they spread as the odds do.

Time is counted in changes of the level, not seconds, so that the same odds suit slow markets and fast ones.
"""

from functools import cache

import numpy as np

from tickpaper.arrays import Array
from tickpaper.kernels import bind, kernel

GUESSES = 31  # A prime: see `_draw`. 101 are no more accurate.
LOTS = 10
SIZE, BORN = range(2)
SHOWN_AT_JOIN, UNSEEN_AT_JOIN, FIRST_BEHIND = range(3)  # The paper order stands after the first two lots.
DUST = 1e-9  # Relative: sizes closer than this differ only by float rounding.

# Chosen on the first halves of the sets in benchmarks/fill_fidelity.py.
AGE_AT_JOIN = 10.0  # Of the orders already there, before allowing for their number.
ODDS_OF_PART = 0.5  # That a cancel is a given order of a larger lot, against a lot of just its size.
ODDS_OF_SEVERAL = 0.1  # That a smaller lot left together with others.
SAME_BURST = 0.6  # The chance that orders which came in the same interval as ours are mingled with it.


def new_guesses(ahead: float, ordinary_size: float) -> bytearray:
    """Nobody is behind yet. Each order took a change to add, so a long queue's orders are older."""
    orders = ahead / ordinary_size if ordinary_size else 0.0
    row = np.zeros((LOTS, 2))
    row[SHOWN_AT_JOIN] = ahead, -AGE_AT_JOIN - orders / 2
    return bytearray(row.data) * GUESSES


@kernel
def _rows(guesses: bytearray) -> Array:
    return np.frombuffer(guesses, np.float64).reshape((GUESSES, LOTS, 2))


@kernel
def _ahead(rows: Array, guess: int) -> float:
    ahead: float = rows[guess, SHOWN_AT_JOIN, SIZE] + rows[guess, UNSEEN_AT_JOIN, SIZE]
    return ahead


@kernel
def _median_ahead(rows: Array) -> float:
    median = np.inf
    for guess in range(GUESSES):
        ahead, no_larger = _ahead(rows, guess), 0
        if ahead < median:
            for other in range(GUESSES):
                no_larger += _ahead(rows, other) <= ahead
            if 2 * no_larger > GUESSES:
                median = ahead
    return median


@kernel
def _draw(guess: int, now: int) -> float:
    """Evenly spaced numbers between 0 and 1, dealt to the guesses in another order each time."""
    stride = 1 + 7 * now % (GUESSES - 1)
    return ((guess * stride + 11 * now) % GUESSES + 0.5) / GUESSES


@kernel
def _append(row: Array, size: float, now: int) -> None:
    free = LOTS - 1
    while free > FIRST_BEHIND and row[free, SIZE] > 0:
        free -= 1
    if row[free, SIZE] > 0:  # The row is full, so the two oldest lots behind become one.
        row[free, SIZE] += row[free + 1, SIZE]
        row[free, BORN] += (row[free + 1, BORN] - row[free, BORN]) * row[free + 1, SIZE] / row[free, SIZE]
        free += 1
    for lot in range(free, LOTS - 1):
        row[lot, SIZE], row[lot, BORN] = row[lot + 1, SIZE], row[lot + 1, BORN]
    row[-1, SIZE], row[-1, BORN] = size, now


@kernel
def _take(row: Array, lot: int, size: float, dust: float) -> float:
    """Returns what the lot was too small to give."""
    held: float = row[lot, SIZE]
    row[lot, SIZE] = held - size if held - size > dust else 0.0
    return size - held if size - held > dust else 0.0


@kernel
def _fit(held: float, cancelled: float, ordinary_size: float, dust: float) -> float:
    """How well a cancel's size suits a lot's. A match says more, the rarer the size."""
    if held > cancelled + dust:
        return ODDS_OF_PART * held / max(cancelled, ordinary_size)
    if held < cancelled - dust:
        return ODDS_OF_SEVERAL
    return max(1.0, cancelled / ordinary_size) if ordinary_size else 1.0


@kernel
def _cancel(row: Array, size: float, now: int, draw: float, ordinary_size: float, dust: float) -> None:
    """Give a cancel to a lot, and any rest to another. An order's odds of leaving fall as 1 / its age."""
    while size > 0:
        total, owner = 0.0, -1
        for lot in range(LOTS):
            if row[lot, SIZE] > 0:
                odds = _fit(row[lot, SIZE], size, ordinary_size, dust) / (now - row[lot, BORN] + 1)
                total += odds
                # Each lot takes over with its share of the odds so far. The draw is stretched for reuse.
                share = odds / total
                if draw < share or owner < 0:
                    owner, draw = lot, draw / share
                else:
                    draw = (draw - share) / (1 - share)
        size = _take(row, owner, size, dust) if owner >= 0 else 0.0


@kernel
def _follow(
    guesses: bytearray, sizes: Array, level: float, now: int, ordinary_size: float
) -> tuple[float, float, int]:
    """Play the level's next sizes, net of prints. Returns the median ahead, the level and the time."""
    rows = _rows(guesses)
    for size in sizes:
        dust = DUST * max(level, size)
        if abs(size - level) > dust:  # NaN fails.
            now += 1
            for guess in range(GUESSES):
                if size > level:
                    _append(rows[guess], size - level, now)
                else:
                    _cancel(rows[guess], level - size, now, _draw(guess, now), ordinary_size, dust)
            level = size
    return _median_ahead(rows), level, now


@kernel
def _add_around(guesses: bytearray, size: float, share_before: float, ordinary_size: float) -> float:
    """Add size that came in an interval, of which a share preceded the join. Returns the median ahead.

    Orders come in bursts. Ours has any rank in its own burst, and another burst is all before or all after.
    """
    rows = _rows(guesses)
    orders = max(1.0, np.floor(size / ordinary_size * (1 + DUST) + 0.5)) if ordinary_size else GUESSES
    all_after = (1 - SAME_BURST) * (1 - share_before)
    for guess in range(GUESSES):
        rank = np.floor(((guess + 0.5) / GUESSES - all_after) / SAME_BURST * (orders + 1))
        share_ahead = min(max(rank / orders, 0.0), 1.0)
        rows[guess, UNSEEN_AT_JOIN, SIZE] += size * share_ahead
        if share_ahead < 1:
            _append(rows[guess], size * (1 - share_ahead), 0)
    return _median_ahead(rows)


@kernel
def _trade_ahead(guesses: bytearray, size: float, dust: float) -> float:
    """Play a print that stopped short of the order. Returns the median ahead.

    A guess in which it would have filled the order is given up, for a copy of the next in which it did not.
    """
    rows = _rows(guesses)
    for guess in range(GUESSES):
        for step in range(GUESSES):
            other = (guess + step) % GUESSES
            if size - _ahead(rows, other) <= dust:
                for lot in range(LOTS):
                    rows[guess, lot, SIZE] = rows[other, lot, SIZE]
                    rows[guess, lot, BORN] = rows[other, lot, BORN]
                break
    for guess in range(GUESSES):
        _take(rows[guess], UNSEEN_AT_JOIN, _take(rows[guess], SHOWN_AT_JOIN, size, dust), dust)
    return _median_ahead(rows)


class Kernels:
    def __init__(self) -> None:
        self.follow = bind(_follow, bytearray(), np.empty(0), 0.0, 0, 0.0)
        self.add_around = bind(_add_around, bytearray(), 0.0, 0.0, 0.0)
        self.trade_ahead = bind(_trade_ahead, bytearray(), 0.0, 0.0)


kernels = cache(Kernels)
"""Compiles at the first call."""
