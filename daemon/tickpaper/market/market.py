"""One symbol as the paper broker sees it. Plug-ins get a read-only view of it."""

from collections.abc import Callable

import msgspec
import numpy as np
from msgspec import Struct

from tickpaper.arrays import Array
from tickpaper.events import BookUpdate, Candle, CandleOpen, Ticker, Trades, book_levels, book_update
from tickpaper.kernels import bind
from tickpaper.market.book import APPLIED, ASKS, BIDS, IGNORED, ONE_SIDED, empty_levels
from tickpaper.market.candles import (
    CANDLE,
    MOST_POINTS_A_STEP,
    POINT,
    add_close,
    add_open,
    first_notable_step,
    play_steps,
    track_closes,
)
from tickpaper.market.features import TRADE_WINDOW
from tickpaper.market.history import BookHistory
from tickpaper.market.normaliser import WARM_UP_VECTORS
from tickpaper.market.pipeline import PIPELINE, process_book, process_trades
from tickpaper.market.tickers import TickerState
from tickpaper.market.trades import RecentTrades
from tickpaper.market.volatility import annual_volatility
from tickpaper.settings import Settings
from tickpaper.units import MILLISECOND, NEVER, nanoseconds

BOTTOMLESS = 1e18
MOST_STEPS_AT_ONCE = 1024


class Prices(Struct):
    """What positions are valued by. Unlike a book, it is never dropped from a checkpoint."""

    time_ns: int = 0
    mid: float = 0.0
    mark: float = 0.0
    valid: bool = False
    at_open: bool = False
    bid_below: float = 0.0
    ask_above: float = 0.0
    bounce: float = 0.0
    traded: bool = True


class BookCache(Struct):
    book: Array  # one BOOK record
    bids: Array
    asks: Array
    ticker: TickerState
    recent_trades: list[Trades]


class FeatureCache(Struct):
    pipeline: Array  # one PIPELINE record


def _read_only(array: Array) -> Array:
    """Through a buffer that is itself read-only, so that `setflags(write=True)` cannot undo it."""
    return np.asarray(memoryview(array).toreadonly())  # type: ignore[arg-type]


class Market:
    """One symbol's prices. It owns the book, the features and the ticker, for all strategies at once.

    Without a book, as on candles, each side is one bottomless level at the latest price.
    The arrays are views that the next message overwrites.
    """

    def __init__(self, symbol: str, settings: Settings) -> None:
        self.symbol = symbol
        self.has_book = not settings.bookless
        self._pipeline = np.zeros(1, PIPELINE)
        self._levels = empty_levels()
        self.arrays = self._pipeline, self._levels
        state = self._pipeline[0]
        self._book = state["book"]
        self._flow = state["flow"]
        self._count = self._book["count"].data
        self._stamp: Array = self._pipeline["book"][["time_ns", "exchange_ms", "sequence"]]
        self._deepest = memoryview(self._book["deepest"]).cast("B")
        self._process_trades = process_trades  # candles have none, and need not wait for it to compile
        if self.has_book:
            self._process_trades = bind(process_trades, self._pipeline, 0, b"")
            self._process_book: Callable[..., tuple[int, float]] = bind(
                process_book, self._pipeline, self._levels, b""
            )
        else:
            self._bind_candle_kernels()

        self.features = _read_only(state["raw"])
        self.normalised = _read_only(state["normalised"])
        self.vectors = 0
        self.warm = False
        self.time_ns = 0  # of the latest valid book
        self.mid = self.mark = 0.0
        self.valid = False
        self.at_open = False  # a candle has opened, and no later price is known of any symbol
        self.bid_below = self.ask_above = 0.0  # how far trades have shown the quotes to be from the price
        self.bounce, self.traded = 0.0, True  # as the latest `CandleOpen` had them
        self.ticker = TickerState()
        self.recent_trades = RecentTrades()
        self.history = BookHistory(self._deepest)
        self.traded_range = (0.0, 0.0)  # lowest and highest price of the latest trade frame
        self._visible_bids, self._visible_asks = _read_only(self._levels)
        self.before_volatility: Callable[[], None] | None = (
            None  # brings it up to date, where that is put off
        )
        self.configure(settings)

    def _bind_candle_kernels(self) -> None:
        pipeline, points, candles = (
            self._pipeline,
            np.empty(MOST_STEPS_AT_ONCE * MOST_POINTS_A_STEP, POINT),
            np.empty(0, CANDLE),
        )
        self._points, self._point_bytes = points, points.view(np.uint8).data
        self._add_open = bind(add_open, points, 0, 0, 0.0, 0.0)
        self._add_close = bind(add_close, pipeline, points, 0, 0, 0.0, 0.0, 0.0, 0.0)
        self._play_steps = bind(play_steps, pipeline, points, candles, 0, 0)
        self.first_notable_step = bind(first_notable_step, candles, 0, 0, 0, 0.0, 0.0, 0.0, 0.0)

    @property
    def is_streamed(self) -> bool:
        """Whether it comes from books or trades, and not from candles."""
        return self.has_book or bool(self.recent_trades)

    @property
    def bids(self) -> Array:
        """Rows of (price, size), best first."""
        return self._visible_bids[: self._count[BIDS]] if self.has_book else self._bottomless()

    @property
    def asks(self) -> Array:
        return self._visible_asks[: self._count[ASKS]] if self.has_book else self._bottomless()

    def _bottomless(self) -> Array:
        """It has no spread and no end of depth, so the limits on those never apply."""
        return _read_only(np.array([[self.mid, BOTTOMLESS]]))[: int(self.mid > 0)]

    @property
    def bid(self) -> float:
        return self._levels.item(BIDS, 0, 0) if self.has_book else self.mid

    @property
    def ask(self) -> float:
        return self._levels.item(ASKS, 0, 0) if self.has_book else self.mid

    @property
    def last_price(self) -> float:
        """The latest trade's price. The mid stands in for it in a recording without trades."""
        return (float(self._flow["last_price"]) or self.mid) if self.has_book else self.mid

    @property
    def annual_volatility(self) -> float | None:
        if self.before_volatility:
            self.before_volatility()
        return annual_volatility(self._pipeline[0]["volatility"])

    @property
    def book_stamp(self) -> tuple[int, int, int]:
        """The receive time, exchange time and sequence number of the book's last message."""
        stamp: tuple[int, int, int] = self._stamp.item()
        return stamp

    @property
    def update_id(self) -> int:
        return int(self._book["update_id"])

    @property
    def book_period_ns(self) -> int:
        """How often the exchange publishes a book of this depth."""
        depth = int(self._book["depth"])
        return MILLISECOND * (10 if depth <= 1 else 20 if depth <= 50 else 100 if depth <= 500 else 200)

    def depth(self, side: int) -> float:
        """All the size on show to a buyer (side > 0) or to a seller."""
        return (
            float(np.add.reduce((self.asks if side > 0 else self.bids)[:, 1]))
            if self.has_book
            else BOTTOMLESS
        )

    @property
    def prints_seen(self) -> int:
        return int(self._flow["trades"])

    def latest_trade_sizes(self, count: int) -> Array:
        """Up to `count` of the last 100, oldest first."""
        seen = self.prints_seen
        latest = np.arange(max(seen - count, 0), seen) % TRADE_WINDOW
        sizes: Array = abs(self._flow["signed_size"][latest])
        return sizes

    def tradable(self, now_ns: int) -> bool:
        return self.valid and now_ns - self.time_ns <= self.stale_after_ns

    def configure(self, settings: Settings) -> None:
        self.stale_after_ns = nanoseconds(settings.stale_after_s) if self.has_book else NEVER
        self._book["stale_after_ns"] = self.stale_after_ns
        self._book["preferred_depth"] = settings.depth

    def apply_book(self, update: BookUpdate) -> int:
        """Returns one of the outcomes in `tickpaper.market.book`."""
        outcome, mid = self._process_book(self._pipeline, self._levels, update.message)
        if outcome == APPLIED:
            self.note_books(1, update.time_ns, mid)
        elif outcome != IGNORED:
            self.valid = False
        history = self.history
        if history.wanted and outcome in (APPLIED, ONE_SIDED):
            history.log += update.message
            history.log += self._deepest
        return outcome

    def note_books(self, count: int, time_ns: int, mid: float) -> None:
        """That many messages have left a valid book, the last at this time."""
        self.valid, self.mid, self.time_ns = True, mid, time_ns
        if time_ns >= self.ticker.mark_until_ns:
            self.mark = mid
        self.vectors += count
        self.warm = self.vectors >= WARM_UP_VECTORS

    def hand_back_book(self, outcome: int, mid: float) -> None:
        """The next message has been applied to `arrays` already, with this result."""
        process_book = self._process_book

        def once(*_: object) -> tuple[int, float]:
            self._process_book = process_book
            return outcome, mid

        self._process_book = once

    def open_candle(self, opening: CandleOpen) -> memoryview:
        """This and the other candle methods return the points that they add to the path of mids."""
        count = self._add_open(self._points, 0, opening.time_ns, opening.price, self.mid)
        self.time_ns, self.valid, self.at_open = opening.time_ns, True, True
        self.mid = self.mark = opening.price
        self.bid_below, self.ask_above = opening.bid_below, opening.ask_above
        self.bounce, self.traded = opening.bounce, opening.traded
        return self._point_bytes[: count * POINT.itemsize]

    def leave_open(self, time_ns: int) -> None:
        """Another symbol has closed a candle. An order may know of that, so it waits for the next open."""
        self.at_open &= time_ns == self.time_ns

    def stand_at(self, price: float, mark: float) -> None:
        """For a moment inside a candle, at which orders match and no plug-in runs."""
        self.mid, self.mark = price, mark

    def close_candle(self, candle: Candle) -> memoryview:
        time_ns, low = candle.time_ns, candle.low if candle.time_ns > self.time_ns and self.traded else 0.0
        count = self._add_close(
            self._pipeline, self._points, 0, time_ns, candle.close, self.mid, low, candle.high
        )
        self.time_ns, self.valid, self.at_open = time_ns, True, False
        self.mid = self.mark = candle.close
        return self._point_bytes[: count * POINT.itemsize]

    def pass_candles(self, candles: Array, start: int, stop: int) -> memoryview:
        """Take these steps of a `CANDLE` array, which follow the one that it took last."""
        count = self._play_steps(self._pipeline, self._points, candles, start, stop)
        open_ns, price, self.bounce, self.traded, close_ns, _, _, close, *_ = candles.item((stop - 1) >> 1)
        self.at_open = bool(stop & 1)
        self.time_ns, self.mid = (open_ns, price) if self.at_open else (close_ns, close)
        self.mark = self.mid
        return self._point_bytes[: count * POINT.itemsize]

    def track_closes(self, candles: Array, start: int, until_ns: int) -> None:
        track_closes(self._pipeline, candles, start, until_ns)

    def apply_trades(self, trades: Trades) -> Trades | None:
        """Returns the prints that are new."""
        new = self.recent_trades.admit(trades)
        if new is not None:
            self.traded_range = self._process_trades(self._pipeline, new.time_ns, new.message)
        return new

    def apply_ticker(self, ticker: Ticker, mid: float) -> None:
        self.ticker.update(ticker, mid if self.valid else 0.0)
        self.mark = self.ticker.mark or self.mark

    def invalidate(self) -> None:
        """Messages may have been missed: trust nothing until the next snapshot."""
        self.valid = False
        self._book["in_sync"] = self._book["depth"] = 0

    def no_change(self, time_ns: int, exchange_ms: int) -> BookUpdate:
        """A message that leaves the book as it is."""
        held = book_levels(self.snapshot(time_ns))
        held["exchange_ms"] = exchange_ms
        return book_update(time_ns, self.symbol, snapshot=True, **held)

    def pin_price(self, price: float, time_ns: int) -> None:
        """Value positions at this price, as of this time, whatever the latest message said."""
        self.mid = self.mark = self.ticker.mark = price
        self.time_ns = time_ns

    def snapshot(self, time_ns: int) -> BookUpdate:
        _, exchange_ms, sequence = self.book_stamp
        depth, update_id = int(self._book["depth"]), int(self._book["update_id"])
        bids, asks = self.bids.tolist(), self.asks.tolist()
        return book_update(time_ns, self.symbol, bids, asks, True, depth, update_id, exchange_ms, sequence)

    def save(self) -> tuple[Prices, BookCache, FeatureCache]:
        prices = msgspec.convert(self, Prices, from_attributes=True)
        trades = list(self.recent_trades)[::-1]
        book = BookCache(self._pipeline["book"], self.bids, self.asks, self.ticker, trades)
        return prices, book, FeatureCache(self._pipeline)

    def restore(self, prices: Prices, book: BookCache | None, features: FeatureCache | None) -> None:
        """Without a cache, the book waits for a snapshot and the features warm up again."""
        self.time_ns, self.mid, self.mark = prices.time_ns, prices.mid, prices.mark
        self.at_open, self.bid_below, self.ask_above = prices.at_open, prices.bid_below, prices.ask_above
        self.bounce, self.traded = prices.bounce, prices.traded
        self.valid = prices.valid and book is not None
        no_book = self._pipeline["book"].copy()
        if features:
            self._pipeline[:] = features.pipeline
            self.vectors = int(self._pipeline[0]["normaliser"]["count"])
            self.warm = self.vectors >= WARM_UP_VECTORS
        self._pipeline["book"] = book.book if book else no_book
        if book:
            self._levels[BIDS, : len(book.bids)] = book.bids
            self._levels[ASKS, : len(book.asks)] = book.asks
            self.ticker, self.recent_trades = book.ticker, RecentTrades(book.recent_trades)
