"""Delistings, pauses, splits and quiet books, a frame at a time."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from support import START_NS, Bench, Puppet, instrument
from tickpaper import events
from tickpaper.units import DAY, MILLISECOND

STOCK = replace(instrument(tick_size="0.01"), can_split=True)


def notices(bench):
    return [row.event for row in bench.table("notices")]


def holding(contract=STOCK, exposure=1, **terms):
    """1,000 USDT at 400."""
    bench = Bench(contract)
    bench.quote(399.99, 400.01)
    bench.ticker(markPrice=400, openInterest=5000)
    bench.signal(exposure, **terms)
    bench.settle()
    bench.settle()
    assert abs(bench.position()) == Decimal("2.5")
    return bench


def equity(bench):
    return float(bench.runner.broker.margin.equity())


def come_back(bench, price, open_interest, order="btk", restart=False):
    """After ten minutes, with the book, a trade and the ticker in this order."""
    bench.wait(600_000)
    steps = {
        "b": lambda: bench.quote(price - 0.01, price + 0.01),
        "t": lambda: bench.trade("Sell", price, 1),
        "k": lambda: bench.ticker(markPrice=price, openInterest=open_interest),
        "m": lambda: bench.ticker(markPrice=price),
    }
    for step in order:
        steps[step]()
        if restart:
            bench.restart()
    for _ in range(10):
        bench.settle()


@pytest.mark.parametrize("order", ["btk", "kbt", "tmbk", "mkb"])
@pytest.mark.parametrize("restart", [False, True])
def test_a_split_keeps_the_value_and_the_stop_whatever_comes_first(order, restart):
    bench = holding(stop_price=360)
    before = equity(bench)
    come_back(bench, 101, 20_000, order, restart)
    assert bench.position() == 10 and bench.account.halt is None
    assert equity(bench) == pytest.approx(before + 10)
    assert [order.trigger.price for order in bench.exchange().by_id.values()] == [90]
    assert [fill.fee for fill in bench.table("fills") if fill.purpose == "split"] == [0, 0]
    [doubt] = bench.table("doubts")
    assert (doubt.kind, doubt.worse_usdt, doubt.better_usdt) == ("jump", pytest.approx(757.5), 0)
    assert notices(bench).count("split") == 1


def test_a_reverse_split_keeps_a_shorts_value():
    bench = holding(exposure=-1)
    before = equity(bench)
    come_back(bench, 4000, 500)
    assert bench.position() == Decimal("-0.25") and equity(bench) == pytest.approx(before)


@pytest.mark.parametrize("order", ["btk", "kbt"])
def test_a_crash_by_a_whole_ratio_is_a_loss_with_a_caveat(order):
    bench = holding()
    before = equity(bench)
    come_back(bench, 100, 4000, order)
    assert equity(bench) == pytest.approx(before - 750)
    [doubt] = bench.table("doubts")
    assert (doubt.worse_usdt, doubt.better_usdt) == (0, pytest.approx(750))
    assert "possible_split" in notices(bench)


def test_open_interest_proves_nothing_across_our_own_outage():
    bench = holding()
    before = equity(bench)
    bench.send(events.Disconnected, (STOCK.symbol,), "lost")
    come_back(bench, 200, 10_000)
    assert equity(bench) == pytest.approx(before - 500) and "possible_split" in notices(bench)


@pytest.mark.parametrize(
    ("contract", "price", "pause_ms"), [(STOCK, 100, 0), (STOCK, 160, 600_000), (instrument(), 100, 600_000)]
)
def test_any_other_crash_is_a_loss_at_once(contract, price, pause_ms):
    bench = holding(contract)
    before = equity(bench)
    bench.wait(pause_ms)
    bench.ticker(markPrice=price, openInterest=20_000)
    assert equity(bench) == pytest.approx(before - 2.5 * (400 - price))
    assert not bench.table("doubts")


def test_an_announced_delisting_refuses_new_positions_and_settles_on_time():
    bench = holding(instrument())
    due_ns = START_NS + 3 * DAY
    bench.send(events.Instruments, (replace(instrument(), delisting_ms=due_ns // MILLISECOND),))
    assert "delisting_announced" in notices(bench)
    bench.restart()
    bench.wait(1.5 * DAY / MILLISECOND)
    bench.quote(399.9, 400.1)
    bench.signal(0.5)
    bench.settle()
    bench.signal(1)
    bench.settle()
    assert bench.position() == Decimal("1.25") and bench.refusals() == ["delisting"]
    bench.wait(2 * DAY / MILLISECOND)
    last = bench.table("fills")[-1]
    assert (last.time_ns, last.purpose, last.position) == (due_ns, "delisting", 0)


def test_a_delisting_that_is_called_off_does_not_happen():
    bench = holding(replace(instrument(), delisting_ms=(START_NS + 3 * DAY) // MILLISECOND))
    bench.send(events.Instruments, (instrument(),))
    bench.wait(4 * DAY / MILLISECOND)
    assert bench.position() and "delisted" not in notices(bench)


def test_a_pause_keeps_the_position_and_opens_nothing():
    bench = holding(instrument(), exposure=1)
    bench.send(events.Instruments, (replace(instrument(), paused=True),))
    assert bench.position() and "trading_paused" in notices(bench)
    bench.signal(-1)
    bench.settle()
    assert bench.position() == 0 and bench.refusals() == ["not_trading"]


class CountsGaps(Puppet):
    def on_gap(self, *_):
        self.params["heard"].append("gap")


@pytest.mark.parametrize(
    ("silence_ms", "kind", "gaps"), [(30_000, "delta", 0), (30_000, "snapshot", 1), (90_000, "delta", 1)]
)
def test_a_delta_that_follows_a_quiet_spell_is_no_gap(silence_ms, kind, gaps):
    bench = Bench(strategy=CountsGaps)
    bench.quote(100)
    bench.wait(silence_ms)
    bench.book({100: 5}, {100.1: 5}, kind=kind)
    assert bench.heard.count("gap") == gaps
