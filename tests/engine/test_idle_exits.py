"""A stop or target that never fires changes no fill."""

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from support import SYMBOL, Bench, Puppet
from tickpaper import Signal, events
from tickpaper.settings import BrokerSettings, Execution
from tickpaper.units import MINUTE

# Each step: the ticks that the price moves, the time that passes, any exposure, and its exits.
STEPS = st.lists(
    st.tuples(
        st.integers(-8, 8),
        st.sampled_from([0, 100, 300, 1100]),
        st.sampled_from([None, -1.0, -1.0, -0.5, 0.0, 1.0, 1.0]),
        st.sampled_from([(), ("stop_price",), ("take_profit_price", "stop_price"), ("trailing_distance",)]),
    ),
    min_size=8,
    max_size=30,
)
STYLES = st.sampled_from(
    [Execution(dead_band_pct=0), Execution("post_only", timeout_s=3, reprice_every_s=0.2)]
)


class PriceOnly(Puppet):
    price_only = True


def far_exits(exposure, price, names):
    away = 50 if exposure > 0 else -50
    terms = {"stop_price": price - away, "take_profit_price": price + away, "trailing_distance": 50}
    return {name: terms[name] for name in names}


def on_a_book(bench, before, price, wait_ms):
    bench.wait(wait_ms)
    bench.trade("Buy" if price > before else "Sell", price, 6)
    bench.quote(price)


def on_a_candle(bench, before, price, _):
    bench.send(events.CandleOpen, SYMBOL, before)
    bench.now_ns += MINUTE
    bench.send(events.Candle, SYMBOL, max(before, price) + 0.1, min(before, price), price)


def fills(steps, style, broker, bookless, with_exits):
    bench, price = Bench(strategy=PriceOnly, execution=style, broker=broker, bookless=bookless), 100.0
    for ticks, wait_ms, exposure, names in steps:
        before, price = price, round(price + ticks / 10, 1)
        if exposure is not None:
            bench.script[SYMBOL] = Signal(exposure, **far_exits(exposure, price, names if with_exits else ()))
        (on_a_candle if bookless else on_a_book)(bench, before, price, wait_ms)
    return [(fill.time_ns, fill.side, fill.price, fill.qty, fill.fee) for fill in bench.table("fills")]


@settings(max_examples=150, deadline=None, phases=[Phase.generate])
@given(STEPS, STYLES, st.sampled_from([0, 250]), st.sampled_from([0, 400]), st.booleans())
def test_exits_that_never_fire_change_no_fill(steps, style, latency_ms, jitter_ms, bookless):
    terms = (steps, style, BrokerSettings(latency_ms=latency_ms, jitter_ms=jitter_ms), bookless)
    assert fills(*terms, with_exits=True) == fills(*terms, with_exits=False)


def test_an_exit_on_its_way_does_not_hold_up_repricing():
    bench = Bench(execution=Execution("post_only"))
    bench.quote(100)
    bench.signal(1, stop_price=50)
    bench.wait(900)
    bench.signal(1, stop_price=51)
    bench.wait(100)
    bench.quote(101)
    bench.wait(300)
    assert [order.price for order in bench.exchange().by_id.values() if order.price] == [101]


def test_a_flip_whose_stop_fires_first_only_opens_the_new_side():
    bench = Bench()
    bench.book({99.9: 1000, 99.4: 1000}, {100: 1000})
    bench.signal(1, stop_price=99.5)
    bench.settle()
    bench.signal(-1)
    bench.trade("Sell", 99.5, 1)
    bench.wait(300)
    found = [(fill.purpose, round(fill.position)) for fill in bench.table("fills")]
    assert found == [("signal", 10), ("stop", 0), ("signal", -10)]
