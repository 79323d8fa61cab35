"""Plays real orders as paper orders, to test the fill model against what really happened."""

import csv
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, structs

from tickpaper import events
from tickpaper.broker.fills.maker import RestingOrders
from tickpaper.broker.fills.taker import would_take
from tickpaper.broker.orders import BUY, SELL, Order
from tickpaper.data.readers import Warn
from tickpaper.errors import InputError
from tickpaper.events import Event
from tickpaper.instruments import Instrument
from tickpaper.market.history import FULL_BYTES
from tickpaper.market.market import Market
from tickpaper.settings import Settings
from tickpaper.units import MILLISECOND, NEVER, plain

CLOSE_ENOUGH_NS = 100 * MILLISECOND
Time = Annotated[int, Meta(ge=10**18, le=NEVER)]
Verdict = Literal["right", "false", "early", "late", "missed"]
WRONG: tuple[Verdict, ...] = ("false", "early", "late", "missed")


class RealOrder(Struct):
    placed_ns: Time
    side: Literal["buy", "sell"]
    price: Decimal
    qty: Decimal
    cancel_ns: Time = NEVER
    symbol: str | None = None
    first_fill_ns: Time | None = None  # to score it and to take it out of the book; never for the model
    line: int = 0


def read_orders(path: Path) -> tuple[list[str], list[list[str]], list[RealOrder]]:
    """The header and rows as they stand, and the orders in them."""
    try:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    title_lines = next((n for n, line in enumerate(lines) if "placed_ns" in line.lower()), None)
    if title_lines is None:
        raise InputError(f"{path} needs the columns placed_ns, side, price and qty, and may have cancel_ns")
    separator = max(",;\t|", key=lines[title_lines].count)
    reader = csv.reader(lines[title_lines:], delimiter=separator, skipinitialspace=separator != "\t")
    header = next(reader)
    names = [name.strip().lower() for name in header]
    rows, orders = [], []
    for cells in filter(lambda cells: "".join(cells).strip(), reader):
        line = title_lines + reader.line_num
        fields = {name: cell.strip() for name, cell in zip(names, cells, strict=False) if cell.strip()}
        fields["side"] = fields.get("side", "").lower()
        try:
            for name in ("placed_ns", "cancel_ns", "first_fill_ns"):
                if not fields.get(name, "0").isdecimal():
                    raise ValueError(
                        f"{name} is {fields[name]}, not whole nanoseconds; a spreadsheet rounds them"
                    )
            if "," in fields.get("price", "") + fields.get("qty", ""):
                raise ValueError("write price and qty with a decimal point, and no commas")
            order = msgspec.convert(fields | {"line": line}, RealOrder, strict=False)
            if not all(number.is_finite() and 0 < number < 10**15 for number in (order.price, order.qty)):
                raise ValueError("price and qty must be above zero, and below 1e15")
            if order.cancel_ns < order.placed_ns or "".join(cells[len(header) :]).strip():
                raise ValueError("it is cancelled before it is placed, or has more cells than the header")
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        rows.append((cells + [""] * len(header))[: len(header)])
        orders.append(order)
    return header, rows, orders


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
