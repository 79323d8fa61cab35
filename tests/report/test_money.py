"""The report's sums, against trades worked out by hand and against the journal's own tables."""

import math
from decimal import Decimal

import pandas as pd
import pytest
from msgspec import structs
from pytest import approx

from support import SYMBOL, Bench, export
from tickpaper import Gate, events
from tickpaper.settings import BrokerSettings, Execution, Limits

FREE = BrokerSettings(taker_fee_bps=0, maker_fee_bps=0)


def move_to(bench, mid, wait_ms=0):
    bench.wait(wait_ms)
    bench.quote(round(mid - 0.1, 1), round(mid + 0.1, 1))


def trade(bench, exposure, **terms):
    bench.signal(exposure, **terms)
    bench.settle()


def test_each_part_of_one_round_trip(report_on):
    bench = Bench(limits=Limits(max_depth_share_pct=100))
    move_to(bench, 100)
    bench.signal(1)
    bench.book({100.9: 100}, {101.1: 4, 101.6: 100})
    bench.settle()
    move_to(bench, 110, 1000)
    trade(bench, 0)

    found = report_on(bench).strategies["test"]
    fees = 0.00055 * (4 * 101.1 + 6 * 101.6 + 10 * 109.9)
    assert structs.astuple(found.breakdown) == approx((100, -10, -2, -3, -fees, 0, 0, 0))
    assert found.net_pnl == approx(85 - fees)
    assert found.trading.break_even_fee_bps == approx(85 / (fees / 0.00055) * 1e4)
    assert found.comparisons.holding == approx(100)


def test_a_maker_earns_the_spread_and_unfilled_orders_count(report_on):
    bench = Bench(execution=Execution(style="post_only"), broker=FREE)
    move_to(bench, 100)
    trade(bench, -1)
    trade(bench, 0)
    bench.settle()
    trade(bench, 1)
    bench.trade("Sell", 99.8, 5000)
    move_to(bench, 99, 500)
    move_to(bench, 99, 2000)

    found = report_on(bench).strategies["test"]
    assert (found.breakdown.spread, found.breakdown.depth) == approx((1, 0))
    assert (found.resting_orders.placed, found.resting_orders.fill_rate) == (2, 0.5)
    after = {markout.horizon: markout.mean_bps for markout in found.markouts["maker"]}
    near, far = (100 / 99.9 - 1) * 1e4, (99 / 99.9 - 1) * 1e4
    assert after == approx({"0.1 s": near, "0.3 s": near, "1 s": far})
    assert not found.markouts["taker"]


def test_a_stop_is_not_late_by_the_time_it_waited(report_on):
    bench = Bench(broker=FREE)
    move_to(bench, 100)
    trade(bench, 1, stop_price=95)
    move_to(bench, 94, 1000)
    bench.settle()

    found = report_on(bench).strategies["test"]
    assert found.trading.round_trips == 1
    assert (found.breakdown.mid_move, found.breakdown.delay) == approx((-60, 0))


def test_a_flip_ends_one_round_trip_and_begins_the_next(report_on):
    bench = Bench()
    move_to(bench, 100)
    trade(bench, 1)
    move_to(bench, 125, 1000)
    trade(bench, -1)
    move_to(bench, 130, 1000)
    trade(bench, 0)

    trading = report_on(bench).strategies["test"].trading
    won = 10 * (124.9 - 100.1) - 0.00055 * 10 * (124.9 + 100.1)
    lost = 8 * (130.1 - 124.9) + 0.00055 * 8 * (130.1 + 124.9)
    assert (trading.round_trips, trading.win_rate, trading.profit_factor) == approx((2, 0.5, won / lost))


def test_a_liquidation_is_a_loss_and_a_reset_is_no_profit(report_on):
    bench = Bench(balance=100, notional=900, limits=Limits(10, None, 10, max_daily_loss_pct=100))
    move_to(bench, 100)
    trade(bench, 1)
    move_to(bench, 89.5, 1000)
    bench.wait(6000)
    bench.send(events.Command, "reset")
    move_to(bench, 100, 1000)
    trade(bench, 0.5)
    move_to(bench, 102, 6000)

    found = report_on(bench).strategies["test"]
    first, second = found.epochs
    assert first.net_pnl == -100 and first.breakdown.liquidation < 0 and first.breakdown.mark_to_mid == 0
    assert found.trips.closed_pnl == approx(-100) and found.trips.open_pnl == approx(second.net_pnl)
    assert second.net_pnl == approx(4.5 * 1.9 - 0.00055 * 4.5 * 100.1)
    assert second.breakdown.mid_move == approx(9) and second.cause == "reset"
    assert found.net_pnl == approx(first.net_pnl + second.net_pnl)
    assert found.breakdown.mark_to_mid == 0
    assert found.performance.max_drawdown == approx(100, abs=1)


def test_epochs_split_a_position_that_is_held_through_them(report_on):
    bench = Bench(broker=FREE)
    move_to(bench, 100)
    trade(bench, 1)
    move_to(bench, 103, 1000)
    changed = structs.replace(bench.settings.strategies["test"], notional=500)
    bench.send(events.Configure, structs.replace(bench.settings, strategies={"test": changed}))
    move_to(bench, 101, 1000)

    report = report_on(bench)
    moves = [epoch.breakdown.mid_move for epoch in report.strategies["test"].epochs]
    assert moves == approx([30, -20])
    assert report.trials == 3


def test_an_open_position_is_valued_at_the_mark(report_on):
    bench = Bench(broker=FREE)
    move_to(bench, 100)
    trade(bench, 1)
    bench.ticker(markPrice=100.5)

    found = report_on(bench).strategies["test"]
    assert (found.net_pnl, found.breakdown.mark_to_mid) == approx((4, 5))


def test_a_live_journal_with_no_mids_yet(report_on):
    bench = Bench(broker=FREE)
    move_to(bench, 100)
    trade(bench, 1)

    found = report_on(bench, "live").strategies["test"]
    assert (found.net_pnl, found.breakdown.mid_move, found.breakdown.spread) == approx((-1, 0, -1))
    assert not any(found.markouts.values())


def test_what_a_gate_blocked_would_have_earned(report_on):
    class Shut(Gate):
        def verdict(self):
            return 0.0, "too calm: 0.3; really"

    bench = Bench(gates={"calm": Shut})
    move_to(bench, 100)
    trade(bench, 0.5, confidence=0.85)
    move_to(bench, 102, 1000)
    trade(bench, 0)
    move_to(bench, 150, 1000)

    found = report_on(bench).strategies["test"]
    assert list(found.blocked) == ["gate calm"]
    assert structs.astuple(found.blocked["gate calm"])[:4] == approx((1, 0, 200, 10))
    assert structs.astuple(found.confidence[0]) == approx((1, 0.85, 1, 200))
    assert (found.verdict, found.net_pnl) == ("too_little_data", 0)


def test_an_outage_is_reported_and_has_no_markouts(report_on):
    bench = Bench(broker=FREE)
    move_to(bench, 100)
    trade(bench, 1)
    bench.send(events.Disconnected, (SYMBOL,), "cut")
    move_to(bench, 104, 8000)
    move_to(bench, 104, 8000)

    report = report_on(bench)
    found = report.strategies["test"]
    assert [markout.horizon for markout in found.markouts["signals"]] == ["0.1 s", "0.3 s", "15 s"]
    assert structs.astuple(report.outages.gaps[SYMBOL]) == approx((1, 8, 8), abs=0.01)
    assert report.outages.counts == {"disconnected": 1}
    assert found.breakdown.mid_move == approx(40)


def test_the_report_agrees_with_the_exported_tables(mixed_run, mixed_report):
    fills = pd.DataFrame(export(mixed_run, "fills"))
    for account in export(mixed_run, "accounts"):
        found = mixed_report.strategies[account["strategy"]]
        assert found.net_pnl == float(account["net_pnl"])
        assert math.fsum(structs.astuple(found.breakdown)) == approx(found.net_pnl, abs=1e-10)
        assert found.breakdown.fees == approx(-float(account["fees"]))
        assert found.breakdown.funding == approx(float(account["funding"]))
        # The mark is the mid of at most a second ago, so little is left for it to explain.
        held = fills[fills.strategy == account["strategy"]].groupby("symbol").last()
        value = sum(abs(Decimal(row.position)) * Decimal(row.price) for row in held.itertuples())
        assert abs(found.breakdown.mark_to_mid) <= float(value) * 1e-3
    assert mixed_report.strategies["hold"].breakdown.funding


@pytest.mark.parametrize("horizon_s", [0.1, 1, 60])
def test_markouts_equal_a_join_of_the_book_to_the_signals(mixed_run, mixed_report, horizon_s):
    from support import tickpaper

    table = mixed_run.parent / "features.parquet"
    if not table.exists():
        tickpaper("features", mixed_run.parent / "market.tape", "-o", table)
    mids = pd.read_parquet(table, columns=["time_ns", "symbol", "mid"]).astype({"symbol": str})
    signals = pd.DataFrame(export(mixed_run, "signals")).query("strategy == 'online'")
    signals = signals.astype({"time_ns": "int64", "exposure": float, "mid": float}).query("exposure != 0")
    signals["time_ns"] += round(horizon_s * 1e9)
    signals = signals[signals.time_ns <= mixed_report.end_ns]
    joined = pd.merge_asof(signals, mids, on="time_ns", by="symbol", suffixes=("", "_later"))
    moves = joined.exposure * (joined.mid_later / joined.mid - 1) * 1e4

    (found,) = [m for m in mixed_report.strategies["online"].markouts["signals"] if m.horizon_s == horizon_s]
    assert (found.count, found.mean_bps) == approx((len(moves), moves.mean()))
