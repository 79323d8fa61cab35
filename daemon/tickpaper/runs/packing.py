"""Makes a `FrameBlock`, from events or straight from the fields of decoded frames."""

from collections.abc import Iterable, Sequence
from itertools import chain, compress, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tickpaper.arrays import Array
from tickpaper.events import (
    ASK_COUNT,
    BID_COUNT,
    BOOK_HEADER,
    EXCHANGE_MS,
    BookFields,
    BookUpdate,
    Event,
    Kline,
    Ticker,
    TradeFields,
    Trades,
    prints_packer,
)
from tickpaper.runs.frames import (
    BOOK,
    FRAME,
    OPEN_KLINE,
    OTHER,
    TICKER,
    TRADES,
    FrameBlock,
    PackedFrames,
    kline_flag,
    ticker_message,
)

_KINDS: dict[type, int] = {BookUpdate: BOOK, Trades: TRADES, Ticker: TICKER}
# How MessagePack writes a pair of floats: a byte that begins the pair, and one that begins each float.
_LEVEL = np.dtype([("pair", "u1"), ("floats", [("float", "u1"), ("value", ">f8")], 2)])


class Messages(NamedTuple):
    """The frames of one kind. `words` has the length of each in `content`."""

    symbols: list[str]
    exchange_ms: Array
    words: Array
    content: bytes
    ids: Sequence[list[str]] = ()


class Sorted(NamedTuple):
    """Frames, each kind apart."""

    times_ns: Array
    kinds: Array
    by_kind: dict[int, Messages]
    others: list[Event]


def _integers(values: Iterable[int]) -> Array:
    return np.fromiter(values, np.int64)


def book_messages(times_ns: Array, books: Iterable[BookFields]) -> Messages:
    """What `book_update` would pack for each. MessagePack is the quickest way out of Python's floats."""
    symbols, integers, levels = list[str](), list[int](), list[bytes]()
    encode, level_bytes = msgspec.msgpack.Encoder().encode, _LEVEL.itemsize
    for symbol, bids, asks, snapshot, depth, update_id, exchange_ms, sequence in books:
        symbols.append(symbol)
        integers += (exchange_ms, sequence, update_id, depth, snapshot, len(bids), len(asks))
        if both := bids + asks:
            levels.append(encode(both)[-level_bytes * len(both) :])
    headers = np.column_stack([times_ns, _integers(integers).reshape(-1, BOOK_HEADER - 1)])
    numbers = np.frombuffer(b"".join(levels), _LEVEL)
    words = BOOK_HEADER + 2 * (headers[:, BID_COUNT] + headers[:, ASK_COUNT])
    is_level = np.ones(words.sum(), bool)
    is_level[(words.cumsum() - words)[:, None] + np.arange(BOOK_HEADER)] = False
    content = np.empty(len(is_level))
    content[is_level], content.view(np.int64)[~is_level] = numbers["floats"]["value"].ravel(), headers.ravel()
    return Messages(symbols, headers[:, EXCHANGE_MS], words, content.tobytes())


def trade_messages(frames: Iterable[TradeFields]) -> Messages:
    symbols, times_ms, all_ids, parts = list[str](), list[int](), list[list[str]](), list[bytes]()
    for symbol, exchange_ms, ids, values in frames:
        symbols.append(symbol)
        times_ms.append(exchange_ms)
        all_ids.append(ids)
        parts.append(prints_packer(len(ids))(*values))
    return Messages(symbols, _integers(times_ms), _integers(map(len, parts)) // 8, b"".join(parts), all_ids)


def sort_events(events: list[Any]) -> Sorted:
    kinds, by_kind = _integers(map(_KINDS.get, map(type, events), repeat(OTHER))), {}
    for kind in (BOOK, TRADES, TICKER):
        if not (own := list(compress(events, (kinds == kind).tolist()))):
            continue
        parts = list(map(ticker_message if kind == TICKER else attrgetter("message"), own))
        by_kind[kind] = Messages(
            list(map(attrgetter("symbol"), own)),
            _integers(map(attrgetter("exchange_ms"), own)),
            _integers(map(len, parts)) // 8,
            b"".join(parts),
            list(map(attrgetter("ids"), own)) if kind == TRADES else (),
        )
    others = list(compress(events, (kinds == OTHER).tolist()))
    return Sorted(_integers(map(attrgetter("time_ns"), events)), kinds, by_kind, others)


def pack_frames(
    times_ns: Array, kinds: Array, by_kind: dict[int, Messages], others: list[Event]
) -> FrameBlock:
    frames, symbols, words = np.zeros(len(kinds), FRAME), dict[str, int](), 0
    frames["time_ns"] = times_ns
    for kind, messages in by_kind.items():
        for name in dict.fromkeys(messages.symbols):
            symbols.setdefault(name, len(symbols))
        chosen, ends = np.flatnonzero(kinds == kind), words + messages.words.cumsum()
        frames["exchange_ms"][chosen] = messages.exchange_ms
        frames["symbol"][chosen] = _integers(map(symbols.__getitem__, messages.symbols))
        frames["start"][chosen], frames["end"][chosen] = ends - messages.words, ends
        frames["place"][chosen] = np.arange(len(chosen))
        words += len(messages.content) // 8
    chosen = np.flatnonzero(kinds == OTHER)
    frames["place"][chosen] = np.arange(len(others))
    for index, event in zip(chosen.tolist(), others, strict=True):
        if type(event) is Kline and not event.closed:
            kinds[index], frames["symbol"][index] = OPEN_KLINE, symbols.setdefault(event.symbol, len(symbols))
            frames["start"][index] = kline_flag(event.interval)
    frames["kind"] = kinds
    ids = by_kind[TRADES].ids if TRADES in by_kind else ()
    named = list(filter(None, chain.from_iterable(ids)))
    has_repeats = len(set(named)) < len(named)
    content = b"".join(messages.content for messages in by_kind.values())
    packed = PackedFrames(list(symbols), frames.tobytes(), content, msgspec.json.encode(ids), has_repeats)
    return FrameBlock(packed, others)
