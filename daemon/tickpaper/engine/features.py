"""One symbol's features, computed once for all the models that name them."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import cast

import numpy as np
from msgspec import Struct

from tickpaper.arrays import Array
from tickpaper.bars.bar import PRICE_COLUMNS
from tickpaper.bars.features import feature_table
from tickpaper.bars.series import series_name
from tickpaper.engine.bar_feed import BarFeed, BarWatcher
from tickpaper.errors import InputError
from tickpaper.instruments import Instrument
from tickpaper.market.market import Market
from tickpaper.plugins import views
from tickpaper.plugins.api import BarNeed
from tickpaper.plugins.features import BookFeatures, SymbolOnly
from tickpaper.plugins.guard import Guard, Plugins
from tickpaper.plugins.inputs import Source, rows_at
from tickpaper.plugins.state import SavedState
from tickpaper.plugins.tables import BarFeatures
from tickpaper.plugins.warden import Warden
from tickpaper.rows import Level
from tickpaper.settings import FeatureSettings


class FeatureError(InputError):
    """A plug-in could not give the row that was asked for."""


class SavedFeature(Struct):
    state: SavedState | None  # None: it has failed
    values: Array


class BookFeatureHost(Guard[BookFeatures]):
    """Owns one plug-in's latest values. They are NaN while it gives none, and once it has failed."""

    def __init__(
        self, warden: Warden, name: str, count: int, market: Market, on_failure: Callable[[str], None]
    ) -> None:
        super().__init__(warden, f"features.{name}", market.symbol, on_failure)
        self.values = np.full(count, np.nan)
        self._market = views.Market(market)

    def on_book(self) -> None:
        if self.plugin is None or not self.call(self._update, self.plugin):
            self.values.fill(np.nan)

    def _update(self, plugin: BookFeatures) -> bool:
        given = plugin.on_book(self._market)
        if given is None:
            return False
        count = len(given) if hasattr(given, "__len__") else 1
        if count != len(self.values):
            raise ValueError(f"on_book gave {count} values for {len(self.values)} names")
        self.values[:] = given
        return True


class BarFeatureHost(Guard[BarFeatures]):
    """Owns one plug-in, and the rows that it gave lately. It has no state, so a fault costs only that row."""

    def __init__(
        self,
        warden: Warden,
        name: str,
        symbol: str,
        create: Callable[[], BarFeatures],
        settings: FeatureSettings,
    ) -> None:
        super().__init__(warden, f"features.{name}", symbol, self._raise)
        self.keep = 1
        self._create = create
        self._settings = settings
        self._rows: dict[bytes, Array] = {}

    def rows(self, bars: Array, open_ns: Array) -> Array:
        rows = self.call(self._work_out, bars, open_ns)
        assert rows is not None
        return rows

    def _raise(self, cause: str) -> None:
        raise FeatureError(f"{self.key} failed: {cause}")

    def _work_out(self, bars: Array, open_ns: Array) -> Array:
        plugin = self.plugin = self.plugin or self._create()
        if table := plugin.precomputed:
            return rows_at(table.open_ns, table.values, open_ns)
        need, rows = plugin.bars, np.full((len(open_ns), len(self._settings.columns)), np.nan)
        for place, end in enumerate(bars["open_ns"].searchsorted(open_ns, "right").tolist()):
            window = bars[max(end - need.warm_up, 0) : end]
            is_whole = len(window) == need.warm_up and window["open_ns"][-1] == open_ns[place]
            if is_whole and not any(np.isnan(window[name]).any() for name in need.columns):
                rows[place] = self._row(plugin, window)
        return rows

    def _row(self, plugin: BarFeatures, window: Array) -> Array:
        # By content, since a backfill can change a bar that was seen before.
        key = window.tobytes()
        if key not in self._rows:
            table = plugin.tabulate(window)
            if table.columns != self._settings.columns:
                raise ValueError(f"its columns changed from {self._settings.columns} to {table.columns}")
            while len(self._rows) > self.keep:
                del self._rows[next(iter(self._rows))]
            self._rows[key] = table.values[-1].copy()
        return self._rows[key]


class SymbolFeatures:
    """Owns one symbol's feature plug-ins, by the hash of their definitions."""

    def __init__(
        self, market: Market, bars: BarFeed, notify: Callable[[Level, str, str], None], warden: Warden
    ) -> None:
        self.market = market
        self.on_books: dict[str, BookFeatureHost] = {}
        self.bar_readers: list[BarWatcher] = []
        self.gaps = 0
        self._on_bars: dict[str, BarFeatureHost] = {}
        self._bars = bars
        self._notify = notify
        self._warden = warden

    def serve(
        self,
        wanted: Iterable[tuple[Source, int]],
        plugins: Plugins,
        on_close: Callable[[], None],
        revive: bool,
        saved: Mapping[str, SavedFeature],
    ) -> None:
        """Keep what these sources need for windows of that many rows, and nothing else."""
        on_books, on_bars, needs = dict[str, BookFeatureHost](), dict[str, BarFeatureHost](), []
        instrument = cast(Instrument, SymbolOnly(self.market.symbol))
        for source, window in wanted:
            if need := source.bars:
                needs.append(BarNeed(need.interval, need.warm_up + window, need.columns))
            if (feature := source.feature) is None:
                continue
            key = feature.sha256
            if need:
                create = partial(plugins.create, BarFeatures, feature, instrument, None, None)
                host = on_bars.get(key) or self._on_bars.get(key)
                on_bars[key] = host = host or BarFeatureHost(
                    self._warden, source.name, self.market.symbol, create, feature
                )
                host.keep = max(host.keep, window)
            elif key in self.on_books and (self.on_books[key].plugin or not revive):
                on_books[key] = self.on_books[key]
            elif key not in on_books:
                on_books[key] = self._start(source.name, feature, plugins, instrument, saved.get(key))
        self.on_books, self._on_bars = dict(sorted(on_books.items())), on_bars
        self.bar_readers = [BarWatcher(need, on_close) for need in dict.fromkeys(needs)]

    def on_gap(self) -> None:
        self.gaps += 1
        for host in self.on_books.values():
            host.on_gap()

    def closed_bars(self, need: BarNeed) -> Array | None:
        """All that are kept. It is another array whenever they change."""
        series = self._bars.series.get(series_name(need.interval, need.columns))
        return series.bars if series and len(series.bars) else None

    def bar_rows(self, source: Source, bars: Array, open_ns: Array) -> Array:
        """The source's columns for the bars that opened at these times."""
        assert source.bars
        bars = bars[-(source.bars.warm_up + len(open_ns)) :]
        if source.feature is None:
            return _built_in_rows(bars, source.columns, open_ns)
        rows = self._on_bars[source.feature.sha256].rows(bars, open_ns)
        return rows[:, [source.feature.columns.index(name) for name in source.columns]]

    def save(self) -> dict[str, SavedFeature]:
        return {key: SavedFeature(host.save(), host.values) for key, host in self.on_books.items()}

    def _start(
        self,
        name: str,
        feature: FeatureSettings,
        plugins: Plugins,
        instrument: Instrument,
        saved: SavedFeature | None,
    ) -> BookFeatureHost:
        def on_failure(cause: str) -> None:
            self._notify(
                "error", "feature_failed", f"features.{name} failed: {cause}; it is NaN until a reload"
            )

        host = BookFeatureHost(self._warden, name, len(feature.columns), self.market, on_failure)
        state = saved.state if saved else None
        if saved is None or state:
            host.start(partial(plugins.create, BookFeatures, feature, instrument, state, None))
        if saved:
            host.values[:] = saved.values
        return host


def _built_in_rows(bars: Array, columns: tuple[str, ...], open_ns: Array) -> Array:
    computed = [name for name in columns if name not in PRICE_COLUMNS]
    table = feature_table(bars, computed)
    if len(computed) < len(columns):
        by_name = dict(zip(computed, table.T, strict=True))
        table = np.column_stack([by_name[name] if name in by_name else bars[name] for name in columns])
    return rows_at(bars["open_ns"], table, open_ns)
