"""One strategy's standing wish in one symbol, and what is done about it."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from msgspec import Struct, field

from tickpaper.broker.cross_margin import CrossMargin
from tickpaper.broker.lifecycle import SymbolOrders
from tickpaper.broker.orders import Order, Refusal
from tickpaper.execution.exits import ExitManager, ExitsState, has_exits
from tickpaper.execution.quotes import QuoteManager, is_sound
from tickpaper.execution.signals import (
    EXPIRED,
    FLAT,
    QUOTING,
    checked,
    is_repeat,
    lasts_as_long,
    signal_row,
)
from tickpaper.execution.sizer import Sizer, SizeState
from tickpaper.execution.target import TargetManager, TargetState
from tickpaper.plugins.api import Quotes, Signal
from tickpaper.plugins.faults import FAULTS, quoted
from tickpaper.plugins.gates import GateHost, joint_verdict
from tickpaper.risk.pre_trade import PreTradeCheck
from tickpaper.rows import WARMING_UP, Fill, SignalRow
from tickpaper.settings import StrategySettings
from tickpaper.units import NEVER, SECOND, ZERO

LEAST_EXPOSURE = 1e-12
REPEAT = "repeat"


class WishState(Struct):
    signal: Signal = FLAT
    quoting: bool = False  # then the position is left as the quotes make it
    given_by: str = ""  # the hook that has returned nothing but this signal since it last gave it
    exited_by: str = ""  # the exit that ended this signal's trade
    expires_ns: int = NEVER
    wake_ns: int = NEVER  # `work` has nothing to do before then
    size: SizeState = field(default_factory=SizeState)
    target: TargetState = field(default_factory=TargetState)
    exits: ExitsState = field(default_factory=ExitsState)


class Executor:
    """Owns the standing wish. A signal goes to the sizer and on to its managers, and quotes to theirs."""

    def __init__(
        self,
        orders: SymbolOrders,
        check: PreTradeCheck,
        margin: CrossMargin,
        settings: StrategySettings,
        state: WishState,
    ) -> None:
        self.state = state
        self._orders = orders
        self._holding = orders.holding
        self._account = orders.holding.account
        self._clock = self._account.clock
        self._check = check
        self._sizer = Sizer(orders.holding, margin, check, state.size)
        self._target = TargetManager(orders, check, settings.execution, state.target)
        self._exits = ExitManager(orders, check, state.exits)
        self._quotes = QuoteManager(orders, check)
        self._objection: str | None = None  # of the gates, to a signal that is planned but not carried out
        self._only_expires = False  # whether nothing else is behind `wake_ns`
        self.configure(settings)

    @property
    def wanted_qty(self) -> Decimal:
        return self.state.size.wanted_qty

    @property
    def is_reducing(self) -> bool:
        position = self._holding.position
        return position * (self.state.target.qty - position) < 0

    def configure(self, settings: StrategySettings) -> None:
        self._settings = settings
        self._sized_by_confidence = settings.sizing.method == "kelly"
        self._target.configure(settings.execution)
        self._quotes.configure()

    def set_gates(self, gates: Sequence[GateHost]) -> None:
        self._sizer.set_gates(gates)

    def hear(self, given: Signal | Quotes, hook: str) -> bool:
        """Returns whether it was journalled."""
        state = self.state
        if given is state.signal and state.signal.expires_after_s is None and not state.exited_by:
            state.given_by = hook
            return False
        rows = len(self._account.rows)
        if self.plan(given, hook):
            self.carry_out()
            return True
        return bool(state.exited_by or state.quoting) and len(self._account.rows) > rows

    def hear_nothing(self, hook: str) -> None:
        """If that hook gave the signal, then after an exit the same signal enters again."""
        if self.state.given_by == hook:
            self.state.given_by = ""

    def hear_at_bar(self, given: Signal | Quotes | None, journals_every_bar: bool = True) -> None:
        if given is None:
            self.hear_nothing("on_bar")
        if given is None and self._clock.now_ns >= self.state.expires_ns:
            self.work()
            return
        is_journalled = given is not None and self.hear(given, "on_bar")
        if not is_journalled and (journals_every_bar or self._ends_warm_up(checked(given))):
            self._account.rows.append(self.row_at_bar(given))

    def row_at_bar(self, given: Signal | Quotes | None) -> SignalRow:
        """Of an answer that changed nothing."""
        state = self.state
        return self._row(
            checked(given) or state.signal, REPEAT if given is not None and state.exited_by else ""
        )

    def would_stand(self, given: Any, hook: str) -> bool:
        """Whether this answer would do no more than `renew` the signal. It may err towards no."""
        state, last = self.state, self.state.signal
        if given is None:
            return state.given_by != hook
        if state.quoting or state.given_by != hook or (signal := checked(given)) is None:
            return False
        return (
            is_repeat(signal, last, self._sized_by_confidence)
            and lasts_as_long(given, last)
            and (signal.reason == WARMING_UP) == (last.reason == WARMING_UP)
            and (not state.exited_by or self._check.state.last_refusal == REPEAT)
        )

    def renew(self, now_ns: int) -> None:
        state, lasts_s = self.state, self.state.signal.expires_after_s
        state.expires_ns = (
            NEVER if lasts_s is None or not state.signal.exposure else now_ns + int(lasts_s * SECOND)
        )
        if state.expires_ns < state.wake_ns:
            state.wake_ns = state.expires_ns

    def idle_until_ns(self, is_renewed: bool) -> int:
        """Until when `work` has nothing to do."""
        state = self.state
        if not state.wake_ns and self._is_settled():
            return NEVER if is_renewed else state.expires_ns
        return NEVER if is_renewed and self._only_expires and state.wake_ns else state.wake_ns

    def _is_settled(self) -> bool:
        """Whether the position is what was wished for, with no order to send or to look after."""
        state = self.state
        if state.target.closing or state.quoting:
            return not state.target.closing
        is_there = state.target.qty == self._holding.position and state.size.retry_ns == NEVER
        return is_there and not self._orders.by_id and not has_exits(state.signal)

    def plan(self, given: Signal | Quotes, hook: str) -> bool:
        """Returns whether it is a new signal, which then has its target and waits for `carry_out`."""
        if isinstance(given, Quotes):
            self._quote(given)
            return False
        state = self.state
        last, is_afresh = state.signal, state.quoting or (state.exited_by and not state.given_by)
        repeat = not is_afresh and is_repeat(given, last, self._sized_by_confidence)
        # A renewal is the common case, and needs no second check.
        signal = last if repeat and lasts_as_long(given, last) else checked(given)
        if signal is None:
            self._refuse_malformed(given)
            return False
        state.signal, state.given_by = signal, hook
        self.renew(self._clock.now_ns)
        if not repeat:
            self._set_target("signal", keeps_size=self._only_moves_exits(signal, last))
        elif state.exited_by and self._check.state.last_refusal != REPEAT:
            closed = f"its {state.exited_by.replace('_', ' ')} closed this trade"
            self._check.refuse(Refusal(REPEAT, f"{closed}; it enters again after any other answer, or None"))
            self._journal(signal, len(self._account.rows), REPEAT)
        return not repeat

    def fit(self, scale: float, holds_growth: bool) -> None:
        """For a portfolio, between `plan` and `carry_out`."""
        self._target.hold_growth(holds_growth)
        if scale != self.state.size.joint_scale:
            self._sizer.set_joint_scale(scale)
            before, qty = self.state.target.qty, self._sizer.qty
            self._target.aim(qty, "signal", exactly=abs(qty) < abs(before))
            if self._objection is None and self.state.target.qty != before:
                self._objection = ""

    def carry_out(self, limit: str = "") -> None:
        """`limit` names the one that scaled a portfolio's targets."""
        objection, self._objection = self._objection, None
        if objection is not None:
            signal, place_in_journal = self.state.signal, len(self._account.rows)  # ahead of its orders
            self.work()
            scaled_by = limit if signal.exposure else ""
            self._journal(signal, place_in_journal, objection or self._check.state.last_refusal or scaled_by)

    def skip_min_interval(self) -> None:
        self._target.skip_min_interval()

    def release_growth(self) -> None:
        self._target.hold_growth(False)
        if self.state.target.qty != self._holding.position:
            self.work()

    def _ends_warm_up(self, signal: Signal | None) -> bool:
        """A first answer counts as a change even if it is flat, since a report starts from it."""
        if signal is None or (signal.reason == WARMING_UP) == (self.state.signal.reason == WARMING_UP):
            return False
        self.state.signal = signal
        return signal.reason != WARMING_UP

    def work(self) -> None:
        state, now_ns = self.state, self._clock.now_ns
        if state.quoting:
            state.wake_ns = self._target.work() if state.target.closing else NEVER
        elif now_ns >= state.expires_ns:
            state.signal, state.expires_ns = EXPIRED, NEVER
            self._set_target("expiry")
            self.carry_out()
        else:
            if now_ns >= state.size.retry_ns and self._sizer.is_worth_retrying():
                self._sizer.size(state.signal, self._settings)
                self._target.aim(self._sizer.qty, "signal")
            due_ns = min(self._manage_orders(), state.size.retry_ns)
            state.wake_ns, self._only_expires = min(due_ns, state.expires_ns), due_ns == NEVER

    def wake(self) -> None:
        """The account may have stopped, or its terms changed."""
        self.state.wake_ns = 0
        self._quotes.unsettle()
        if self.state.quoting and self._check.account_refusal():
            self._quotes.pull_new_exposure()

    def on_gap(self) -> None:
        if self.state.quoting:
            self._quotes.pull_new_exposure()

    def flatten(self, purpose: str, at_once: bool = True) -> None:
        """Forget the standing wish and close the position at market."""
        self._stop_quoting()
        self._stand_on(FLAT, NEVER, ZERO)
        self._target.hold_growth(False)
        self._target.close(purpose)
        if at_once and self._holding.market.tradable(self._clock.now_ns):
            self.work()

    def restate(self, signal: Signal | None, expires_ns: int) -> None:
        """Aim where the orders now lead, and keep the signal that led there, with its exits and expiry."""
        expected = self._holding.position
        expected += sum(order.side * order.remaining for order in self._target.own_orders())
        self._quotes.unsettle()
        self.state.quoting = signal == QUOTING
        # No strategy gives this exposure, so its next signal is heard as new.
        signal = signal or Signal(math.copysign(LEAST_EXPOSURE, expected), reason="restated")
        if signal.exposure * float(expected) <= 0:
            signal, expires_ns, expected = QUOTING if self.state.quoting else FLAT, NEVER, ZERO
        self._stand_on(signal, expires_ns, expected)
        self._target.adopt(expected)
        if not self.state.quoting:
            self._quotes.withdraw()

    def on_fill(self, fill: Fill) -> None:
        self.state.wake_ns = 0
        self._quotes.unsettle()

    def on_order_ended(self, order: Order) -> None:
        state = self.state
        state.wake_ns = 0
        if order.owner == "quotes":
            self._quotes.unsettle()
            return
        self._target.on_order_ended(order)
        if order.owner != "exits":
            return
        if order.status == "rejected" and order.trigger:
            self._exits.on_rejected()
        # An exit that fired, or was passed before it arrived, ends the trade.
        fired = order.trigger is None or order.reason.startswith("trigger_reached")
        if fired and order.side * state.target.qty < 0:
            self._target.close(order.purpose)
            self._sizer.adopt(ZERO)
            state.exited_by = order.purpose

    def _quote(self, quotes: Quotes) -> None:
        try:
            ladder = self._quotes.on_grid(quotes)
        except FAULTS:
            return self._refuse_malformed(quotes)
        scale, objection = joint_verdict(self._sizer.gates) if self._sizer.gates else (1.0, "")
        if scale == 1 and self._quotes.stands(ladder):
            return None
        if not is_sound(ladder):
            return self._refuse_malformed(quotes)
        if not self.state.quoting:
            self._start_quoting()
        return self._quotes.work(ladder, scale, objection)

    def _start_quoting(self) -> None:
        """A close that a halt or a command has begun goes on."""
        if not self.state.target.closing:
            self._target.withdraw()
        self._exits.withdraw()
        self._stand_on(QUOTING, NEVER, ZERO)
        self.state.quoting = True
        self._check.forget_refusal()
        self._journal(QUOTING, len(self._account.rows), "")

    def _stop_quoting(self) -> None:
        if self.state.quoting:
            self.state.quoting = False
            self._quotes.withdraw()

    def _stand_on(self, signal: Signal, expires_ns: int, qty: Decimal) -> None:
        state = self.state
        state.signal, state.expires_ns, state.exited_by, state.wake_ns = signal, expires_ns, "", 0
        self._sizer.adopt(qty)

    def _set_target(self, purpose: str, keeps_size: bool = False) -> None:
        self._stop_quoting()
        self._check.forget_refusal()
        self.state.exited_by, self._objection = "", ""
        if not keeps_size:
            self._objection = self._sizer.size(self.state.signal, self._settings)
            self._target.aim(self._sizer.qty, purpose)

    def _only_moves_exits(self, signal: Signal, last: Signal) -> bool:
        """Of a trade that is still on, and whose size does not follow from them."""
        state, sized_by_exits = self.state, self._settings.sizing.method in ("risk_to_stop", "kelly")
        is_on = bool(state.target.qty) or state.size.retry_ns != NEVER
        return signal.exposure == last.exposure and is_on and not sized_by_exits

    def _manage_orders(self) -> int:
        was_idle = not (self._orders.by_id and self._target.own_orders())
        wake_ns, target = self._target.work(), self.state.target
        if target.qty and not target.closing:
            return min(wake_ns, self._exits.protect(self.state.signal, target.qty))
        if was_idle and not self._holding.position:
            self._exits.withdraw()
        return wake_ns

    def _refuse_malformed(self, given: object) -> None:
        wanted = "a Signal with an exposure from -1 to 1, or Quotes, with finite prices and sizes above 0"
        self._check.refuse_and_count(Refusal("invalid_signal", f"{quoted(given)} is not {wanted}"))

    def _journal(self, signal: Signal, place: int, held_back_by: str) -> None:
        """`place` is its index among the rows not yet taken, so that it can stand before its orders."""
        self._account.rows.insert(place, self._row(signal, held_back_by))

    def _row(self, signal: Signal, held_back_by: str) -> SignalRow:
        state = self.state
        return signal_row(self._holding, signal, state.size.gate_scale, state.target.qty, held_back_by)
