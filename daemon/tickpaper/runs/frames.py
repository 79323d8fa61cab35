"""Some thousand frames of a recording in a few arrays, which compiled code can play and a cache can keep."""

import math
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from tickpaper.arrays import Array
from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.events import PRINT_MS, BookUpdate, Event, Several, Ticker, Trades

# A kline that is not closed yet is kept as an event, like every other kind, but does not end a run.
BOOK, TRADES, TICKER, OPEN_KLINE, OTHER = range(5)
TICKER_MARK, TICKER_INDEX, TICKER_RATE, TICKER_NEXT_MS, TICKER_INTEREST = range(5)
_TICKER = struct.Struct("5d")  # NaN where it says nothing

# `start` and `end` count the 8-byte words of the messages. An open kline has its `kline_flag` as `start`.
# `place` is its number among the frames of its kind, or among the others.
FRAME = np.dtype(
    [(name, "i8") for name in ("time_ns", "exchange_ms")]
    + [(name, "i4") for name in ("start", "end", "place")]
    + [(name, "i2") for name in ("symbol", "kind")]
)


class PackedFrames(Struct):
    symbols: list[str]
    frames: bytes
    messages: bytes
    ids: bytes  # of the trade frames: a JSON list of lists, which is read only when it is needed
    has_repeats: bool  # whether two prints share an id


class FrameBlock:
    def __init__(self, packed: PackedFrames, others: list[Event]) -> None:
        self.packed, self.others = packed, others
        self.symbols, self.messages = packed.symbols, packed.messages
        self.frames: Any = np.frombuffer(packed.frames, FRAME)

    @cached_property
    def _ids(self) -> list[msgspec.Raw]:
        return _split_ids(self.packed.ids)

    def runs(self) -> Iterator[Event]:
        start, times = 0, self.frames["time_ns"]
        for stop in [*np.flatnonzero(self.frames["kind"] == OTHER).tolist(), len(times)]:
            if stop > start:
                yield FrameRun(times.item(start), self, start, stop)
            if stop < len(times):
                yield self.event(stop)
            start = stop + 1

    def event(self, index: int) -> Any:
        time_ns, exchange_ms, start, end, place, symbol, kind = self.frames.item(index)
        if kind > TICKER:
            return self.others[place]
        message, name = self.messages[8 * start : 8 * end], self.symbols[symbol]
        if kind == BOOK:
            return BookUpdate(time_ns, name, exchange_ms, message)
        if kind == TICKER:
            return _ticker(time_ns, name, exchange_ms, message)
        first_ms = int(_read_ms(message, 8 * PRINT_MS)[0])
        return Trades(time_ns, name, first_ms, exchange_ms, _read_ids(self._ids[place]), message)

    @cached_property
    def events(self) -> list[Event]:
        """Several times as quick as asking for each."""
        columns = [self._columns(self.frames[self.frames["kind"] == kind]) for kind in (BOOK, TRADES, TICKER)]
        others, (times, symbols, exchange_ms, messages) = iter(self.others), columns[TRADES]
        first_ms = np.frombuffer(self.messages)[
            self.frames["start"][self.frames["kind"] == TRADES] + PRINT_MS
        ]
        ids = msgspec.json.decode(self.packed.ids)
        sources: list[Iterator[Event]] = [
            map(BookUpdate, *columns[BOOK]),
            map(Trades, times, symbols, first_ms.astype(int).tolist(), exchange_ms, ids, messages),
            map(_ticker, *columns[TICKER]),
            others,
            others,
        ]
        return list(map(next, map(sources.__getitem__, self.frames["kind"].tolist())))

    def _columns(self, frames: Array) -> list[Any]:
        spans = map(slice, (8 * frames["start"]).tolist(), (8 * frames["end"]).tolist())
        symbols = map(self.symbols.__getitem__, frames["symbol"].tolist())
        return [
            frames["time_ns"].tolist(),
            symbols,
            frames["exchange_ms"].tolist(),
            map(self.messages.__getitem__, spans),
        ]


class FrameRun(Several, frozen=True):
    block: FrameBlock
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def last_ns(self) -> int:
        return int(self.block.frames["time_ns"].item(self.stop - 1))

    def events(self) -> Iterator[Event]:
        return iter(self.block.events[self.start : self.stop])

    def cut(self, time_ns: int) -> "list[FrameRun]":
        """What comes before this time, and the rest, each if there is any."""
        times = self.block.frames["time_ns"]
        middle = self.start + int(times[self.start : self.stop].searchsorted(time_ns))
        parts = ((self.start, middle), (middle, self.stop))
        return [FrameRun(times.item(start), self.block, start, stop) for start, stop in parts if start < stop]


_split_ids = msgspec.json.Decoder(list[msgspec.Raw]).decode
_read_ids = msgspec.json.Decoder(list[str]).decode
_read_ms = struct.Struct("d").unpack_from


def _ticker(time_ns: int, symbol: str, exchange_ms: int, message: bytes) -> Ticker:
    if not message:
        return Ticker(time_ns, symbol, exchange_ms)
    mark, index, rate, next_ms, interest = [
        None if each != each else each for each in _TICKER.unpack(message)
    ]
    return Ticker(time_ns, symbol, exchange_ms, mark, index, rate, next_ms and int(next_ms), interest)


def ticker_message(ticker: Ticker) -> bytes:
    values = (ticker.mark, ticker.index, ticker.funding_rate, ticker.next_funding_ms, ticker.open_interest)
    return (
        b""
        if values.count(None) == len(values)
        else _TICKER.pack(*[math.nan if each is None else each for each in values])
    )


def kline_flag(interval: str) -> int:
    return 1 << list(INTERVALS_NS).index(interval)
