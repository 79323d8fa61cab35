"""Seeded random markets, signals and orders. What must hold is checked against a plain dict of the book."""

import random
from decimal import Decimal as D

import pytest

from support import SYMBOL, Bench, instrument
from tickpaper import Signal, events
from tickpaper.broker.orders import Trigger
from tickpaper.settings import BrokerSettings, Execution, Limits

SEEDS = range(25)
LIMITS = Limits(max_position_usdt=700, max_depth_share_pct=30, max_orders_per_minute=40, max_spread_bps=45)


class RandomMarket:
    def __init__(self, bench, seed):
        self.bench, self.draw, self.ticks = bench, random.Random(seed), 1000
        self.bids, self.asks = {}, {}
        self.books, self.prints = [], []
        self.move("snapshot")

    def move(self, kind="delta"):
        draw, old = self.draw, (self.bids, self.asks)
        self.ticks += draw.choice([-3, -1, 0, 0, 0, 1, 3])
        self.bids, self.asks = (
            {
                (self.ticks + sign * step) / 10: draw.choice([0.5, 2, 6])
                for step in draw.sample(range(1, 8), 5)
            }
            for sign in (-1, 1)
        )
        gone = [dict.fromkeys(side, 0) if kind == "delta" else {} for side in old]
        self.bench.book(gone[0] | self.bids, gone[1] | self.asks, kind=kind)
        self.books.append((self.bench.now_ns, self.bids, self.asks))

    def step(self):
        draw, bench = self.draw, self.bench
        bench.wait(draw.choice([0, 5, 100, 400]))
        roll = draw.random()
        if roll < 0.55:
            self.move()
        elif roll < 0.9:
            side, levels = draw.choice([("Buy", sorted(self.asks)), ("Sell", sorted(self.bids)[::-1])])
            price, size = draw.choice(levels[:2]), draw.choice([0.1, 1, 8])
            bench.trade(side, price, size)
            self.prints.append((bench.now_ns, price, size))
        elif roll < 0.98:
            next_ms = (bench.now_ns // 10**10 + 1) * 10_000
            bench.ticker(
                markPrice=self.ticks / 10,
                fundingRate=draw.choice(["0.001", "-0.0007"]),
                nextFundingTime=next_ms,
            )
        else:
            bench.send(events.Disconnected, (SYMBOL,), "lost")
            self.books.append((bench.now_ns + 1, {}, {}))
            bench.wait(300)
            self.move("snapshot")

    def random_signal(self):
        draw, mid = self.draw, self.ticks / 10
        exposure = draw.choice([-1, -0.4, 0, 0.3, 1])
        exits = {
            "stop_price": mid - exposure * draw.random(),
            "take_profit_price": mid + exposure * draw.random(),
            "trailing_distance": 0.2 + draw.random(),
            "expires_after_s": 2.0,
        }
        return Signal(exposure, **{name: value for name, value in exits.items() if draw.random() < 0.3})

    def random_order(self):
        draw, bench = self.draw, self.bench
        working = list(bench.exchange().by_id.values())
        price = D(self.ticks + draw.randint(-6, 6)) / 10
        if working and draw.random() < 0.3:
            return bench.exchange().cancel(draw.choice(working))
        if working and draw.random() < 0.2:
            return bench.exchange().amend(draw.choice(working), price=price, qty=D(draw.randint(1, 9)))
        trigger = Trigger(price, draw.random() < 0.5) if draw.random() < 0.2 else None
        terms = (draw.choice(["buy", "sell"]), draw.choice([0.3, 2, 11]), draw.choice([None, price, price]))
        force = draw.choice(["GTC", "IOC", "FOK", "PostOnly"] if terms[2] else ["IOC"])
        return bench.order(*terms, force, arrive=False, reduce_only=draw.random() < 0.3, trigger=trigger)


def signal_driven(seed, restore_every=None):
    style = Execution("post_only", timeout_s=3) if seed % 2 else Execution()
    bench = Bench(instrument(), limits=LIMITS, execution=style, broker=BrokerSettings(jitter_ms=100))
    market = RandomMarket(bench, seed)
    for step in range(600):
        if market.draw.random() < 0.1:
            bench.script[SYMBOL] = market.random_signal()
        market.step()
        if restore_every and step % restore_every == 0:
            bench.table("fills")
            bench.restart()
    return bench, market


def order_driven(seed):
    bench = Bench(
        instrument(),
        balance=[10_000, 300][seed % 2],
        limits=Limits(max_daily_loss_pct=100, max_drawdown_pct=100),
    )
    market = RandomMarket(bench, seed)
    for _ in range(600):
        if market.draw.random() < 0.3:
            market.random_order()
        market.step()
    return bench, market


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("scenario", [signal_driven, order_driven])
def test_the_ledger_balances_and_every_fill_was_on_offer(scenario, seed):
    bench, market = scenario(seed)
    fills, ledger, account = bench.table("fills"), bench.table("ledger"), bench.account
    assert len(fills) > 5
    assert account.balance == account.starting_balance + sum(row.amount for row in ledger)

    signed = [fill.qty if fill.side == "buy" else -fill.qty for fill in fills]
    cash = -sum(qty * fill.price + fill.fee for qty, fill in zip(signed, fills, strict=True))
    other = sum(row.amount for row in ledger if row.kind in ("funding", "liquidation"))
    mark = D(str(bench.engine.feeds[SYMBOL].market.mark))
    assert bench.position() == sum(signed)
    assert bench.runner.broker.margin.equity() == account.starting_balance + cash + other + sum(signed) * mark

    orders = {order.order_id: order for order in bench.table("orders")}
    updates = bench.table("order_updates")
    for qty, fill in zip(signed, fills, strict=True):
        if orders[fill.order_id].reduce_only:
            assert abs(fill.position) == abs(fill.position - qty) - fill.qty
        limit = next(u.price for u in updates if u.order_id == fill.order_id and u.time_ns >= fill.time_ns)
        assert limit is None or qty * (limit - fill.price) >= 0
        if fill.liquidity == "maker":
            ((_, price, size),) = [trade for trade in market.prints if trade[0] == fill.time_ns]
            assert float(qty) * (float(fill.price) - price) >= 0 and fill.qty <= D(str(size))
        elif fill.purpose != "liquidation":
            # Only an order that a book message triggers can meet that very message.
            triggered = orders[fill.order_id].trigger_price is not None
            _, bids, asks = [book for book in market.books if book[0] < fill.time_ns + triggered][-1]
            assert fill.qty <= D(str((asks if qty > 0 else bids)[float(fill.price)]))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_order_exceeds_a_risk_limit(seed):
    bench, market = signal_driven(seed)
    opening = [order for order in bench.table("orders") if not order.reduce_only]
    assert opening
    for order in opening:
        _, bids, asks = [book for book in market.books if book[0] <= order.time_ns][-1]
        assert (min(asks) - max(bids)) / order.mid * 10_000 <= LIMITS.max_spread_bps
        assert order.qty <= sum((asks if order.side == "buy" else bids).values()) * 0.3 + 1e-9
        assert (
            sum(0 <= order.time_ns - other.time_ns < 60e9 for other in opening)
            <= LIMITS.max_orders_per_minute
        )
    lowest_price = min(min(bids) for _, bids, _ in market.books if bids)
    assert max(abs(fill.position) for fill in bench.table("fills")) <= LIMITS.max_position_usdt / lowest_price


@pytest.mark.parametrize("seed", range(8))
def test_an_engine_restored_at_any_moment_goes_on_exactly_as_it_would_have(seed):
    unbroken, restored = signal_driven(seed)[0], signal_driven(seed, restore_every=3)[0]
    assert restored.table("fills") == unbroken.table("fills")
    assert restored.rows == unbroken.rows
