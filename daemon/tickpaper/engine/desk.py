"""One strategy across its symbols: its account, and the decisions that concern all of it."""

import math
from collections.abc import Iterable
from decimal import Decimal

import msgspec
from msgspec import Struct

from tickpaper.account.account import Account, AccountState, Halt
from tickpaper.broker.broker import Broker
from tickpaper.broker.orders import Refusal
from tickpaper.clock import Clock
from tickpaper.engine.trader import Trader
from tickpaper.plugins.guard import describe, health_of
from tickpaper.risk import halts
from tickpaper.rows import EpochRow, EquityRow, HealthRow, Row
from tickpaper.settings import PluginSettings, StrategySettings
from tickpaper.units import DAY, MINUTE, ZERO, exact


class Terms(Struct, frozen=True):
    """All the settings that shape a strategy's results. A change to any of them starts an epoch."""

    strategy: StrategySettings
    gates: dict[str, PluginSettings]
    depth: int
    stale_after_s: float


class DeskState(Struct):
    terms: Terms
    account: AccountState
    retired: bool = False
    failure: str | None = None
    resetting: bool = False
    review_due_ns: int | None = None
    bar_interval: str = ""
    health_minute: int = 0
    sampled: tuple[Decimal, Decimal] | None = None


def open_desk(terms: Terms, now_ns: int) -> DeskState:
    balance = exact(terms.strategy.balance)
    return DeskState(terms, AccountState(balance, balance, balance, balance, now_ns // DAY))


class Desk:
    def __init__(self, name: str, state: DeskState, clock: Clock, rows: list[Row], brakes: set[str]) -> None:
        self.name = name
        self.state = state
        self.settings = state.terms.strategy
        self.account = Account(name, state.account, clock, rows)
        self.broker = Broker(self.account, self.settings.broker, self.settings.leverage)
        self.traders: dict[str, Trader] = {}
        self._clock = clock
        self._brakes = brakes
        self._banded: list[Trader] = []
        if state.review_due_ns is not None:
            clock.call_at(state.review_due_ns, name, self._review_when_due)

    @property
    def standing(self) -> str:
        account = self.account.state
        if self.state.retired:
            return "removed"
        if self.state.failure:
            return "failed"
        return "halted" if account.halt else "paused" if account.paused else "trading"

    def refusal(self) -> Refusal | None:
        """Why the account may not add exposure now."""
        account = self.account.state
        if account.halt:
            return Refusal("halted", f"{account.halt} halt; {halts.HOW_IT_LIFTS[account.halt]}")
        if account.paused:
            return Refusal("paused", "`tickpaper resume` lifts the pause")
        if self.state.resetting:
            return Refusal("paused", "the account is being reset")
        if self._brakes:
            return Refusal(min(self._brakes), "the daemon opens nothing until this clears")
        return None

    def configure(self, terms: Terms) -> None:
        self.state.terms, self.settings = terms, terms.strategy
        self.broker.configure(self.settings.broker, self.settings.leverage)
        for trader in self.traders.values():
            trader.manager.settings = self.settings
            trader.on_new_terms()
        self.wake()
        self.review_soon()

    def begin_epoch(self, cause: str) -> None:
        self.account.state.epoch += 1
        terms = msgspec.json.encode(self.state.terms).decode()
        epoch, equity = self.account.state.epoch, self.broker.equity()
        self.account.rows.append(EpochRow(self._clock.now_ns, self.name, epoch, cause, equity, terms))

    def wake(self) -> None:
        """Have each order manager look again at the next book."""
        for trader in self.traders.values():
            trader.state.wake_ns = 0

    def flatten(self, purpose: str) -> None:
        for trader in self.traders.values():
            trader.flatten(purpose)

    def stop(self, purpose: str, at_once: bool = True) -> None:
        """Drop the strategy's instances and close what they held."""
        for trader in self.traders.values():
            trader.run(None)
            trader.flatten(purpose, at_once)

    def fail(self, error: BaseException, symbol: str) -> None:
        self.state.failure = describe(error)
        detail = f"{self.state.failure}; flattened and disabled until `tickpaper resume` or a reload"
        self.account.notify("error", "strategy_failed", detail, symbol)
        # The error may come in the middle of a fill, so the closing orders wait for the next book.
        self.stop("failure", at_once=False)

    def resume(self) -> None:
        account = self.account.state
        account.paused, self.state.failure = False, None
        if account.halt and account.halt != "liquidation":
            halts.lift(account, self.broker.equity())
        self.review()

    def heed_feed_delay(self, delay_ms: int) -> None:
        if delay_ms > self.settings.broker.latency_ms and not self.state.retired:
            late = f"the feed is {delay_ms} ms late, more than broker.latency_ms, so fills are too kind"
            self.account.notify("warning", "feed_delay", f"{late}; raise it, or check this machine's clock")

    def reset(self) -> None:
        self.state.resetting = True
        self.flatten("reset")
        self.review()

    def sample(self, time_ns: int, today: int) -> None:
        """Journal the equity if it moved, and roll the day and the peak on."""
        account, total = self.account.state, self.broker.valuation()
        equity = account.balance + total.unrealised_pnl
        moved = self.state.sampled != (equity, total.net)
        if moved:
            self.state.sampled = (equity, total.net)
            pnl, epoch = total.unrealised_pnl, account.epoch
            row = EquityRow(time_ns, self.name, account.balance, pnl, equity, total.gross, total.net, epoch)
            self.account.rows.append(row)
            account.peak_equity = max(account.peak_equity, equity)
        if time_ns // MINUTE != self.state.health_minute:
            self.state.health_minute = time_ns // MINUTE
            self._journal_health(time_ns)
        if today != account.day:
            account.day, account.day_start_equity, moved = today, equity, True
            if account.halt == "daily_loss":
                halts.lift(account, equity)
                self.account.notify("info", "halt_lifted", "a new UTC day began")
        if moved:
            self.review()

    def review_soon(self) -> None:
        """Review once the order in hand is done with."""
        if self.state.review_due_ns is None:
            self.state.review_due_ns = self._clock.now_ns
            self._clock.call_at(self._clock.now_ns, self.name, self._review_when_due)

    def review(self) -> None:
        """Liquidate, halt or reset if that is due."""
        account = self.account.state
        if account.positions and self._margin_left() <= 0:
            self._liquidate()
        if self.state.resetting and not account.positions and not self._has_orders():
            self._start_afresh()
        equity, floors = self.broker.equity(), halts.equity_floors(account, self.settings.limits)
        for halt, floor in floors.items():
            if equity <= floor:
                self._halt(halt, f"equity {equity:.2f} USDT reached the limit of {floor:.2f}")
                return self.set_safe_bands()
        return self.set_safe_bands(floors.values())

    def set_safe_bands(self, floors: Iterable[Decimal] | None = None) -> None:
        """Share the room left among the positions, so that a mark inside its band needs no review."""
        account = self.account.state
        for trader in self._banded:
            trader.safe_low, trader.safe_high = -math.inf, math.inf
        self._banded = [self.traders[symbol] for symbol in account.positions]
        if not self._banded:
            return
        total = self.broker.valuation()
        floors = halts.equity_floors(account, self.settings.limits).values() if floors is None else floors
        room = float(account.balance + total.unrealised_pnl - max([total.maintenance_margin, *floors]))
        # Each mark may move by the same share. Halved, because the maintenance margin moves with it too.
        share = room / float(total.gross) / 2
        for trader in self._banded:
            mark = trader.market.mark
            trader.safe_low, trader.safe_high = mark * (1 - share), mark * (1 + share)

    def _journal_health(self, time_ns: int) -> None:
        for symbol, trader in self.traders.items():
            if figures := health_of(trader.strategy):
                text = msgspec.json.encode(figures).decode()
                self.account.rows.append(
                    HealthRow(time_ns, self.name, symbol, text, self.account.state.epoch)
                )

    def _review_when_due(self) -> None:
        self.state.review_due_ns = None
        self.review()

    def _has_orders(self) -> bool:
        return any(not order.trigger for venue in self.broker.engaged for order in venue.orders.values())

    def _margin_left(self) -> Decimal:
        total = self.broker.valuation()
        return self.account.state.balance + total.unrealised_pnl - total.maintenance_margin

    def _liquidate(self) -> None:
        """Bybit cancels orders first. If that is not enough, it takes over at the bankruptcy price."""
        for trader in self.traders.values():
            trader.venue.cancel_now("margin ran short")
        if self._margin_left() > 0:
            return
        for trader in self.traders.values():
            trader.venue.close_at_mark("liquidation")
        account = self.account.state
        self.account.book("liquidation", -account.balance, "", "to the insurance fund", account.epoch)
        self._halt("liquidation", "equity fell to the maintenance margin, and the whole balance is lost")

    def _halt(self, halt: Halt, why: str) -> None:
        self.account.state.halt = halt
        self.account.notify("error", "halted", f"{halt}: {why}; {halts.HOW_IT_LIFTS[halt]}")
        self.flatten(halt)

    def _start_afresh(self) -> None:
        account, balance = self.account.state, exact(self.settings.balance)
        self.account.book("reset", balance - account.balance, "", "fresh account", account.epoch)
        account.peak_equity = account.day_start_equity = balance
        account.halt, self.state.resetting = None, False
        self.begin_epoch("reset")

    def net_pnl(self, equity: Decimal) -> Decimal:
        """Over the account's whole history. What a reset pays in is not profit."""
        account = self.account.state
        return equity - account.starting_balance - account.totals.get("reset", ZERO)
