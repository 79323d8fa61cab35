"""Bybit's public stream frames, as events."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple

from tickpaper.bybit.intervals import BYBIT_INTERVALS, OUR_INTERVALS
from tickpaper.events import (
    PRINT_MS,
    BookFields,
    BookUpdate,
    Event,
    Kline,
    Liquidations,
    Ticker,
    TradeFields,
    Trades,
    book_update,
    prints_packer,
)
from tickpaper.units import MILLISECOND

MAX_FRAME_BYTES = 4 * 1024 * 1024  # a depth-1000 snapshot is about 50 kB

# The bounds also keep out "nan" and "inf".
Positive = Annotated[float, Meta(ge=1e-15, le=1e18)]
Size = Annotated[float, Meta(ge=0, le=1e18)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Milliseconds = Annotated[int, Meta(ge=0, le=9 * 10**12)]
Rate = Annotated[float, Meta(ge=-1, le=1)]


class Reply(Struct):
    """The answer to a subscribe, unsubscribe or ping."""

    op: str = ""
    success: bool = True
    ret_msg: str = ""
    req_id: str | int | None = None


class _Envelope(Reply):
    topic: str = ""
    ts: Milliseconds | None = None


class _Levels(Struct, gc=False):
    b: list[tuple[Positive, Size]]
    a: list[tuple[Positive, Size]]
    u: Count
    seq: Count = 0


class _BookFrame(Struct, gc=False):
    topic: str
    type: Literal["snapshot", "delta"]
    ts: Milliseconds
    data: _Levels
    cts: Milliseconds = 0


class _Trade(Struct, gc=False):
    T: Milliseconds
    S: Literal["Buy", "Sell"]
    v: Positive
    p: Positive
    i: str = ""
    BT: bool = False
    RPI: bool = False
    seq: Count = 0


class _TradeFrame(Struct, gc=False):
    topic: str
    data: list[_Trade]


class _Quote(Struct, gc=False, rename="camel"):
    """Text, because "" stands for "does not apply"."""

    mark_price: str = ""
    index_price: str = ""
    funding_rate: str = ""
    next_funding_time: str | int = ""
    open_interest: str = ""


class _QuoteNumbers(Struct, gc=False, array_like=True):
    mark: Size | None
    index: Size | None
    funding_rate: Rate | None
    next_funding_ms: Milliseconds | None
    open_interest: Size | None


class _TickerFrame(Struct, gc=False):
    topic: str
    ts: Milliseconds
    data: _Quote


class _Kline(Struct, gc=False):
    start: Milliseconds
    interval: str
    open: Positive
    high: Positive
    low: Positive
    close: Positive
    volume: Size
    confirm: bool


class _KlineFrame(Struct, gc=False):
    data: list[_Kline]


class _Liquidation(Struct, gc=False):
    S: Literal["Buy", "Sell"]  # the side of the position, not of the order that closes it
    v: Size


class _LiquidationFrame(Struct, gc=False):
    data: list[_Liquidation]


_decode_klines = msgspec.json.Decoder(_KlineFrame, strict=False).decode
_decode_liquidations = msgspec.json.Decoder(_LiquidationFrame, strict=False).decode
_decode_envelope = msgspec.json.Decoder(_Envelope, strict=False).decode
_decode_book = msgspec.json.Decoder(_BookFrame, strict=False).decode
_decode_trades = msgspec.json.Decoder(_TradeFrame, strict=False).decode
_decode_ticker = msgspec.json.Decoder(_TickerFrame, strict=False).decode


@lru_cache(maxsize=4096)
def topics(symbol: str, depth: int, intervals: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The book's topic comes first. Klines and liquidations are followed only for the sake of bars."""
    for_bars = [f"kline.{BYBIT_INTERVALS[interval]}" for interval in intervals]
    names = [f"orderbook.{depth}", "publicTrade", "tickers"]
    if for_bars:
        names += [*for_bars, "allLiquidation"]
    return tuple(f"{name}.{symbol}" for name in names)


@lru_cache(maxsize=8192)
def _symbol_and_depth(topic: str) -> tuple[str, int]:
    """The depth is 0 unless the topic is a book of plain levels."""
    parts = topic.split(".")
    return parts[-1], int(parts[1]) if len(parts) == 3 and parts[1].isdecimal() and len(parts[1]) < 7 else 0


def book_fields(frame: bytes) -> BookFields:
    message = _decode_book(frame)
    levels = message.data
    symbol, depth = _symbol_and_depth(message.topic)
    snapshot = message.type == "snapshot" or levels.u == 1
    return symbol, levels.b, levels.a, snapshot, depth, levels.u, message.cts or message.ts, levels.seq


def trade_fields(frame: bytes) -> TradeFields:
    message = _decode_trades(frame)
    ids: list[str] = []
    values: list[Any] = []
    for trade in message.data:
        if not trade.BT:
            ids.append(trade.i)
            values += (trade.T, trade.seq, trade.p, trade.v if trade.S == "Buy" else -trade.v, trade.RPI)
    return _symbol_and_depth(message.topic)[0], trade.T if ids else 0, ids, values


def _book(time_ns: int, frame: bytes) -> BookUpdate:
    symbol, bids, asks, snapshot, depth, update_id, exchange_ms, sequence = book_fields(frame)
    return book_update(time_ns, symbol, bids, asks, snapshot, depth, update_id, exchange_ms, sequence)


def _trades(time_ns: int, frame: bytes) -> Trades | None:
    symbol, exchange_ms, ids, values = trade_fields(frame)
    if not ids:
        return None
    return Trades(time_ns, symbol, values[PRINT_MS], exchange_ms, ids, prints_packer(len(ids))(*values))


def _ticker(time_ns: int, frame: bytes) -> Ticker:
    message = _decode_ticker(frame)
    quote, symbol = message.data, _symbol_and_depth(message.topic)[0]
    fields = (
        quote.mark_price,
        quote.index_price,
        quote.funding_rate,
        quote.next_funding_time,
        quote.open_interest,
    )
    if not any(fields):
        return Ticker(time_ns, symbol, message.ts)
    numbers = msgspec.convert([text or None for text in fields], _QuoteNumbers, strict=False)
    return Ticker(time_ns, symbol, message.ts, *astuple(numbers))


def _kline(time_ns: int, frame: bytes, symbol: str) -> Kline | None:
    """A frame may hold a closed bar and the start of the next. The closed one is the news."""
    bar = max(_decode_klines(frame).data, key=lambda bar: (bar.confirm, bar.start), default=None)
    if bar is None or bar.interval not in OUR_INTERVALS:
        return None
    prices = (bar.open, bar.high, bar.low, bar.close, bar.volume)
    return Kline(time_ns, symbol, OUR_INTERVALS[bar.interval], bar.confirm, bar.start * MILLISECOND, *prices)


def _liquidations(time_ns: int, frame: bytes, symbol: str) -> Liquidations:
    rows = _decode_liquidations(frame).data
    return Liquidations(
        time_ns, symbol, *(sum(row.v for row in rows if side == row.S) for side in ("Buy", "Sell"))
    )


# Bybit puts the topic first, so a frame's first bytes save parsing it once just to find its kind.
START_BYTES = 21
BOOK_STARTS = [b'{"topic":"orderbook.%d' % digit for digit in range(1, 10)]
TRADES_START = b'{"topic":"publicTrade'
DECODERS_BY_START: dict[bytes, Callable[[int, bytes], Event | Reply | None]] = {
    TRADES_START: _trades,
    **dict.fromkeys(BOOK_STARTS, _book),
}


def decode_frame(time_ns: int, frame: bytes) -> Event | Reply | None:
    """None for a topic we have no use for. Raises ValueError for anything that is not a Bybit frame."""
    if decode := DECODERS_BY_START.get(frame[:START_BYTES]):
        return decode(time_ns, frame)
    if frame.startswith(b'{"topic":"tickers.'):
        return _ticker(time_ns, frame)
    envelope = _decode_envelope(frame)
    name = envelope.topic.partition(".")[0]
    if name == "orderbook" and _symbol_and_depth(envelope.topic)[1]:
        return _book(time_ns, frame)
    if name == "publicTrade":
        return _trades(time_ns, frame)
    if name == "tickers":
        return _ticker(time_ns, frame)
    if name == "kline":
        return _kline(time_ns, frame, _symbol_and_depth(envelope.topic)[0])
    if name == "allLiquidation":
        return _liquidations(time_ns, frame, _symbol_and_depth(envelope.topic)[0])
    if name:
        return None
    if envelope.op or envelope.ret_msg:
        return envelope
    raise msgspec.ValidationError("it has no `topic` or `op`, so it is not a frame of Bybit's stream")


def sent_ms(frame: bytes) -> int | None:
    """When Bybit made the frame. Replies do not say."""
    return _decode_envelope(frame).ts


def request(
    op: Literal["subscribe", "unsubscribe", "ping"], request_id: str, topic: str | None = None
) -> str:
    arguments = {"args": [topic]} if topic else {}
    return msgspec.json.encode({"req_id": request_id, "op": op, **arguments}).decode()


def is_duplicate_subscription(reply: Reply) -> bool:
    return "already subscribed" in reply.ret_msg
