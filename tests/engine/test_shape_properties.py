"""Random ladders and portfolios: the ledger balances, no limit is passed, and a restore changes nothing."""

from collections import Counter
from decimal import Decimal as D

from hypothesis import given
from hypothesis import strategies as some

from engine.test_restore import EXAMPLES, SYMBOLS, Restarting, on_books, on_candles, rare, strides
from tickpaper import BarNeed, Portfolio, Quotes, Signal, Strategy
from tickpaper.settings import BrokerSettings, Execution, Limits

MOST_USDT = 600


def as_wish(terms, mid):
    if isinstance(terms, float):
        return Signal(terms, trailing_distance=0.5)
    return Quotes(
        *(
            [(mid + side * ticks / 10, qty) for ticks, qty in rows]
            for side, rows in zip((-1, 1), terms, strict=True)
        )
    )


class Quoter(Strategy):
    every_s = 0.3
    price_only = True

    def on_timer(self, market):
        terms = self.params["script"].get(market.symbol)
        return terms and as_wish(terms[0], market.mid)


class Everything(Portfolio):
    bars = BarNeed("1m", 2)
    every_s = 0.3

    def on_timer(self):
        terms, markets = self.params["script"].pop("all", None), self.markets
        return terms and {s: as_wish(own, markets[s].mid) for s, own in zip(markets, terms, strict=False)}

    def on_bars(self, bars):
        return self.on_timer()


class Wishing(Restarting):
    def wish(self, symbol, price, terms):
        self.script[symbol] = self.script["all"] = terms


rows = some.lists(some.tuples(some.integers(-1, 6), some.sampled_from([0.02, 0.5, 2.0, 5.0])), max_size=4)
one_wish = some.sampled_from([-1.0, -0.3, 0.0, 0.6, 1.0]) | some.tuples(rows, rows)
wishes = some.none() | some.lists(one_wish, min_size=1, max_size=3)
moves = some.lists(some.integers(-4, 4), min_size=3, max_size=3)
steps = some.lists(some.tuples(some.sampled_from(SYMBOLS), moves, wishes, rare), min_size=20, max_size=40)
accounts = some.fixed_dictionaries(
    {
        "strategy": some.sampled_from([Quoter, Everything]),
        "bookless": some.booleans(),
        "execution": some.sampled_from([Execution(), Execution("post_only")]),
        "broker": some.sampled_from([BrokerSettings(), BrokerSettings(latency_ms=0, jitter_ms=300)]),
    }
)


def played(script, account, when):
    bench = Wishing(when, limits=Limits(2, MOST_USDT, 0.1, 100), **account)
    (on_candles if account["bookless"] else on_books)(bench, script)
    bench.table("fills")
    return bench


@EXAMPLES
@given(steps, accounts, strides)
def test_the_ledger_limits_and_orders_hold_and_a_restore_changes_no_row(script, account, stride):
    bench = played(script, account, lambda count: count % (2 * stride + 1) == 0)
    assert bench.rows == played(script, account, lambda count: False).rows

    fills, state = bench.table("fills"), bench.account
    assert state.balance == state.starting_balance + sum(row.amount for row in bench.table("ledger"))
    held, lowest = Counter(), D(str(min((order.mid for order in bench.table("orders")), default=1)))
    for fill in fills:
        held[fill.symbol] += fill.qty if fill.side == "buy" else -fill.qty
        assert abs(held[fill.symbol]) * lowest <= MOST_USDT
        assert sum(map(abs, held.values())) * lowest <= state.peak_equity / 10 + 1
    assert all(bench.position(symbol) == held[symbol] for symbol in SYMBOLS)

    statuses = {order.order_id: "pending" for order in bench.table("orders")}
    assert len(statuses) == len(bench.table("orders"))
    statuses |= {update.order_id: update.status for update in bench.table("order_updates")}
    working = {
        order.id: order for orders in bench.runner.broker.symbols.values() for order in orders.by_id.values()
    }
    assert working.keys() == {
        name for name, last in statuses.items() if last not in ("filled", "cancelled", "rejected")
    }
    for orders in bench.runner.broker.symbols.values():
        resting = [order for order in orders.by_id.values() if order.status == "open"]
        assert all(a.price < b.price for a in resting for b in resting if a.side > b.side)
