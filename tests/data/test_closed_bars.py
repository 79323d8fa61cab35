import numpy as np
import pandas as pd
import pytest

from tickpaper.bars import INTERVALS_NS, PRICE_COLUMNS
from tickpaper.bars.aggregate import aggregate, bar_bounds
from tickpaper.bars.bar import REST_COLUMNS
from tickpaper.bybit.history import closed_bars
from tickpaper.bybit.rest import BadParameterError, BybitRest
from tickpaper.simulator import GeneratedMarket, GivenPast, serve_in_thread
from tickpaper.units import DAY, HOUR, MILLISECOND, MINUTE

NOW_NS = pd.Timestamp("2026-03-04 10:20:30", tz="UTC").value
HOUR_MS = HOUR // MILLISECOND


@pytest.fixture(scope="module")
def rest():
    with serve_in_thread(GeneratedMarket(["BTCUSDT"]), clock=lambda: NOW_NS) as exchange:
        yield BybitRest(exchange.rest_url)


def test_pages_join_and_the_unfinished_bar_is_left_out(rest):
    bars = closed_bars(rest, "BTCUSDT", "1m", NOW_NS - 2500 * MINUTE, NOW_NS + DAY)
    last_ns = pd.Timestamp("2026-03-04 10:19", tz="UTC").value
    assert list(bars["open_ns"]) == list(range(last_ns - 2498 * MINUTE, last_ns + 1, MINUTE))
    assert (bars["open"][1:] == bars["close"][:-1]).all()
    assert all(np.isnan(bars[name]).all() for name in REST_COLUMNS)


def test_bounds_take_whole_bars_only(rest):
    start_ns = NOW_NS - NOW_NS % DAY
    assert len(closed_bars(rest, "BTCUSDT", "1h", start_ns, start_ns + 3 * HOUR)) == 3
    assert len(closed_bars(rest, "BTCUSDT", "1h", start_ns + 1, start_ns + 3 * HOUR - 1)) == 1
    assert len(closed_bars(rest, "BTCUSDT", "1h", NOW_NS - MINUTE, NOW_NS + DAY, REST_COLUMNS)) == 0


@pytest.mark.parametrize(
    ("fine", "coarse"), list(zip(["1m"] * 5 + ["1h"] * 5 + ["1d"] * 2, list(INTERVALS_NS)[1:], strict=True))
)
def test_intervals_agree(rest, fine, coarse):
    since_ns = NOW_NS - 300 * INTERVALS_NS[fine]
    small, large = (closed_bars(rest, "BTCUSDT", each, since_ns, NOW_NS) for each in (fine, coarse))
    made, _ = aggregate(small, bar_bounds(small["open_ns"], fine)[1], coarse)
    assert list(made["open_ns"]) == list(large["open_ns"]) != []
    for name in PRICE_COLUMNS:
        np.testing.assert_allclose(made[name], large[name], rtol=1e-11)


def test_each_bar_has_only_what_was_known_at_its_close():
    hours = [(NOW_NS // DAY * 24 - 600 + n) * HOUR_MS for n in range(600)]
    past = GivenPast(
        [(ms, 1, 2, 1, 2, 5) for ms in hours],
        funding={ms: n * 1e-6 for n, ms in enumerate(hours) if n % 2 == 0},
        open_interest={ms: n for n, ms in enumerate(hours) if not 100 <= n < 110},
        long_share={ms: 0.75 if n % 2 else 0.5 for n, ms in enumerate(hours)},
    )
    with serve_in_thread(
        GeneratedMarket(["BTCUSDT"]), clock=lambda: NOW_NS, history={"BTCUSDT": past}
    ) as exchange:
        until_ns = hours[-1] * MILLISECOND
        bars = closed_bars(BybitRest(exchange.rest_url), "BTCUSDT", "1h", 0, until_ns, REST_COLUMNS)
    number = np.arange(599)
    np.testing.assert_allclose(bars["funding_rate"], number // 2 * 2e-6)
    interest = np.where((number >= 100) & (number < 109), np.nan, number + 1.0)
    interest[99] = 99  # the sample before stands in for one period
    np.testing.assert_array_equal(bars["open_interest"], interest)
    np.testing.assert_array_equal(bars["long_short_ratio"], np.where(number % 2, 1, 3))


def test_an_unknown_symbol_is_refused(rest):
    with pytest.raises(BadParameterError):
        closed_bars(rest, "NOPEUSDT", "1h", 0, NOW_NS)
