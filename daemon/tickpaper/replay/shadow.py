"""Plays real orders as paper orders, to test the fill model against what really happened."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import structs

from tickpaper import events
from tickpaper.broker.fills.maker import RestingOrders
from tickpaper.broker.fills.taker import would_take
from tickpaper.broker.orders import BUY, SELL, Order
from tickpaper.data.orders import RealOrder
from tickpaper.errors import InputError, Warn
from tickpaper.events import Event
from tickpaper.instruments import Instrument
from tickpaper.market.history import FULL_BYTES
from tickpaper.market.market import Market
from tickpaper.settings import Settings
from tickpaper.units import MILLISECOND, plain

CLOSE_ENOUGH_NS = 100 * MILLISECOND
Verdict = Literal["right", "false", "early", "late", "missed"]
WRONG: tuple[Verdict, ...] = ("false", "early", "late", "missed")


def check_grid(orders: Iterable[RealOrder], instrument: Instrument, path: Path) -> None:
    for order in orders:
        if order.price % instrument.tick_size:
            tick = f"{instrument.symbol}'s tick of {plain(instrument.tick_size)}"
            raise InputError(f"{path}, line {order.line}: price {order.price} is not a multiple of {tick}")


def shadow_fills(
    stream: Iterable[Event], symbol: str, orders: list[RealOrder], queue_model: str, warn: Warn
) -> list[int | None]:
    """When each order would first have filled: post-only, alone in the book, and with no latency."""
    market = Market(symbol, structs.replace(Settings(), stale_after_s=1e8))
    waiting = sorted(range(len(orders)), key=lambda index: -orders[index].placed_ns)
    resting: dict[int, RestingOrders] = {}
    fills: list[int | None] = [None] * len(orders)
    unseen = 0
    for event in stream:
        while waiting and orders[waiting[-1]].placed_ns <= event.time_ns:
            index = waiting.pop()
            real = orders[index]
            paper = Order(BUY if real.side == "buy" else SELL, real.qty, real.price, "PostOnly")
            unseen += not market.valid
            if market.valid and not would_take(market, paper.side, real.price):
                resting[index] = RestingOrders(market)
                resting[index].join(paper, queue_model, real.placed_ns)
        trades = _apply(market, event)
        if trades or len(market.history.log) > FULL_BYTES:
            resting = {
                index: own for index, own in resting.items() if orders[index].cancel_ns >= event.time_ns
            }
        if trades and market.valid:
            for index, own in list(resting.items()):
                if any(own.match(trades)):
                    fills[index] = event.time_ns
                    del resting[index]
        if len(market.history.log) > FULL_BYTES:
            market.history.flush(resting.values())
    if unseen := unseen + len(waiting):
        warn(f"{unseen} orders were placed when the tape had no {symbol} book, and cannot fill")
    return fills


def _apply(market: Market, event: Event) -> events.Trades | None:
    match event:
        case events.BookUpdate(symbol=market.symbol):
            market.apply_book(event)
        case events.Trades(symbol=market.symbol):
            return market.apply_trades(event)
        case events.Carryover(symbol=market.symbol) if event.book and not market.valid:
            market.apply_book(event.book)
        case events.Started():
            market.invalidate()
        case events.Disconnected() if market.symbol in event.symbols:
            market.invalidate()
    return None


def judge(real_ns: int | None, paper_ns: int | None) -> Verdict:
    if real_ns is None or paper_ns is None:
        return "right" if real_ns == paper_ns else "false" if real_ns is None else "missed"
    if abs(paper_ns - real_ns) <= CLOSE_ENOUGH_NS:
        return "right"
    return "early" if paper_ns < real_ns else "late"


def score(orders: list[RealOrder], fills: list[int | None]) -> Counter[Verdict]:
    return Counter(judge(order.first_fill_ns, fill) for order, fill in zip(orders, fills, strict=True))
