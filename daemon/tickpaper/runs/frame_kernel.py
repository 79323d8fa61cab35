"""Applies frames to their markets until one comes that Python must see."""

from typing import Any

import numpy as np
from numba.typed import List

from tickpaper.arrays import Array
from tickpaper.events import PRINT_MS, PRINT_PRICE, PRINT_WIDTH
from tickpaper.kernels import kernel
from tickpaper.market.book import APPLIED, IGNORED
from tickpaper.market.candles import add_point
from tickpaper.market.pipeline import process_book, process_trades
from tickpaper.runs.frames import BOOK, TICKER, TICKER_MARK, TICKER_NEXT_MS, TICKER_RATE, TRADES

NOT_APPLIED = -1
NOT_FOLLOWED = -1  # as `until_ns`: nobody wants this symbol's frames

# For each symbol, what a frame must keep within. Times in ms are the exchange's.
BOUNDS = np.dtype(
    [(name, "i8") for name in ("until_ns", "silence_ns", "book_ms", "trade_ms", "ticker_ms", "repeats_ms")]
    + [(name, "i8") for name in ("awaited_klines", "keeps_books", "keeps_prints")]
    + [(name, "f8") for name in ("low", "high", "mark_low", "mark_high", "funding_rate", "next_funding_ms")]
)
# What has been applied since Python last looked, and where in the three buffers it has been written.
TAKEN = np.dtype(
    [("book_ns", "i8"), ("mid", "f8")]
    + [
        (name, "i8")
        for name in ("books", "last_book", "trades", "last_trade", "points", "tickers", "log", "prints")
    ]
)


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
    start: int,
    stop: int,
    until_ns: int,
    pipelines: list[Array],
    books: list[Array],
    all_bounds: Array,
    all_taken: Array,
    points: Array,
    tickers: Array,
    buffer: Array,
    has_repeats: bool,
) -> tuple[int, int, float]:
    """Returns the frame at which it stopped, with its outcome and mid if it has been applied too."""
    values = messages.view(np.float64)
    for index in range(start, stop):
        frame = frames[index]
        bounds, taken = all_bounds[frame.symbol], all_taken[frame.symbol]
        if frame.time_ns >= until_ns:
            return index, NOT_APPLIED, 0.0
        if bounds.until_ns == NOT_FOLLOWED:
            continue
        is_quiet = frame.time_ns < bounds.until_ns and frame.time_ns - taken.book_ns <= bounds.silence_ns
        if frame.kind == BOOK and is_quiet and frame.exchange_ms < bounds.book_ms:
            pipeline = pipelines[frame.symbol]
            outcome, mid = process_book(
                pipeline, books[frame.symbol], messages[8 * frame.start : 8 * frame.end]
            )
            if outcome == IGNORED:
                continue
            if outcome != APPLIED or not bounds.mark_low < mid < bounds.mark_high:
                return index, outcome, mid
            if mid != taken.mid:
                taken.points = add_point(points, taken.points, frame.time_ns, mid)
            taken.book_ns, taken.mid, taken.books, taken.last_book = (
                frame.time_ns,
                mid,
                taken.books + 1,
                index,
            )
            if bounds.keeps_books:
                taken.log = _copy(values, frame.start, frame.end, buffer, taken.log)
                taken.log = _copy(pipeline[0].book.deepest, 0, 2, buffer, taken.log)
        elif frame.kind == TRADES and is_quiet and _are_quiet_prints(values, frame, bounds):
            process_trades(pipelines[frame.symbol], frame.time_ns, messages[8 * frame.start : 8 * frame.end])
            taken.trades, taken.last_trade = taken.trades + 1, index
            if has_repeats:
                bounds.repeats_ms = frame.exchange_ms
            if bounds.keeps_prints:
                taken.prints = _copy(values, frame.start, frame.end, buffer, taken.prints)
        elif frame.kind == TICKER and is_quiet and _is_quiet_ticker(values, frame, bounds):
            taken.tickers = add_point(tickers, taken.tickers, index, taken.mid)
        elif frame.kind <= TICKER or not is_quiet or frame.start & bounds.awaited_klines:
            return index, NOT_APPLIED, 0.0
    return stop, NOT_APPLIED, 0.0


@kernel
def list_of(first: Array) -> Any:
    """Made here, since numba compiles a list that Python makes at each start."""
    arrays = List()
    arrays.append(first)
    return arrays


@kernel
def append_to(arrays: Any, array: Array) -> None:
    arrays.append(array)
