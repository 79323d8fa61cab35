"""Brings one symbol's closed bars to the gates and strategies that asked for them."""

import math
from typing import TYPE_CHECKING

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.bar import BAR
from tickpaper.bars.from_trades import LATE_TRADES_MS, BarBuilder
from tickpaper.bars.series import BarSeries
from tickpaper.events import BarHistory, Kline, Liquidations, Trades
from tickpaper.strategy import BarNeed, Plugin
from tickpaper.units import MILLISECOND, NEVER

if TYPE_CHECKING:
    from tickpaper.engine.listing import Listing


def _need(plugin: Plugin | None, interval: str) -> BarNeed | None:
    return plugin.bars if plugin and plugin.bars and plugin.bars.interval == interval else None


def _usable_window(series: BarSeries, need: BarNeed) -> Array | str:
    """The bars, or why there are none to give. A missing value is never passed off as a number."""
    if len(series.bars) < need.warm_up:
        return "warming up"
    window = series.window(need.warm_up)
    for column in need.columns:
        if np.isnan(window[column]).any():
            return f"{column} is missing"
    return window


class BarFeed:
    def __init__(self, listing: "Listing", series: dict[str, BarSeries]) -> None:
        self.series = series
        self._listing = listing
        self._note_due()

    def match_needs(self) -> None:
        """Keep a series for each interval that somebody wants, and no other."""
        listing = self._listing
        plugins = [gate.gate for gate in listing.gates.values()] + [t.strategy for t in listing.traders]
        needs = [plugin.bars for plugin in plugins if plugin and plugin.bars]
        intervals = sorted({need.interval for need in needs})
        for interval in self.series.keys() - intervals:
            del self.series[interval]
        for interval in intervals:
            series = self.series.setdefault(interval, BarSeries(BarBuilder(interval)))
            series.require([need for need in needs if need.interval == interval])
        self._note_due()

    def on_trades(self, trades: Trades) -> None:
        for series in self.series.values():
            series.builder.add_trades(trades)
        self._deliver_built()

    def on_time(self, exchange_ms: int) -> None:
        for series in self.series.values():
            if exchange_ms >= series.builder.due_ms:
                series.builder.advance((exchange_ms - LATE_TRADES_MS) * MILLISECOND)
        self._deliver_built()

    def handle(self, event: Kline | Liquidations | BarHistory) -> None:
        if isinstance(event, Kline):
            self._on_kline(event)
        elif isinstance(event, BarHistory):
            self._on_history(event)
        else:
            for series in self.series.values():
                series.builder.add_liquidations(event)

    def _on_kline(self, kline: Kline) -> None:
        series = self.series.get(kline.interval)
        if series is None:
            return
        series.has_klines = True
        if kline.closed:
            # The daemon follows liquidations wherever it follows klines.
            live = self._listing.state.history_follows
            bar = self._with_ticker(
                series, series.from_kline(kline, live or series.builder.hears_liquidations)
            )
            if not (live and series.must_wait(bar)):
                self.on_bar(kline.interval, bar)

    def _on_history(self, history: BarHistory) -> None:
        """Backfilled bars warm up and never trade. Gates see the latest, so as to have a verdict ready."""
        series = self.series.get(history.interval)
        if series is None:
            return
        had, next_close_ns = len(series.bars), series.next_close_ns
        if series.merge_history(np.frombuffer(history.bars, BAR), history.until_ns):
            self._deliver(history.interval)
        else:
            self._show_gates(history.interval, had if series.next_close_ns == next_close_ns else 0)

    def on_bar(self, interval: str, bar: Array) -> None:
        if interval in self.series and self.series[interval].append(bar):
            self._deliver(interval)

    def interrupt(self) -> None:
        for series in self.series.values():
            series.builder.current = None
        self._note_due()

    def _note_due(self) -> None:
        self.due_ms = min((series.builder.due_ms for series in self.series.values()), default=NEVER)

    def _deliver_built(self) -> None:
        for interval, series in list(self.series.items()):
            finished = series.builder.finished
            if series.has_klines:
                del finished[:-1]  # its kline may still be on the way
            while finished and not series.has_klines:
                bar = series.from_tally(finished.pop(0), series.builder.hears_liquidations)
                self.on_bar(interval, self._with_ticker(series, bar))
        self._note_due()

    def _with_ticker(self, series: BarSeries, bar: Array) -> Array:
        rate = self._listing.state.funding.settled_rate
        carried = series.bars["funding_rate"][-1] if len(series.bars) else math.nan
        bar["funding_rate"] = carried if rate is None else rate
        bar["open_interest"] = self._listing.market.ticker.open_interest or math.nan
        return bar

    def _show_gates(self, interval: str, already_seen_up_to: int = 0) -> None:
        for gate in self._listing.gates.values():
            if (need := _need(gate.gate, interval)) and need.warm_up > already_seen_up_to:
                gate.on_bar(_usable_window(self.series[interval], need))

    def _deliver(self, interval: str) -> None:
        self._show_gates(interval)
        for trader in self._listing.traders:
            if need := _need(trader.strategy, interval):
                trader.on_bar(_usable_window(self.series[interval], need))
