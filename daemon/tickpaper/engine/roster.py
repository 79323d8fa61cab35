"""Which strategies and gates run on which symbols."""

from functools import partial
from itertools import islice
from typing import Any

from msgspec import structs

from tickpaper.bars.series import BarSeries
from tickpaper.clock import Clock
from tickpaper.engine.contract_news import contract_news
from tickpaper.engine.feature_roster import FeatureRoster
from tickpaper.engine.feed import FeedState, SymbolFeed
from tickpaper.engine.restatement import Restate
from tickpaper.engine.retrained import Retrained
from tickpaper.engine.runner import RunnerState, StrategyRunner, fresh_state
from tickpaper.engine.trader import Trader, TraderState
from tickpaper.events import Command, FitFailed, NewModel
from tickpaper.instruments import Instrument
from tickpaper.market.market import Market
from tickpaper.plugins.api import Gate
from tickpaper.plugins.gates import GateHost
from tickpaper.plugins.guard import Guard, Plugins
from tickpaper.plugins.state import SavedState
from tickpaper.plugins.untrained import UntrainedStrategy
from tickpaper.plugins.warden import Warden
from tickpaper.rows import Notice, Row
from tickpaper.settings import Settings, Terms
from tickpaper.units import MILLISECOND


class Roster:
    """Owns the settings, instruments and brakes, and keeps the feeds and runners in line with them."""

    def __init__(self, plugins: Plugins, clock: Clock, rows: list[Row]) -> None:
        self.settings = Settings(symbols=())
        self.instruments: dict[str, Instrument] = {}
        self.feeds: dict[str, SymbolFeed] = {}
        self.runners: dict[str, StrategyRunner] = {}
        self.brakes: set[str] = set()
        self.ranking: tuple[str, ...] = ()
        self.members: frozenset[str] = frozenset()  # of the universe, if the settings have one
        self.changes = 0  # rises whenever the topics that are wanted may have grown
        self.warden = Warden(clock)
        self.retrained = Retrained(plugins, rows)
        self.features = FeatureRoster(self.runners, plugins, clock)
        self._clock = clock
        self._rows = rows

    def restore(
        self, settings: Settings, instruments: list[Instrument], brakes: list[str], ranking: list[str]
    ) -> None:
        """The feeds and runners are then added one by one."""
        self.settings, self.ranking = settings, tuple(ranking)
        self.members = self._leaders()
        self.instruments.update({each.symbol: self._as_of_now(each) for each in instruments})
        self.brakes.update(brakes)

    def add_feed(self, market: Market, state: FeedState, series: dict[str, BarSeries]) -> SymbolFeed:
        self.feeds[market.symbol] = SymbolFeed(market, state, series, self._clock, self._rows, self.warden)
        if market.symbol in self.instruments:
            self.feeds[market.symbol].show_instrument(self.instruments[market.symbol])
        return self.feeds[market.symbol]

    def add_runner(self, name: str, state: RunnerState) -> StrategyRunner:
        self.runners[name] = StrategyRunner(name, state, self._clock, self._rows, self.brakes, self.warden)
        return self.runners[name]

    def add_trader(self, runner: StrategyRunner, symbol: str, state: TraderState) -> Trader:
        feed = self.feeds[symbol]
        trader = runner.add_trader(feed.market, feed.bars, self.instruments[symbol], state)
        feed.add_trader(trader)
        return trader

    def start_gate(self, gate: GateHost, symbol: str, saved: SavedState | None = None) -> None:
        plugins = self.retrained.plugins_for(gate.key)
        gate.start(partial(plugins.create, Gate, gate.settings, self.instruments[symbol], saved, None))

    def start_strategy(self, runner: StrategyRunner, trader: Trader, saved: SavedState | None = None) -> None:
        runner.start(trader, self.retrained.plugins_for(runner.key), saved)

    def open_feed(self, symbol: str, history_follows: bool) -> SymbolFeed | None:
        """None for a symbol that the settings leave out."""
        if not self.is_in_scope(symbol):
            return None
        feed = self.add_feed(Market(symbol, self.settings), FeedState(history_follows), {})
        for news in contract_news(None, self.instruments[symbol]) if symbol in self.instruments else ():
            feed.notify(*news)
        self._staff(feed)
        return feed

    def set_brake(self, cause: str, on: bool) -> None:
        if on:
            self.brakes.add(cause)
            for runner in self.runners.values():
                runner.wake()
        else:
            self.brakes.discard(cause)

    def configure(self, settings: Settings, is_reload: bool) -> None:
        old, new = (
            {key: each.identity for key, each in one.plugins().items()} for one in (self.settings, settings)
        )
        self.warden.pardon(key for key in self.warden.barred if is_reload or old.get(key) != new.get(key))
        self.retrained.configure(self.settings, settings, self._clock.now_ns)
        self.settings = settings
        self.members = self._leaders()
        self.changes += 1
        for feed in self.feeds.values():
            feed.market.configure(settings)
        for name, runner in self.runners.items():
            if name not in settings.strategies:
                runner.retire()
        for name, strategy in settings.strategies.items():
            gates = {gate: settings.gates[gate] for gate in strategy.gates}
            terms = Terms(strategy, gates, settings.depth, settings.stale_after_s)
            if name in self.runners:
                self.runners[name].configure(terms)
            else:
                self.add_runner(name, fresh_state(terms, self._clock.now_ns)).begin_epoch("started")
        for feed in self.feeds.values():
            self._staff(feed, revive_gates=True)

    def rank(self, ranking: tuple[str, ...]) -> None:
        self.ranking, before = ranking, self.members
        self.members = self._leaders()
        self.changes += 1
        for event, symbols in (
            ("universe_left", before - self.members),
            ("universe_joined", self.members - before),
        ):
            if symbols:
                self._rows.append(
                    Notice(self._clock.now_ns, "info", event, "", "", ", ".join(sorted(symbols)))
                )
            for symbol in sorted(symbols & self.feeds.keys()):
                self._staff(self.feeds[symbol])

    def update_instruments(self, instruments: tuple[Instrument, ...]) -> None:
        self.changes += 1
        for instrument in instruments:
            symbol, instrument = instrument.symbol, self._as_of_now(instrument)
            known, self.instruments[symbol] = self.instruments.get(symbol), instrument
            feed = self.feeds.get(symbol)
            if feed is None or known == instrument:
                continue
            for news in contract_news(known, instrument, self.settings.bookless):
                feed.notify(*news)
            feed.show_instrument(instrument)
            for trader in feed.traders:
                self.runners[trader.account.name].set_instrument(instrument)
            self._staff(feed)

    def forget_unused_instruments(self) -> None:
        """A whole catalogue would make up most of a finished replay's checkpoint."""
        for symbol in self.instruments.keys() - self.feeds.keys():
            del self.instruments[symbol]

    def obey(self, command: Command) -> None:
        for name, runner in self.runners.items():
            if command.strategy in (None, name) and not runner.state.retired:
                if command.action == "resume":
                    self.warden.pardon([runner.key])
                runner.obey(command.action)
        for feed in self.feeds.values():
            self._staff(feed)

    def stop_plugin(self, key: str, cause: str) -> None:
        self.warden.bar(key, cause)
        for runner in self.runners.values():
            if runner.key == key and runner.standing not in ("failed", "removed"):
                runner.fail(cause, "")
        for feed in self.feeds.values():
            hosts: list[Guard[Any]] = [*feed.gates.values(), *feed.features.on_books.values()]
            for host in hosts:
                if host.key == key and host.plugin is not None:
                    host.fail(cause)

    def take_fit(self, outcome: NewModel | FitFailed) -> None:
        """A strategy starts again on a new model as it would after a restart, with its State and positions.

        A gate starts afresh, since what it remembers are the old model's scores.
        """
        if not self.retrained.take(outcome):
            return
        self.changes += 1
        part, _, name = outcome.key.partition(".")
        for symbol, feed in self.feeds.items():
            if part == "gates":
                if name in feed.gates and feed.gates[name].plugin:
                    self.start_gate(feed.gates[name], symbol)
            elif (trader := self.runners[name].traders.get(symbol)) and trader.guard.plugin:
                is_first = isinstance(trader.guard.plugin, UntrainedStrategy)
                self.start_strategy(self.runners[name], trader, None if is_first else trader.guard.save())
            self.features.staff(feed, False)
            feed.serve(feed.gates)

    def restate(self, restate: Restate) -> None:
        for name, restated in restate.accounts.items():
            runner = self.runners[name]
            for symbol in sorted(restated.symbols.keys() - runner.traders.keys()):
                self.add_trader(runner, symbol, TraderState())
            runner.restate(restated)

    def _as_of_now(self, instrument: Instrument) -> Instrument:
        """An announced delisting takes place on time, however late REST tells of it."""
        due_ns = instrument.delisting_ms * MILLISECOND
        if instrument.trading and due_ns > self._clock.now_ns:
            self._clock.call_at(due_ns, instrument.symbol, partial(self._delist_if_due, instrument.symbol))
        return structs.replace(instrument, trading=False) if 0 < due_ns <= self._clock.now_ns else instrument

    def _delist_if_due(self, symbol: str) -> None:
        if (known := self.instruments.get(symbol)) and known.delisting_ms * MILLISECOND == self._clock.now_ns:
            self.update_instruments((known,))

    def _leaders(self) -> frozenset[str]:
        top = self.settings.universe.top if self.settings.universe else 0
        return frozenset(islice(filter(self.is_in_scope, self.ranking), top))

    def is_in_scope(self, symbol: str) -> bool:
        return self.settings.symbols is None or symbol in self.settings.symbols

    def _staff(self, feed: SymbolFeed, revive_gates: bool = False) -> None:
        """Start and stop this symbol's gates and strategies, to match the settings."""
        self.changes += 1
        symbol = feed.market.symbol
        if symbol not in self.instruments:
            self.features.staff(feed, revive_gates)
            feed.serve(feed.gates)
            return
        is_chosen = symbol in self.members if self.settings.universe else self.is_in_scope(symbol)
        is_traded = is_chosen and self.instruments[symbol].trading
        gates: dict[str, GateHost] = {}
        for runner in self.runners.values():
            trader = runner.traders.get(symbol)
            if is_traded and runner.runs_on(symbol):
                trader = trader or self.add_trader(runner, symbol, TraderState())
                for name in runner.settings.gates:
                    gates[name] = gates.get(name) or self._gate(name, feed, revive_gates)
                trader.executor.set_gates([gates[name] for name in runner.settings.gates])
                if trader.guard.plugin is None:
                    self.start_strategy(runner, trader)
            elif trader and trader.guard.plugin:
                runner.dismiss(trader)
        if not revive_gates:
            # A failed gate is remembered even while nobody uses it, or `resume` would bring it back.
            gates |= {name: gate for name, gate in feed.gates.items() if gate.plugin is None}
        self.features.staff(feed, revive_gates)
        feed.serve(gates)

    def _gate(self, name: str, feed: SymbolFeed, revive: bool) -> GateHost:
        gate, settings = feed.gates.get(name), self.settings.gates[name]
        if gate is None or gate.settings != settings or (revive and gate.plugin is None):
            gate = feed.add_gate(name, settings)
            self.start_gate(gate, feed.market.symbol)
        return gate
