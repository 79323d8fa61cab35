"""Builds bars of one interval from trades and liquidations, on the exchange's clock."""

import math
import struct
from collections.abc import Callable
from functools import cache

import numpy as np
from msgspec import Struct, field

from tickpaper.bars.bar import bar_close_ns, bar_open_ns
from tickpaper.events import PRINT_MS, PRINT_PRICE, PRINT_SIZE, PRINT_WIDTH, Liquidations
from tickpaper.kernels import bind, kernel
from tickpaper.units import MILLISECOND, NEVER

LATE_TRADES_MS = 500  # how long after its end a bar waits for trades, when only other frames arrive
_read_ms = struct.Struct("d").unpack_from


@kernel
def _add_prints(
    prints: bytes,
    row: int,
    close_ns: int,
    first: float,
    high: float,
    low: float,
    volume: float,
    bought: float,
) -> tuple[int, float, float, float, float, float, float]:
    """From `row` on, until one is past the close. Returns that row, and the bar's new values."""
    values, price = np.frombuffer(prints, np.float64), 0.0
    while row < len(values) and np.int64(values[row + PRINT_MS]) * MILLISECOND < close_ns:
        price, size = values[row + PRINT_PRICE], values[row + PRINT_SIZE]
        if math.isnan(first):
            first = high = low = price
        high, low, volume, bought = (
            max(high, price),
            min(low, price),
            volume + abs(size),
            bought + max(size, 0.0),
        )
        row += PRINT_WIDTH
    return row, first, high, low, price, volume, bought


@cache
def compile_tally() -> Callable[..., tuple[int, float, float, float, float, float, float]]:
    return bind(_add_prints, b"", 0, 0, 0.0, 0.0, 0.0, 0.0, 0.0)


class Tally(Struct):
    open_ns: int
    close_ns: int
    whole: bool  # we were listening from its start
    open: float = math.nan
    high: float = math.nan
    low: float = math.nan
    close: float = math.nan
    volume: float = 0.0
    taker_buy_volume: float = 0.0
    long_liquidations: float = 0.0
    short_liquidations: float = 0.0


class BarBuilder(Struct):
    interval: str
    current: Tally | None = None
    hears_liquidations: bool = False
    finished: list[Tally] = field(default_factory=list)  # whole bars, for the caller to take

    @property
    def due_ms(self) -> int:
        return self.current.close_ns // MILLISECOND + LATE_TRADES_MS if self.current else NEVER

    def add_prints(self, prints: bytes) -> None:
        """As a `Trades` message holds them."""
        row, add = 0, compile_tally()
        while 8 * row < len(prints):
            bar = self.advance(int(_read_ms(prints, 8 * (row + PRINT_MS))[0]) * MILLISECOND)
            sums = (bar.open, bar.high, bar.low, bar.volume, bar.taker_buy_volume)
            row, bar.open, bar.high, bar.low, bar.close, bar.volume, bar.taker_buy_volume = add(
                prints, row, bar.close_ns, *sums
            )

    def add_liquidations(self, liquidations: Liquidations) -> None:
        self.hears_liquidations = True
        if bar := self.current:
            bar.long_liquidations += liquidations.long_qty
            bar.short_liquidations += liquidations.short_qty

    def take_finished(self) -> list[Tally]:
        finished, self.finished = self.finished, []
        return finished

    def forget_all_but_latest(self) -> None:
        del self.finished[:-2]  # a minute's kline may come a minute late

    def interrupt(self) -> None:
        self.current = None

    def advance(self, exchange_ns: int) -> Tally:
        """Finish the bars that end by this time. As on Bybit, each opens at the close before it."""
        if self.current is None:
            open_ns = bar_open_ns(exchange_ns, self.interval)
            self.current = Tally(open_ns, bar_close_ns(open_ns, self.interval), whole=exchange_ns == open_ns)
        while exchange_ns >= (bar := self.current).close_ns:
            if bar.whole and not math.isnan(bar.close):
                self.finished.append(bar)
            price, close_ns = bar.close, bar_close_ns(bar.close_ns, self.interval)
            self.current = Tally(bar.close_ns, close_ns, True, price, price, price, price)
        return self.current
