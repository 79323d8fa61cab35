import pytest

from tickpaper.simulator import GeneratedMarket, SimulatedExchange


@pytest.fixture
async def exchange():
    async with SimulatedExchange(GeneratedMarket(["BTCUSDT", "ETHUSDT"]), speed=10) as running:
        yield running
