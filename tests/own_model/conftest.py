import pytest

from own_models import record
from tickpaper.simulator import GeneratedMarket

TUESDAY_NS = 1_767_657_600 * 10**9


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """Recordings of a market with an edge: one to train on, and a later one."""
    folder = tmp_path_factory.mktemp("planted")
    monday = GeneratedMarket(["BTCUSDT"], seed=1, edge_bps=2)
    tuesday = GeneratedMarket(["BTCUSDT"], seed=2, edge_bps=2, start_ns=TUESDAY_NS)
    return record(folder / "monday", monday, 900), record(folder / "tuesday", tuesday, 120)


@pytest.fixture(scope="session")
def short(tmp_path_factory):
    market = GeneratedMarket(["BTCUSDT", "ETHUSDT"], seed=3, edge_bps=2)
    return record(tmp_path_factory.mktemp("short") / "state", market, 30)
