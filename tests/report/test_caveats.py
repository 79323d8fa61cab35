"""What flatters a result is said beside it, and time spent stopped is not taken for timing."""

from decimal import Decimal
from random import Random

import pytest
from msgspec import structs
from pytest import approx

from support import SYMBOL, Bench
from tickpaper import BarNeed, Signal, Strategy, events
from tickpaper.account.account import OwedFunding
from tickpaper.report import summary
from tickpaper.report.page import report_page
from tickpaper.rows import Notice
from tickpaper.settings import BrokerSettings, Limits

FREE = BrokerSettings(latency_ms=0, taker_fee_bps=0)


def foresee(steps, sign=1):
    bench, random, price = Bench(broker=FREE, limits=Limits(max_drawdown_pct=100)), Random(0), 10_000
    for _ in range(steps):
        move = random.choice([-5, 5])
        bench.quote(price)
        bench.signal(sign * move / 5)
        bench.wait(1000)
        price += move
    return bench


def add_caveat(bench, kind, strategy="test"):
    if kind in ("in_sample", "unknown_training"):
        bench.rows.append(Notice(bench.now_ns, "warning", kind, strategy, "", "it has <seen> this"))
    elif kind == "feed_delay":
        bench.send(events.FeedDelay, 900)
    else:
        now_ms = bench.now_ns // 10**6
        bench.account.owed_funding.append(OwedFunding(SYMBOL, now_ms - 500, now_ms, Decimal(1)))


@pytest.mark.parametrize(
    ("kind", "verdict"),
    [
        ("in_sample", "too_little_data"),
        ("unknown_training", "too_little_data"),
        ("owed_funding", "too_little_data"),
        ("feed_delay", "edge"),
    ],
)
def test_a_caveat_stands_beside_the_verdict(report_on, kind, verdict):
    bench = foresee(150)
    add_caveat(bench, "in_sample", "another")
    clean = report_on(bench).strategies["test"]
    assert (clean.verdict, clean.caveats) == ("edge", [])

    add_caveat(bench, kind)
    report = report_on(bench)
    found = report.strategies["test"]
    for period in (found, *found.epochs):
        assert (period.verdict, [caveat.kind for caveat in period.caveats]) == (verdict, [kind])
    said, page = "\n".join(summary.explanations(report)), report_page(report)
    assert found.caveats[0].detail in said and "times the data" not in said
    assert ("trained_until" in said) == (kind == "unknown_training")
    assert kind.replace("_", " ") in summary.verdicts(report)[1][0][1]
    assert f"<small>{kind.replace('_', ' ')}</small>" in page and "Caution: " in page and "<seen>" not in page


@pytest.mark.parametrize(("steps", "sign", "verdict"), [(150, -1, "no_edge"), (8, 1, "too_little_data")])
def test_in_sample_a_loss_stands_and_no_edge_is_promised(report_on, steps, sign, verdict):
    bench = foresee(steps, sign)
    add_caveat(bench, "in_sample")
    found = report_on(bench).strategies["test"]
    assert (found.verdict, found.data_needed) == (verdict, None)


def ride(bench, start):
    """Long half of the time in a steady rise, which takes no skill."""
    for step in range(40):
        bench.quote(start + 10 * step)
        bench.signal(float(step % 10 < 5))
        bench.wait(998)


def stop(bench, how):
    if how == "failed":
        with pytest.raises(RuntimeError) as raised:
            raise RuntimeError("bug")
        bench.runner.fail(str(raised.value), SYMBOL)
    elif how == "removed":
        bench.send(events.Configure, structs.replace(bench.settings, strategies={}))
    elif how == "halted":
        bench.account.peak_equity *= 10
        bench.runner.monitor.review()
    else:
        bench.send(events.Command, "pause")
    assert bench.runner.standing == how


@pytest.mark.parametrize("how", ["failed", "removed", "halted", "paused"])
def test_time_spent_stopped_is_not_timing(report_on, how):
    bench = Bench(broker=FREE)
    ride(bench, 10_000)
    before = report_on(bench).strategies["test"]
    stop(bench, how)
    for step in range(200):
        bench.wait(1000)
        bench.quote(10_380 - 2 * step)

    after = report_on(bench).strategies["test"]
    assert after.net_pnl == before.net_pnl > 15
    assert after.beyond_market.estimate == approx(before.beyond_market.estimate, abs=0.01)
    assert after.comparisons.holding == approx(before.comparisons.holding)
    timings = (structs.astuple(one.comparisons.random_timing) for one in (after, before))
    assert next(timings) == approx(next(timings), abs=0.6)

    bench.wait(1000)
    bench.send(events.Configure, bench.settings)
    bench.send(events.Command, "resume")
    ride(bench, 9982)
    assert report_on(bench).strategies["test"].comparisons.holding == approx(0.099 * 780, abs=0.01)


def test_warming_up_is_not_timing(report_on):
    class AlwaysLong(Strategy):
        bars = BarNeed("1m", 20)

        def on_bar(self, market, bars):
            return Signal(1.0)

    bench = Bench(strategy=AlwaysLong, broker=FREE)
    for step in range(480):  # it sits out a fall of 20 minutes, and then holds through a rise
        price = 10_000 + 2 * abs(step - 240)
        bench.quote(price)
        bench.trade("Buy", price + 0.1, 1)
        bench.wait(4998)
    found = report_on(bench).strategies["test"]
    assert found.net_pnl > 40
    assert abs(found.beyond_market.estimate) < 2
