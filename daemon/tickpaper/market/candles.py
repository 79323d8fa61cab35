"""What candles do to a market: the points that they add to its path of mids, and its volatility."""

from typing import Any

import numpy as np

from tickpaper.arrays import Array
from tickpaper.kernels import kernel
from tickpaper.market.volatility import track_volatility

# The fields of `CandleOpen`, and then those of `Candle`.
CANDLE = np.dtype(
    [
        ("open_ns", "i8"),
        *((name, "f8") for name in ("open", "bounce")),
        ("traded", "?"),
        ("close_ns", "i8"),
        *((name, "f8") for name in ("high", "low", "close", "funding_rate")),
        ("unknown_settlements", "i8"),
        *((name, "f8") for name in ("stop_overshoot", "target_overshoot", "last_funding_rate")),
        *((name, "f8") for name in ("mark_low", "mark_high", "funding_mark", "inner_funding_rate")),
    ],
    align=True,
)
POINT = np.dtype([("time_ns", "<i8"), ("mid", "<f8")])  # as in the journal
MOST_POINTS_A_STEP = 3


@kernel
def add_point(points: Array, count: int, time_ns: int, mid: float) -> int:
    points[count].time_ns, points[count].mid = time_ns, mid
    return count + 1


@kernel
def add_open(points: Array, count: int, time_ns: int, price: float, mid: float) -> int:
    """An open is a moment after the close before it, which is when a signal saw that close."""
    return count if price == mid else add_point(points, count, time_ns + 1, price)


@kernel
def add_close(
    pipeline: Array,
    points: Array,
    count: int,
    time_ns: int,
    close: float,
    mid: float,
    low: float,
    high: float,
) -> int:
    """`low` is 0 for a candle with no path of its own: one of no length, or in which nothing traded."""
    track_volatility(pipeline[0].volatility, time_ns, close)
    if low:
        count = add_point(points, count, time_ns - 2, high if close < mid else low)
        count = add_point(points, count, time_ns - 1, low if close < mid else high)
    return add_point(points, count, time_ns, close) if low or close != mid else count


@kernel
def play_steps(pipeline: Array, points: Array, candles: Array, start: int, stop: int) -> int:
    """Of a market that has taken the step before `start`. Returns the number of points."""
    count = 0
    for step in range(start, stop):
        candle = candles[step >> 1]
        if step & 1:
            low = candle.low if candle.traded else 0.0
            count = add_close(
                pipeline, points, count, candle.close_ns, candle.close, candle.open, low, candle.high
            )
        else:
            count = add_open(points, count, candle.open_ns, candle.open, candles[(step >> 1) - 1].close)
    return count


@kernel
def track_closes(pipeline: Array, candles: Array, start: int, until_ns: int) -> None:
    """A close that has been tracked already is passed over, here and in `add_close`."""
    for row in range(start >> 1, len(candles)):
        if candles[row].close_ns > until_ns:
            break
        track_volatility(pipeline[0].volatility, candles[row].close_ns, candles[row].close)


@kernel
def _stays_between(candle: Any, step: int, low: float, high: float) -> bool:
    return bool(low < candle.low and candle.high < high if step & 1 else low < candle.open < high)


@kernel
def first_notable_step(
    candles: Array,
    start: int,
    stop: int,
    until_ns: int,
    low: float,
    high: float,
    mark_low: float,
    mark_high: float,
) -> int:
    """The first that comes at `until_ns` or later, or touches one of these bounds."""
    for step in range(start, stop):
        candle = candles[step >> 1]
        if (candle.close_ns if step & 1 else candle.open_ns) >= until_ns:
            return step
        if not _stays_between(candle, step, max(low, mark_low), min(high, mark_high)):
            return step
        if step & 1 and candle.mark_low and not (mark_low < candle.mark_low and candle.mark_high < mark_high):
            return step
    return stop
