"""Ladders of quotes, one rule at a time."""

from decimal import Decimal as D

import numpy as np
import pytest

from support import START_NS, SYMBOL, Bench, Puppet
from tickpaper import Gate, Quotes, Signal, Strategy, events
from tickpaper.settings import Limits
from tickpaper.units import MILLISECOND

LADDER = {"bids": [(99.9, 1), (99.8, 2)], "asks": [(100.2, 1), (100.3, 2)]}


def quoting(**settings):
    bench = Bench(**settings)
    bench.book({100: 1000, 99.9: 5, 99: 5}, {100.1: 1000, 100.2: 5, 101: 5})
    return bench


def wish(bench, settle=True, **rows):
    bench.script[SYMBOL] = Quotes(**rows)
    bench.delta()
    if settle:
        bench.settle()


def working(bench):
    orders = bench.exchange().by_id.values()
    return sorted((float(order.price), order.side * float(order.remaining)) for order in orders)


def test_prices_round_away_from_the_mid_sizes_round_down_and_rows_at_one_price_add_up():
    bench = quoting()
    wish(bench, bids=np.array([[99.99, 1.0009], [99.91, 1]]), asks=[(D("100.11"), 0.3), (100.3, 0.1 + 0.2)])
    assert working(bench) == [(99.9, 2), (100.2, -0.3), (100.3, -0.3)]
    orders = bench.table("orders")
    assert {(order.time_in_force, order.purpose) for order in orders} == {("PostOnly", "quote")}
    assert {update.time_ns - orders[0].time_ns for update in bench.table("order_updates")} == {
        250 * MILLISECOND
    }


def test_only_what_differs_is_sent_and_a_kept_order_keeps_its_place():
    bench = quoting()
    wish(bench, **LADDER)
    bench.trade("Sell", 99.9, 4)
    for _ in range(3):
        wish(bench, **LADDER)
    assert len(bench.table("orders")) == 4
    wish(bench, bids=[(99.9, 1), (99.7, 2)], asks=LADDER["asks"])
    assert [float(order.price) for order in bench.table("orders")[4:]] == [99.7]
    bench.trade("Sell", 99.9, 1.5)
    assert bench.fills() == [("buy", 99.9, 0.5, "maker")]


def test_a_smaller_size_is_amended_and_a_larger_one_adds_an_order_behind():
    bench = quoting()
    wish(bench, bids=[(99.9, 3)])
    wish(bench, settle=False, bids=[(99.9, 2)])
    wish(bench, bids=[(99.9, 2)])
    assert (working(bench), len(bench.table("orders"))) == ([(99.9, 2)], 1)
    assert [update.reason for update in bench.table("order_updates")].count("amended") == 1
    wish(bench, bids=[(99.9, 2.5)])
    assert working(bench) == [(99.9, 0.5), (99.9, 2)]
    wish(bench, bids=[(99.9, 1)])
    assert [(order.id, order.qty) for order in bench.exchange().by_id.values()] == [("test-1", 1)]


def test_what_fills_is_replaced_only_at_the_next_quotes():
    bench = quoting()
    wish(bench, **LADDER)
    wish(bench, **LADDER)
    bench.trade("Sell", 99.9, 5.4)
    bench.settle()
    assert working(bench)[:2] == [(99.8, 2), (99.9, 0.6)]
    wish(bench, **LADDER)
    assert working(bench)[:3] == [(99.8, 2), (99.9, 0.4), (99.9, 0.6)]
    wish(bench)
    assert (working(bench), bench.position()) == ([], D("0.4"))


def test_an_ask_placed_while_long_stays_when_the_position_comes_to_zero():
    bench = quoting()
    wish(bench, bids=[(99.9, 1)])
    bench.trade("Sell", 99.8, 1)
    wish(bench, asks=[(100.5, 1)])
    wish(bench, asks=[(100.3, 1), (100.5, 1)])
    bench.trade("Buy", 100.4, 1)
    assert (bench.position(), working(bench)) == (0, [(100.5, -1)])


def test_it_never_crosses_itself():
    bench = quoting()
    wish(bench, bids=[(100.0, 1), (99.8, 1)], asks=[(100.0, 1), (100.4, 1)], post_only=False)
    assert (working(bench), bench.fills(), bench.refusals()) == ([(99.8, 1), (100.4, -1)], [], ["self_cross"])


def test_a_quote_that_would_take_is_cancelled_unless_it_is_not_post_only():
    bench = quoting()
    wish(bench, bids=[(100.1, 1)])
    assert (working(bench), bench.fills()) == ([], [])
    wish(bench, bids=[(100.1, 1)], post_only=False)
    assert bench.fills() == [("buy", 100.1, 1, "taker")]


def test_each_side_counts_as_if_it_all_filled_and_the_nearest_rows_go_first():
    bench = quoting(limits=Limits(max_position_usdt=250.2))
    wish(bench, bids=[(99.7, 1), (99.9, 1), (99.8, 1)], asks=[(100.2, 2), (100.3, 2)])
    assert working(bench) == [(99.7, 0.5), (99.8, 1), (99.9, 1), (100.2, -2), (100.3, -0.5)]
    assert bench.refusals() == ["position_limit"]


@pytest.mark.parametrize(
    "event",
    [(events.Command, "pause"), (events.Brake, "backlog", True), (events.Disconnected, (SYMBOL,), "lost")],
)
def test_a_pause_brake_or_gap_pulls_only_the_quotes_that_add_exposure(event):
    bench = quoting()
    wish(bench, bids=[(99.9, 1.5)])
    bench.trade("Sell", 99.8, 9)
    wish(bench, **LADDER)
    bench.send(*event)
    bench.wait(300)
    assert working(bench) == [(100.2, -1), (100.3, -0.5)]


def test_while_paused_new_quotes_may_still_reduce_and_never_flip():
    bench = quoting()
    wish(bench, bids=[(99.9, 1.5)])
    bench.trade("Sell", 99.8, 9)
    wish(bench, **LADDER)
    bench.send(events.Command, "pause")
    wish(bench, settle=False, bids=[(99.9, 1)], asks=[(100.4, 5)])
    bench.trade("Buy", 100.35, 1)
    bench.settle()
    bench.trade("Buy", 101, 50)
    assert bench.position() == 0


class Raises(Puppet):
    def on_trades(self, market, trades):
        raise ValueError("a slip")


@pytest.mark.parametrize(
    ("settings", "purpose"),
    [({"strategy": Raises}, "failure"), ({"limits": Limits(max_drawdown_pct=0.01)}, "drawdown")],
)
def test_a_halt_or_failure_cancels_all_and_closes_the_position(settings, purpose):
    bench = quoting(**settings)
    wish(bench, bids=[(99.9, 5), (90, 1)], asks=[(103, 9)])
    bench.trade("Sell", 99.8, 9)
    bench.quote(99)
    for _ in range(3):
        bench.settle()
    assert (working(bench), bench.position(), bench.table("fills")[-1].purpose) == ([], 0, purpose)


def test_a_gate_scales_only_the_sizes_that_add_exposure():
    class Half(Gate):
        def verdict(self):
            return 0.5, "half"

    bench = quoting(gates={"half": Half})
    wish(bench, bids=[(99.9, 2)])
    bench.trade("Sell", 99.8, 9)
    wish(bench, **LADDER)
    assert working(bench) == [(99.8, 1), (99.9, 0.5), (100.2, -1), (100.3, -1)]


def test_quotes_replace_a_signal_and_its_stop_and_a_signal_replaces_quotes():
    bench = quoting()
    bench.signal(0.1, stop_price=95)
    bench.settle()
    wish(bench, **LADDER)
    assert (bench.position(), len(working(bench))) == (D("0.999"), 4)
    bench.signal(0)
    bench.settle()
    assert (bench.position(), working(bench)) == (0, [])
    assert [row.reason for row in bench.table("signals")] == ["", "quotes", ""]


@pytest.mark.parametrize(
    "bids",
    [[(np.nan, 1)], [(99, np.inf)], [(99, -1)], [(-99, 1)], [99, 1], [("a", 1)], None, [(99, 1)] * 501],
)
def test_malformed_quotes_are_refused_and_the_last_ones_stand(bids):
    bench = quoting()
    wish(bench, **LADDER)
    wish(bench, bids=bids)
    assert (len(working(bench)), bench.refusals(), bench.runner.standing) == (
        4,
        ["invalid_signal"],
        "trading",
    )


def test_a_quote_that_is_too_small_says_so():
    bench = quoting()
    wish(bench, bids=[(99.9, 0.0001)])
    assert (working(bench), bench.refusals()) == ([], ["below_minimum"])


class Ticks(Strategy):
    every_s = 0.4
    price_only = True

    def on_timer(self, market):
        self.params["heard"].append(((self.now_ns - START_NS) / 1e9, market.mid))


def test_the_timer_rings_at_multiples_while_the_market_is_tradable_even_across_a_restore():
    bench = Bench(strategy=Ticks, stale_after_s=1)
    bench.quote(100)
    bench.wait(500)
    bench.restart()
    bench.wait(3000)
    bench.quote(200)
    bench.wait(500)
    assert bench.heard == [(0.4, 100.05), (0.8, 100.05), (3.6, 200.05), (4.0, 200.05)]


def test_without_a_book_the_timer_rings_once_at_each_close():
    bench = Bench(strategy=Ticks, bookless=True)
    for price in (100, 101):
        bench.send(events.CandleOpen, SYMBOL, 99.0)
        bench.now_ns += 60 * 10**9
        bench.send(events.Candle, SYMBOL, price, 99, price)
    assert bench.heard == [(60, 100), (120, 101)]


def test_a_signal_from_the_timer_is_traded_at_the_timers_own_time():
    class Buys(Ticks):
        def on_timer(self, market):
            return Signal(1)

    bench = Bench(strategy=Buys)
    bench.quote(100)
    bench.wait(1000)
    assert [fill.time_ns - START_NS for fill in bench.table("fills")] == [650 * MILLISECOND]
