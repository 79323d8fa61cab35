"""Builds bars of one interval from trades and liquidations, on the exchange's clock."""

import math

from msgspec import Struct, field

from tickpaper.bars.bar import bar_close_ns, bar_open_ns
from tickpaper.events import Liquidations, Trades
from tickpaper.units import MILLISECOND, NEVER

LATE_TRADES_MS = 500  # how long after its end a bar waits for trades, when only other frames arrive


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

    def add_trades(self, trades: Trades) -> None:
        for trade_ms, _, price, size, _ in trades.prints():
            bar = self.advance(int(trade_ms) * MILLISECOND)
            if math.isnan(bar.open):
                bar.open = bar.high = bar.low = price
            bar.high, bar.low, bar.close = max(bar.high, price), min(bar.low, price), price
            bar.volume += abs(size)
            bar.taker_buy_volume += max(size, 0.0)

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
