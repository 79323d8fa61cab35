"""Which features run on which symbols, and which models are fed from them."""

from collections.abc import Iterator, Mapping
from functools import partial

from tickpaper.clock import Clock
from tickpaper.engine.features import SavedFeature, SymbolFeatures
from tickpaper.engine.feed import SymbolFeed
from tickpaper.engine.model_feed import ModelFeed
from tickpaper.engine.runner import StrategyRunner
from tickpaper.engine.trader import Trader
from tickpaper.plugins.guard import Plugins
from tickpaper.plugins.inputs import Source, sources_of
from tickpaper.settings import ModelInputs


class FeatureRoster:
    """Owns who waits on whose bars. What runs follows from the settings, whatever has failed."""

    def __init__(self, runners: Mapping[str, StrategyRunner], plugins: Plugins, clock: Clock) -> None:
        self.everyone: dict[str, SymbolFeatures] = {}
        self.for_dataset: ModelInputs | None = None  # computed in every symbol, though no strategy asks
        self._runners, self._plugins, self._clock = runners, plugins, clock
        self._followers: dict[str, dict[tuple[str, str], Trader]] = {}

    def staff(
        self, feed: SymbolFeed, revive: bool = False, saved: Mapping[str, SavedFeature] | None = None
    ) -> None:
        """Call it once the symbol's strategies have started, and before `feed.serve`."""
        symbol = feed.market.symbol
        self.everyone[symbol] = feed.features
        on_close = partial(self._on_close, symbol)
        feed.features.serve(self._wanted_in(symbol), self._plugins, on_close, revive, saved or {})
        for trader in feed.traders:
            wanted = self._runners[trader.account.name].settings.model_inputs
            if wanted and trader.guard.plugin and trader.inputs is None:
                trader.inputs = ModelFeed(wanted, symbol, self.everyone, trader)
                trader.inputs.connect(trader.guard.plugin)
                for other in trader.inputs.symbols:
                    self._followers.setdefault(other, {})[trader.account.name, symbol] = trader

    def _wanted_in(self, symbol: str) -> Iterator[tuple[Source, int]]:
        askers = [(self.for_dataset, True)] + [
            (runner.settings.model_inputs, symbol in (runner.settings.symbols or (symbol,)))
            for runner in self._runners.values()
            if not runner.state.retired
        ]
        for wanted, is_traded in askers:
            if wanted:
                for source in sources_of(wanted):
                    if source.symbol == symbol or (source.symbol is None and is_traded):
                        yield source, wanted.window

    def _on_close(self, symbol: str) -> None:
        # By name, so that the order is the same after a restore.
        for _, trader in sorted(self._followers.get(symbol, {}).items()):
            if trader.inputs and trader.guard.plugin:
                trader.inputs.on_other_bar(self._clock.now_ns)
