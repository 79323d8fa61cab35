"""The five patterns. A setup is known when a bar closes; which of its patterns it was, only later."""

from typing import NamedTuple

import numpy as np

from tickpaper import Array, kernel

CLASSES = ("trend_continuation", "trend_reversal", "breakout", "false_breakout", "consolidation")
CONTINUATION, REVERSAL, BREAKOUT, FALSE_BREAKOUT, CONSOLIDATION = range(len(CLASSES))
SETUPS = ("trend", "break", "quiet")
TREND, BREAK, QUIET = range(len(SETUPS))
SETUP_OF = np.array([TREND, TREND, BREAK, BREAK, QUIET])
POSSIBLE = np.arange(len(SETUPS))[:, None] == SETUP_OF  # [setup, class]

RANGE_BARS = 20
TRUE_RANGE_BARS = 14
TREND_IN_TRUE_RANGES = 2.0
SETUP_BARS = RANGE_BARS + 1


class Setup(NamedTuple):
    kind: int
    direction: int  # 1 or -1. A quiet market has none, and is seen the way up that its last 20 bars lean.
    top: float  # of the 20 bars before this one
    bottom: float
    true_range: float


@kernel
def _measure(high: Array, low: Array, close: Array) -> Array:
    """The fields of a Setup for each bar, and zeros before there are enough."""
    found = np.zeros((len(close), 5))
    for now in range(RANGE_BARS, len(close)):
        top, bottom = high[now - RANGE_BARS : now].max(), low[now - RANGE_BARS : now].min()
        true_range = 0.0
        for at in range(now - TRUE_RANGE_BARS + 1, now + 1):
            true_range += max(high[at], close[at - 1]) - min(low[at], close[at - 1])
        true_range /= TRUE_RANGE_BARS
        move = close[now] - close[now - RANGE_BARS]
        kind, up = QUIET, move >= 0
        if close[now] > top or close[now] < bottom:
            kind, up = BREAK, close[now] > top
        elif move != 0 and abs(move) >= TREND_IN_TRUE_RANGES * true_range:
            kind = TREND
        # One by one, since assigning a whole row takes seconds to compile.
        for field, value in enumerate((float(kind), 1.0 if up else -1.0, top, bottom, true_range)):
            found[now, field] = value
    return found


def _measured(bars: Array) -> Array:
    return _measure(bars["high"].copy(), bars["low"].copy(), bars["close"].copy())


def latest_setup(bars: Array) -> Setup:
    kind, direction, top, bottom, true_range = _measured(bars[-SETUP_BARS:])[-1].tolist()
    return Setup(int(kind), int(direction), top, bottom, true_range)


def label_bars(bars: Array, horizon: int) -> tuple[Array, Array, Array]:
    """Each bar's setup, direction and class. The class is -1 where the bars do not tell."""
    kind, direction, top, bottom, _ = _measured(bars).T
    close = bars["close"]
    level = np.where(kind == BREAK, np.where(direction > 0, top, bottom), close)
    held = direction * (np.roll(close, -horizon) - level) > 0
    label = np.select(
        [kind == BREAK, kind == TREND],
        [np.where(held, BREAKOUT, FALSE_BREAKOUT), np.where(held, CONTINUATION, REVERSAL)],
        CONSOLIDATION,
    )
    label[:RANGE_BARS] = label[-horizon:] = -1
    return kind.astype(np.int64), direction.astype(np.int64), label
