"""Driftless prices step by step, and the candles that they make."""

import numpy as np

from tickpaper.bars.bar import empty_bars
from tickpaper.units import MINUTE

START_NS = 1_767_225_600 * 10**9  # 2026-01-01


def walk(kind, steps, step_bps, seed=0):
    """The log price after each step."""
    random = np.random.default_rng(seed)
    moves = random.standard_normal(steps)
    if kind == "fat tails":
        moves = random.standard_t(3, steps) / 3**0.5
    elif kind == "jumps":
        moves = 0.8 * moves + (random.random(steps) < 1 / 300) * random.normal(0, 0.6 * 300**0.5, steps)
    elif kind == "clustered":
        memory = 0.998 ** np.arange(3000)
        wildness = np.convolve(random.standard_normal(steps + 2999), memory / np.linalg.norm(memory), "valid")
        moves = random.standard_t(4, steps) / 2**0.5 * np.exp(wildness / 2 - 0.25)
    else:
        assert kind == "Gaussian"
    return np.cumsum(moves) * step_bps / 10_000


def bars_of(prices, steps_each, length_ns=MINUTE):
    """Each opens at the close before it, as Bybit's do."""
    steps = prices.reshape(-1, steps_each)
    bars = empty_bars(len(steps))
    bars["open_ns"] = START_NS + length_ns * np.arange(len(steps))
    bars["open"], bars["close"], bars["volume"] = np.r_[prices[0], steps[:-1, -1]], steps[:, -1], 1
    bars["high"] = np.maximum(bars["open"], steps.max(axis=1))
    bars["low"] = np.minimum(bars["open"], steps.min(axis=1))
    return bars


def bouncing(log_mids, spread_bps, seed=0):
    """Trades that land on the bid or the ask at random."""
    return np.exp(
        log_mids + np.random.default_rng(seed + 1).choice([-0.5, 0.5], len(log_mids)) * spread_bps / 10_000
    )
