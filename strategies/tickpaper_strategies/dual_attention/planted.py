"""Hourly candles whose trend is known, to check that training finds what is there and nothing else."""

from pathlib import Path

import numpy as np
import pandas

VOLATILITY = 0.005
STEPS_PER_BAR = 4
USUAL_TREND_BARS = 60


def write_candles(path: Path, bars: int, drift: float, seed: int) -> Path:
    """Trends of `drift` volatilities a bar, which reverse at random. With no drift, a random walk."""
    random = np.random.default_rng(seed)
    direction = (-1.0) ** np.cumsum(random.random(bars) < 1 / USUAL_TREND_BARS)
    noise = random.standard_normal((bars, STEPS_PER_BAR)) / np.sqrt(STEPS_PER_BAR)
    steps = VOLATILITY * (noise + drift * direction[:, None] / STEPS_PER_BAR)
    prices = 50_000 * np.exp(steps.cumsum()).reshape(bars, STEPS_PER_BAR)
    opens = np.append(50_000, prices[:-1, -1])
    columns = {
        "time": pandas.date_range("2020-01-01", periods=bars, freq="h", tz="UTC"),
        "open": opens,
        "high": np.maximum(opens, prices.max(axis=1)),
        "low": np.minimum(opens, prices.min(axis=1)),
        "close": prices[:, -1],
        "volume": random.lognormal(5, 0.5, bars),
    }
    pandas.DataFrame(columns).to_csv(path, index=False)
    return path
