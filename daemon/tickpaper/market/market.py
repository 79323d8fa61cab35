"""One symbol as strategies and the paper broker see it."""

import numpy as np
from msgspec import Struct

from tickpaper.arrays import Array
from tickpaper.events import BookUpdate, Ticker, Trades, book_update
from tickpaper.kernels import bind
from tickpaper.market.book import APPLIED, ASKS, BIDS, IGNORED, ONE_SIDED, empty_levels
from tickpaper.market.history import BookHistory
from tickpaper.market.normaliser import WARM_UP_VECTORS
from tickpaper.market.pipeline import PIPELINE, process_book, process_trades
from tickpaper.market.tickers import TickerState
from tickpaper.market.trades import RecentTrades
from tickpaper.market.volatility import annual_volatility
from tickpaper.settings import Settings
from tickpaper.units import MILLISECOND, nanoseconds


class SavedMarket(Struct):
    pipeline: Array
    bids: Array
    asks: Array
    valid: bool
    time_ns: int
    mark: float
    ticker: TickerState
    recent_trades: list[Trades]


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


class Market:
    """The arrays are views that the next message overwrites: copy what you keep."""

    def __init__(self, symbol: str, settings: Settings, saved: SavedMarket | None = None) -> None:
        self.symbol = symbol
        self._pipeline = saved.pipeline if saved else np.zeros(1, PIPELINE)
        self._levels = empty_levels()
        state = self._pipeline[0]
        self._book = state["book"]
        self._flow = state["flow"]
        self._count = self._book["count"]
        self._stamp: Array = self._pipeline["book"][["time_ns", "exchange_ms", "sequence"]]
        self._deepest = memoryview(self._book["deepest"]).cast("B")
        self._process_book = bind(process_book, self._pipeline, self._levels, b"")
        self._process_trades = bind(process_trades, self._pipeline, 0, b"")

        self.features = _read_only(state["raw"])
        self.normalised = _read_only(state["normalised"])
        self.vectors = int(state["normaliser"]["count"])
        self.warm = self.vectors >= WARM_UP_VECTORS
        self.mid = float(state["trend"]["mid"])
        self.time_ns = saved.time_ns if saved else 0  # of the latest valid book
        self.valid = saved.valid if saved else False
        self.mark = saved.mark if saved else 0.0
        self.ticker = saved.ticker if saved else TickerState()
        self.recent_trades = RecentTrades(saved.recent_trades if saved else ())
        self.history = BookHistory()
        self.traded_range = (0.0, 0.0)  # lowest and highest price of the latest trade frame
        if saved:
            self._levels[BIDS, : len(saved.bids)] = saved.bids
            self._levels[ASKS, : len(saved.asks)] = saved.asks
        self._visible = _read_only(self._levels)
        self.configure(settings)

    @property
    def bids(self) -> Array:
        """Rows of (price, size), best first."""
        return self._visible[BIDS, : self._count[BIDS]]

    @property
    def asks(self) -> Array:
        return self._visible[ASKS, : self._count[ASKS]]

    @property
    def bid(self) -> float:
        return float(self._levels.item(BIDS, 0, 0))

    @property
    def ask(self) -> float:
        return float(self._levels.item(ASKS, 0, 0))

    @property
    def last_price(self) -> float:
        """The latest trade's price. The mid stands in for it in a recording without trades."""
        return float(self._flow["last_price"]) or self.mid

    @property
    def annual_volatility(self) -> float | None:
        return annual_volatility(self._pipeline[0]["volatility"])

    @property
    def book_stamp(self) -> tuple[int, int, int]:
        """The receive time, exchange time and sequence number of the book's last message."""
        stamp: tuple[int, int, int] = self._stamp.item()
        return stamp

    @property
    def book_period_ns(self) -> int:
        """How often the exchange publishes a book of this depth."""
        depth = self._book["depth"].item()
        return MILLISECOND * (10 if depth <= 1 else 20 if depth <= 50 else 100 if depth <= 500 else 200)

    def depth(self, side: int) -> float:
        """All the size on show to a buyer (side > 0) or to a seller."""
        return float((self.asks if side > 0 else self.bids)[:, 1].sum())

    def latest_trade_sizes(self, count: int) -> list[float]:
        """Up to `count` of the last 100, oldest first."""
        trades, ring = self._flow["trades"].item(), self._flow["signed_size"].tolist()
        oldest = trades % len(ring)
        return list(map(abs, (ring[oldest:] + ring[:oldest])[len(ring) - min(count, trades) :]))

    def tradable(self, now_ns: int) -> bool:
        return self.valid and now_ns - self.time_ns <= self.stale_after_ns

    def configure(self, settings: Settings) -> None:
        self.stale_after_ns = nanoseconds(settings.stale_after_s)
        self._book["stale_after_ns"] = self.stale_after_ns
        self._book["preferred_depth"] = settings.depth

    def apply_book(self, update: BookUpdate) -> int:
        """Returns one of the outcomes in `tickpaper.market.book`."""
        outcome, self.mid = self._process_book(self._pipeline, self._levels, update.message)
        if outcome == APPLIED:
            self.valid = True
            self.time_ns = now_ns = update.time_ns
            if now_ns >= self.ticker.mark_until_ns:
                self.mark = self.mid
            self.vectors += 1
            self.warm = self.vectors >= WARM_UP_VECTORS
        elif outcome != IGNORED:
            self.valid = False
        history = self.history
        if history.wanted and outcome in (APPLIED, ONE_SIDED):
            history.log += update.message
            history.log += self._deepest
        return outcome

    def apply_trades(self, trades: Trades) -> Trades | None:
        """Returns the prints that are new."""
        new = self.recent_trades.admit(trades)
        if new is not None:
            self.traded_range = self._process_trades(self._pipeline, new.time_ns, new.message)
        return new

    def apply_ticker(self, ticker: Ticker) -> None:
        self.ticker.update(ticker, self.mid if self.valid else 0.0)
        self.mark = self.ticker.mark or self.mark

    def invalidate(self) -> None:
        """Messages may have been missed: trust nothing until the next snapshot."""
        self.valid = False
        self._book["in_sync"] = self._book["depth"] = 0

    def snapshot(self, time_ns: int) -> BookUpdate:
        _, exchange_ms, sequence = self.book_stamp
        depth, update_id = int(self._book["depth"]), int(self._book["update_id"])
        bids, asks = self.bids.tolist(), self.asks.tolist()
        return book_update(time_ns, self.symbol, bids, asks, True, depth, update_id, exchange_ms, sequence)

    def save(self) -> SavedMarket:
        return SavedMarket(
            self._pipeline,
            self.bids,
            self.asks,
            self.valid,
            self.time_ns,
            self.mark,
            self.ticker,
            list(self.recent_trades.frames),
        )
