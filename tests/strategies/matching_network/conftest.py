import numpy as np
import pandas as pd
import pytest

from tickpaper.bars import empty_bars

BAR_NS = 900 * 10**9
FIRST_NS = 1_767_225_600 * 10**9  # 2026-01-01


@pytest.fixture(scope="session")
def bars():
    """A random walk of 15-minute bars, later than the starter's training."""
    random = np.random.default_rng(5)
    prices = 50_000 * np.exp(random.normal(0, 0.001, 2500 * 8 + 1).cumsum())
    paths = np.lib.stride_tricks.sliding_window_view(prices, 9)[::8]  # each opens at the last close
    made = empty_bars(len(paths))
    made["open_ns"] = FIRST_NS + BAR_NS * np.arange(len(paths))
    made["open"], made["close"] = paths[:, 0].round(1), paths[:, -1].round(1)
    made["high"], made["low"] = paths.max(axis=1).round(1), paths.min(axis=1).round(1)
    made["volume"] = random.lognormal(3, 0.5, len(paths))
    return made


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    def write(bars, without=()):
        path = tmp_path_factory.mktemp("candles") / "BTCUSDT.parquet"
        pd.DataFrame(bars).dropna(axis=1, how="all").drop(columns=list(without)).to_parquet(path)
        return path

    return write


@pytest.fixture(scope="session")
def candles(bars, save):
    return save(bars)
