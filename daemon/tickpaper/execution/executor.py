"""One strategy's standing wish in one symbol, and what is done about it."""

import math
from collections.abc import Sequence
from decimal import Decimal

from msgspec import Struct, field

from tickpaper.broker.cross_margin import CrossMargin
from tickpaper.broker.lifecycle import SymbolOrders
from tickpaper.broker.orders import Order, Refusal, side_of
from tickpaper.execution.exits import ExitManager, ExitsState
from tickpaper.execution.signals import EXPIRED, FLAT, checked, is_repeat
from tickpaper.execution.target import RETRY_NS, TargetManager, TargetState
from tickpaper.plugins.api import Signal
from tickpaper.plugins.gates import GateHost, joint_verdict
from tickpaper.risk.pre_trade import PreTradeCheck
from tickpaper.risk.sizing import CannotSizeError, wanted_qty
from tickpaper.rows import WARMING_UP, Fill, SignalRow
from tickpaper.settings import StrategySettings
from tickpaper.units import NEVER, SECOND, ZERO, exact

LEAST_EXPOSURE = 1e-12
REPEAT = "repeat"


class WishState(Struct):
    signal: Signal = FLAT
    given_by: str = ""  # the hook that has returned nothing but this signal since it last gave it
    exited_by: str = ""  # the exit that ended this signal's trade
    expires_ns: int = NEVER
    resize_ns: int = NEVER  # when to ask the gates or the sizer again
    gate_scale: float = 1.0
    wake_ns: int = NEVER  # `work` has nothing to do before then
    target: TargetState = field(default_factory=TargetState)
    exits: ExitsState = field(default_factory=ExitsState)


class Executor:
    """Owns the standing signal. It passes it through gates and sizing to the target and exit managers."""

    def __init__(
        self,
        orders: SymbolOrders,
        check: PreTradeCheck,
        margin: CrossMargin,
        settings: StrategySettings,
        state: WishState,
    ) -> None:
        self.state = state
        self._holding = orders.holding
        self._account = orders.holding.account
        self._clock = self._account.clock
        self._check = check
        self._margin = margin
        self._gates: Sequence[GateHost] = ()
        self._target = TargetManager(orders, check, settings.execution, state.target)
        self._exits = ExitManager(orders, check, state.exits)
        self.configure(settings)

    def configure(self, settings: StrategySettings) -> None:
        self._settings = settings
        self._sized_by_confidence = settings.sizing.method == "kelly"
        self._target.configure(settings.execution)

    def set_gates(self, gates: Sequence[GateHost]) -> None:
        self._gates = gates

    def wake(self) -> None:
        """Look again at the next book."""
        self.state.wake_ns = 0

    def hear_nothing(self) -> None:
        """The hook that gave the signal returned None, so after an exit the same signal enters again."""
        self.state.given_by = ""

    def hear(self, given: Signal, hook: str) -> bool:
        """Returns whether it was journalled: a new signal is, as is the first repeat that is held back."""
        state = self.state
        last, may_reenter = state.signal, state.exited_by and not state.given_by
        state.given_by = hook
        if given is last and last.expires_after_s is None and not state.exited_by:
            return False
        repeat = not may_reenter and is_repeat(given, last, self._sized_by_confidence)
        # A renewal is the common case, and needs no second check if its expiry is the one we know.
        expiry = given.expires_after_s if repeat else None
        same_expiry = expiry is last.expires_after_s or (
            type(expiry) is float and expiry == last.expires_after_s
        )
        signal = last if repeat and same_expiry else checked(given)
        if signal is None:
            self._check.refuse_and_count(Refusal("invalid_signal", repr(given)[:200]))
            return False
        state.signal = signal
        if signal.expires_after_s is None or not signal.exposure:
            state.expires_ns = NEVER
        else:
            state.expires_ns = self._clock.now_ns + int(signal.expires_after_s * SECOND)
            if state.expires_ns < state.wake_ns:
                state.wake_ns = state.expires_ns
        if not repeat:
            self._act_on(signal, "signal", keeps_size=self._only_moves_exits(signal, last))
            return True
        if state.exited_by and self._check.state.last_refusal != REPEAT:
            closed = f"its {state.exited_by.replace('_', ' ')} closed this trade"
            self._check.refuse(
                Refusal(REPEAT, f"{closed}; it enters again after any other answer, None included")
            )
            self._journal(signal, len(self._account.rows), REPEAT)
            return True
        return False

    def hear_at_bar(self, given: Signal | None, every_bar: bool = True) -> None:
        """With `every_bar`, each gets a row in the journal, new signal or not."""
        state = self.state
        if given is None and state.given_by == "on_bar":
            self.hear_nothing()
        if given is None and self._clock.now_ns >= state.expires_ns:
            self.work()
        elif (given is None or not self.hear(given, "on_bar")) and (every_bar or self._ends_warm_up(given)):
            held_back_by = REPEAT if given is not None and state.exited_by else ""
            self._journal(checked(given) or state.signal, len(self._account.rows), held_back_by)

    def _ends_warm_up(self, repeated: Signal | None) -> bool:
        """A first answer counts as a change even if it is flat, since a report starts from it."""
        signal = checked(repeated)
        if signal is None or (signal.reason == WARMING_UP) == (self.state.signal.reason == WARMING_UP):
            return False
        self.state.signal = signal
        return signal.reason != WARMING_UP

    def work(self) -> None:
        state, now_ns = self.state, self._clock.now_ns
        if now_ns >= state.expires_ns:
            state.signal, state.expires_ns = EXPIRED, NEVER
            self._act_on(EXPIRED, "expiry")
            return
        if now_ns >= state.resize_ns:
            self._resize()
        state.wake_ns = min(self._manage_orders(), state.expires_ns, state.resize_ns)

    def flatten(self, purpose: str, at_once: bool = True) -> None:
        """Forget the standing signal and close the position at market."""
        state = self.state
        state.signal, state.expires_ns, state.resize_ns, state.wake_ns = FLAT, NEVER, NEVER, 0
        state.exited_by = ""
        self._target.close(purpose)
        if at_once and self._holding.market.tradable(self._clock.now_ns):
            self.work()

    def restate(self, signal: Signal | None, expires_ns: int) -> None:
        """Aim where the orders now lead, and keep the signal that led there, with its exits and expiry."""
        state, orders = self.state, self._target.own_orders()
        expected = self._holding.position + sum(order.side * order.remaining for order in orders)
        # No strategy gives this exposure, so its next signal is heard as new.
        signal = signal or Signal(math.copysign(LEAST_EXPOSURE, expected), reason="restated")
        if signal.exposure * float(expected) <= 0:
            signal, expires_ns, expected = FLAT, NEVER, ZERO
        state.signal, state.expires_ns, state.resize_ns, state.wake_ns = signal, expires_ns, NEVER, 0
        state.exited_by = ""
        self._target.adopt(expected)

    def on_fill(self, fill: Fill) -> None:
        self.state.wake_ns = 0

    def on_order_ended(self, order: Order) -> None:
        state = self.state
        state.wake_ns = 0
        self._target.on_order_ended(order)
        if order.owner != "exits":
            return
        if order.status == "rejected" and order.trigger:
            self._exits.on_rejected()
        # An exit that fired, or was passed before it arrived, ends the trade.
        fired = order.trigger is None or order.reason.startswith("trigger_reached")
        if fired and order.side * state.target.qty < 0:
            self._target.close(order.purpose)
            state.resize_ns, state.exited_by = NEVER, order.purpose

    def _manage_orders(self) -> int:
        was_idle = not self._target.own_orders()
        wake_ns, target = self._target.work(), self.state.target
        if target.qty and not target.closing:
            return min(wake_ns, self._exits.protect(self.state.signal, target.qty))
        if was_idle and not self._holding.position:
            self._exits.withdraw()
        return wake_ns

    def _only_moves_exits(self, signal: Signal, last: Signal) -> bool:
        """Of a trade that is still on, and whose size does not follow from them."""
        state, sized_by_exits = self.state, self._settings.sizing.method in ("risk_to_stop", "kelly")
        is_on = bool(state.target.qty) or state.resize_ns != NEVER
        return signal.exposure == last.exposure and is_on and not sized_by_exits

    def _act_on(self, signal: Signal, purpose: str, keeps_size: bool = False) -> None:
        place_in_journal = len(self._account.rows)  # ahead of the orders that it causes
        self._check.forget_refusal()
        self.state.exited_by = ""
        objection = "" if keeps_size else self._size(purpose)
        self.work()
        self._journal(signal, place_in_journal, objection or self._check.state.last_refusal)

    def _resize(self) -> None:
        """A gate that let part through is waited on until it opens further. The mid alone resizes nothing."""
        state = self.state
        partly_open = 0 < state.gate_scale < 1
        if partly_open and joint_verdict(self._gates)[0] <= state.gate_scale:
            state.resize_ns = self._clock.now_ns + RETRY_NS
        else:
            self._size("signal")

    def _size(self, purpose: str) -> str:
        """Set the target from the standing signal. Returns what the gates said against it."""
        state = self.state
        state.gate_scale, state.resize_ns = 1.0, NEVER
        if not state.signal.exposure:
            self._target.aim(ZERO, purpose)
            return ""
        state.gate_scale, objection = joint_verdict(self._gates)
        try:
            qty = wanted_qty(self._settings, state.signal, self._holding, self._margin)
        except CannotSizeError as error:
            self._hold_back(error.refusal)
            qty = ZERO  # what cannot be sized is not held
        else:
            if objection:
                self._hold_back(Refusal("gate", objection))
                qty = self._let_through(qty)
        self._target.aim(side_of(state.signal.exposure) * qty, purpose)
        return objection

    def _hold_back(self, refusal: Refusal) -> None:
        self._check.refuse(refusal)
        self.state.resize_ns = self._clock.now_ns + RETRY_NS

    def _let_through(self, qty: Decimal) -> Decimal:
        """A gate holds back new exposure only. What is already held may stay."""
        held = max(side_of(self.state.signal.exposure) * self._holding.position, ZERO)
        return max(self._holding.instrument.round_qty(qty * exact(self.state.gate_scale)), min(qty, held))

    def _journal(self, signal: Signal, place: int, held_back_by: str) -> None:
        account, market = self._account, self._holding.market
        row = SignalRow(
            self._clock.now_ns,
            account.name,
            market.symbol,
            signal.exposure,
            signal.confidence,
            signal.reason,
            signal.stop_price,
            signal.take_profit_price,
            signal.trailing_distance,
            signal.expires_after_s,
            market.mid,
            self.state.gate_scale,
            self.state.target.qty,
            held_back_by,
            account.state.epoch,
        )
        account.rows.insert(place, row)
