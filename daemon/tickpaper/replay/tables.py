"""In a replay of candles, every table is made ahead, in one checked pass for each symbol."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from tickpaper.arrays import Array
from tickpaper.bars.aggregate import aggregate
from tickpaper.data.candles import Candles
from tickpaper.errors import InputError
from tickpaper.instruments import Instrument
from tickpaper.plugins.agreement import checked_tables
from tickpaper.plugins.api import BarNeed, Context, Strategy
from tickpaper.plugins.faults import is_ctrl_c
from tickpaper.plugins.features import SymbolOnly
from tickpaper.plugins.guard import Guard
from tickpaper.plugins.guarded_load import run_alone
from tickpaper.plugins.inputs import sources_of
from tickpaper.plugins.loading import Kind, PluginLoader
from tickpaper.plugins.state import SavedState
from tickpaper.plugins.tables import BarFeatures, Table, TableMaker, TableStrategy
from tickpaper.settings import PluginSettings, Settings

PATIENCE_S_A_BAR = 0.001


def bars_at(candles: Candles, interval: str, end_ns: int) -> tuple[Array, Array]:
    """And when each closed."""
    bars, close_ns = candles.bars, candles.close_ns
    if interval != candles.interval:
        bars, close_ns = aggregate(bars, close_ns, interval)
    end = close_ns.searchsorted(end_ns, "right")
    return bars[:end], close_ns[:end]


def input_needs(settings: Settings, symbols: Collection[str]) -> dict[str, dict[str, BarNeed]]:
    """The bars that models' inputs are made from: by symbol, then by who needs them."""
    needs: dict[str, dict[str, BarNeed]] = {symbol: {} for symbol in symbols}
    followed = [symbol for symbol in symbols if symbol in (settings.symbols or symbols)]
    for name, strategy in settings.strategies.items():
        if (wanted := strategy.model_inputs) is None:
            continue
        for source in sources_of(wanted):
            key = f"strategies.{name}, for {', '.join(wanted.names[place] for place in source.places)},"
            if source.symbol and source.symbol not in followed:
                raise InputError(f"{key} needs {source.symbol}, which is not among the symbols replayed")
            for symbol in [source.symbol] if source.symbol else followed:
                if source.bars and (source.symbol or symbol in (strategy.symbols or followed)):
                    needs[symbol][key] = source.bars
    return needs


def _key(settings: PluginSettings) -> bytes:
    return msgspec.json.encode([settings.kind, settings.params])


def _tables(
    makers: Mapping[str, Callable[[], TableMaker]], candles: Mapping[str, Candles], end_ns: int
) -> dict[str, Table]:
    found = {each: bars_at(candles[each], create().bars.interval, end_ns) for each, create in makers.items()}
    tables = checked_tables(makers, {symbol: bars for symbol, (bars, _) in found.items()})
    return {symbol: table._replace(close_ns=found[symbol][1]) for symbol, table in tables.items()}


class TableLoader(PluginLoader):
    """Owns the tables, and hands each to the instances that would otherwise work it out bar by bar."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.tables: dict[bytes, dict[str, Table]] = {}  # by plug-in, then by symbol

    def create(
        self,
        base: type[Kind],
        settings: PluginSettings,
        instrument: Instrument,
        saved: SavedState | None = None,
        context: Context | None = None,
    ) -> Kind:
        plugin = super().create(base, settings, instrument, saved, context)
        if isinstance(plugin, TableMaker):
            plugin.precomputed = self.tables.get(_key(settings), {}).get(instrument.symbol)
        return plugin

    def precompute(
        self, settings: Settings, series: Sequence[Candles], instruments: Sequence[Instrument], end_ns: int
    ) -> None:
        candles = {each.symbol: each for each in series if each.symbol in (settings.symbols or [each.symbol])}
        known = {each.symbol: each for each in instruments if each.symbol in candles}
        for key, base, plugin, contracts in self._makers(settings, known):
            made = self.tables.setdefault(_key(plugin), {})
            makers = {
                symbol: partial(self.create, base, plugin, contract)
                for symbol, contract in contracts.items()
                if symbol not in made
            }
            patience_s = Guard.patience_s + PATIENCE_S_A_BAR * sum(len(candles[each].bars) for each in makers)
            try:
                made |= run_alone(key, patience_s, _tables, makers, candles, end_ns)
            except InputError as error:
                raise InputError(f"{key}: {error}") from None
            except BaseException as error:
                if is_ctrl_c(error):
                    raise
                # Asked bar by bar, it fails where it would live, and the others go on.

    def _makers(
        self, settings: Settings, known: Mapping[str, Instrument]
    ) -> Iterator[tuple[str, type[Any], PluginSettings, dict[str, Any]]]:
        for name, strategy in settings.strategies.items():
            traded = [symbol for symbol in known if symbol in (strategy.symbols or known)]
            if issubclass(self.prepare(Strategy, strategy)[0], TableStrategy):
                yield f"strategies.{name}", Strategy, strategy, {each: known[each] for each in traded}
            for source in sources_of(strategy.model_inputs) if strategy.model_inputs else ():
                if source.feature and source.bars:
                    symbols = known.keys() & {source.symbol} if source.symbol else traded
                    stand_ins = {symbol: SymbolOnly(symbol) for symbol in symbols}
                    yield f"features.{source.name}", BarFeatures, source.feature, stand_ins
