import numpy as np
import pandas as pd
import pytest

from tickpaper_strategies.hopfield_patterns.synthetic import ideal_windows


@pytest.fixture
def planted():
    """Closes that jitter about 100, then trace a template in 49 bars, then make the moves in `after`."""

    def closes(template, after=(), height=5.0):
        lead_in = 100 + 0.01 * height * np.random.default_rng(0).normal(size=120)
        shape = ideal_windows([template])[0]
        formation = 100 + height / 1.8 * (shape - shape[0])
        return np.concatenate([lead_in, formation, formation[-1] + np.cumsum(after)])

    return closes


@pytest.fixture
def candle_file(tmp_path):
    def write(closes, name="BTCUSDT-1h.csv", step="1h"):
        opens = np.concatenate([closes[:1], closes[:-1]])
        times = pd.date_range("2026-01-01", periods=len(closes), freq=step, tz="UTC")
        prices = {"high": np.maximum(opens, closes), "low": np.minimum(opens, closes), "close": closes}
        pd.DataFrame({"time": times, "open": opens, **prices, "volume": 1.0}).to_csv(
            tmp_path / name, index=False
        )
        return tmp_path / name

    return write
