"""Brings one symbol's closed bars to the gates and strategies that asked for them."""

import math
from typing import TYPE_CHECKING

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.bar import BAR
from tickpaper.bars.from_trades import LATE_TRADES_MS, BarBuilder
from tickpaper.bars.series import BarSeries, series_name
from tickpaper.events import BarHistory, Kline, Liquidations, Trades
from tickpaper.plugins.api import BarNeed, Plugin
from tickpaper.rows import WARMING_UP
from tickpaper.units import MILLISECOND, NEVER

if TYPE_CHECKING:
    from tickpaper.engine.listing import Listing


def _need(plugin: Plugin | None, name: str) -> BarNeed | None:
    return plugin.bars if plugin and plugin.bars and series_name(plugin.bars) == name else None


def _usable_window(series: BarSeries, need: BarNeed) -> Array | str:
    """The bars, or why there are none to give. A missing value is never passed off as a number."""
    if len(series.bars) < need.warm_up:
        return WARMING_UP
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

    @property
    def intervals(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([series.builder.interval for series in self.series.values()]))

    def match_needs(self) -> None:
        """Keep each series that somebody wants, and no other."""
        listing = self._listing
        plugins = [gate.gate for gate in listing.gates.values()] + [t.strategy for t in listing.traders]
        needs = [plugin.bars for plugin in plugins if plugin and plugin.bars]
        names = sorted({series_name(need) for need in needs})
        for name in self.series.keys() - names:
            del self.series[name]
        for name in names:
            interval, *rest_columns = name.split()
            series = self.series.setdefault(name, BarSeries(BarBuilder(interval), rest_columns))
            series.require(max(need.warm_up for need in needs if series_name(need) == name))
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
        for name, series in list(self.series.items()):
            if isinstance(event, Liquidations):
                series.builder.add_liquidations(event)
            elif isinstance(event, Kline) and event.interval == series.builder.interval:
                self._on_kline(name, event)
            elif (
                isinstance(event, BarHistory)
                and event.interval == series.builder.interval
                and event.series in (None, name)
            ):
                self._on_history(name, event)

    def on_bar(self, interval: str, bar: Array) -> None:
        for name, series in self.series.items():
            if series.builder.interval == interval and series.append(bar):
                self._deliver(name)

    def to_carry(self) -> dict[str, bytes]:
        return {name: series.bars.tobytes() for name, series in self.series.items()}

    def take_carried(self, carried: dict[str, bytes]) -> None:
        for name, series in self.series.items():
            if len(carried.get(name, b"")) > series.bars.nbytes and len(series.bars) < series.keep:
                series.bars = np.frombuffer(carried[name], BAR)[-series.keep :]
                self._show_gates(name)

    def _on_kline(self, name: str, kline: Kline) -> None:
        series = self.series[name]
        series.has_klines = True
        if kline.closed:
            # The daemon follows liquidations wherever it follows klines.
            live = self._listing.state.history_follows
            bar = self._with_ticker(
                series, series.from_kline(kline, live or series.builder.hears_liquidations)
            )
            if not (live and series.must_wait(bar)) and series.append(bar):
                self._deliver(name)

    def _on_history(self, name: str, history: BarHistory) -> None:
        """Backfilled bars warm up and never trade. Gates see the latest, so as to have a verdict ready."""
        series = self.series[name]
        had, next_close_ns = len(series.bars), series.next_close_ns
        if series.merge_history(np.frombuffer(history.bars, BAR), history.until_ns):
            self._deliver(name)
        else:
            self._show_gates(name, had if series.next_close_ns == next_close_ns else 0)

    def interrupt(self) -> None:
        for series in self.series.values():
            series.builder.current = None
        self._note_due()

    def _note_due(self) -> None:
        self.due_ms = min((series.builder.due_ms for series in self.series.values()), default=NEVER)

    def _deliver_built(self) -> None:
        for name, series in list(self.series.items()):
            finished = series.builder.finished
            if series.has_klines:
                del finished[:-1]  # its kline may still be on the way
            while finished and not series.has_klines:
                bar = series.from_tally(finished.pop(0), series.builder.hears_liquidations)
                if series.append(self._with_ticker(series, bar)):
                    self._deliver(name)
        self._note_due()

    def _with_ticker(self, series: BarSeries, bar: Array) -> Array:
        rate = self._listing.state.funding.settled_rate
        carried = series.bars["funding_rate"][-1] if len(series.bars) else math.nan
        bar["funding_rate"] = carried if rate is None else rate
        bar["open_interest"] = self._listing.market.ticker.open_interest or math.nan
        return bar

    def _show_gates(self, name: str, already_seen_up_to: int = 0) -> None:
        for gate in self._listing.gates.values():
            if (need := _need(gate.gate, name)) and need.warm_up > already_seen_up_to:
                gate.on_bar(_usable_window(self.series[name], need))

    def _deliver(self, name: str) -> None:
        self._show_gates(name)
        for trader in self._listing.traders:
            if need := _need(trader.strategy, name):
                trader.on_bar(_usable_window(self.series[name], need))
