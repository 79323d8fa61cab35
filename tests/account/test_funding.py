from decimal import Decimal as D

import pytest

from support import START_NS, SYMBOL, Bench, export, replay
from tickpaper import events

START_MS, HOUR_MS = START_NS // 10**6, 3_600_000


def funding(bench):
    return [row.amount for row in bench.table("ledger") if row.kind == "funding"]


def run_until(bench, time_ms):
    """The feed is alive all the way, and the first message after that time has come."""
    while (left_ms := time_ms - bench.now_ns // 10**6) > 0:
        bench.wait(min(left_ms, 9000))
        bench.delta()
        bench.ticker()


@pytest.fixture
def bench():
    bench = Bench()
    bench.send(events.TapeHeader, 1, {})
    bench.quote(100)
    bench.ticker(markPrice=100, fundingRate="0.001", nextFundingTime=START_MS + 60_000)
    bench.order("buy", 1)
    return bench


def test_the_real_settlement_is_charged_once_at_the_rate_and_mark_before_it(shared_data, tmp_path):
    tapes = shared_data / "tapes"
    config = '[strategies.hold]\nkind = "hold"'
    replay(
        tapes / "binance-btcusdt-2023-04-04.tape.gz",
        config,
        tmp_path / "s",
        tapes / "instruments-other-venues.json",
    )
    (charge,) = [row for row in export(tmp_path / "s", "ledger") if row["kind"] == "funding"]
    # The last ticker before midnight has this mark. The first after it has a new mark and a new rate.
    assert D(charge["amount"]) == round(-D("0.035") * D("28157.10") * D("0.00002754"), 8)
    assert 0 <= int(charge["time_ns"]) - 1680652800 * 10**9 < 10**9


def test_each_settlement_is_charged_once_on_the_size_held_then(bench):
    run_until(bench, START_MS + 60_000)
    bench.ticker(nextFundingTime=START_MS + 60_000)  # the ticker has not moved on yet
    bench.order("buy", 2)
    bench.ticker(nextFundingTime=START_MS + 120_000)
    run_until(bench, START_MS + 150_000)
    assert funding(bench) == [D("-0.1"), D("-0.3")]


def test_a_change_from_eight_hours_to_one_is_followed(bench):
    bench.ticker(nextFundingTime=START_MS + 8 * HOUR_MS)
    run_until(bench, START_MS + 120_000)
    bench.ticker(nextFundingTime=START_MS + HOUR_MS)
    run_until(bench, START_MS + HOUR_MS - 1000)
    assert funding(bench) == []
    run_until(bench, START_MS + HOUR_MS)
    assert funding(bench) == [D("-0.1")]


def test_a_ticker_that_moves_on_just_before_the_boundary_loses_no_settlement(bench):
    run_until(bench, START_MS + 59_500)
    bench.ticker(fundingRate="0.005", nextFundingTime=START_MS + 8 * HOUR_MS)
    run_until(bench, START_MS + 61_000)
    assert funding(bench) == [D("-0.1")]


def test_funding_missed_in_downtime_is_booked_once_from_history_on_the_size_held_then(bench):
    bench.now_ns += 2 * HOUR_MS * 10**6
    bench.send(events.Started)
    bench.quote(100)
    bench.ticker(markPrice=100, nextFundingTime=START_MS + 3 * HOUR_MS)
    bench.order("sell", 1)
    (gap,) = bench.engine.feeds[SYMBOL].state.funding.missed
    past = tuple(events.Settlement(START_MS + ms, D("0.002"), D(110)) for ms in (60_000, HOUR_MS))
    for _ in range(2):
        bench.send(events.FundingHistory, SYMBOL, gap.after_ms, gap.until_ms, past)
    assert funding(bench) == [D("-0.22")] * 2


def test_a_hole_in_a_foreign_recording_is_charged_at_the_last_known_rate_and_says_so():
    bench = Bench()
    bench.quote(100)
    bench.ticker(markPrice=100, fundingRate="0.001", nextFundingTime=START_MS + 60_000)
    bench.order("buy", 1)
    bench.wait(HOUR_MS)
    bench.quote(120)
    assert funding(bench) == [D("-0.1")]
    assert "funding_estimated" in [notice.event for notice in bench.table("notices")]
