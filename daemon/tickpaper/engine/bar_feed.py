"""Brings one symbol's closed bars to the gates and strategies that asked for them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
from msgspec import Struct

from tickpaper.account.funding import FundingSchedule
from tickpaper.arrays import Array
from tickpaper.bars.bar import BAR, bar_close_ns, empty_bars, with_only
from tickpaper.bars.from_trades import LATE_TRADES_MS, BarBuilder
from tickpaper.bars.series import BarSeries, series_name
from tickpaper.bars.table import BarTable
from tickpaper.events import BarHistory, Kline, Liquidations
from tickpaper.market.market import Market
from tickpaper.plugins.api import BarNeed
from tickpaper.rows import WARMING_UP
from tickpaper.units import MILLISECOND, NEVER


class BarReader(Protocol):
    @property
    def bar_need(self) -> BarNeed | None: ...

    def on_bar(self, bars: Array) -> None: ...

    def on_unusable_bars(self, reason: str) -> None: ...


class BarWatcher:
    """Has a series of bars kept, and passes on only that one of them closed."""

    def __init__(self, need: BarNeed, on_close: Callable[[], None]) -> None:
        self.bar_need = need
        self._on_close = on_close

    def on_bar(self, bars: Array) -> None:
        self._on_close()

    def on_unusable_bars(self, reason: str) -> None:
        self._on_close()


Readers = dict[str, list[tuple[BarReader, BarNeed]]]  # by the name of their series


def _by_series(readers: Sequence[BarReader]) -> Readers:
    found: Readers = {}
    for reader in readers:
        if need := reader.bar_need:
            found.setdefault(series_name(need.interval, need.columns), []).append((reader, need))
    return found


def _why_unusable(need: BarNeed, series: BarSeries) -> str:
    """A missing value is never passed off as a number."""
    if len(series.bars) < need.warm_up:
        return WARMING_UP
    for column in need.columns:
        if np.isnan(series.window(need.warm_up)[column]).any():
            return f"{column} is missing"
    return ""


class _Place(Struct, frozen=True):
    """A series whose `bars` are the rows of a table up to `end`."""

    table: BarTable
    end: int
    bars: Array


class BarFeed:
    """Owns one symbol's bar series. With `backfilled`, the bars that it misses will come from history."""

    def __init__(
        self, market: Market, funding: FundingSchedule, series: dict[str, BarSeries], backfilled: bool
    ) -> None:
        self.series = series
        self._market = market
        self._funding = funding
        self._backfilled = backfilled
        self._gates: Readers = {}
        self._strategies: Readers = {}
        self._readers: list[tuple[BarReader, BarNeed]] = []
        self._places: dict[str, _Place] = {}
        self._note_due()

    @property
    def intervals(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([series.builder.interval for series in self.series.values()]))

    def serve(self, gates: Sequence[BarReader], strategies: Sequence[BarReader]) -> None:
        """Keep each series that one of these wants, and no other."""
        self._gates, self._strategies = _by_series(gates), _by_series(strategies)
        wanted = _by_series([*gates, *strategies])
        for name in self.series.keys() - wanted.keys():
            del self.series[name]
        for name in sorted(wanted):
            interval, *rest_columns = name.split()
            series = self.series.setdefault(name, BarSeries(BarBuilder(interval), rest_columns))
            series.require(max(need.warm_up for _, need in wanted[name]))
        self._readers = [each for name in self.series for each in wanted[name]]
        self._note_due()

    def latest(self, need: BarNeed) -> Array:
        has_bars = len(self._series_of(need).bars)
        return self._window(series_name(need.interval, need.columns), need) if has_bars else empty_bars(0)

    def last_close_ns(self, need: BarNeed) -> int:
        bars = self._series_of(need).bars
        return bar_close_ns(int(bars["open_ns"][-1]), need.interval) if len(bars) else 0

    def why_unusable(self, need: BarNeed) -> str:
        return _why_unusable(need, self._series_of(need))

    @property
    def closing_ms(self) -> int:
        """From when a print may close a bar, or begin the first."""
        tallies = [series.builder.current for series in self.series.values()]
        return min(tally.close_ns if tally else 0 for tally in tallies) // MILLISECOND

    @property
    def intervals_without_klines(self) -> set[str]:
        return {series.builder.interval for series in self.series.values() if not series.has_klines}

    def on_prints(self, prints: bytes) -> None:
        has_closed = False
        for series in self.series.values():
            before = series.builder.current
            series.builder.add_prints(prints)
            has_closed |= series.builder.current is not before
        if has_closed:
            self._deliver_built()

    def on_time(self, exchange_ms: int) -> None:
        for series in self.series.values():
            if exchange_ms >= series.builder.due_ms:
                series.builder.advance((exchange_ms - LATE_TRADES_MS) * MILLISECOND)
        self._deliver_built()

    def handle(self, event: Kline | Liquidations | BarHistory) -> None:
        for name, series in self.series.items():
            if isinstance(event, Liquidations):
                series.builder.add_liquidations(event)
            elif event.interval != series.builder.interval:
                continue
            elif isinstance(event, Kline):
                self._on_kline(name, event)
            elif event.series in (None, name):
                self._on_history(name, event)

    def on_bar(self, table: BarTable, count: int) -> None:
        """The last of the table's first `count` bars has closed."""
        for name, series in self.series.items():
            if series.builder.interval != table.interval:
                continue
            if (place := self._place(name)) and place.table is table:
                self._move(name, place, count)
            elif series.append(table.bars[count - 1 : count]):
                if series.bars.tobytes() == table.bars[max(count - len(series.bars), 0) : count].tobytes():
                    self._places[name] = _Place(table, count, series.bars)
            else:
                continue
            self._deliver(name)

    def is_following(self, tables: Mapping[str, BarTable]) -> bool:
        """Whether each series is part of its table, as `skip_to` needs. Other tables' series stand still."""
        for name, series in self.series.items():
            if series.builder.interval in tables and not self._place(name):
                return False
        return True

    def skip_to(self, table: BarTable, count: int) -> None:
        """Take in bars without showing them."""
        for name, place in self._places.items():
            if place.table is table and place.end != count and self._place(name):
                self._move(name, place, count)

    def readers(self) -> list[tuple[BarReader, BarNeed]]:
        """In the order in which they are shown a bar."""
        return [each for each in self._readers if each[0].bar_need]

    def usable_until_ns(self, need: BarNeed, table: BarTable, most_bars: int) -> int:
        """The close of the first bar to come at which it may be told that its bars are unusable."""
        place = self._places[name := series_name(need.interval, need.columns)]
        end = place.end if _why_unusable(need, self.series[name]) else place.end + most_bars
        for column in need.columns:
            missing = np.flatnonzero(np.isnan(table.bars[column][place.end : end]))
            end = place.end + missing.item(0) if len(missing) else end
        return int(table.close_ns.item(end)) if end < len(table.close_ns) else NEVER

    def to_carry(self) -> dict[str, bytes]:
        return {name: series.bars.tobytes() for name, series in self.series.items()}

    def take_carried(self, carried: dict[str, bytes]) -> None:
        for name, series in self.series.items():
            if name in carried and series.take_carried(np.frombuffer(carried[name], BAR)):
                self._show_gates(name)

    def interrupt(self) -> None:
        for series in self.series.values():
            series.builder.interrupt()
        self._note_due()

    def _place(self, name: str) -> _Place | None:
        place = self._places.get(name)
        return place if place and name in self.series and place.bars is self.series[name].bars else None

    def _move(self, name: str, place: _Place, count: int) -> None:
        series, table = self.series[name], place.table
        series.bars = table.bars[max(place.end - len(place.bars), count - series.keep) : count]
        self._places[name] = _Place(table, count, series.bars)

    def _window(self, name: str, need: BarNeed) -> Array:
        columns = tuple(need.columns)
        if place := self._place(name):
            return place.table.shown(place.end - min(need.warm_up, len(place.bars)), place.end, columns)
        return with_only(self.series[name].window(need.warm_up), columns)

    def _show(self, reader: BarReader, need: BarNeed, name: str) -> None:
        if reader.bar_need is None:
            return  # it has stopped since it asked
        if reason := _why_unusable(need, self.series[name]):
            reader.on_unusable_bars(reason)
        else:
            reader.on_bar(self._window(name, need))

    def _series_of(self, need: BarNeed) -> BarSeries:
        """An empty one for a plug-in that has only just started."""
        return self.series.get(series_name(need.interval, need.columns)) or BarSeries(
            BarBuilder(need.interval), []
        )

    def _on_kline(self, name: str, kline: Kline) -> None:
        series = self.series[name]
        series.expect_klines()
        if kline.closed:
            # The daemon follows liquidations wherever it follows klines.
            with_liquidations = self._backfilled or series.builder.hears_liquidations
            bar = self._with_ticker(series, series.from_kline(kline, with_liquidations))
            if not (self._backfilled and series.must_wait(bar)) and series.append(bar):
                self._deliver(name)

    def _on_history(self, name: str, history: BarHistory) -> None:
        """Backfilled bars warm up and never trade. Gates see the latest, so as to have a verdict ready."""
        series = self.series[name]
        had, next_close_ns = len(series.bars), series.next_close_ns
        if series.merge_history(np.frombuffer(history.bars, BAR), history.until_ns):
            self._deliver(name)
        else:
            self._show_gates(name, had if series.next_close_ns == next_close_ns else 0)

    def _note_due(self) -> None:
        self.due_ms = min((series.builder.due_ms for series in self.series.values()), default=NEVER)

    def _deliver_built(self) -> None:
        for name, series in self.series.items():
            for bar in series.take_built() if series.builder.finished else ():
                if series.append(self._with_ticker(series, bar)):
                    self._deliver(name)
        self._note_due()

    def _with_ticker(self, series: BarSeries, bar: Array) -> Array:
        rate = self._funding.settled_rate
        carried = series.bars["funding_rate"][-1] if len(series.bars) else math.nan
        bar["funding_rate"] = carried if rate is None else rate
        bar["open_interest"] = self._market.ticker.open_interest or math.nan
        return bar

    def _show_gates(self, name: str, already_seen_up_to: int = 0) -> None:
        for gate, need in self._gates.get(name, ()):
            if need.warm_up > already_seen_up_to:
                self._show(gate, need, name)

    def _deliver(self, name: str) -> None:
        self._show_gates(name)
        for trader, need in self._strategies.get(name, ()):
            self._show(trader, need, name)
