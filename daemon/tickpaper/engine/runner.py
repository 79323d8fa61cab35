"""One strategy across its symbols."""

from collections.abc import Collection
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct, field

from tickpaper.account.account import Account, AccountState
from tickpaper.broker.broker import Broker
from tickpaper.clock import Clock
from tickpaper.engine.bar_feed import BarFeed
from tickpaper.engine.portfolio import PortfolioHost, PortfolioState
from tickpaper.engine.restatement import RestatedAccount, RestatedSymbol
from tickpaper.engine.trader import Trader, TraderState
from tickpaper.events import Action
from tickpaper.instruments import Instrument
from tickpaper.market.market import Market
from tickpaper.plugins.guard import Guard, Plugins
from tickpaper.plugins.state import SavedState
from tickpaper.plugins.warden import Warden
from tickpaper.risk.monitor import MonitorState, RiskMonitor
from tickpaper.rows import EpochRow, EquityRow, Fill, HealthRow, Row
from tickpaper.settings import Terms
from tickpaper.units import DAY, MINUTE, exact

MAX_CAUSES = 100  # each is kept in the account, and is a series of the metrics


class RunnerState(Struct):
    terms: Terms
    account: AccountState
    monitor: MonitorState = field(default_factory=MonitorState)
    portfolio: PortfolioState = field(default_factory=PortfolioState)
    retired: bool = False
    failure: str | None = None
    bar_interval: str = ""
    health_minute: int = 0
    sampled: tuple[Decimal, Decimal] | None = None  # the equity and net exposure last journalled


def fresh_state(terms: Terms, now_ns: int) -> RunnerState:
    balance = exact(terms.strategy.balance)
    return RunnerState(terms, AccountState(balance, balance, balance, balance, now_ns // DAY))


class StrategyRunner:
    """Owns one strategy's account, broker and risk monitor, and a trader for each of its symbols."""

    def __init__(
        self,
        name: str,
        state: RunnerState,
        clock: Clock,
        rows: list[Row],
        brakes: Collection[str],
        warden: Warden,
    ) -> None:
        self.name = name
        self.key = f"strategies.{name}"
        self.state = state
        self.settings = state.terms.strategy
        self.account = Account(name, state.account, clock, rows)
        self.broker = Broker(self.account, self._after_matching)
        self.monitor = RiskMonitor(self.broker, self.settings.limits, state.monitor, brakes, self)
        self.traders: dict[str, Trader] = {}
        self._has_health = False
        self._clock = clock
        self._warden = warden
        self._portfolio_host = PortfolioHost(state.portfolio, self.monitor, self._guard_for(""))

    @property
    def standing(self) -> str:
        if self.state.retired:
            return "removed"
        if self.state.failure:
            return "failed"
        if self.account.state.halt:
            return "halted"
        return "paused" if self.account.state.paused else "trading"

    @property
    def portfolio(self) -> PortfolioHost | None:
        return self._portfolio_host if self.settings.is_portfolio else None

    def runs_on(self, symbol: str) -> bool:
        chosen = self.settings.symbols is None or symbol in self.settings.symbols
        return chosen and not self.state.retired and not self.state.failure

    def add_trader(self, market: Market, bars: BarFeed, instrument: Instrument, state: TraderState) -> Trader:
        guard = self._guard_for(market.symbol)
        trader = Trader(market, bars, instrument, self.settings, state, self.broker, self.monitor, guard)
        self.traders[market.symbol] = trader
        return trader

    def start(self, trader: Trader, plugins: Plugins, saved: SavedState | None = None) -> None:
        """A portfolio starts with its first symbol."""
        if portfolio := self.portfolio:
            if portfolio.guard.plugin is None:
                portfolio.start(plugins, self.settings, trader, None)
            portfolio.admit(trader)
        else:
            trader.start(plugins, self.settings, saved)
        if trader.guard.plugin:
            self._has_health |= trader.guard.has_health
            self.state.bar_interval = trader.bar_need.interval if trader.bar_need else ""

    def resume_portfolio(self, plugins: Plugins, saved: SavedState) -> None:
        self._portfolio_host.start(plugins, self.settings, next(iter(self.traders.values())), saved)

    def dismiss(self, trader: Trader) -> None:
        self._portfolio_host.dismiss(trader.market.symbol)
        trader.stop("removed")

    def on_message(self, text: str) -> None:
        """One that names a symbol goes to that symbol's instance alone."""
        if self.portfolio:
            self.portfolio.on_message(text)
            return
        named = msgspec.json.decode(text).get("symbol")
        for symbol in sorted(self.traders):
            if named in (None, symbol):
                self.traders[symbol].on_message(text)

    def configure(self, terms: Terms) -> None:
        """This also revives a strategy that had failed or been removed."""
        state, old, new = self.state, self.settings, terms.strategy
        if old.identity != new.identity:
            cause = "model changed"
            self._stop("model_changed")
        elif state.retired:
            cause = "restored"
        else:
            cause = "settings changed" if terms != state.terms else ""
        if old.balance != new.balance:
            self.account.notify(
                "warning", "balance_unchanged", "a new balance applies after `tickpaper reset`"
            )
        state.retired, state.failure = False, None
        if cause:
            state.terms, self.settings = terms, new
            for trader in self.traders.values():
                trader.set_terms(trader.exchange.holding.instrument, new)
            self.wake()
            self.monitor.set_limits(new.limits)
            self.begin_epoch(cause)

    def set_instrument(self, instrument: Instrument) -> None:
        trader = self.traders[instrument.symbol]
        trader.set_terms(instrument, self.settings)
        if not instrument.trading:
            trader.exchange.close_at_mark("delisting")
            self.broker.fill_queue.deliver()
        self.monitor.review_soon()

    def retire(self) -> None:
        if not self.state.retired:
            self.state.retired = True
            self.account.notify("info", "strategy_removed", "its positions are closed, its history kept")
            self._stop("removed")

    def fail(self, cause: str, symbol: str) -> None:
        self.state.failure = cause
        detail = f"{cause}; flattened and disabled until `tickpaper resume` or a reload"
        self.account.notify("error", "strategy_failed", detail, symbol)
        self._stop("failure", at_once=False)

    def obey(self, action: Action) -> None:
        account = self.account
        account.notify("info", "command", action)
        if action == "resume":
            self.state.failure = None
            account.set_paused(False)
            if account.state.halt and account.state.halt != "liquidation":
                account.lift_halt(self.broker.margin.equity())
            self.monitor.review()
        elif action == "reset":
            self.monitor.reset()
        else:
            account.set_paused(True)
            self.wake()
            if action == "flatten":
                self.flatten("flatten")

    def restate(self, restated: RestatedAccount) -> None:
        """Every symbol that it names must have a trader already."""
        self.state.account, self.state.sampled = restated.account, None
        self.account.restate(restated.account)
        for symbol, trader in self.traders.items():
            trader.restate(restated.symbols.get(symbol, RestatedSymbol()))
        self.account.notify("warning", "restated", "replaying the tape disagreed, so the journal stands")
        self.begin_epoch("restated")
        self.monitor.review_soon()

    def begin_epoch(self, cause: str) -> None:
        epoch, terms = self.account.begin_epoch(), msgspec.json.encode(self.state.terms).decode()
        equity = self.broker.margin.equity()
        self.account.rows.append(EpochRow(self._clock.now_ns, self.name, epoch, cause, equity, terms))

    def wake(self) -> None:
        for trader in self.traders.values():
            trader.executor.wake()

    def flatten(self, purpose: str) -> None:
        for trader in self.traders.values():
            trader.executor.flatten(purpose)

    def start_afresh(self) -> None:
        self.account.start_afresh(exact(self.settings.balance))
        self.begin_epoch("reset")

    def heed_feed_delay(self, delay_ms: int) -> None:
        if delay_ms > self.settings.broker.latency_ms and not self.state.retired:
            late = f"the feed is {delay_ms} ms late, more than broker.latency_ms, so fills are too kind"
            self.account.notify("warning", "feed_delay", f"{late}; raise it, or check this machine's clock")

    def sample_quietly(self, time_ns: int, today: int) -> bool:
        """`sample`, if all that it would do is note the equity."""
        if today != self.account.state.day or self._has_health or not self.monitor.is_within_bands():
            return False
        self._note_equity(time_ns)
        return True

    def sample(self, time_ns: int, today: int) -> bool:
        """Journal the equity if it moved, and roll the day and the peak on. True after a review."""
        account, state = self.account, self.state
        moved, is_new_day = self._note_equity(time_ns), today != account.state.day
        if time_ns // MINUTE != state.health_minute:
            state.health_minute = time_ns // MINUTE
            self._journal_health(time_ns)
        if is_new_day and state.sampled:
            self.monitor.begin_day(today, state.sampled[0])
        if needs_review := (moved or is_new_day) and not self.monitor.is_within_bands():
            self.monitor.review()
        return needs_review

    def _note_equity(self, time_ns: int) -> bool:
        """Returns whether it moved."""
        account = self.account.state
        pnl, gross, net = self.broker.margin.at_marks()
        equity = account.balance + pnl
        if (sampled := (equity, net)) == self.state.sampled:
            return False
        self.state.sampled = sampled
        self.account.rows.append(
            EquityRow(time_ns, self.name, account.balance, pnl, equity, gross, net, account.epoch)
        )
        self.account.note_equity(equity)
        return True

    def _guard_for(self, symbol: str) -> Guard[Any]:
        """With no symbol, for a portfolio."""
        on_failure, on_report = partial(self.fail, symbol=symbol), partial(self._on_report, symbol)
        return Guard(self._warden, self.key, symbol, on_failure, on_report)

    def _on_report(self, symbol: str, cause: str, detail: str) -> None:
        known = self.account.state.refusals
        if cause not in known and len(known) >= MAX_CAUSES:
            cause, detail = "other", f"{cause}: {detail}"
        (self.traders[symbol] if symbol else self._portfolio_host).refuse(cause, detail)

    def _after_matching(self, fill: Fill) -> None:
        self.traders[fill.symbol].after_matching(fill)

    def _stop(self, purpose: str, at_once: bool = True) -> None:
        self._portfolio_host.stop()
        for trader in self.traders.values():
            trader.stop(purpose, at_once)

    def _journal_health(self, time_ns: int) -> None:
        for symbol, trader in self.traders.items():
            if figures := trader.guard.health():
                text, epoch = msgspec.json.encode(figures).decode(), self.account.state.epoch
                self.account.rows.append(HealthRow(time_ns, self.name, symbol, text, epoch))
