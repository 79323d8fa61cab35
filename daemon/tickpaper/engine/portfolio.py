"""One `Portfolio` at work on all the symbols of its account."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct, field

from tickpaper.arrays import Array
from tickpaper.broker.orders import Refusal
from tickpaper.engine.timer import Timer, TimerState
from tickpaper.engine.trader import Trader
from tickpaper.events import Trades
from tickpaper.execution.rebalancer import Rebalancer, RebalancerState
from tickpaper.instruments import Instrument
from tickpaper.plugins import views
from tickpaper.plugins.api import Signal, Strategy
from tickpaper.plugins.guard import Guard, Plugins
from tickpaper.plugins.portfolio import Portfolio
from tickpaper.plugins.state import SavedState
from tickpaper.risk.monitor import RiskMonitor
from tickpaper.rows import Fill
from tickpaper.settings import StrategySettings
from tickpaper.units import NEVER, SECOND

BAR_PATIENCE_NS = 5 * SECOND  # after the latest symbol's bar, for those that have not come


class PortfolioState(Struct):
    close_ns: int = 0  # of the latest bar
    deadline_ns: int = NEVER  # NEVER once `on_bars` has had that close
    arrived: dict[str, str] = field(default_factory=dict)  # by symbol: why its bars are unusable, or ""
    timer: TimerState = field(default_factory=TimerState)
    rebalancer: RebalancerState = field(default_factory=RebalancerState)


class PortfolioHost:
    """Owns the guarded instance and the wait for a close's bars, and is the instance's context."""

    def __init__(self, state: PortfolioState, monitor: RiskMonitor, guard: Guard[Portfolio]) -> None:
        self.guard = guard
        self._state = state
        self._monitor = monitor
        self._account = account = monitor.account
        self._clock = account.clock
        self._traders: dict[str, Trader] = {}  # those that it runs on now
        self._rebalancer = Rebalancer(state.rebalancer, monitor)
        ring = partial(self.ask, "on_timer")
        self.timer = Timer(self._clock, f"{account.name} ~timer", state.timer, self._can_trade, ring)
        if state.deadline_ns != NEVER:
            self._clock.call_at(state.deadline_ns, f"{account.name} ~bars", self._on_deadline)

    def start(
        self, plugins: Plugins, settings: StrategySettings, first: Trader, saved: SavedState | None
    ) -> None:
        create: Callable[..., Any] = plugins.create  # a portfolio is configured and loaded as a strategy is
        self.guard.start(lambda: create(Strategy, settings, first.instrument, saved, self))
        if self.guard.plugin and self.guard.plugin.defines("on_timer"):
            self.timer.start(self.guard.plugin.every_s, first.market.has_book)

    def admit(self, trader: Trader) -> None:
        if portfolio := self.guard.plugin:
            self._traders = dict(sorted((self._traders | {trader.market.symbol: trader}).items()))
            self._rebalancer.add(trader.executor, trader.exchange)
            trader.host(partial(_Member, self, portfolio, trader.instrument), self.timer)
            self.timer.resume()

    def dismiss(self, symbol: str) -> None:
        self._traders.pop(symbol, None)
        self._rebalancer.remove(symbol)

    def stop(self) -> None:
        self.guard.stop()
        self.timer.stop()
        for symbol in list(self._traders):
            self.dismiss(symbol)
        self._state.deadline_ns, self._state.arrived = NEVER, {}

    def ask(self, hook: str, *arguments: object) -> None:
        if portfolio := self.guard.plugin:
            wishes = self.guard.call(getattr(portfolio, hook), *arguments)
            source = f"{hook} of all"  # unlike the hook of a single symbol, where the stand-in gives None
            if wishes is None:
                self._rebalancer.hear_nothing(source)
            elif self.guard.plugin:
                self._rebalancer.hear(wishes, source)

    def tell(self, hook: str, *arguments: object) -> Any:
        portfolio = self.guard.plugin
        return self.guard.call(getattr(portfolio, hook), *arguments) if portfolio else None

    def on_message(self, text: str) -> None:
        self._rebalancer.hear_nothing("on_message of all")  # a message that is sent again is meant again
        self.ask("on_message", msgspec.json.decode(text))

    def on_bar(self, symbol: str, why_unusable: str) -> None:
        """A bar that comes after its close was decided on counts from the next."""
        state, close_ns = self._state, self._traders[symbol].last_close_ns()
        if close_ns > state.close_ns:
            self._decide()
            state.close_ns = close_ns
        elif close_ns < state.close_ns or state.deadline_ns == NEVER:
            return
        state.arrived[symbol] = why_unusable
        deadline_ns = self._clock.now_ns + BAR_PATIENCE_NS
        if deadline_ns != state.deadline_ns:
            state.deadline_ns = deadline_ns
            self._clock.call_at(deadline_ns, f"{self._account.name} ~bars", self._on_deadline)
        if len(state.arrived) >= len(self._traders):
            self._decide()

    def after_close(self) -> None:
        """Every candle that closes now has been seen, so there is nothing to wait for."""
        if self._state.close_ns == self._clock.now_ns:
            self._decide()

    def _on_deadline(self) -> None:
        if self._clock.now_ns == self._state.deadline_ns:
            self._decide()

    def _decide(self) -> None:
        state = self._state
        arrived, state.arrived, state.deadline_ns = state.arrived, {}, NEVER
        usable = {
            symbol: trader.closed_bars(None)
            for symbol, trader in self._traders.items()
            if arrived.get(symbol) == ""
        }
        if usable:
            self.ask("on_bars", usable)
        else:
            for symbol in sorted(arrived.keys() & self._traders.keys()):
                self._traders[symbol].executor.hear_at_bar(Signal(0.0, reason=arrived[symbol]))

    def _can_trade(self) -> bool:
        return any(trader.market.tradable(self._clock.now_ns) for trader in self._traders.values())

    def refuse(self, cause: str, detail: str) -> None:
        self._rebalancer.refuse(Refusal(cause, detail))

    # What the plug-in may ask.

    def report(self, cause: str, detail: str) -> None:
        self.guard.report(cause, detail)

    def now_ns(self) -> int:
        return self._clock.now_ns

    def equity(self) -> float:
        return float(self.guard.in_engine(self._monitor.margin.equity))

    def markets(self) -> Mapping[str, views.Market]:
        return {symbol: trader.view for symbol, trader in self._traders.items() if trader.market.mid}

    def positions(self) -> Mapping[str, views.Position]:
        return views.Positions({symbol: trader.position() for symbol, trader in self._traders.items()})

    def instruments(self) -> Mapping[str, Instrument]:
        return {symbol: trader.instrument for symbol, trader in self._traders.items()}

    def orders_in(self, symbol: str) -> tuple[views.WorkingOrder, ...]:
        return self._traders[symbol].orders()

    def bars_of(self, symbol: str, interval: str | None) -> Array:
        return self._traders[symbol].closed_bars(interval)

    def health_of(self, symbol: str) -> dict[str, float]:
        """Health is shown by symbol, so the portfolio's stands under its first."""
        return self.guard.health() if symbol == next(iter(self._traders), None) else {}


class _Member(Strategy):
    """Stands in for the portfolio in one symbol's trader, and passes on what that hears."""

    journals_every_bar = False

    def __init__(self, host: PortfolioHost, portfolio: Portfolio, instrument: Instrument) -> None:
        super().__init__(None, instrument)
        self.bars, self.price_only = portfolio.bars, portfolio.price_only
        self._host = host
        self._portfolio = portfolio

    def defines(self, hook: str) -> bool:
        return hook == "after_close" or self._portfolio.defines(hook)

    def on_book(self, market: views.Market) -> None:
        self._host.ask("on_book", market)

    def on_trades(self, market: views.Market, trades: Trades) -> None:
        self._host.ask("on_trades", market, trades)

    def on_bar(self, market: views.Market, bars: Array) -> None:
        self._host.on_bar(market.symbol, "")

    def without_bars(self, reason: str) -> None:
        self._host.on_bar(self.instrument.symbol, reason)

    def after_close(self) -> None:
        self._host.after_close()

    def on_fill(self, fill: Fill) -> Any:
        return self._host.tell("on_fill", fill)

    def on_gap(self) -> None:
        self._host.tell("on_gap")

    def health(self) -> dict[str, float]:
        return self._host.health_of(self.instrument.symbol)
