"""Our own records on the tape. Most events are their own records; those that hold arrays or accounts are not.

A record keeps its tag for good, and a new layout gets a new tag, so that any line can be read alone.
"""

import struct

import msgspec
import numpy as np

from tickpaper import events
from tickpaper.arrays import Array
from tickpaper.bars.bar import BAR, empty_bars
from tickpaper.engine.restatement import Restate
from tickpaper.events import Event, Level, book_levels, book_update
from tickpaper.records import Record
from tickpaper.storage.schema.engine import StoredAccount, StoredOrder, StoredSignal, recast
from tickpaper.units import NEVER

Columns = dict[str, bytes]  # little-endian int64 for `open_ns`, and float64 for the rest


def _stored_type(column: str) -> str:
    return "<i8" if column == "open_ns" else "<f8"


def _by_column(bars: Array) -> Columns:
    return {name: bars[name].astype(_stored_type(name)).tobytes() for name in bars.dtype.names or ()}


def _as_bars(columns: Columns) -> bytes:
    """A column that the record lacks is unknown, and one that bars no longer have is left out."""
    bars = empty_bars(len(columns.get("open_ns", b"")) // 8)
    for name in columns.keys() & set(BAR.names or ()):
        bars[name] = np.frombuffer(columns[name], _stored_type(name))
    return bars.tobytes()


class StoredBook(Record, frozen=True):
    bids: list[Level]
    asks: list[Level]
    depth: int
    update_id: int
    exchange_ms: int
    sequence: int


class StoredBars(Event, frozen=True, tag="bars"):
    symbol: str
    interval: str
    until_ns: int
    columns: Columns
    series: str | None

    def event(self) -> Event:
        bars = _as_bars(self.columns)
        return events.BarHistory(self.time_ns, self.symbol, self.interval, self.until_ns, bars, self.series)


class StoredMarket(Event, frozen=True, tag="market"):
    symbol: str
    book: StoredBook | None
    ticker: events.Ticker | None
    bars: dict[str, Columns]

    def event(self) -> Event:
        book = None
        if self.book:
            book = book_update(self.time_ns, self.symbol, snapshot=True, **msgspec.structs.asdict(self.book))
        bars = {name: _as_bars(columns) for name, columns in self.bars.items()}
        return events.Carryover(self.time_ns, self.symbol, book, self.ticker, bars)


class StoredRestatedSymbol(Record, frozen=True):
    signal: StoredSignal | None
    expires_ns: int
    opened_ns: int
    orders: tuple[StoredOrder, ...]


class StoredRestatedAccount(Record, frozen=True):
    account: StoredAccount
    symbols: dict[str, StoredRestatedSymbol]


class StoredRestatement(Event, frozen=True, tag="restatement"):
    accounts: dict[str, StoredRestatedAccount]

    def event(self) -> Event:
        return recast(self, Restate)


# Format 1 held arrays as they then lay in memory.

_V1_BAR_COLUMNS = (
    *("open_ns", "open", "high", "low", "close", "volume", "taker_buy_volume", "funding_rate"),
    *("open_interest", "long_short_ratio", "long_liquidations", "short_liquidations"),
)
_V1_BAR = np.dtype([(name, _stored_type(name)) for name in _V1_BAR_COLUMNS])
_V1_BOOK_HEADER = struct.Struct("<8q")


class V1Book(Event, frozen=True, tag="book"):
    symbol: str
    exchange_ms: int
    message: bytes

    def upgraded(self) -> StoredBook:
        _, exchange_ms, sequence, update_id, depth, _, bids, _ = _V1_BOOK_HEADER.unpack_from(self.message)
        levels = list(struct.iter_unpack("<2d", self.message[_V1_BOOK_HEADER.size :]))
        return StoredBook(levels[:bids], levels[bids:], depth, update_id, exchange_ms, sequence)


class V1Bars(Event, frozen=True, tag="bar_history"):
    symbol: str
    interval: str
    until_ns: int
    bars: bytes
    series: str | None

    def event(self) -> Event:
        columns = _by_column(np.frombuffer(self.bars, _V1_BAR))
        return StoredBars(
            self.time_ns, self.symbol, self.interval, self.until_ns, columns, self.series
        ).event()


class V1Market(Event, frozen=True, tag="carryover"):
    symbol: str
    book: V1Book | None
    ticker: events.Ticker | None
    bars: dict[str, bytes]

    def event(self) -> Event:
        bars = {name: _by_column(np.frombuffer(raw, _V1_BAR)) for name, raw in self.bars.items()}
        book = self.book.upgraded() if self.book else None
        return StoredMarket(self.time_ns, self.symbol, book, self.ticker, bars).event()


class V1Restatement(Event, frozen=True, tag="restate"):
    accounts: dict[str, str]

    def event(self) -> Event:
        bare, accounts = StoredRestatedSymbol(None, NEVER, self.time_ns, ()), {}
        for name, text in self.accounts.items():
            account = msgspec.json.decode(text, type=StoredAccount)
            accounts[name] = StoredRestatedAccount(account, dict.fromkeys(account.positions, bare))
        return StoredRestatement(self.time_ns, accounts).event()


Translated = StoredBars | StoredMarket | StoredRestatement | V1Bars | V1Market | V1Restatement
OwnRecord = (
    Translated
    | events.Timer
    | events.BookUnchanged
    | events.Started
    | events.Stopped
    | events.FeedDelay
    | events.TapeHeader
    | events.Connected
    | events.Disconnected
    | events.BadFrame
    | events.Instruments
    | events.Ranking
    | events.FundingHistory
    | events.Brake
    | events.Configure
    | events.NewModel
    | events.FitFailed
    | events.Command
    | events.Message
    | events.HookInterrupted
    | events.PluginSlow
    | events.PluginStopped
)
_decode = msgspec.json.Decoder(OwnRecord).decode


def encode_record(event: Event) -> bytes:
    if isinstance(event, events.BarHistory):
        columns = _by_column(np.frombuffer(event.bars, BAR))
        event = StoredBars(event.time_ns, event.symbol, event.interval, event.until_ns, columns, event.series)
    elif isinstance(event, events.Carryover):
        book = StoredBook(**book_levels(event.book)) if event.book else None
        bars = {name: _by_column(np.frombuffer(raw, BAR)) for name, raw in event.bars.items()}
        event = StoredMarket(event.time_ns, event.symbol, book, event.ticker, bars)
    return msgspec.json.encode(event)


def decode_own_record(payload: bytes) -> Event:
    record: Event = _decode(payload)
    try:
        return record.event() if isinstance(record, Translated) else record
    except struct.error as error:
        raise ValueError(f"its book is damaged: {error}") from None
