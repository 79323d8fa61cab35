import pytest

from tickpaper.data.candles import read_candles
from tickpaper.serving import load_model
from tickpaper_strategies.dual_attention.planted import write_candles
from tickpaper_strategies.dual_attention.strategy import STARTER
from tickpaper_strategies.dual_attention.windows import Windows


@pytest.fixture(scope="session")
def walk_file(tmp_path_factory):
    return write_candles(tmp_path_factory.mktemp("walk") / "BTCUSDT.csv", 700, drift=0, seed=3)


@pytest.fixture(scope="session")
def walk(walk_file):
    return read_candles([walk_file], pytest.fail)[0]


@pytest.fixture(scope="session")
def windows():
    return Windows.of(load_model(STARTER))
