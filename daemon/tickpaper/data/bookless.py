"""Candles, or trades without a book, as the events of an approximate replay."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, repeat
from operator import attrgetter

import numpy as np

from tickpaper.bars.aggregate import aggregate
from tickpaper.bars.bar import BAR, INTERVALS_NS
from tickpaper.data.candles import Candles
from tickpaper.errors import InputError
from tickpaper.events import BarHistory, BookUpdate, Candle, CandleOpen, Event, Print, Trades
from tickpaper.plugins.api import BarNeed
from tickpaper.units import DAY

CANDLES_AT_ONCE = 20_000


def check_candles(candles: Candles, needs: Mapping[str, BarNeed]) -> None:
    """`needs` is by the config key of whoever has them."""
    for key, need in needs.items():
        fine, coarse = INTERVALS_NS[candles.interval], INTERVALS_NS[need.interval]
        if fine != coarse and (fine > coarse or (DAY if need.interval == "1M" else coarse) % fine):
            raise InputError(
                f"{key} needs {need.interval} bars, which cannot be made from "
                f"the {candles.interval} candles of {candles.symbol}"
            )
        for column in need.columns:
            if np.isnan(candles.bars[column]).all():
                raise InputError(f"{key} needs {column}, which the candles of {candles.symbol} lack")


def candle_events(
    all_candles: Iterable[Candles],
    intervals: list[str],
    span: tuple[int, int],
    on_candles: Callable[[int], None] | None,
) -> Iterator[Event]:
    streams = [chain.from_iterable(_blocks(candles, intervals, span, on_candles)) for candles in all_candles]
    return streams[0] if len(streams) == 1 else heapq.merge(*streams, key=attrgetter("time_ns"))


def _blocks(
    candles: Candles, intervals: list[str], span: tuple[int, int], on_candles: Callable[[int], None] | None
) -> Iterator[Iterable[Event]]:
    symbol, bars, close_ns = candles.symbol, candles.bars, candles.close_ns
    first, end = (
        int(np.searchsorted(bars["open_ns"], span[0])),
        int(np.searchsorted(close_ns, span[1], "right")),
    )
    if first >= end:
        return
    # A settlement is charged at the first close at or after it, before that close's orders can fill.
    charged_at = np.searchsorted(close_ns, candles.funding["time_ns"])
    funding = np.bincount(charged_at, candles.funding["rate"], len(bars) + 1)
    made = {}
    for interval in intervals:
        coarse, closes = (
            (bars, close_ns) if interval == candles.interval else aggregate(bars, close_ns, interval)
        )
        made[interval] = coarse, np.searchsorted(close_ns, closes)
        if len(earlier := coarse[made[interval][1] < first]):
            start_ns = int(bars["open_ns"][first])
            yield [BarHistory(start_ns, symbol, interval, start_ns, earlier.tobytes())]

    for start in range(first, end, CANDLES_AT_ONCE):
        block = slice(start, min(start + CANDLES_AT_ONCE, end))
        closed: list[tuple[tuple[str, bytes], ...]] = [()] * (block.stop - start)
        for interval, (coarse, rows) in made.items():
            inside = slice(*np.searchsorted(rows, [start, block.stop]))
            for row, bar in zip(
                rows[inside].tolist(), coarse[inside].view(f"V{BAR.itemsize}").tolist(), strict=True
            ):
                closed[row - start] += ((interval, bar),)
        open_ns, opens, *rest = (
            bars[name][block].tolist() for name in ("open_ns", "open", "high", "low", "close")
        )
        openings = map(CandleOpen, open_ns, repeat(symbol), opens)
        closings = map(
            Candle, close_ns[block].tolist(), repeat(symbol), *rest, funding[block].tolist(), closed
        )
        yield chain.from_iterable(zip(openings, closings, strict=True))
        if on_candles:
            on_candles(len(closed))


def trades_as_candles(stream: Iterable[Event]) -> Iterator[Event]:
    """Each frame of trades is a candle of no length, so an order fills at the first trade after it."""
    last: dict[str, tuple[Print, float]] = {}  # each symbol's latest print, and the spread then
    for event in stream:
        if isinstance(event, BookUpdate):
            raise InputError("the input starts with trades alone, and has a book only later; cut it there")
        if isinstance(event, Trades):
            prints = list(event.prints())
            prices, first = [trade.price for trade in prints], prints[0]
            # Prints bounce between bid and ask. Without this, buying after a sale would earn the spread.
            before, spread = last.get(event.symbol, (first, 0.0))
            if (
                before.size * first.size < 0
                and (bounce := math.copysign(1, first.size) * (first.price - before.price)) > 0
            ):
                spread = bounce
            last[event.symbol] = prints[-1], spread
            yield CandleOpen(
                event.time_ns,
                event.symbol,
                first.price,
                *((spread, 0.0) if first.size > 0 else (0.0, spread)),
            )
            yield Candle(event.time_ns, event.symbol, max(prices), min(prices), prices[-1])
        yield event
