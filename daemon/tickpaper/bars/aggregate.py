"""Finer bars made into coarser ones."""

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.bar import INTERVALS_NS, MONTH, bar_open_ns, empty_bars

SUMMED = ("volume", "taker_buy_volume", "long_liquidations", "short_liquidations")
AS_OF_CLOSE = ("close", "funding_rate", "open_interest", "long_short_ratio")


def bar_bounds(times_ns: Array, interval: str) -> tuple[Array, Array]:
    """The open and close of the bar that holds each moment."""
    if interval == MONTH:
        months = times_ns.astype("M8[ns]").astype("M8[M]")
        return months.astype("M8[ns]").astype("i8"), (months + 1).astype("M8[ns]").astype("i8")
    opens = times_ns - (times_ns - bar_open_ns(0, interval)) % INTERVALS_NS[interval]
    return opens, opens + INTERVALS_NS[interval]


def aggregate(bars: Array, close_ns: Array, interval: str, offset_ns: int = 0) -> tuple[Array, Array]:
    """The bars of `interval` that `bars` cover from open to close, and when each closed.

    `offset_ns` shifts the grid, for a source whose hours start at half past.
    """
    if not len(bars):
        return bars, close_ns
    opens, closes = (bound + offset_ns for bound in bar_bounds(bars["open_ns"] - offset_ns, interval))
    first = np.flatnonzero(np.diff(opens, prepend=opens[0] - 1))
    last = np.append(first[1:], len(bars)) - 1
    coarse = empty_bars(len(first))
    coarse["open_ns"], coarse["open"] = opens[first], bars["open"][first]
    coarse["high"] = np.maximum.reduceat(bars["high"], first)
    coarse["low"] = np.minimum.reduceat(bars["low"], first)
    for name in SUMMED:
        coarse[name] = np.add.reduceat(bars[name], first)
    for name in AS_OF_CLOSE:
        coarse[name] = bars[name][last]
    covered_ns = np.add.reduceat(close_ns - bars["open_ns"], first)
    complete = (covered_ns == (closes - opens)[first]) & (close_ns[last] == closes[last])
    return coarse[complete], close_ns[last][complete]
