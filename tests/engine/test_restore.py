"""Saving and restoring at any event changes no later row, with several symbols, on books and on candles."""

from hypothesis import Phase, given, settings
from hypothesis import strategies as some

from support import Bench, closed_bar, instrument
from tickpaper import BarNeed, Signal, State, Strategy, events
from tickpaper.bars.bar import empty_bars
from tickpaper.settings import BrokerSettings, Execution, Limits, Sizing
from tickpaper.storage import caches
from tickpaper.units import MINUTE

SYMBOLS = ("AUSDT", "BUSDT", "CUSDT")
EXAMPLES = settings(max_examples=30, deadline=None, derandomize=True, phases=[Phase.generate])


class Scripted(Strategy):
    """Its reason is all that it can see, so that whatever a restore forgets shows in the journal."""

    bars = BarNeed("1m", 2)
    price_only = True

    class State(State):
        fills: int = 0

    def on_book(self, market):
        terms = self.params["script"].pop(market.symbol, None)
        seen = (self.state.fills, self.position, self.equity, self.orders, market.features.tolist())
        return terms and Signal(**terms, reason=repr(seen))

    def on_bar(self, market, bars):
        return self.on_book(market)

    def on_fill(self, fill):
        self.state.fills += 1


distances = some.none() | some.sampled_from([0.2, 0.5, 3.0])
wishes = some.tuples(some.sampled_from([-1, -0.4, 0, 0.5, 1]), distances, distances, distances, distances)
accounts = some.fixed_dictionaries(
    {
        "execution": some.sampled_from([Execution(), Execution("post_only", timeout_s=100)]),
        "broker": some.sampled_from(
            [BrokerSettings(), BrokerSettings(latency_ms=0), BrokerSettings(jitter_ms=300)]
        ),
        "limits": some.sampled_from([Limits(), Limits(max_daily_loss_pct=0.2), Limits(100, None, 100, 100)]),
        "sizing": some.sampled_from([Sizing(), Sizing("equity_fraction", 4000)]),
        "leverage": some.sampled_from([10.0, 100.0]),
    }
)
strides = some.sampled_from([5, 3, 2, 1, 11, 37])
rare = some.sampled_from([None] * 12 + ["pause", "resume", "reset", "gap", "funding"])
moves = some.lists(some.integers(-8, 8), min_size=3, max_size=3)
steps = some.lists(
    some.tuples(some.sampled_from(SYMBOLS), moves, some.none() | wishes, rare), min_size=10, max_size=25
)


class Restarting(Bench):
    """Restarts after each event that `when` picks by its number."""

    def __init__(self, when, **options):
        self._when, self._count = when, 0
        super().__init__(*map(instrument, SYMBOLS), **{"strategy": Scripted} | options)

    def handle(self, event):
        super().handle(event)
        self._count += 1
        if self._when(self._count):
            self.restart()

    def wish(self, symbol, price, terms):
        exposure, stop, target, trail, expiry = terms
        self.script[symbol] = {
            "exposure": exposure,
            "stop_price": stop and price - exposure * stop,
            "take_profit_price": target and price + exposure * target,
            "trailing_distance": trail,
            "expires_after_s": expiry,
        }


def on_books(bench, script):
    ticks = dict.fromkeys(SYMBOLS, 1000)
    for symbol, (move, size, pause), wish, happening in script:
        ticks[symbol] += move
        price = ticks[symbol] / 10
        if wish:
            bench.wish(symbol, price, wish)
        bench.quote(price, size=9 + size, symbol=symbol)
        bench.wait(abs(pause) * 70)
        bench.trade(*(("Sell", price) if pause < 0 else ("Buy", round(price + 0.1, 1))), 9 - size, symbol)
        if happening == "gap":
            bench.send(events.Disconnected, (symbol,), "lost")
        elif happening == "funding":
            bench.ticker(
                symbol, markPrice=price, fundingRate=0.01, nextFundingTime=bench.now_ns // 10**6 + 500
            )
        elif happening:
            bench.send(events.Command, happening)


def on_candles(bench, script):
    prices = dict.fromkeys(SYMBOLS, 100.0)
    for chosen, (gap, move, wick), wish, happening in script:
        bar = empty_bars(1)
        bar["open_ns"] = bench.now_ns
        for symbol in SYMBOLS:
            prices[symbol] = round(prices[symbol] + gap // 4 / 10, 1)
            bench.send(events.CandleOpen, symbol, prices[symbol], max(wick, 0) / 100)
        bench.wait(1000)
        bench.now_ns = int(bar["open_ns"][0]) + MINUTE
        for direction, symbol in zip((1, -1, 2), SYMBOLS, strict=True):
            opened, closed = prices[symbol], round(prices[symbol] + direction * move / 10, 1)
            high, low = max(opened, closed) + abs(wick) / 10, min(opened, closed) - abs(gap) / 10
            bar[["open", "high", "low", "close", "volume"]] = opened, high, low, closed, 1
            prices[symbol] = closed
            if wish and symbol == chosen:
                bench.wish(symbol, closed, wish)
            rate = 0.01 if happening == "funding" else 0.0
            bench.send(events.Candle, symbol, high, low, closed, rate, (closed_bar("1m", bar),))
        if happening in ("pause", "resume", "reset"):
            bench.send(events.Command, happening)


def rows_of(play, script, when, **options):
    bench = Restarting(when, **options)
    play(bench, script)
    bench.engine.journal_mids()
    return bench.rows + bench.engine.take_rows()


def assert_restoring_changes_nothing(play, script, stride, **options):
    unbroken = rows_of(play, script, lambda count: False, **options)
    assert rows_of(play, script, lambda count: count % stride == 0, **options) == unbroken


@EXAMPLES
@given(steps, accounts, strides)
def test_on_books(script, account, stride):
    assert_restoring_changes_nothing(on_books, script, stride, **account)


@EXAMPLES
@given(steps, accounts, strides)
def test_on_candles(script, account, stride):
    assert_restoring_changes_nothing(on_candles, script, stride, bookless=True, **account)


def test_a_restore_in_the_middle_of_a_candle_still_fills_at_its_open():
    bench = Bench(bookless=True, strategy=Scripted)
    bench.script["TESTUSDT"] = {"exposure": 1}
    bench.send(events.Candle, "TESTUSDT", 100, 100, 100)
    bench.send(events.CandleOpen, "TESTUSDT", 110.0)
    bench.restart()
    bench.now_ns += MINUTE
    bench.send(events.Candle, "TESTUSDT", 120, 110, 120)
    bench.send(events.CandleOpen, "TESTUSDT", 120.0)
    assert bench.fills() == [("buy", 110.061005, 10, "taker")]


def test_an_order_whose_place_was_dropped_joins_again_at_the_back(monkeypatch):
    bench = Bench(execution=Execution("post_only"))
    bench.quote(100, size=50)
    bench.signal(0.1)
    bench.settle()
    bench.trade("Sell", 100, 49)
    bench.quote(100, size=80)
    saved = bench.save()
    monkeypatch.setattr(caches.PLACES_CACHE, "version", "another")
    bench.restart(saved)
    bench.trade("Sell", 100, 10)
    bench.trade("Sell", 100, 69)
    assert bench.fills() == []
    bench.trade("Sell", 100, 10)
    assert bench.fills() == [("buy", 100, 0.999, "maker")]
