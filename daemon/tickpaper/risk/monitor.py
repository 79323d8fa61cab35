"""Watches one account for the moment when it must stop."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import Protocol

from msgspec import Struct

from tickpaper.account.account import Halt
from tickpaper.broker.broker import Broker
from tickpaper.broker.orders import Order, Refusal
from tickpaper.risk.halts import HOW_IT_LIFTS, equity_floors, least_loss
from tickpaper.rows import Fill
from tickpaper.settings import Limits
from tickpaper.units import ZERO

# Shares of the room to the nearest limit. A swing up can raise that limit, so each counts twice.
ROOM_FOR_MARKS = 1 / 3
ROOM_FOR_FUNDING = Decimal("0.125")


class Supervised(Protocol):
    def flatten(self, purpose: str) -> None: ...

    def start_afresh(self) -> None: ...


class MonitorState(Struct):
    resetting: bool = False
    review_due_ns: int | None = None


class SafeBand(Struct):
    """While a symbol's mark stays between these, no halt or liquidation can be due.

    That holds through new peaks and new days, and through a little funding.
    """

    low: float = -math.inf
    high: float = math.inf


class RiskMonitor:
    """Liquidates, halts and resets one account. It owns the safe bands, which spare most frames a review."""

    def __init__(
        self, broker: Broker, limits: Limits, state: MonitorState, brakes: Collection[str], runner: Supervised
    ) -> None:
        self.limits = limits
        self.state = state
        self.margin = broker.margin
        self.bands: defaultdict[str, SafeBand] = defaultdict(SafeBand)
        self._broker = broker
        self.account = broker.account
        self._clock = broker.account.clock
        self._name = f"{broker.account.name} ~review"  # sorts after its symbols, whose orders thus come first
        self._brakes = brakes
        self._runner = runner
        self._narrowed: list[SafeBand] = []
        self._banded_at = -1  # the margin's count of changes
        self._safe_balances = ZERO, ZERO
        if state.review_due_ns is not None:
            self._clock.call_at(state.review_due_ns, self._name, self._review_when_due)

    def refusal(self) -> Refusal | None:
        """Why the account may not add exposure now."""
        account = self.account.state
        if account.halt:
            return Refusal("halted", f"{account.halt} halt; {HOW_IT_LIFTS[account.halt]}")
        if account.paused:
            return Refusal("paused", "`tickpaper resume` lifts the pause")
        if self.state.resetting:
            return Refusal("paused", "the account is being reset")
        if self._brakes:
            return Refusal(min(self._brakes), "the daemon opens nothing until this clears")
        return None

    def set_limits(self, limits: Limits) -> None:
        self.limits = limits
        self.review_soon()

    def reset(self) -> None:
        """Close everything, and then start a fresh account."""
        self.state.resetting = True
        self._runner.flatten("reset")
        self.review()

    def begin_day(self, day: int, equity: Decimal) -> None:
        self.account.begin_day(day, equity)
        if self.account.state.halt == "daily_loss":
            self.account.lift_halt(equity)
            self.account.notify("info", "halt_lifted", "a new UTC day began")
            self._banded_at = -1  # they were set without the daily limit

    def on_fill(self, fill: Fill) -> None:
        self.review_soon()

    def on_order_ended(self, order: Order) -> None:
        if order.price is not None:
            self.review_soon()

    def review_soon(self) -> None:
        """Review once the order in hand is done with."""
        if self.state.review_due_ns is None:
            self.state.review_due_ns = self._clock.now_ns
            self._clock.call_at(self._clock.now_ns, self._name, self._review_when_due)

    def review(self) -> None:
        self.review_while_matching()
        self._broker.fill_queue.deliver()

    def review_while_matching(self) -> bool:
        """Liquidate, halt or reset if that is due, and call no plug-in. Returns whether it is halted."""
        account = self.account.state
        if self._broker.liquidate_if_due():
            self._halt("liquidation", "equity fell to the maintenance margin, and the whole balance is lost")
        if self.state.resetting and not account.positions and not self._broker.has_active_orders():
            self.state.resetting = False
            self._runner.start_afresh()
        equity, floors = self.margin.equity(), equity_floors(account, self.limits)
        for halt, floor in floors.items():
            if equity <= floor:
                self._halt(halt, f"equity {equity:.2f} USDT reached the limit of {floor:.2f}")
                floors = equity_floors(account, self.limits)
                break
        self._set_bands(floors.values())
        return account.halt is not None

    def rooms(self, with_halts: bool) -> list[float]:
        """How much more equity can be lost before each halt, and before a liquidation."""
        account, equity = self.account.state, self.margin.equity()
        floors = equity_floors(account, self.limits).values() if with_halts else ()
        rooms = [float(equity - floor) for floor in floors]
        return [*rooms, float(self.margin.above_maintenance())] if account.positions else rooms

    @property
    def has_outgrown_bands(self) -> bool:
        """Whether orders or funding have changed the account too much since they were set."""
        low, high = self._safe_balances
        return self._banded_at != self.margin.changes or not low <= self.account.state.balance <= high

    def is_within_bands(self) -> bool:
        """If so, a review would find nothing."""
        if self._banded_at != self.margin.changes:
            return False
        for symbol in self.account.state.positions:
            band = self.bands[symbol]
            if not band.low < self._broker.symbols[symbol].market.mark < band.high:
                return False
        return True

    def restore_bands(self) -> None:
        self._set_bands(equity_floors(self.account.state, self.limits).values())

    def _set_bands(self, floors: Iterable[Decimal]) -> None:
        """Share the room left among the positions."""
        account, self._banded_at = self.account.state, self.margin.changes
        for band in self._narrowed:
            band.low, band.high = -math.inf, math.inf
        self._narrowed = [self.bands[symbol] for symbol in account.positions]
        self._safe_balances = account.balance, account.balance
        if not self._narrowed:
            return
        total = self.margin.total()
        equity = account.balance + total.unrealised_pnl
        room = min(equity - max([total.maintenance_margin, *floors]), least_loss(equity, self.limits))
        self._safe_balances = (
            account.balance - room * ROOM_FOR_FUNDING,
            account.balance + room * ROOM_FOR_FUNDING,
        )
        share = float(room / total.gross) * ROOM_FOR_MARKS  # by which each mark may move
        for symbol, band in zip(account.positions, self._narrowed, strict=True):
            mark = self._broker.symbols[symbol].holding.mark
            band.low, band.high = mark * (1 - share), mark * (1 + share)

    def _review_when_due(self) -> None:
        self.state.review_due_ns = None
        self.review()

    def _halt(self, halt: Halt, why: str) -> None:
        self.account.begin_halt(halt)
        self.account.notify("error", "halted", f"{halt}: {why}; {HOW_IT_LIFTS[halt]}")
        self._runner.flatten(halt)
