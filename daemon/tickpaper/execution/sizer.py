"""From a signal to the position that it asks for, after gates and a portfolio's joint limits."""

from collections.abc import Sequence
from decimal import Decimal

from msgspec import Struct

from tickpaper.broker.cross_margin import CrossMargin
from tickpaper.broker.holding import Holding
from tickpaper.broker.orders import Refusal, side_of
from tickpaper.execution.target import RETRY_NS
from tickpaper.plugins.api import Signal
from tickpaper.plugins.gates import GateHost, joint_verdict
from tickpaper.risk.pre_trade import PreTradeCheck
from tickpaper.risk.sizing import CannotSizeError, wanted_qty
from tickpaper.settings import StrategySettings
from tickpaper.units import NEVER, ZERO, exact


class SizeState(Struct):
    wanted_qty: Decimal = ZERO  # signed, after gates
    joint_scale: float = 1.0  # how far a portfolio's targets shrank together
    gate_scale: float = 1.0
    retry_ns: int = NEVER  # when to ask the gates or the sizing method again


class Sizer:
    """Owns the size of one symbol's standing signal, and when to work it out again."""

    def __init__(self, holding: Holding, margin: CrossMargin, check: PreTradeCheck, state: SizeState) -> None:
        self.gates: Sequence[GateHost] = ()
        self._state = state
        self._holding = holding
        self._margin = margin
        self._check = check
        self._clock = holding.account.clock

    @property
    def qty(self) -> Decimal:
        state = self._state
        if state.joint_scale == 1:
            return state.wanted_qty
        return self._holding.instrument.round_qty(state.wanted_qty * exact(state.joint_scale))

    def set_gates(self, gates: Sequence[GateHost]) -> None:
        self.gates = gates

    def set_joint_scale(self, scale: float) -> None:
        self._state.joint_scale = scale

    def adopt(self, qty: Decimal) -> None:
        self._state.wanted_qty, self._state.joint_scale, self._state.retry_ns = qty, 1.0, NEVER

    def size(self, signal: Signal, settings: StrategySettings) -> str:
        """Returns what the gates said against it."""
        state = self._state
        state.wanted_qty, state.gate_scale, state.retry_ns = ZERO, 1.0, NEVER
        if not signal.exposure:
            return ""
        side = side_of(signal.exposure)
        state.gate_scale, objection = joint_verdict(self.gates)
        try:
            qty = wanted_qty(settings, signal, self._holding, self._margin)
        except CannotSizeError as error:
            self._hold_back(error.refusal)
            return objection  # what cannot be sized is not held
        if objection:
            # A gate holds back new exposure only. What is already held may stay.
            self._hold_back(Refusal("gate", objection))
            held = max(side * self._holding.position, ZERO)
            qty = max(self._holding.instrument.round_qty(qty * exact(state.gate_scale)), min(qty, held))
        state.wanted_qty = side * qty
        return objection

    def is_worth_retrying(self) -> bool:
        """A gate that let part through is waited on until it opens further. The mid alone resizes nothing."""
        state = self._state
        if 0 < state.gate_scale < 1 and joint_verdict(self.gates)[0] <= state.gate_scale:
            state.retry_ns = self._clock.now_ns + RETRY_NS
            return False
        return True

    def _hold_back(self, refusal: Refusal) -> None:
        self._check.refuse(refusal)
        self._state.retry_ns = self._clock.now_ns + RETRY_NS
