"""A random walk with every column, on which a plug-in can be tried when there are no real bars."""

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.bar import BAR, INTERVALS_NS, OPTIONAL_COLUMNS

GENERATED_BARS = 3000
GENERATED_FROM_NS = 1_704_067_200 * 10**9  # a Monday


def generated_bars(interval: str, warm_up: int) -> Array:
    step_ns = INTERVALS_NS[interval]
    count = min(max(GENERATED_BARS, 3 * warm_up), (2**63 - GENERATED_FROM_NS) // step_ns)
    bars, random = np.zeros(count, BAR), np.random.default_rng(0)
    bars["open_ns"] = GENERATED_FROM_NS + step_ns * np.arange(count)
    prices = 100 * np.exp(np.cumsum(random.normal(0, 0.005, count + 1)))
    bars["open"], bars["close"] = prices[:-1], prices[1:]
    bars["high"] = np.maximum(prices[:-1], prices[1:]) * random.uniform(1, 1.003, count)
    bars["low"] = np.minimum(prices[:-1], prices[1:]) / random.uniform(1, 1.003, count)
    for name in ("volume", *OPTIONAL_COLUMNS):
        bars[name] = random.lognormal(0, 0.5, count)
    bars["taker_buy_volume"] = bars["volume"] * random.uniform(0, 1, count)
    bars["funding_rate"] = random.normal(1e-4, 1e-4, count)
    return bars
