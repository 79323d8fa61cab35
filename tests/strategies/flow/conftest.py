import json

import numpy as np
import pandas as pd
import pytest

from tickpaper.simulator import GeneratedMarket


def garch_candles(count, seed=0, shock_at=None):
    """Hourly candles with clustered volatility. From `shock_at`, five bars move ten times as far."""
    random = np.random.default_rng(seed)
    steps, variance = np.empty((count, 12)), 1.0
    for bar in range(count):
        steps[bar] = random.standard_t(6, 12) * np.sqrt(variance / 18)
        variance = 0.03 + 0.1 * (steps[bar] ** 2).sum() + 0.87 * variance
    if shock_at:
        steps[shock_at : shock_at + 5] *= 10
    path = 100 * np.exp(0.005 * steps.cumsum()).reshape(count, 12)
    opens = np.append(100, path[:-1, -1])
    return pd.DataFrame(
        {
            "time": pd.date_range("2026-01-01", periods=count, freq="h", tz="UTC"),
            "open": opens,
            "high": np.maximum(path.max(1), opens),
            "low": np.minimum(path.min(1), opens),
            "close": path[:, -1],
            "volume": 1000 * np.abs(steps).sum(1) * random.lognormal(0, 0.3, count),
        }
    )


@pytest.fixture
def write_candles(tmp_path):
    def write(count=400, symbol="SOLUSDT", edit=lambda table: table, **options):
        path, table = tmp_path / f"{symbol}-1h.csv", edit(garch_candles(count, **options))
        table.to_csv(path, index=False)
        return path, table

    return write


@pytest.fixture
def instruments(tmp_path):
    path = tmp_path / "contracts.json"
    path.write_text(json.dumps(GeneratedMarket(["SOLUSDT", "ETHUSDT"]).instruments_reply()))
    return path
