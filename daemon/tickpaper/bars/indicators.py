"""The arithmetic of bar features. Each kernel takes columns of one window, oldest first.

A ratio whose divisor is zero is 0, which is neutral in every feature. An unknown input gives NaN.
"""

import numpy as np

from tickpaper.arrays import Array
from tickpaper.kernels import kernel

WILDER = 14
SWING = 20
NOISE = 1e-12  # of the price: a smaller spread is rounding
LEAST_VOLATILITY = 1e-5
LEAST_RELATIVE_VOLUME = 0.01


@kernel
def ratio(top: float, bottom: float, least: float = 0.0) -> float:
    return 0.0 if bottom <= least and not np.isnan(top) else top / bottom


@kernel
def ema(values: Array, period: int) -> float:
    """Starts from the mean of the first `period` values, as TA-Lib's does."""
    weight, level = 2 / (period + 1), values[:period].mean()
    for value in values[period:]:
        level += weight * (value - level)
    return float(level)


@kernel
def macd(close: Array) -> tuple[float, float]:
    """The line and the histogram of MACD(12, 26, 9)."""
    fast, slow = close[14:26].mean(), close[:26].mean()
    line = fast - slow
    signal = line / 9
    for at in range(26, len(close)):
        fast += 2 / 13 * (close[at] - fast)
        slow += 2 / 27 * (close[at] - slow)
        line = fast - slow
        signal += line / 9 if at < 34 else 0.2 * (line - signal)
    return line, line - signal


@kernel
def rsi(close: Array) -> float:
    """From -1 to 1."""
    net = gross = 0.0
    for at in range(1, len(close)):
        move, kept = close[at] - close[at - 1], 1.0 if at <= WILDER else 1 - 1 / WILDER
        net, gross = kept * net + move, kept * gross + abs(move)
    return ratio(net, gross)


@kernel
def rsi_divergence(close: Array) -> float:
    """At a new high or low of 20 closes, how far the RSI falls short of its value at the last one."""
    before = close[-SWING - 1 : -1]
    if close[-1] > before.max():
        return min(rsi(close) - rsi(close[: before.argmax() - SWING]), 0.0)
    if close[-1] < before.min():
        return max(rsi(close) - rsi(close[: before.argmin() - SWING]), 0.0)
    return 0.0


@kernel
def true_range(high: Array, low: Array, close: Array) -> float:
    """The mean over the first 14 bars, and Wilder's smoothing over any more."""
    level = 0.0
    for at in range(1, len(close)):
        span = max(high[at], close[at - 1]) - min(low[at], close[at - 1])
        level = (1.0 if at <= WILDER else 1 - 1 / WILDER) * level + span
    return level / WILDER


@kernel
def in_true_ranges(distance: float, high: Array, low: Array, close: Array) -> float:
    recent = -WILDER - 1
    return ratio(distance, true_range(high[recent:], low[recent:], close[recent:]), NOISE * close[-1])


@kernel
def position(high: Array, low: Array, price: float) -> float:
    """-1 at the lowest low, 1 at the highest high."""
    top, bottom = high.max(), low.min()
    return ratio((price - bottom) - (top - price), top - bottom)


@kernel
def slow_stochastic(high: Array, low: Array, close: Array) -> float:
    total = 0.0
    for end in range(WILDER, len(close) + 1):
        total += position(high[end - WILDER : end], low[end - WILDER : end], close[end - 1])
    return total / (len(close) + 1 - WILDER)


@kernel
def share_of_steps(values: Array, direction: int) -> float:
    count = 0
    for at in range(1, len(values)):
        count += direction * (values[at] - values[at - 1]) > 0
    return count / (len(values) - 1)


@kernel
def volatility(close: Array) -> float:
    """The standard deviation of log returns."""
    return float(np.log(close[1:] / close[:-1]).std())


@kernel
def relative_volume(volume: Array) -> float:
    usual = volume.mean()
    return 0.0 if usual == 0 else float(np.log(np.maximum(volume[-1] / usual, LEAST_RELATIVE_VOLUME)))


@kernel
def volume_profile(high: Array, low: Array, volume: Array, price: float) -> float:
    """Volume below the price less volume above, as a share. Each bar's is spread evenly over its range."""
    net = 0.0
    for at in range(len(volume)):
        lead, span = (price - low[at]) - (high[at] - price), high[at] - low[at]
        net += volume[at] * (np.sign(lead) if abs(lead) >= span else lead / span)
    return ratio(net, volume.sum())


@kernel
def log_ratio(top: float, bottom: float) -> float:
    """Of quantities for which zero can only mean that the source did not know."""
    return float(np.log(top / bottom)) if top > 0 and bottom > 0 else np.nan
