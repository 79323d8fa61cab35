"""Bybit values funding and liquidates at the mark price. Freqtrade and Binance save its candles apart."""

import numpy as np

from tickpaper.arrays import Array

MARK = np.dtype(
    [("open_ns", "i8"), ("close_ns", "i8"), *((name, "f8") for name in ("open", "high", "low", "close"))]
)
FURTHEST_USUAL_MARK = 0.05  # from the traded price, as a share of it


def as_marks(bars: Array, close_ns: Array) -> Array:
    marks = np.zeros(len(bars), MARK)
    for name in MARK.names or ():
        marks[name] = close_ns if name == "close_ns" else bars[name]
    return marks


def marks_at(marks: Array, times_ns: Array) -> Array:
    """NaN unless a mark candle closes or opens at that very time."""
    found = np.full(len(times_ns), np.nan)
    for name in ("close", "open") if len(marks) else ():
        rows = np.searchsorted(marks[f"{name}_ns"], times_ns).clip(max=len(marks) - 1)
        found = np.where(marks[f"{name}_ns"][rows] == times_ns, marks[name][rows], found)
    return found


def fit_prices(marks: Array, bars: Array) -> bool:
    apart = abs(marks_at(marks, bars["open_ns"]) / bars["open"] - 1)
    return bool((apart > FURTHEST_USUAL_MARK).sum() <= (apart <= FURTHEST_USUAL_MARK).sum())


def mark_ranges(marks: Array, bars: Array, close_ns: Array) -> tuple[Array, Array]:
    """The lowest and highest mark in each bar, and 0 where mark candles do not cover it.

    A longer mark candle does not say when its extremes came, only that the mark stayed between them.
    """
    if not len(marks):
        return np.zeros(len(bars)), np.zeros(len(bars))
    open_ns = bars["open_ns"]
    first = (np.searchsorted(marks["open_ns"], open_ns, "right") - 1).clip(0)
    last = np.searchsorted(marks["close_ns"], close_ns).clip(first, len(marks) - 1)
    holes = np.r_[0, (marks["open_ns"][1:] != marks["close_ns"][:-1]).cumsum()]
    from_ns, until_ns = marks["open_ns"][first], marks["close_ns"][last]
    is_covered = (from_ns <= open_ns) & (until_ns >= close_ns) & (holes[first] == holes[last])
    is_exact = (from_ns == open_ns) & (until_ns == close_ns)
    bounds = np.stack([first, last + 1], axis=1).ravel()
    low = np.minimum.reduceat(np.r_[marks["low"], 0], bounds)[::2]
    high = np.maximum.reduceat(np.r_[marks["high"], 0], bounds)[::2]
    return (
        np.where(is_exact, low, bars["low"].clip(low, high)) * is_covered,
        np.where(is_exact, high, bars["high"].clip(low, high)) * is_covered,
    )


def funding_marks(marks: Array, settlements: Array, close_ns: Array) -> Array:
    """The mark for what each bar's close settles, or 0. Several are averaged by the size of their rates."""
    rows, weights = np.searchsorted(close_ns, settlements["time_ns"]), abs(settlements["rate"])
    values = np.bincount(rows, weights * marks_at(marks, settlements["time_ns"]), len(close_ns))
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nan_to_num(values / np.bincount(rows, weights, len(close_ns))))
