"""Everything the engine can be told. Its state is a function of these, in order."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache, reduce
from itertools import chain, repeat
from operator import iadd
from typing import Any, Literal, NamedTuple

from msgspec import field

from tickpaper.instruments import Instrument
from tickpaper.records import Record
from tickpaper.settings import Settings

# A packed book message is these 64-bit integers, then (price, size) doubles: the bids, then the asks.
TIME_NS, EXCHANGE_MS, SEQUENCE, UPDATE_ID, DEPTH, IS_SNAPSHOT, BID_COUNT, ASK_COUNT = range(8)
BOOK_HEADER = 8

# A packed trade message is one row of these doubles for each print.
PRINT_MS, PRINT_SEQUENCE, PRINT_PRICE, PRINT_SIZE, PRINT_OFF_BOOK = range(5)
PRINT_WIDTH = 5
_PRINT = struct.Struct(f"{PRINT_WIDTH}d")
pack_print = _PRINT.pack

Level = tuple[float, float]
BookFields = tuple[str, list[Level], list[Level], bool, int, int, int, int]  # as `book_update` takes them
TradeFields = tuple[str, int, list[str], list[Any]]  # symbol, `exchange_ms`, ids, and the prints end to end


class Event(Record, frozen=True, gc=False, tag_field="tickpaper"):
    time_ns: int


class Several(Event, frozen=True):
    """Stands for its `events`, and gives the engine exactly their result. It is never taped."""

    @property
    def size(self) -> int:
        raise NotImplementedError

    def events(self) -> Iterator[Event]:
        raise NotImplementedError


def one_by_one(stream: Iterable[Event]) -> Iterator[Event]:
    return chain.from_iterable(event.events() if isinstance(event, Several) else (event,) for event in stream)


class BookUpdate(Event, frozen=True, tag="book"):
    symbol: str
    exchange_ms: int
    message: bytes


class BookUnchanged(Event, frozen=True, tag="book_unchanged"):
    """REST showed that a silent book still stood as this update had left it."""

    symbol: str
    update_id: int
    exchange_ms: int


class Print(NamedTuple):
    """One trade. `size` is positive when the taker bought. An off-book print took no visible order."""

    exchange_ms: float
    sequence: float
    price: float
    size: float
    off_book: float


class Trades(Event, frozen=True, tag="trades"):
    """The prints of one frame, oldest first. Block trades are not among them."""

    symbol: str
    first_ms: int
    exchange_ms: int
    ids: list[str]
    message: bytes

    def prints(self) -> Iterable[Print]:
        return map(tuple.__new__, repeat(Print), _PRINT.iter_unpack(self.message))


class Ticker(Event, frozen=True, tag="ticker"):
    """None means unchanged."""

    symbol: str
    exchange_ms: int
    mark: float | None = None
    index: float | None = None
    funding_rate: float | None = None
    next_funding_ms: int | None = None
    open_interest: float | None = None


class Kline(Event, frozen=True, tag="kline"):
    """The exchange's own bar, as it stands. Only a `closed` one is final."""

    symbol: str
    interval: str
    closed: bool
    open_ns: int
    open: float
    high: float
    low: float
    close: float
    volume: float


class Liquidations(Event, frozen=True, tag="liquidations"):
    symbol: str
    long_qty: float
    short_qty: float


class BarHistory(Event, frozen=True):
    """Backfill: the bars that had closed by `until_ns`, as the bytes of a BAR array."""

    symbol: str
    interval: str
    until_ns: int
    bars: bytes
    series: str | None = None  # the one that asked for them, if not every one of this interval


class CandleOpen(Event, frozen=True, tag="candle_open"):
    """For a trade, `bid_below` or `ask_above` says how far away the other side of the spread last was."""

    symbol: str
    price: float
    bid_below: float = 0.0
    ask_above: float = 0.0
    bounce: float = 0.0  # the spread that earlier candles show, as a fraction of the price
    traded: bool = True  # False for a flat candle with no volume


class Candle(Event, frozen=True, tag="candle"):
    """A candle of a file closed, and with it bars: each a `BarTable`, and how much of it has closed."""

    symbol: str
    high: float
    low: float
    close: float
    funding_rate: float = 0.0  # the sum of the settlements since the candle before
    bars: tuple[tuple[Any, int], ...] = ()
    unknown_settlements: int = 0  # that were due since then, and that the file has no rate for
    # How far a triggered order fills beyond its level, as a share of the way to the high or low.
    stop_overshoot: float = 0.0
    target_overshoot: float = 0.0
    last_funding_rate: float = 0.0  # the latest that the file gives, as a guide to those that it lacks
    # From a file of mark prices, and 0 without one: the mark's range, and the mark when funding was settled.
    mark_low: float = 0.0
    mark_high: float = 0.0
    funding_mark: float = 0.0
    inner_funding_rate: float = 0.0  # the part of `funding_rate` that was settled between open and close


class CandleCloses(Event, frozen=True, tag="candle_closes"):
    """Several symbols' candles that close at the same moment."""

    candles: tuple[Candle, ...]


class CandleBreak(Event, frozen=True, tag="candle_break"):
    """The file stops or leaps here. A coin held may have gained `least` to `most` more than it shows."""

    symbol: str
    kind: Literal["hole", "jump", "ended_early"]
    least: float
    most: float
    detail: str
    unseen: bool  # whether time passed without prices
    # What fell due in that time, as a `Candle` has it.
    funding_rate: float = 0.0
    unknown_settlements: int = 0
    last_funding_rate: float = 0.0
    funding_mark: float = 0.0


class Carryover(Event, frozen=True):
    """A market as it stood when the tape moved to a new file, so that the file can be replayed alone."""

    symbol: str
    book: BookUpdate | None
    ticker: Ticker | None
    bars: dict[str, bytes] = field(default_factory=dict)  # by series, as in BarHistory


class Timer(Event, frozen=True, tag="timer"):
    """Time passed while the feed was quiet."""


class Started(Event, frozen=True, tag="started"):
    """The daemon started. Whatever happened since the previous record was missed."""


class Stopped(Event, frozen=True, tag="stopped"):
    """The daemon was asked to stop."""


class FeedDelay(Event, frozen=True, tag="feed_delay"):
    """Frames have lately been arriving this long after the exchange made them."""

    delay_ms: int


class TapeHeader(Event, frozen=True, tag="header"):
    """The first record of each tape file."""

    format: int
    versions: dict[str, str]
    simulated: bool = False  # the run is, or once was, on a simulated market


class Connected(Event, frozen=True, tag="connected"):
    symbols: tuple[str, ...]


class Disconnected(Event, frozen=True, tag="disconnected"):
    symbols: tuple[str, ...]
    reason: str


class BadFrame(Event, frozen=True, tag="bad_frame"):
    """A frame that could not be read. It is kept in this wrapper so that the tape stays readable."""

    problem: str
    frame: bytes


class Instruments(Event, frozen=True, tag="instruments"):
    instruments: tuple[Instrument, ...]


class Ranking(Event, frozen=True, tag="ranking"):
    """Symbols by their turnover up to now, the greatest first."""

    symbols: tuple[str, ...]


class Settlement(Record, frozen=True):
    exchange_ms: int
    rate: Decimal
    mark: Decimal


class FundingHistory(Event, frozen=True, tag="funding_history"):
    """Every settlement after `after_ms`, up to and including `until_ms`."""

    symbol: str
    after_ms: int
    until_ms: int
    settlements: tuple[Settlement, ...]


class Brake(Event, frozen=True, tag="brake"):
    """While a brake is on, no position is opened or enlarged."""

    cause: Literal["backlog", "disk_full"]
    on: bool


class Configure(Event, frozen=True, tag="configure"):
    settings: Settings
    is_reload: bool = False  # unlike a start, that gives each stopped plug-in another chance


class HookInterrupted(Event, frozen=True, tag="hook_interrupted"):
    """This call hung, in the input that follows. `time_ns` is the engine's time during the call."""

    key: str  # in the config, such as "strategies.mine"
    symbol: str
    hook: str
    cause: str


class PluginSlow(Event, frozen=True, tag="plugin_slow"):
    key: str
    detail: str


class PluginStopped(Event, frozen=True, tag="plugin_stopped"):
    """It hung, was too slow, ended the process or could not be saved. A restart does not bring it back."""

    key: str
    cause: str


class Message(Event, frozen=True, tag="message"):
    """From `tickpaper send`. Kept as JSON text, so that each instance decodes a dict of its own."""

    strategy: str
    text: str


class FitOutcome(Event, frozen=True):
    key: str  # in the config, such as "strategies.mine"
    since_ns: int  # when the `retrain` table that asked for it took effect
    cutoff_ns: int  # nothing later was shown to the trainer


class NewModel(FitOutcome, frozen=True, tag="new_model"):
    """A retrained model takes over. It is a file pinned in the state folder."""

    model: str
    trained_from_ns: int
    trained_until_ns: int


class FitFailed(FitOutcome, frozen=True, tag="fit_failed"):
    reason: str


Action = Literal["pause", "resume", "flatten", "reset"]


class Command(Event, frozen=True, tag="command"):
    action: Action
    strategy: str | None = None  # None: all of them


@lru_cache(maxsize=4096)
def prints_packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count * PRINT_WIDTH}d").pack


@lru_cache(maxsize=4096)
def _book_packer(level_count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{BOOK_HEADER}q{2 * level_count}d").pack


def is_delta(update: BookUpdate) -> bool:
    return not struct.unpack_from("q", update.message, 8 * IS_SNAPSHOT)[0]


def book_levels(update: BookUpdate) -> dict[str, Any]:
    """A snapshot's own arguments to `book_update`."""
    header = struct.unpack_from(f"{BOOK_HEADER}q", update.message)
    levels = list(struct.iter_unpack("2d", update.message[8 * BOOK_HEADER :]))
    return {
        "bids": levels[: header[BID_COUNT]],
        "asks": levels[header[BID_COUNT] :],
        "depth": header[DEPTH],
        "update_id": header[UPDATE_ID],
        "exchange_ms": header[EXCHANGE_MS],
        "sequence": header[SEQUENCE],
    }


def book_update(
    time_ns: int,
    symbol: str,
    bids: Sequence[Level],
    asks: Sequence[Level],
    snapshot: bool,
    depth: int,
    update_id: int,
    exchange_ms: int,
    sequence: int,
) -> BookUpdate:
    bid_count, ask_count = len(bids), len(asks)
    header = [time_ns, exchange_ms, sequence, update_id, depth, snapshot, bid_count, ask_count]
    # Extending one list in place is the quickest way to flatten pairs.
    values = reduce(iadd, asks, reduce(iadd, bids, header))
    return BookUpdate(time_ns, symbol, exchange_ms, _book_packer(bid_count + ask_count)(*values))
