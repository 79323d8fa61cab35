"""Applies frames to their markets until one comes that Python must see."""

from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref
from numba.typed import List

from tickpaper.arrays import Array
from tickpaper.events import PRINT_MS, PRINT_PRICE, PRINT_WIDTH
from tickpaper.kernels import kernel
from tickpaper.market.book import APPLIED, IGNORED
from tickpaper.market.candles import add_point
from tickpaper.market.pipeline import process_book, process_trades
from tickpaper.runs.frames import BOOK, TICKER, TICKER_MARK, TICKER_NEXT_MS, TICKER_RATE, TRADES

# Why `play_frames` came back at a frame, besides the outcomes of a book message that it applied and left.
NOT_APPLIED, BOOK_TO_SHOW, QUIET_TICKER = -1, -2, -3
NOT_FOLLOWED = -1  # as `until_ns`: nobody wants this symbol's frames

# For each symbol, what a frame must keep within. Times in ms are the exchange's.
BOUNDS = np.dtype(
    [(name, "i8") for name in ("until_ns", "silence_ns", "book_ms", "trade_ms", "ticker_ms", "repeats_ms")]
    + [(name, "i8") for name in ("awaited_klines", "keeps_books", "keeps_prints", "shows_books")]
    + [(name, "f8") for name in ("low", "high", "mark_low", "mark_high", "funding_rate", "next_funding_ms")]
)
# What has been applied since Python last looked, and how far the two buffers have been written.
TAKEN = np.dtype(
    [("book_ns", "i8"), ("mid", "f8")]
    + [(name, "i8") for name in ("books", "trades", "last_trade", "points", "log", "prints")]
)


@structref.register
class _MarketsType(types.StructRef):  # type: ignore[misc]
    pass


class Markets(structref.StructRefProxy):  # type: ignore[misc]
    """Each symbol's `Market.arrays`. Bare lists would cost more to pass than a frame does to play."""


structref.define_proxy(Markets, _MarketsType, ["pipelines", "books"])


@kernel
def one_market(pipeline: Array, levels: Array) -> Any:
    return Markets(List([pipeline]), List([levels]))


@kernel
def add_market(markets: Any, pipeline: Array, levels: Array) -> None:
    markets.pipelines.append(pipeline)
    markets.books.append(levels)


@kernel
def _copy(words: Array, start: int, end: int, buffer: Array, at: int) -> int:
    for word in range(start, end):
        buffer[np.uint64(at + word - start)] = words[np.uint64(word)]
    return at + end - start


@kernel
def _are_quiet_prints(values: Array, frame: Any, bounds: Any) -> bool:
    if values[frame.start + PRINT_MS] <= bounds.repeats_ms:
        return False
    for row in range(frame.start, frame.end, PRINT_WIDTH):
        if (
            not bounds.low < values[row + PRINT_PRICE] < bounds.high
            or values[row + PRINT_MS] >= bounds.trade_ms
        ):
            return False
    return True


@kernel
def _is_quiet_ticker(values: Array, frame: Any, bounds: Any) -> bool:
    if frame.exchange_ms >= bounds.ticker_ms or frame.start == frame.end:
        return bool(frame.exchange_ms < bounds.ticker_ms)
    mark, rate = values[frame.start + TICKER_MARK], values[frame.start + TICKER_RATE]
    next_ms = values[frame.start + TICKER_NEXT_MS]
    is_news = (not np.isnan(rate) and rate != bounds.funding_rate) or (
        next_ms > 0 and next_ms != bounds.next_funding_ms
    )
    return not (is_news or mark <= bounds.mark_low or mark >= bounds.mark_high)


@kernel
def play_frames(
    frames: Array,
    messages: Any,
    markets: Any,
    all_bounds: Array,
    all_taken: Array,
    points: Array,
    buffer: Array,
    has_repeats: bool,
    start: int,
    stop: int,
    until_ns: int,
) -> tuple[int, int, int, int, float]:
    """Returns the frame at which it stopped, its time and symbol, why, and that symbol's mid."""
    values, symbol = messages.view(np.float64), frames[start].symbol
    pipeline, levels = markets.pipelines[symbol], markets.books[symbol]
    for index in range(start, stop):
        frame = frames[index]
        if frame.symbol != symbol:
            symbol = frame.symbol
            pipeline, levels = markets.pipelines[symbol], markets.books[symbol]
        bounds, taken, time_ns = all_bounds[symbol], all_taken[symbol], frame.time_ns
        if time_ns >= until_ns:
            return index, time_ns, symbol, NOT_APPLIED, 0.0
        if bounds.until_ns == NOT_FOLLOWED:
            continue
        is_quiet = time_ns < bounds.until_ns and time_ns - taken.book_ns <= bounds.silence_ns
        if frame.kind == BOOK and is_quiet and frame.exchange_ms < bounds.book_ms:
            outcome, mid = process_book(pipeline, levels, messages[8 * frame.start : 8 * frame.end])
            if outcome == IGNORED:
                continue
            if outcome != APPLIED or not bounds.mark_low < mid < bounds.mark_high:
                return index, time_ns, symbol, outcome, mid
            if mid != taken.mid:
                taken.points = add_point(points, taken.points, time_ns, mid)
            taken.book_ns, taken.mid = time_ns, mid
            if bounds.keeps_books:
                taken.log = _copy(values, frame.start, frame.end, buffer, taken.log)
                taken.log = _copy(pipeline[0].book.deepest, 0, 2, buffer, taken.log)
            if bounds.shows_books:
                return index, time_ns, symbol, BOOK_TO_SHOW, mid
            taken.books += 1
        elif frame.kind == TRADES and is_quiet and _are_quiet_prints(values, frame, bounds):
            process_trades(pipeline, time_ns, messages[8 * frame.start : 8 * frame.end])
            taken.trades, taken.last_trade = taken.trades + 1, index
            if has_repeats:
                bounds.repeats_ms = frame.exchange_ms
            if bounds.keeps_prints:
                taken.prints = _copy(values, frame.start, frame.end, buffer, taken.prints)
        elif frame.kind == TICKER and is_quiet and _is_quiet_ticker(values, frame, bounds):
            return index, time_ns, symbol, QUIET_TICKER, taken.mid
        elif frame.kind <= TICKER or not is_quiet or frame.start & bounds.awaited_klines:
            return index, time_ns, symbol, NOT_APPLIED, 0.0
    return stop, 0, 0, NOT_APPLIED, 0.0
