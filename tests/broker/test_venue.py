from decimal import Decimal as D

import pytest

from support import SYMBOL, Bench, instrument
from tickpaper import events
from tickpaper.broker.orders import Trigger
from tickpaper.settings import BrokerSettings, Fees
from tickpaper.units import MILLISECOND


@pytest.fixture
def bench():
    bench = Bench()
    bench.book({100: 10, 99.9: 10, 99: 10}, {100.1: 1, 100.2: 2, 100.5: 3})
    return bench


def stop(bench, side, price, **terms):
    trigger = Trigger(D(str(price)), side == "buy", closes_position=True, **terms)
    return bench.order(side, 1, reduce_only=True, trigger=trigger)


def test_a_market_order_walks_the_book_and_pays_the_taker_fee(bench):
    bench.order("buy", 3.5)
    assert bench.fills() == [
        ("buy", 100.1, 1, "taker"),
        ("buy", 100.2, 2, "taker"),
        ("buy", 100.5, 0.5, "taker"),
    ]
    assert bench.account.balance == 10_000 - (D("100.1") + D("200.4") + D("50.25")) * D("0.00055")


def test_an_order_fills_against_the_book_as_it_stands_after_the_latency(bench):
    sent_ns = bench.now_ns
    bench.order("buy", 1, arrive=False)
    bench.wait(248)
    bench.quote(101)  # the last frame before it arrives
    bench.quote(102)  # received at the very moment that it arrives, so too late
    assert bench.fills() == [("buy", 101.1, 1, "taker")]
    assert bench.table("fills")[0].time_ns == sent_ns + 250 * MILLISECOND == bench.now_ns


def test_a_cancel_can_lose_the_race_to_a_fill(bench):
    order = bench.order("buy", 1, 100)
    bench.exchange().cancel(order)
    bench.trade("Sell", 100, 20)
    bench.wait(300)
    assert (order.status, bench.position()) == ("filled", 1)


def test_a_cancel_that_arrives_first_wins(bench):
    order = bench.order("buy", 1, 100)
    bench.exchange().cancel(order)
    bench.wait(300)
    bench.trade("Sell", 100, 20)
    assert (order.status, bench.fills()) == ("cancelled", [])


def test_a_sale_smaller_than_the_queue_ahead_fills_nothing(bench):
    bench.order("buy", 1, 100, "PostOnly")
    bench.trade("Sell", 100, 1)
    assert bench.fills() == []


def test_an_order_filled_in_three_pieces_is_booked_three_times_and_sums_exactly(bench):
    order = bench.order("buy", 1, 100)
    for size in (10.3, 0.1, 5):
        bench.trade("Sell", 100, size)
    assert bench.fills() == [("buy", 100, qty, "maker") for qty in (0.3, 0.1, 0.6)]
    assert [fill.position for fill in bench.heard] == [D("0.3"), D("0.4"), 1]
    assert [row.amount for row in bench.table("ledger")] == [D("-0.006"), D("-0.002"), D("-0.012")]
    assert (order.status, bench.account.balance) == ("filled", D("9999.98"))


def test_cancels_ahead_move_an_order_up_the_queue(bench):
    bench.order("buy", 1, 100)
    bench.delta(bids={100: 2})
    bench.trade("Sell", 100, 2.5)
    assert bench.fills() == [("buy", 100, 0.5, "maker")]


def test_a_level_that_leaves_the_depth_window_keeps_its_queue(bench):
    bench.order("buy", 1, 99)
    bench.delta(bids={99: 0})
    bench.delta(bids={100: 0, 99.9: 0, 99: 10})
    bench.trade("Sell", 99, 5)
    assert bench.fills() == []


@pytest.mark.parametrize("flag", ["BT", "RPI"])
def test_block_and_rpi_prints_fill_nothing(bench, flag):
    bench.order("buy", 1, 100)
    bench.trade("Sell", 99.9, 50, **{flag: True})
    assert bench.fills() == []


def test_the_book_alone_fills_no_maker_and_own_orders_share_one_print(bench):
    bench.order("buy", 1, 99.9)
    bench.order("buy", 1, 100)
    bench.quote(98)
    assert bench.fills() == []
    bench.trade("Sell", 98, 1.5)
    assert bench.fills() == [("buy", 100, 1, "maker"), ("buy", 99.9, 0.5, "maker")]


def test_a_limit_through_the_ask_fills_at_the_books_prices_as_taker(bench):
    bench.order("buy", 2, 100.8)
    assert bench.fills() == [("buy", 100.1, 1, "taker"), ("buy", 100.2, 1, "taker")]


def test_a_thin_book_fills_in_part_within_the_limit_and_only_once(bench):
    first = bench.order("buy", 5, 100.2, "IOC")
    bench.delta(bids={99: 11}, asks={100.2: 2})
    second = bench.order("buy", 5, 100.2, "IOC")
    assert (first.filled, first.status, second.filled) == (3, "cancelled", 0)
    bench.delta(asks={100.1: 0, 100.2: 2.5})
    bench.delta(asks={100.1: 1})  # a level that emptied and came back is new liquidity
    assert bench.order("buy", 5, 100.2, "IOC").filled == D("1.5")


def test_a_taker_cannot_buy_what_a_print_has_shown_to_be_gone(bench):
    bench.trade("Buy", 100.2, 1.5)
    bench.order("buy", 1)
    assert bench.fills() == [("buy", 100.2, 0.5, "taker"), ("buy", 100.5, 0.5, "taker")]


def test_a_buy_printed_below_a_bid_shows_that_bid_to_be_gone(bench):
    bench.trade("Buy", 99.9, 1)
    bench.order("sell", 1)
    assert bench.fills() == [("sell", 99, 1, "taker")]


def test_a_print_that_the_book_already_shows_is_not_deducted_again(bench):
    bench.trade("Buy", 100.1, 0.5)
    bench.delta(asks={100.1: 0.5})
    bench.order("buy", 0.5)
    assert bench.fills() == [("buy", 100.1, 0.5, "taker")]


def test_fill_or_kill_takes_all_or_nothing(bench):
    assert bench.order("buy", 3.001, 100.2, "FOK").filled == 0
    assert bench.order("buy", 3, 100.2, "FOK").filled == 3


def test_what_a_good_till_cancelled_order_cannot_take_rests(bench):
    order = bench.order("buy", 1.5, 100.1)
    bench.trade("Sell", 100, 5)
    assert (order.status, bench.fills()) == (
        "filled",
        [("buy", 100.1, 1, "taker"), ("buy", 100.1, 0.5, "maker")],
    )


def test_a_post_only_order_that_would_take_is_cancelled(bench):
    order = bench.order("buy", 1, 100.1, "PostOnly")
    assert (order.status, order.filled) == ("cancelled", 0)
    assert "post-only" in order.reason


def test_nothing_trades_beyond_the_price_band(bench):
    bench.book({100: 1}, {100.1: 1, 105: 1, 105.1: 9})  # the band ends at 100.05 * 1.05
    assert bench.order("buy", 5).filled == 2
    assert bench.order("buy", 1, 120).price == 105


@pytest.mark.parametrize(
    ("qty", "price", "cause"),
    [
        (1, 99.95, "tick_size"),
        (0.1005, None, "lot_size"),
        (0.04, None, "below_minimum"),
        (2_000_000, None, "size_cap"),
        (1000, 100, "margin"),
    ],
)
def test_a_refusal_carries_its_reason(bench, qty, price, cause):
    order = bench.order("buy", qty, price)
    assert (order.status, bench.refusals(), bench.fills()) == ("rejected", [cause], [])
    assert bench.table("order_updates")[-1].reason.startswith(cause)


@pytest.mark.parametrize("fault", ["stale", "gap", "disconnect", "restart"])
def test_nothing_fills_against_a_stale_or_invalid_book(bench, fault):
    bench.order("buy", 1, 100)
    if fault == "stale":
        bench.wait(9_500)
    order = bench.order("buy", 1, arrive=False)
    {
        "stale": lambda: None,
        "gap": lambda: bench.delta(skip=1),
        "disconnect": lambda: bench.send(events.Disconnected, (SYMBOL,), "lost"),
        "restart": lambda: bench.engine.handle(events.Started(bench.now_ns + 260 * MILLISECOND)),
    }[fault]()
    bench.wait(300)
    bench.trade("Sell", 99, 50)
    assert (order.status, bench.refusals(), bench.fills()) == ("rejected", ["no_book"], [])


def test_reduce_only_is_trimmed_to_the_position_and_ends_with_it(bench):
    assert bench.order("sell", 1, reduce_only=True).status == "rejected"
    bench.order("buy", 1)
    resting = bench.order("sell", 1, 101, reduce_only=True)
    assert bench.order("sell", 5, reduce_only=True).filled == 1
    assert (bench.position(), resting.status) == (0, "cancelled")


def test_a_smaller_size_keeps_its_place_and_a_larger_one_loses_it(bench):
    for qty, expected in ((D("0.5"), D("0.5")), (D(2), 0)):
        bench.quote(100, size=10)
        order = bench.order("buy", 1, 100)
        bench.delta(bids={100: 30})
        bench.exchange().amend(order, qty=qty)
        bench.wait(300)
        bench.trade("Sell", 100, 15)
        assert order.filled == expected


def test_a_refused_amendment_leaves_the_order_as_it_was(bench):
    order = bench.order("buy", 1, 100)
    bench.exchange().amend(order, price=D("99.95"))
    bench.wait(300)
    assert (order.status, order.price, bench.refusals()) == ("open", 100, ["tick_size"])


def test_a_stop_fires_at_the_exchange_and_fills_at_what_the_book_then_offers(bench):
    bench.order("buy", 1)
    stop(bench, "sell", 99.9)
    bench.trade("Sell", 100, 1)
    assert bench.position() == 1
    bench.trade("Sell", 99, 4)
    assert bench.fills()[-1] == ("sell", 99, 1, "taker")
    assert bench.table("fills")[-1].time_ns == bench.now_ns


def test_a_stop_that_fires_while_the_book_is_out_of_sync_fills_at_the_next_snapshot(bench):
    bench.order("buy", 1)
    stop(bench, "sell", 99.9)
    bench.delta(skip=1)
    bench.trade("Sell", 99, 4)
    bench.quote(97)
    assert bench.fills()[-1] == ("sell", 97, 1, "taker")


def test_a_trigger_already_reached_is_refused_and_so_is_an_eleventh(bench):
    bench.order("buy", 1)
    for price in [101] + [90] * 11:
        stop(bench, "sell", price)
    assert bench.refusals() == ["trigger_reached", "too_many_orders"]


def test_a_stop_by_the_mark_ignores_trades(bench):
    bench.ticker(markPrice=100)
    bench.order("buy", 1)
    stop(bench, "sell", 99.5, by_mark=True)
    bench.trade("Sell", 99, 1)
    assert bench.position() == 1
    bench.ticker(markPrice=99.5)
    assert bench.position() == 0


def test_a_trailing_stop_follows_the_best_price():
    bench = Bench()
    bench.quote(8000)
    bench.trade("Buy", 8000, 1)
    bench.order("buy", 1)
    order = stop(bench, "sell", 7500, trail=D(500))
    for price in (9000, 8600):
        bench.trade("Buy", price, 1)
        bench.book({price: 1, 8400: 1}, {price + 1: 1})
    assert (order.trigger.price, bench.position()) == (8500, 1)
    bench.trade("Sell", 8500, 1)
    assert bench.position() == 0


def test_jitter_is_seeded_and_never_reorders_requests():
    def delays(seed):
        bench = Bench(broker=BrokerSettings(latency_ms=100, jitter_ms=50, seed=seed))
        for _ in range(40):
            bench.quote(100)
            bench.order("buy", 0.1, arrive=False)
            bench.wait(9)
        bench.wait(200)
        pairs = zip(bench.table("orders"), bench.table("fills"), strict=True)
        return [
            (fill.time_ns - order.time_ns) / MILLISECOND
            for order, fill in pairs
            if order.order_id == fill.order_id
        ]

    assert delays(1) == delays(1) != delays(2)
    assert len(delays(1)) == 40
    assert 100 <= min(delays(1)) < max(delays(1)) - 20 <= 130


def test_a_symbols_own_fee_overrides_the_brokers():
    bench = Bench(
        broker=BrokerSettings(taker_fee_bps=1, maker_fee_bps=-0.5, symbols={SYMBOL: Fees(taker_fee_bps=3)})
    )
    bench.quote(100)
    assert bench.exchange().holding.fee_rates == {"maker": D("-0.00005"), "taker": D("0.0003")}
    assert bench.runner.traders[SYMBOL].guard.plugin.instrument.taker_fee_rate == D("0.0003")


def test_a_new_tick_size_cancels_orders_off_its_grid_and_a_delisting_settles_at_the_mark(bench):
    off_grid, on_grid = bench.order("buy", 1, 99.9), bench.order("buy", 1, 99)
    bench.order("buy", 1)
    bench.send(events.Instruments, (instrument(tick_size="0.5"),))
    assert (off_grid.status, on_grid.status) == ("cancelled", "open")
    bench.ticker(markPrice=97)
    bench.send(events.Instruments, (instrument(trading=False),))
    assert (on_grid.status, bench.fills()[-1]) == ("cancelled", ("sell", 97, 1, "taker"))
