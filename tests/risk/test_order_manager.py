import math
from decimal import Decimal as D

import numpy as np
import pytest

from support import SYMBOL, Bench, instrument
from tickpaper import Gate, Signal, Strategy, events
from tickpaper.settings import Execution, Limits, Sizing


class Steady(Strategy):
    def on_book(self, market):
        return self.params["script"].get("standing")


def quoted(*instruments, **settings):
    bench = Bench(*instruments, **settings)
    bench.book({99.9: 1000}, {100.1: 1000})
    return bench


def orders(bench):
    return [(row.side, float(row.qty), row.type, row.purpose) for row in bench.table("orders")]


def hold(bench, exposure, **terms):
    bench.signal(exposure, **terms)
    bench.settle()


def pass_seconds(bench, seconds):
    for _ in range(round(seconds * 4)):
        bench.wait(249)
        bench.delta()


def test_a_signal_becomes_one_order_at_its_own_time_and_a_flip_is_one_order():
    bench = quoted()
    for exposure in (1, 1, -0.5, 0):
        hold(bench, exposure)
    assert [order[:2] for order in orders(bench)] == [("buy", 10), ("sell", 15), ("buy", 5)]
    assert [row.time_ns for row in bench.table("orders")] == [row.time_ns for row in bench.table("signals")]
    assert [fill.position for fill in bench.heard] == [10, -5, 0]


def test_a_signal_that_changes_while_an_order_is_on_its_way_counts_that_order():
    bench = quoted()
    bench.signal(1)
    hold(bench, 0)
    assert ([order[:2] for order in orders(bench)], bench.position()) == ([("buy", 10), ("sell", 10)], 0)


def test_the_dead_band_ignores_a_small_change():
    bench = quoted()
    for exposure in (1, 0.97, 0.9):
        hold(bench, exposure)
    assert [order[:2] for order in orders(bench)] == [("buy", 10), ("sell", 1)]


def test_the_minimum_interval_delays_opening_but_never_closing():
    bench = quoted(execution=Execution(min_interval_s=5))
    hold(bench, 1)
    hold(bench, -1)
    assert bench.position() == 0
    pass_seconds(bench, 6)
    assert bench.position() == -10


def test_a_signal_expires_unless_renewed():
    bench = quoted()
    for _ in range(3):
        bench.signal(1, expires_after_s=1)
        pass_seconds(bench, 0.75)
    assert bench.position() == 10
    pass_seconds(bench, 1)
    assert [(row.exposure, row.reason) for row in bench.table("signals")] == [(1, ""), (0, "expired")]
    assert (orders(bench)[-1][3], bench.position()) == ("expiry", 0)


@pytest.mark.parametrize(("price", "purpose"), [(97.9, "stop"), (103, "take_profit")])
def test_an_exit_closes_the_position_cancels_its_twin_and_is_not_undone_by_the_same_signal(price, purpose):
    bench = quoted(strategy=Steady)
    bench.script["standing"] = Signal(1, stop_price=98.0, take_profit_price=103.0)
    pass_seconds(bench, 1)
    bench.quote(price)
    pass_seconds(bench, 2)
    assert [fill.purpose for fill in bench.table("fills")] == ["signal", purpose]
    assert (bench.position(), bench.exchange().by_id) == (0, {})


def test_a_moved_stop_replaces_the_old_one_and_a_flip_gets_its_own():
    bench = quoted()
    for exposure, stop_price, expected in [(1, 98.0, 98), (1, 99.04, D("99.1")), (-1, 101.06, 101)]:
        hold(bench, exposure, stop_price=stop_price)
        bench.settle()
        assert [order.trigger.price for order in bench.exchange().by_id.values()] == [expected]
    assert bench.position() == -10


def test_a_stop_that_the_price_passed_during_the_latency_still_closes_the_position():
    bench = quoted()
    bench.signal(1, stop_price=99.0)
    bench.quote(98)
    pass_seconds(bench, 3)
    assert ([fill.side for fill in bench.heard], bench.position()) == (["buy", "sell"], 0)


def test_a_stop_that_fires_during_a_flip_does_not_double_the_new_position():
    bench = quoted()
    hold(bench, 1, stop_price=99.0)
    bench.signal(-1)
    bench.quote(98.8)
    pass_seconds(bench, 3)
    assert bench.position() == -10


def test_a_stop_that_moves_on_every_book_is_replaced_once_a_second():
    bench = quoted()
    for step in range(500):
        bench.wait(19)
        bench.signal(1, stop_price=40 + step / 10)
    pass_seconds(bench, 2)
    assert len(orders(bench)) <= 13
    assert [order.trigger.price for order in bench.exchange().by_id.values()] == [D("89.9")]


def test_kelly_follows_the_confidence_up_and_down():
    bench = quoted(sizing=Sizing("kelly"))
    for confidence, qty in [(0.4, 0), (0.7, 10), (0.3, 0)]:
        hold(bench, 1, confidence=confidence)
        assert float(bench.position()) == pytest.approx(qty, abs=0.0011)


def test_a_target_beyond_the_margin_is_cut_once_instead_of_rejected_for_ever():
    bench = quoted(balance=1000, leverage=1)
    hold(bench, 1)
    pass_seconds(bench, 10)
    assert (9.9 < bench.position() < 10, bench.refusals()) == (True, ["margin"])


def test_a_signals_trailing_distance_is_an_order():
    bench = quoted()
    hold(bench, 1, trailing_distance=1.0)
    for price in (102, 101.2):
        bench.quote(price)
    assert bench.position() == 10
    bench.quote(100.9)
    assert bench.heard[-1].purpose == "trailing_stop"


def test_post_only_rests_at_the_touch_follows_it_and_goes_to_market_at_the_timeout():
    bench = quoted(execution=Execution("post_only", timeout_s=5))
    hold(bench, 1)
    bench.book({100.4: 1}, {100.6: 1000})
    pass_seconds(bench, 2)
    bench.trade("Sell", 100.4, 4)
    pass_seconds(bench, 4)
    assert bench.fills() == [("buy", 100.4, 3, "maker"), ("buy", 100.6, 7, "taker")]
    assert [row.price for row in bench.table("orders")] == [D("99.9"), None]


def test_a_resting_order_is_cancelled_when_the_signal_goes():
    bench = quoted(execution=Execution("post_only"))
    hold(bench, 1)
    bench.trade("Sell", 99.8, 4)
    hold(bench, 0)
    bench.settle()
    (order,) = bench.exchange().by_id.values()
    assert (order.side, order.qty, order.price, order.reduce_only) == (-1, 4, D("100.1"), True)


def test_a_pause_withdraws_a_resting_opening_order_at_once():
    bench = quoted(execution=Execution("post_only", reprice_every_s=60))
    hold(bench, 1)
    bench.send(events.Command, "pause")
    pass_seconds(bench, 1)
    assert bench.exchange().by_id == {}


@pytest.mark.parametrize(
    ("sizing", "terms", "qty"),
    [
        (Sizing("equity_fraction", equity_pct=25), {}, 25),
        (Sizing("risk_to_stop", risk_pct=1), {"stop_price": 96.0}, 25),
        (Sizing("kelly", kelly_fraction=0.5), {"confidence": 0.625}, 12.5),
        (Sizing("kelly"), {"confidence": 0.5, "stop_price": 99.0, "take_profit_price": 102.0}, 20),
        (Sizing("kelly"), {"confidence": 0.4}, 0),
        (Sizing("risk_to_stop"), {}, 0),
        (Sizing("volatility_target"), {}, 0),
    ],
)
def test_sizing(sizing, terms, qty):
    bench = quoted(sizing=sizing)
    hold(bench, 1, **terms)
    assert float(bench.position()) == pytest.approx(qty, abs=0.0011)
    assert bench.refusals() == ([] if qty else ["sizing"])


def test_a_volatility_target_divides_by_the_measured_volatility():
    bench = quoted(sizing=Sizing("volatility_target", annual_volatility_pct=100))
    for second in range(200):
        bench.wait(999)
        bench.book({99.9 + second % 2 / 10: 1000}, {100.1 + second % 2 / 10: 1000})
    hold(bench, 1)
    annual = math.log(100.1 / 100) * math.sqrt(365 * 86_400)
    assert float(bench.position()) == pytest.approx(10_000 / annual / 100.1, rel=0.01)


@pytest.mark.parametrize(
    ("limits", "cause", "position"),
    [
        (Limits(max_position_usdt=400), "position_limit", 4),
        (Limits(max_position_leverage=0.05), "position_limit", 5),
        (Limits(max_gross_leverage=0.03), "gross_leverage", 3),
        (Limits(max_depth_share_pct=0.2), "depth_share", 2),
        (Limits(max_spread_bps=10), "spread", 0),
    ],
)
def test_a_limit_cuts_new_exposure_and_is_journalled_and_counted(limits, cause, position):
    bench = quoted(limits=limits)
    hold(bench, 1)
    assert (bench.position(), bench.refusals(), bench.account.refusals) == (position, [cause], {cause: 1})
    assert (bench.table("signals")[0].exposure, bench.table("signals")[0].held_back_by) == (1, cause)


def test_limits_are_on_by_default():
    bench = quoted(notional=1e6)
    hold(bench, 1)
    pass_seconds(bench, 5)
    assert bench.position() == 200


def test_working_orders_count_toward_gross_leverage():
    bench = quoted(instrument(), instrument("OTHERUSDT"), limits=Limits(max_gross_leverage=0.15))
    bench.book({99.9: 1000}, {100.1: 1000}, "OTHERUSDT")
    bench.signal(1)
    bench.signal(1, "OTHERUSDT")
    assert [order[1] for order in orders(bench)] == [10, 5]


def test_no_limit_blocks_reducing():
    bench = quoted(limits=Limits(max_orders_per_minute=1))
    hold(bench, 1)
    bench.book({99: 11}, {101: 11})
    bench.send(events.Brake, "disk_full", True)
    hold(bench, -1)
    assert bench.position() == 0
    bench.send(events.Brake, "disk_full", False)
    bench.quote(100)
    pass_seconds(bench, 2)
    assert (bench.position(), bench.refusals()) == (0, ["disk_full", "order_rate"])


def test_a_daily_loss_flattens_and_lifts_at_midnight():
    bench = quoted(notional=10_000, limits=Limits(max_daily_loss_pct=2))
    hold(bench, 1)
    bench.quote(98.5)
    assert bench.account.halt is None
    bench.quote(98)
    hold(bench, 1)
    pass_seconds(bench, 2)
    assert (bench.position(), bench.account.halt) == (0, "daily_loss")
    assert "00:00 UTC" in bench.table("notices")[-1].detail
    bench.wait(23 * 3_600_000)
    bench.quote(98)
    bench.settle()
    assert bench.position() > 0


def test_a_drawdown_from_the_peak_flattens_until_resumed():
    bench = quoted(notional=10_000, limits=Limits(max_drawdown_pct=3))
    hold(bench, 1)
    bench.quote(104)
    pass_seconds(bench, 6)
    bench.quote(100.5)  # still above the start, but over 3% below the peak
    hold(bench, 1)
    bench.wait(48 * 3_600_000)
    bench.quote(100.5)
    bench.settle()
    assert (bench.position(), bench.account.halt) == (0, "drawdown")
    bench.send(events.Command, "resume")
    pass_seconds(bench, 2)
    assert (bench.position() > 0, bench.account.halt) == (True, None)


@pytest.mark.parametrize(
    "bad",
    [
        Signal(math.nan),
        Signal(1.5),
        Signal(math.inf),
        Signal(1, 2),
        Signal(1, stop_price=-1),
        Signal("1"),
        Signal(np.ones(2)),
        1.0,
    ],
)
def test_a_signal_out_of_range_is_refused_and_counted(bad):
    bench = quoted()
    for _ in range(3):
        bench.script[SYMBOL] = bad
        bench.settle()
    assert (orders(bench), bench.refusals(), bench.account.refusals) == (
        [],
        ["invalid_signal"],
        {"invalid_signal": 3},
    )


def test_a_notional_under_the_contracts_minimum_is_refused_with_the_reason():
    bench = quoted(instrument(min_qty="20"))
    hold(bench, 1)
    pass_seconds(bench, 3)
    assert (orders(bench), bench.refusals()) == ([], ["below_minimum"])


def test_a_gate_holds_back_new_exposure_only():
    class Valve(Gate):
        scale = 0.0

        def verdict(self):
            return Valve.scale, "unfamiliar"

    bench = quoted(gates={"valve": Valve})
    hold(bench, 1)
    assert (bench.position(), bench.table("signals")[0].held_back_by) == (0, "gate valve: unfamiliar")
    for Valve.scale, exposure, position in [
        (0.5, 1, 5),
        (1, 1, 10),
        (0, 0.8, 8),
        (0, -1, 0),
        (math.nan, -1, 0),
    ]:
        bench.signal(exposure)
        pass_seconds(bench, 2)
        assert bench.position() == position


@pytest.mark.parametrize(("tick", "lot"), [("0.0001", "10"), ("0.5", "0.001"), ("10", "0.5")])
def test_prices_and_sizes_land_on_the_grid_and_rounding_never_raises_risk(tick, lot):
    price = D(tick) * 3001
    bench = Bench(instrument(tick_size=tick, lot_size=lot), balance=1e6, notional=77_777)
    bench.book({price: 1e8}, {price + D(tick): 1e8})
    wished_stop = float(price) * 0.98765
    hold(bench, 0.7, stop_price=wished_stop)
    mid, stop = price + D(tick) / 2, bench.table("orders")[1].trigger_price
    assert bench.position() % D(lot) == stop % D(tick) == 0
    assert 0 <= D("0.7") * 77_777 / mid - bench.position() < D(lot)
    assert 0 <= stop - D(wished_stop) < D(tick)


def test_the_same_path_gives_the_same_return_on_a_tiny_coin_and_on_bitcoin():
    def final_balance(scale):
        contract = instrument(
            tick_size=str(scale / 10_000), lot_size=str(1 / scale / 1000), min_qty="0", max_market_qty="1e15"
        )
        bench = Bench(contract, notional=15_000)
        for level, exposure in [("1", 1), ("0.97", -1), ("0.99", 1), ("1.05", 0)]:
            bench.book({D(level) * scale: 10**6 / scale}, {(D(level) + D("0.0002")) * scale: 10**6 / scale})
            hold(bench, exposure)
        assert bench.account.halt is None
        return bench.account.balance

    assert final_balance(D("0.00001")) == final_balance(D(100_000)) != 10_000


def test_a_repeat_after_a_stop_is_journalled_once_and_enters_again_after_none():
    bench = Bench(strategy=Steady)
    bench.script["standing"] = Signal(1.0, trailing_distance=1.0)
    bench.quote(100)
    bench.settle()
    bench.trade("Sell", 98, 1)
    for _ in range(3):
        bench.settle()
    assert (bench.position(), [row.held_back_by for row in bench.table("signals")]) == (0, ["", "repeat"])
    signal = bench.script.pop("standing")
    bench.settle()
    bench.script["standing"] = signal
    bench.settle()
    bench.settle()
    assert bench.position() > 0
