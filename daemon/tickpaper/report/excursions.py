"""How far the PnL went inside each step of the grid: the risk that the steps' ends do not show."""

import numpy as np

from tickpaper.grid import inside_steps
from tickpaper.report import trades
from tickpaper.report.activity import Activity
from tickpaper.report.prices import EXTREMES_NS, Prices
from tickpaper.report.records import Floats, Times, during

FILLS_AT_ONCE = 200_000  # about, since each takes a dozen arrays


class Excursions:
    def __init__(self, grid: Times) -> None:
        self._grid = grid
        # Coins move together, so all are taken to reach their lows at once, and their highs at once.
        self._at_lows, self._at_highs = np.zeros((2, len(grid) - 1))
        self._by_range = self._by_ends = 0.0

    def add(self, activity: Activity, prices: Prices, pnl: Floats) -> None:
        """`pnl` is this symbol's at each moment of the grid, before funding."""
        steps = max((len(self._grid) - 1) // (len(activity.fills) // FILLS_AT_ONCE + 1), 1)
        parts = (self._grid[start : start + steps + 1] for start in range(0, len(self._grid) - 1, steps))
        worst, best = np.hstack([_worst_and_best(activity, prices, part) for part in parts])
        change = np.diff(pnl)
        worst = np.minimum(worst - pnl[:-1], np.minimum(change, 0))
        best = np.maximum(best - pnl[:-1], np.maximum(change, 0))
        short = activity.position_at(inside_steps(self._grid)) < 0
        self._at_lows += np.where(short, best, worst)
        self._at_highs += np.where(short, worst, best)
        # Rogers and Satchell's estimate, which a steady gain or a fee does not raise.
        self._by_range += float(np.sum(best * (best - change) + worst * (worst - change)))
        self._by_ends += float(np.sum(change**2))

    @property
    def variance_ratio(self) -> float:
        """The variance that the highs and lows show, over that which the ends show. A random walk has 1."""
        return self._by_range / self._by_ends if self._by_ends else 0.0

    def around(self, path: Floats) -> Floats:
        """The path, with each step's trough and then its peak put in: the order that adds no false fall."""
        troughs = path[:-1] + np.minimum(np.minimum(self._at_lows, self._at_highs), 0)
        peaks = path[:-1] + np.maximum(np.maximum(self._at_lows, self._at_highs), 0)
        return np.append(np.column_stack([path[:-1], troughs, peaks]).ravel(), path[-1])


def _worst_and_best(activity: Activity, prices: Prices, grid: Times) -> tuple[Floats, Floats]:
    """The least and the most that the PnL was in each step, from the legs between one fill and the next.

    A fill inside a candle bears the time of its close. The position before it met neither extreme beyond
    the fill's price, and is taken to have met the other one. The position after it is taken to meet both.
    """
    fills = activity.fills
    span = during(fills["time"], grid[0], grid[-1])
    own = fills[span]
    level = np.where(own["maker"], own["price"], trades.fill_mids(own))
    inside = prices.closes_a_candle(own["time"]) & ~np.isclose(level, prices.last(own["time"] + 1), 1e-9, 0)
    opens_ns = np.maximum(own["time"][inside] - EXTREMES_NS - 1, grid[0] + 1)

    # The sort is stable, so a fill comes before the grid's moment of the same time.
    times = np.concatenate([own["time"], opens_ns, grid])
    order = np.argsort(times, kind="stable")
    times = times[order]
    at_fill = np.flatnonzero(order < len(own))
    lows, highs = prices.ranges(times)

    after, level = at_fill[inside], level[inside]
    candle = prices.last(times[after, None] - np.arange(EXTREMES_NS + 1))
    lows[after], highs[after] = candle.min(axis=1), candle.max(axis=1)
    came_from = prices.last(times)
    came_from[after] = level
    before, fell = after - 1, level < came_from[after - 1]
    lows[before[fell]], highs[before[~fell]] = level[fell], level[~fell]

    last_fill = span.start - 1 + np.cumsum(order < len(own))[:-1]
    position, paid = np.zeros((2, len(last_fill)))
    has = last_fill >= 0
    position[has], paid[has] = fills["position"][last_fill[has]], activity.paid[last_fill[has]]
    at_low, at_high = position * lows - paid, position * highs - paid
    steps = np.flatnonzero(order >= len(times) - len(grid))[:-1]
    return (
        np.minimum.reduceat(np.minimum(at_low, at_high), steps),
        np.maximum.reduceat(np.maximum(at_low, at_high), steps),
    )
