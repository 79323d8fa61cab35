import pytest

from own_models import record
from tickpaper.simulator import GeneratedMarket


@pytest.fixture(scope="session")
def planted_minutes(tmp_path_factory):
    return record(tmp_path_factory.mktemp("minutes") / "state", GeneratedMarket(["BTCUSDT"], seed=4), 430)


@pytest.fixture(scope="session")
def two_books(tmp_path_factory):
    market = GeneratedMarket(["BTCUSDT", "ETHUSDT"], seed=3, edge_bps=2)
    return record(tmp_path_factory.mktemp("books") / "state", market, 20)
