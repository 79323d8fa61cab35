"""Many candles as one event. Each candle is two steps: its open, and its close."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.table import BarTable
from tickpaper.events import Candle, CandleCloses, CandleOpen, Event, Several


def _closed_by(close_ns: Array, times_ns: Array) -> Array:
    first, end = close_ns.searchsorted(times_ns[[0, -1]], "right")  # a short search stays in the cache
    counts: Array = first + close_ns[first:end].searchsorted(times_ns, "right")
    return counts


class CandleBlock:
    """Some of one symbol's candles, as a `CANDLE` array."""

    def __init__(self, symbol: str, candles: Array, tables: Sequence[BarTable]) -> None:
        self.symbol, self.candles = symbol, candles
        self.step_ns = np.column_stack([candles["open_ns"], candles["close_ns"]]).ravel()
        self.step_price = np.column_stack([candles["open"], candles["close"]]).ravel()
        settles = (candles["funding_rate"] != 0) | (candles["unknown_settlements"] != 0)
        self.funding_steps: list[int] = (2 * np.flatnonzero(settles) + 1).tolist()
        # By interval: how many of its bars have closed before the first candle does, and then with each.
        edges = np.r_[candles["open_ns"][0], candles["close_ns"]]
        self.counts: dict[str, Any] = {table.interval: _closed_by(table.close_ns, edges) for table in tables}
        self.close_with_each = {
            interval for interval, counts in self.counts.items() if counts[-1] - counts[0] == len(candles)
        }
        self.tables = {table.interval: table for table in tables}

    @cached_property
    def closes(self) -> list[float]:
        closes: list[float] = self.candles["close"].tolist()
        return closes

    def event(self, step: int) -> Event:
        row = step >> 1
        if not step & 1:
            time_ns, price, bounce, traded = self.candles.item(row)[:4]
            return CandleOpen(time_ns, self.symbol, price, 0.0, 0.0, bounce, traded)
        closed = [
            (self.tables[interval], count)
            for interval, counts in self.counts.items()
            if (count := counts.item(row + 1)) != counts.item(row)
        ]
        return self.candle(row, tuple(closed))

    def candle(self, row: int, closed: tuple[tuple[BarTable, int], ...] = ()) -> Candle:
        fields = self.candles.item(row)
        time_ns, high, low, close, funding_rate = fields[4:9]
        return Candle(time_ns, self.symbol, high, low, close, funding_rate, closed, *fields[9:])


class CandleRun(Several, frozen=True):
    """Steps that these symbols take together, with no other event between them."""

    members: tuple[tuple[CandleBlock, int], ...]  # each with its first step
    steps: int
    is_alone: bool  # the input has no other symbol

    @property
    def size(self) -> int:
        return self.steps * len(self.members)

    def events_at(self, step: int) -> list[Event]:
        events = [block.event(first + step) for block, first in self.members]
        closing = [event for event in events if type(event) is Candle]
        return [CandleCloses(closing[0].time_ns, tuple(closing))] if closing and not self.is_alone else events

    def events(self) -> Iterator[Event]:
        for step in range(self.steps):
            yield from self.events_at(step)
