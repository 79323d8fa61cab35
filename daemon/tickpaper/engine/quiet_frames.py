"""Plays a run of frames, in compiled code for as long as no trader has anything to do.

Nothing is decided here. Each frame that may matter goes through the engine as an ordinary event.
"""

import math
import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tickpaper.engine.calm import LOUD, Calm, Driven
from tickpaper.engine.feed import BOOK_HOLE_NS, SymbolFeed
from tickpaper.events import Trades
from tickpaper.kernels import bind
from tickpaper.market.book import empty_levels
from tickpaper.market.candles import POINT
from tickpaper.market.history import TRAILER
from tickpaper.market.pipeline import PIPELINE
from tickpaper.runs.frame_kernel import (
    BOOK_TO_SHOW,
    BOUNDS,
    NOT_APPLIED,
    NOT_FOLLOWED,
    QUIET_TICKER,
    TAKEN,
    add_market,
    one_market,
    play_frames,
)
from tickpaper.runs.frames import TRADES, FrameBlock, FrameRun, kline_flag
from tickpaper.units import NEVER

WORTH_FRAMES = 6  # for each symbol. A shorter quiet costs more than it saves
LONGEST_REST = 4096  # frames that go by before quiet is looked for again, where there has been none
_NOBODY = np.zeros(1, PIPELINE), empty_levels()
# Several times as quick as numpy, for one record.
_BOUNDS, _TAKEN = (
    struct.Struct("".join(each[name].char for name in each.names or ())) for each in (BOUNDS, TAKEN)
)
_NO_BOUNDS = (0,) * (len(BOUNDS.names or ()) - 1)


class FramePlayer:
    """Owns how long it has been since there was quiet."""

    def __init__(self, engine: Driven) -> None:
        self._engine = engine
        self._playing: _Block | None = None
        self._rest = self._resting = 0

    def play(self, run: FrameRun) -> None:
        block, index, handle = run.block, run.start, self._engine.handle
        if self._playing is None or self._playing.block is not block:
            self._playing = _Block(self._engine, block, self._playing)
        while index < run.stop:
            if self._resting:
                stop = min(index + self._resting, run.stop)
                is_many = self._rest > LONGEST_REST // 4
                for event in block.events[index:stop] if is_many else map(block.event, range(index, stop)):
                    handle(event)
                index, self._resting = stop, self._resting - (stop - index)
                continue
            reached = self._playing.pass_quietly(index, run.stop)
            if reached - index >= WORTH_FRAMES * len(block.symbols):
                self._rest //= 4
            elif reached < run.stop:
                self._rest = min(2 * self._rest + 1, LONGEST_REST)
            index, self._resting = reached, (1 + self._rest // 8) * (reached < run.stop)


class _Block:
    """Owns the arrays through which the kernel hears of each symbol, and answers."""

    def __init__(self, engine: Driven, block: FrameBlock, before: "_Block | None") -> None:
        self.block, self._engine = block, engine
        # Only a print from before this block, or one that shares its id, can make a print a repeat.
        self._repeats_ms = [self._last_trade_ms(engine.feeds.get(symbol)) for symbol in block.symbols]
        self._feeds: list[Any] = before._feeds if before else []
        self._markets: Any = before._markets if before else None
        self._compiled: Any = before._compiled if before else None
        self._kernel: Callable[[int, int, int], tuple[int, int, int, int, float]] | None = None

    def pass_quietly(self, start: int, stop: int) -> int:
        """Returns the first frame that is left to the engine."""
        engine, frames, index = self._engine, self.block.frames, start
        time_ns, *_, symbol, _ = frames.item(start)
        engine.advance(time_ns)
        if not self._find_bounds(time_ns, symbol):
            return start
        while True:
            begun = index
            index, time_ns, symbol, outcome, mid = self._play(index, stop)
            self._catch_up()
            if index > begun:
                engine.clock.now_ns = frames.item(index - 1)[0]
            if outcome != NOT_APPLIED:
                self._feeds[symbol].market.hand_back_book(outcome, mid)
            if index == stop or (time_ns < engine.clock.due_ns and time_ns < engine.sample_ns):
                return index
            if engine.advance(time_ns) and not self._find_bounds(time_ns, symbol):
                return index

    def _play(self, index: int, stop: int) -> tuple[int, int, int, int, float]:
        """What traders do about a book takes effect only by the clock, so the bounds hold until then."""
        engine, clock, kernel, feeds = self._engine, self._engine.clock, self._kernel, self._feeds
        assert kernel
        sample_ns = engine.sample_ns
        while index < stop:
            until_ns = clock.due_ns if clock.due_ns < sample_ns else sample_ns
            index, time_ns, symbol, outcome, mid = stopped = kernel(index, stop, until_ns)
            if outcome == BOOK_TO_SHOW:
                clock.now_ns, feed = time_ns, feeds[symbol]
                feed.market.note_books(1, time_ns, mid)
                feed.show_book()
            elif outcome == QUIET_TICKER:
                feeds[symbol].market.apply_ticker(self.block.event(index), mid)
            else:
                return stopped
            index += 1
        return stop, 0, 0, NOT_APPLIED, 0.0

    def _find_bounds(self, now_ns: int, next_symbol: int) -> bool:
        """False if the next frame is known to matter."""
        engine, block = self._engine, self.block
        feeds = list(map(engine.feeds.get, block.symbols))
        # A plug-in can read its account's other markets, so all of them are kept up to date or none.
        shows_books = any(_is_watched(feed, now_ns) for feed in feeds if feed)
        calms = [_calm_of(feed, now_ns, shows_books) if feed else None for feed in feeds]
        if (own := calms[next_symbol]) and own.until_ns <= now_ns:
            return False
        if feeds != self._feeds or self._kernel is None:
            self._lay_out(feeds)
        for number, (feed, calm) in enumerate(zip(feeds, calms, strict=True)):
            if feed and calm:
                repeats_ms = (
                    self._last_trade_ms(feed) if block.packed.has_repeats else self._repeats_ms[number]
                )
                bounds = _bounds_of(feed, calm, repeats_ms, shows_books)
                _BOUNDS.pack_into(self._bounds_bytes, number * _BOUNDS.size, *bounds)
                taken = (feed.market.time_ns, feed.market.mid, *self._untaken[number])
                _TAKEN.pack_into(self._taken_bytes, number * _TAKEN.size, *taken)
            else:
                until_ns = LOUD if engine.follows(block.symbols[number]) else NOT_FOLLOWED
                _BOUNDS.pack_into(self._bounds_bytes, number * _BOUNDS.size, until_ns, *_NO_BOUNDS)
        return True

    def _lay_out(self, feeds: list[SymbolFeed | None]) -> None:
        """Each symbol gets its own part of each buffer, with room for all its frames."""
        if feeds != self._feeds:
            first, *others = (feed.market.arrays if feed else _NOBODY for feed in feeds)
            self._feeds, self._markets = feeds, one_market(*first)
            for arrays in others:
                add_market(self._markets, *arrays)
        frames, count = self.block.frames, len(feeds)
        sizes = np.bincount(frames["symbol"], minlength=count)
        words = np.bincount(
            frames["symbol"], (frames["end"] - frames["start"]).clip(0) + TRAILER, count
        ).astype(int)
        starts = zip(
            (sizes.cumsum() - sizes).tolist(),
            (2 * (words.cumsum() - words)).tolist(),
            words.tolist(),
            strict=True,
        )
        self._untaken = [(0, 0, 0, point, word, word + size) for point, word, size in starts]
        bounds, taken = np.zeros(count, BOUNDS), np.zeros(count, TAKEN)
        self._bounds_bytes, self._taken_bytes = bounds.view(np.uint8).data, taken.view(np.uint8).data
        points, buffer = np.empty(len(frames), POINT), np.empty(2 * words.sum())
        self._point_bytes, self._words = points.view(np.uint8).data, buffer.data
        messages, has_repeats = np.frombuffer(self.block.messages, np.uint8), self.block.packed.has_repeats
        fixed = (frames, messages, self._markets, bounds, taken, points, buffer, has_repeats)
        self._compiled = self._compiled or bind(play_frames, *fixed, 0, 0, 0)
        self._kernel = partial(self._compiled, *fixed)

    def _catch_up(self) -> None:
        """Give each feed what the kernel has applied to its market."""
        for number, taken in enumerate(_TAKEN.iter_unpack(self._taken_bytes)):
            feed, untaken = self._feeds[number], self._untaken[number]
            if feed is None or taken[2:] == untaken:
                continue
            book_ns, mid, books, trades, last_trade, points, log, prints = taken
            first_point, first_log, first_print = untaken[3:]
            if books:
                feed.market.note_books(books, book_ns, mid)
            mids = self._point_bytes[POINT.itemsize * first_point : POINT.itemsize * points]
            feed.pass_books(mids, self._words[first_log:log])
            if trades:
                passed = _PassedTrades(self.block, last_trade, trades)
                feed.pass_trades(passed, self._words[first_print:prints].tobytes())
            _TAKEN.pack_into(self._taken_bytes, number * _TAKEN.size, book_ns, mid, *untaken)

    @staticmethod
    def _last_trade_ms(feed: SymbolFeed | None) -> int:
        return feed.market.recent_trades.latest_ms if feed else 0


class _PassedTrades:
    """Trade frames that are made into events only if someone looks back at them."""

    __slots__ = ("_block", "_count", "_last", "exchange_ms", "time_ns")

    def __init__(self, block: FrameBlock, last: int, count: int) -> None:
        self._block, self._last, self._count = block, last, count
        self.time_ns, self.exchange_ms = block.frames.item(last)[:2]

    def __iter__(self) -> Iterator[Trades]:
        """The latest first."""
        frames, left = self._block.frames, self._count
        own = frames.item(self._last)[-2:]
        assert own[1] == TRADES
        for index in range(self._last, -1, -1):
            if frames.item(index)[-2:] == own:
                yield self._block.event(index)
                if not (left := left - 1):
                    return


def _is_watched(feed: SymbolFeed, now_ns: int) -> bool:
    """Whether a plug-in must be called at each book message."""
    for trader in feed.traders:
        if trader.hears_book and trader.foreseen("on_book", now_ns) is None:
            return True
    return feed.has_book_hosts


def _calm_of(feed: SymbolFeed, now_ns: int, shows_books: bool) -> Calm:
    calm, market = Calm(), feed.market
    if not market.valid or feed.watches_splits:
        return Calm(LOUD)
    for trader in feed.traders:
        if trader.hears_trades or (trader.exchange.conditional and not market.recent_trades):
            return Calm(LOUD)
        calm.heed_account(trader)
        if not shows_books:
            calm.end_at(trader.executor.idle_until_ns(is_renewed=False))
            if trader.hears_book:
                calm.heed_foresight(trader, "on_book", now_ns)
    return calm if calm.mark_low < market.mark < calm.mark_high else Calm(LOUD)


def _bounds_of(feed: SymbolFeed, calm: Calm, repeats_ms: int, shows_books: bool) -> tuple[float, ...]:
    market, funding, bars = feed.market, feed.state.funding, feed.bars
    rate, next_ms = market.ticker.funding_rate, market.ticker.next_funding_ms
    is_announced = rate is None or (funding.due_ms, funding.check_ms, funding.rate) == (
        next_ms,
        next_ms,
        rate,
    )
    return (
        calm.until_ns,
        min(market.stale_after_ns, BOOK_HOLE_NS),
        min(funding.check_ms, bars.due_ms),
        bars.closing_ms if bars.series else NEVER,
        funding.check_ms if is_announced else LOUD,
        repeats_ms,
        sum(map(kline_flag, bars.intervals_without_klines)) if bars.series else 0,
        market.history.wanted,
        bool(bars.series),
        shows_books,
        calm.low,
        calm.high,
        calm.mark_low,
        calm.mark_high,
        math.nan if rate is None else rate,
        next_ms,
    )
