"""A row for each closed bar, from candles or from a recording."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from msgspec import structs

from tickpaper import events
from tickpaper.arrays import Array
from tickpaper.bars.aggregate import aggregate, bar_bounds
from tickpaper.bars.bar import INTERVALS_NS, MONTH, empty_bars
from tickpaper.bars.series import series_name
from tickpaper.config.file import blamed_on
from tickpaper.data.bookless import check_candles
from tickpaper.data.inputs import Inputs
from tickpaper.data.readers import Progress
from tickpaper.datasets.rows import dataset_engine
from tickpaper.errors import InputError
from tickpaper.instruments import Instrument
from tickpaper.market.features import BPS
from tickpaper.plugins.agreement import checked_tables
from tickpaper.plugins.api import BarNeed
from tickpaper.plugins.faults import FAULTS, describe
from tickpaper.plugins.features import SymbolOnly
from tickpaper.plugins.inputs import Source, built_in_table, matching_opens, rows_at, sources_of
from tickpaper.plugins.loading import PluginLoader
from tickpaper.plugins.tables import BarFeatures
from tickpaper.replay.run import NOT_REPLAYED
from tickpaper.replay.tables import bars_at
from tickpaper.settings import ModelInputs, Settings
from tickpaper.units import nanoseconds

KEPT_BARS = 2000  # by the engine that reads a recording; one event closes far fewer


class History(NamedTuple):
    symbols: list[str]
    bars: Callable[[str, BarNeed], Array]


class BarBlock(NamedTuple):
    """One symbol's rows."""

    symbol: str
    close_ns: Array
    close: Array
    values: Array

    def moves_bps(self, horizon_s: float) -> Array:
        """To the close that long after each. NaN where there is none."""
        later = rows_at(self.close_ns, self.close[:, None], self.close_ns + nanoseconds(horizon_s))[:, 0]
        return np.asarray((later / self.close - 1) * BPS)


def check_horizon(horizon_s: float, interval: str) -> None:
    bar_s = INTERVALS_NS[interval] // 10**9
    if not 0 < horizon_s <= 1e8 or horizon_s % bar_s:
        raise InputError(
            f"a horizon must be a whole number of {interval} bars, of {bar_s} s each, not {horizon_s:g} s"
        )


def closes_ns(open_ns: Array, interval: str) -> Array:
    if interval == MONTH:
        return bar_bounds(open_ns, interval)[1]
    close_ns = open_ns + INTERVALS_NS[interval]
    close_ns[:-1] = np.minimum(close_ns[:-1], open_ns[1:])
    return close_ns


def history_of_bars(bars: Mapping[str, Array], interval: str) -> History:
    def bars_for(symbol: str, need: BarNeed) -> Array:
        own = bars[symbol]
        if need.interval == interval:
            return own
        return aggregate(own, closes_ns(own["open_ns"], interval), need.interval)[0]

    return History(sorted(bars), bars_for)


def read_history(
    inputs: Inputs, wanted: ModelInputs, settings: Settings, folder: Path, on_progress: Progress | None = None
) -> History:
    """The bars that a replay of the same input would show."""
    if not inputs.candles:
        return _recorded_history(inputs, wanted, settings, folder, on_progress)
    candles = {each.symbol: each for each in inputs.candles}

    def bars_for(symbol: str, need: BarNeed) -> Array:
        check_candles(candles[symbol], [("the dataset", BarNeed(need.interval, need.warm_up))])
        return bars_at(candles[symbol], need.interval, inputs.span[1])[0]

    return History(sorted(candles), bars_for)


def _recorded_history(
    inputs: Inputs, wanted: ModelInputs, settings: Settings, folder: Path, on_progress: Progress | None
) -> History:
    with_own_bars = structs.replace(wanted, names=("close", *wanted.names), window=KEPT_BARS)
    engine = dataset_engine(settings, with_own_bars, folder)
    parts: dict[tuple[str, str], list[Array]] = defaultdict(list)
    seen: dict[tuple[str, str], Array] = {}
    for event in inputs.events(on_progress):
        if type(event) in NOT_REPLAYED:
            continue
        engine.handle(event)
        engine.rows.clear()
        feed = engine.feeds.get(symbol := getattr(event, "symbol", ""))
        for name, series in feed.bars.series.items() if feed else ():
            if (before := seen.get((symbol, name))) is not (bars := series.bars):
                seen[symbol, name] = bars
                if before is not None and len(before) and type(event) is not events.BarHistory:
                    bars = bars[bars["open_ns"] > before["open_ns"][-1]]
                parts[symbol, name].append(bars)

    def bars_for(symbol: str, need: BarNeed) -> Array:
        own = parts.get((symbol, series_name(need.interval, need.columns))) or parts[symbol, need.interval]
        newest_first = np.concatenate([empty_bars(0), *own])[::-1]
        return newest_first[np.unique(newest_first["open_ns"], return_index=True)[1]]

    return History(sorted(engine.feeds), bars_for)


def bar_blocks(
    history: History, wanted: ModelInputs, folder: Path, symbols: Sequence[str] = ()
) -> Iterator[BarBlock]:
    """For the given symbols or for all, in order of name."""
    assert wanted.interval
    chosen = [symbol for symbol in history.symbols if symbol in (symbols or history.symbols)]
    tables = []
    for source in sources_of(wanted):
        if source.symbol and source.symbol not in history.symbols:
            raise InputError(f"{wanted.names[source.places[0]]} needs {source.symbol}, which the input lacks")
        tables.append(
            (source, _tabulator(history, source, [source.symbol] if source.symbol else chosen, folder))
        )
    for symbol in chosen:
        bars = history.bars(symbol, BarNeed(wanted.interval, 1))
        open_ns, values = bars["open_ns"], np.empty((len(bars), len(wanted.names)))
        if not len(bars):
            continue
        for source, table_of in tables:
            assert source.bars
            opens = matching_opens(open_ns, wanted.interval, source.bars.interval)
            values[:, source.places] = rows_at(*table_of(source.symbol or symbol), opens)
        values[~np.isfinite(values)] = np.nan
        yield BarBlock(symbol, closes_ns(open_ns, wanted.interval), bars["close"], values)


def _tabulator(
    history: History, source: Source, symbols: list[str], folder: Path
) -> Callable[[str], tuple[Array, Array]]:
    """What gives a symbol's opening times, and the source's columns for them."""
    assert source.bars
    bars, feature = {symbol: history.bars(symbol, source.bars) for symbol in symbols}, source.feature
    if feature is None:
        shared = built_in_table(bars[source.symbol], source.columns) if source.symbol else None
        return lambda symbol: (
            bars[symbol]["open_ns"],
            built_in_table(bars[symbol], source.columns) if shared is None else shared,
        )
    loader = PluginLoader(folder)
    with blamed_on(f"features.{source.name}"):
        try:
            makers = {
                each: partial(loader.create, BarFeatures, feature, cast(Instrument, SymbolOnly(each)))
                for each in bars
            }
            tables = checked_tables(makers, bars)
        except InputError:
            raise
        except FAULTS as error:
            raise InputError(f"it failed: {describe(error)}") from None
        if changed := [table.columns for table in tables.values() if table.columns != feature.columns]:
            raise InputError(f"its columns change from {feature.columns} to {changed[0]}")
    taken = [feature.columns.index(name) for name in source.columns]
    return lambda symbol: (
        bars[symbol]["open_ns"],
        tables[symbol].values[:, taken] if symbol in tables else np.empty((0, len(taken))),
    )
