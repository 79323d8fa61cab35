"""Candles, or trades without a book, as the events of an approximate replay."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from msgspec import structs

from tickpaper.arrays import Array
from tickpaper.bars.aggregate import aggregate
from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.bars.table import BarTable
from tickpaper.data.candle_merge import Steps, merged
from tickpaper.data.candles import Candles
from tickpaper.data.candles.bounce import bounce_spreads
from tickpaper.data.candles.breaks import breaks, is_dead, last_traded
from tickpaper.data.candles.charges import Columns, funding_columns
from tickpaper.data.candles.marks import mark_ranges
from tickpaper.data.candles.overshoot import overshoot_shares
from tickpaper.data.candles.ticks import tick_changes
from tickpaper.errors import InputError
from tickpaper.events import (
    BarHistory,
    BookUpdate,
    Candle,
    CandleBreak,
    CandleOpen,
    Event,
    Instruments,
    Print,
    Trades,
)
from tickpaper.instruments import Instrument
from tickpaper.market.candles import CANDLE
from tickpaper.plugins.api import BarNeed
from tickpaper.runs.candles import CandleBlock
from tickpaper.units import DAY, MILLISECOND

CANDLES_AT_ONCE = 4096


def check_candles(candles: Candles, needs: Iterable[tuple[str, BarNeed]]) -> None:
    """Each need comes with the config key of whoever has it."""
    for key, need in needs:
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
    all_candles: Sequence[Candles],
    intervals: list[str],
    span: tuple[int, int],
    on_candles: Callable[[int], None] | None,
    instruments: Iterable[Instrument] = (),
) -> Iterator[Event]:
    """`instruments` are the contracts as they are today. Where a file shows other terms, those follow it."""
    contracts = {instrument.symbol: instrument for instrument in instruments}
    ends_ns = max(int(each.close_ns[each.close_ns <= span[1]].max(initial=0)) for each in all_candles)
    return merged(
        [
            _steps(each, contracts.get(each.symbol), intervals, (span[0], ends_ns), on_candles)
            for each in all_candles
        ]
    )


def _steps(
    candles: Candles,
    contract: Instrument | None,
    intervals: list[str],
    span: tuple[int, int],
    on_candles: Callable[[int], None] | None,
) -> Iterator[Steps | Event]:
    symbol, bars, close_ns = candles.symbol, candles.bars, candles.close_ns
    first = int(np.searchsorted(bars["open_ns"], span[0]))
    end = int(np.searchsorted(close_ns, span[1], "right"))
    if first >= end:
        return
    tables = [
        BarTable(
            interval,
            *((bars, close_ns) if interval == candles.interval else aggregate(bars, close_ns, interval)),
        )
        for interval in intervals
    ]
    start_ns = int(bars["open_ns"][first])
    for table in tables:
        if len(earlier := table.bars[: table.close_ns.searchsorted(start_ns, "right")]):
            yield BarHistory(start_ns, symbol, table.interval, start_ns, earlier.tobytes())
    at_closes, in_holes = funding_columns(candles, contract)
    columns = _columns(candles) | at_closes
    rare = _rare_events(candles, contract, range(first, end), span[1], in_holes)

    for start in range(first, end, CANDLES_AT_ONCE):
        stop, step = min(start + CANDLES_AT_ONCE, end), 0
        rows = np.zeros(stop - start, CANDLE)
        for name, column in columns.items():
            rows[name] = column[start:stop]
        block = CandleBlock(symbol, rows, tables)
        while rare and rare[0][0] <= 2 * stop:
            place, event = rare.popleft()
            if place - 2 * start > step:
                yield Steps(block, step, step := place - 2 * start)
            yield event
        if step < 2 * len(rows):
            yield Steps(block, step, 2 * len(rows))
        if on_candles:
            on_candles(len(rows))


def _columns(candles: Candles) -> dict[str, Array]:
    """Those of `CANDLE`, apart from funding. Any that is left out is zero."""
    bars, close_ns = candles.bars, candles.close_ns
    columns = {name: bars[name] for name in ("open_ns", "open", "high", "low", "close")}
    columns |= {"close_ns": close_ns, "bounce": bounce_spreads(bars), "traded": ~is_dead(bars)}
    columns["stop_overshoot"], columns["target_overshoot"] = overshoot_shares(
        bars, INTERVALS_NS[candles.interval]
    )
    if len(candles.marks):
        columns["mark_low"], columns["mark_high"] = mark_ranges(candles.marks, bars, close_ns)
    return columns


def _rare_events(
    candles: Candles, contract: Instrument | None, rows: range, input_ends_ns: int, in_holes: Columns
) -> deque[tuple[int, Event]]:
    """In order, each with its place: 2n is before the open of row n, and 2n + 1 before its close."""
    bars, close_ns = candles.bars[: rows.stop], candles.close_ns[: rows.stop]
    rare: list[tuple[int, Event]] = []
    for place, found in breaks(candles.symbol, bars, close_ns, input_ends_ns):
        if found.unseen and found.kind != "ended_early":
            found = structs.replace(found, **{name: each.item(place // 2) for name, each in in_holes.items()})
        if place > 2 * rows.start:
            rare.append((place, found))
    if contract:
        # Of the changes before the first row, the last one stands.
        ticks = {max(row, rows.start): tick for row, tick in tick_changes(bars, contract.tick_size).items()}
        for row, tick in ticks.items():
            changed = structs.replace(contract, tick_size=tick)
            rare.append((2 * row, Instruments(int(bars["open_ns"][row]), (changed,))))
        place, end_ns = 2 * (last := last_traded(bars)) + 2, int(close_ns[last])
        early = [each for each in rare if type(each[1]) is CandleBreak and each[1].kind == "ended_early"]
        announced = contract.delisting_ms == end_ns // MILLISECOND + 1 and place > 2 * rows.start
        if announced or (early and contract.may_be_gone):
            delisted = place, Instruments(end_ns, (structs.replace(contract, trading=False),))
            # If not announced, the file may only be cut short, so the doubt is noted first.
            ending = [delisted, *early] if announced else [*early, delisted]
            rare = [each for each in rare if each[0] < place] + ending
    return deque(sorted(rare, key=lambda each: (each[0], each[1].time_ns)))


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
