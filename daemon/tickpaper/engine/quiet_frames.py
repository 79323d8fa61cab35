"""Plays a run of frames, in compiled code for as long as no trader has anything to do.

Nothing is decided here. Each frame that may matter goes through the engine as an ordinary event.
"""

import math
from collections.abc import Iterator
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
    BOUNDS,
    NOT_APPLIED,
    NOT_FOLLOWED,
    TAKEN,
    append_to,
    list_of,
    play_frames,
)
from tickpaper.runs.frames import TRADES, FrameBlock, FrameRun, kline_flag
from tickpaper.units import NEVER

WORTH_FRAMES = 6  # for each symbol. A shorter quiet costs more than it saves
LONGEST_REST = 4096  # frames that go by before quiet is looked for again, where there has been none
_NOBODY = np.zeros(1, PIPELINE), empty_levels()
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
                is_many = self._rest > LONGEST_REST // 64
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
        self._feeds: list[SymbolFeed | None] = []
        # Only a print from before this block, or one that shares its id, can make a print a repeat.
        self._repeats_ms = [self._last_trade_ms(engine.feeds.get(symbol)) for symbol in block.symbols]
        self._arrays: tuple[Any, ...] = ()
        self._kernel: Any = before._kernel if before else None

    def pass_quietly(self, start: int, stop: int) -> int:
        """Returns the first frame that is left to the engine."""
        engine, frames, index = self._engine, self.block.frames, start
        engine.advance(frames.item(start)[0])
        if not self._find_bounds(frames.item(start)):
            return start
        kernel = self._kernel = self._kernel or bind(
            play_frames, frames, self._messages, 0, 0, 0, *self._arrays
        )
        while True:
            until_ns = min(engine.clock.due_ns, engine.sample_ns)
            begun = index
            index, outcome, mid = kernel(frames, self._messages, index, stop, until_ns, *self._arrays)
            self._catch_up()
            if index > begun:
                engine.clock.now_ns = frames.item(index - 1)[0]
            if index == stop:
                return stop
            time_ns, *_, symbol, _ = frames.item(index)
            if outcome != NOT_APPLIED and (feed := self._feeds[symbol]):
                feed.market.hand_back_book(outcome, mid)
            if time_ns < until_ns or (engine.advance(time_ns) and not self._find_bounds(frames.item(index))):
                return index

    def _find_bounds(self, frame: tuple[int, ...]) -> bool:
        """False if this next frame is known to matter."""
        engine, now_ns = self._engine, frame[0]
        feeds = list(map(engine.feeds.get, self.block.symbols))
        calms = [_calm_of(feed, now_ns) if feed else None for feed in feeds]
        if (own := calms[frame[-2]]) and own.until_ns <= now_ns:
            return False
        if feeds != self._feeds:
            self._lay_out(feeds)
        for number, (symbol, feed, calm) in enumerate(zip(self.block.symbols, feeds, calms, strict=True)):
            if feed and calm:
                repeats_ms = (
                    self._last_trade_ms(feed) if self.block.packed.has_repeats else self._repeats_ms[number]
                )
                self._bounds[number] = _bounds_of(feed, calm, repeats_ms)
                self._taken[number] = (feed.market.time_ns, feed.market.mid, *self._nothing_taken[number])
            else:
                self._bounds[number] = (LOUD if engine.follows(symbol) else NOT_FOLLOWED, *_NO_BOUNDS)
        return True

    def _lay_out(self, feeds: list[SymbolFeed | None]) -> None:
        """Each symbol gets its own part of each buffer, with room for all its frames."""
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
        self._nothing_taken = [(0, 0, 0, 0, point, point, word, word + size) for point, word, size in starts]
        self._feeds, self._bounds, self._taken = feeds, np.zeros(count, BOUNDS), np.zeros(count, TAKEN)
        self._points, self._tickers = np.empty((2, len(frames)), POINT)
        self._buffer, self._messages = np.empty(2 * words.sum()), np.frombuffer(self.block.messages, np.uint8)
        self._point_bytes = self._points.view(np.uint8).data
        lists = []
        for first, *others in zip(*(feed.market.arrays if feed else _NOBODY for feed in feeds), strict=True):
            lists.append(arrays := list_of(first))
            for array in others:
                append_to(arrays, array)
        self._arrays = (
            *lists,
            self._bounds,
            self._taken,
            self._points,
            self._tickers,
            self._buffer,
            self.block.packed.has_repeats,
        )

    def _catch_up(self) -> None:
        """Give each feed what the kernel has applied to its market."""
        for number, (feed, taken) in enumerate(zip(self._feeds, self._taken.tolist(), strict=True)):
            nothing = self._nothing_taken[number]
            if feed is None or taken[2:] == nothing:
                continue
            book_ns, mid, books, last_book, trades, last_trade, points, tickers, log, prints = taken
            *_, first_point, _, first_log, first_print = nothing
            heard = self._tickers[first_point:tickers].tolist() if tickers > first_point else ()
            self._tell_tickers(feed, [each for each in heard if each[0] < last_book])
            if books:
                mids = self._point_bytes[POINT.itemsize * first_point : POINT.itemsize * points]
                feed.pass_books(books, book_ns, mid, mids, self._buffer[first_log:log].data)
            self._tell_tickers(feed, [each for each in heard if each[0] >= last_book])
            if trades:
                feed.pass_trades(
                    _PassedTrades(self.block, last_trade, trades), self._buffer[first_print:prints].tobytes()
                )
            self._taken[number] = (book_ns, mid, *nothing)

    def _tell_tickers(self, feed: SymbolFeed, heard: list[tuple[int, float]]) -> None:
        for index, mid in heard:
            feed.market.apply_ticker(self.block.event(index), mid)

    @staticmethod
    def _last_trade_ms(feed: SymbolFeed | None) -> int:
        return feed.market.recent_trades.latest_ms if feed else 0


class _PassedTrades:
    """Trade frames that are made into events only if someone looks back at them."""

    def __init__(self, block: FrameBlock, last: int, count: int) -> None:
        self._block, self._last, self._count = block, last, count
        self.exchange_ms: int = block.frames.item(last)[1]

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


def _calm_of(feed: SymbolFeed, now_ns: int) -> Calm:
    calm, market = Calm(), feed.market
    if not market.valid or feed.looks_at_each_book:
        return Calm(LOUD)
    for trader in feed.traders:
        is_asked = trader.hears_book and not calm.heed_foresight(trader, "on_book", now_ns)
        if is_asked or trader.hears_trades or (trader.exchange.conditional and not market.recent_trades):
            return Calm(LOUD)
        calm.heed_account(trader, is_renewed=False)
    return calm if calm.mark_low < market.mark < calm.mark_high else Calm(LOUD)


def _bounds_of(feed: SymbolFeed, calm: Calm, repeats_ms: int) -> tuple[float, ...]:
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
        calm.low,
        calm.high,
        calm.mark_low,
        calm.mark_high,
        math.nan if rate is None else rate,
        next_ms,
    )
