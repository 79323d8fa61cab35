"""One strategy in one symbol: from its signals, through gates and sizing, to the order manager."""

import math
from decimal import Decimal
from typing import TYPE_CHECKING

from msgspec import Struct, field, structs

from tickpaper.arrays import Array
from tickpaper.broker.candle_venue import CandleVenue
from tickpaper.broker.orders import Order, Refusal, side_of
from tickpaper.broker.rules import check_minimum
from tickpaper.broker.venue import NO_BOOK, Venue, VenueState
from tickpaper.events import Trades
from tickpaper.instruments import Instrument
from tickpaper.market.candle_market import CandleMarket
from tickpaper.market.market import Market
from tickpaper.plugins.api import Signal, Strategy
from tickpaper.plugins.guard import FAULTS, GuardedGate
from tickpaper.risk import protection
from tickpaper.risk.order_manager import RETRY_NS, ManagerState, OrderManager
from tickpaper.risk.sizing import full_notional
from tickpaper.rows import Fill, SignalRow
from tickpaper.units import NEVER, SECOND, ZERO, exact

if TYPE_CHECKING:
    from tickpaper.engine.desk import Desk

FLAT = Signal(0.0)
EXPIRED = Signal(0.0, reason="expired")
LEAST_EXPOSURE = 1e-12
NO_TERMS = (None, None, None, None)
KELLY_STEP = 0.01  # of confidence; a smaller change is the same signal
MALFORMED = (TypeError, ValueError, AttributeError, ArithmeticError)
LARGEST_TERM = 1e9


class TraderState(Struct):
    signal: Signal = FLAT
    expires_ns: int = NEVER
    resize_ns: int = NEVER  # when to ask the gates or the sizer again
    gate_scale: float = 1.0
    wake_ns: int = NEVER
    venue: VenueState = field(default_factory=VenueState)
    manager: ManagerState = field(default_factory=ManagerState)


def _checked(signal: object) -> Signal | None:
    """The signal with plain floats in it, or None if any part is missing or out of range."""
    if not isinstance(signal, Signal):
        return None
    terms = (signal.stop_price, signal.take_profit_price, signal.trailing_distance, signal.expires_after_s)
    try:
        in_range = -1 <= signal.exposure <= 1 and 0 <= signal.confidence <= 1
        if in_range and terms == NO_TERMS:
            if type(signal.exposure) is type(signal.confidence) is float and type(signal.reason) is str:
                return signal  # the same object, so that giving it again costs one comparison
            return Signal(float(signal.exposure), float(signal.confidence), str(signal.reason))
        if in_range and all(term is None or 0 < term < LARGEST_TERM for term in terms):
            stop, target, trail, expiry = (None if term is None else float(term) for term in terms)
            exposure, confidence = float(signal.exposure), float(signal.confidence)
            return Signal(exposure, confidence, str(signal.reason), stop, target, trail, expiry)
    except MALFORMED:
        pass
    return None


class Trader:
    def __init__(self, desk: "Desk", market: Market, instrument: Instrument, state: TraderState) -> None:
        self.desk = desk
        self.market = market
        self.state = state
        self.strategy: Strategy | None = None
        self.hears_book = self.hears_trades = False
        self.gates: list[GuardedGate] = []
        venue_type = CandleVenue if isinstance(market, CandleMarket) else Venue
        self.venue = venue_type(desk.broker, market, instrument, self, state.venue)
        self.manager = OrderManager(desk.broker, self.venue, desk.settings, state.manager, desk.refusal)
        # While the mark stays between these, no halt or liquidation can be due.
        self.safe_low, self.safe_high = -math.inf, math.inf
        self._clock = desk.account.clock

    @property
    def instrument(self) -> Instrument:
        """As the strategy sees it: with the fees that this account really pays."""
        rates = self.venue.fee_rates
        return structs.replace(
            self.venue.instrument, maker_fee_rate=rates["maker"], taker_fee_rate=rates["taker"]
        )

    def on_new_terms(self) -> None:
        if self.strategy is not None:
            self.strategy.instrument = self.instrument

    def run(self, strategy: Strategy | None) -> None:
        self.strategy = strategy
        self.hears_book = self.hears_trades = False
        if strategy is not None:
            can_see = strategy.price_only or not isinstance(self.market, CandleMarket)
            self.hears_book = can_see and type(strategy).on_book is not Strategy.on_book
            self.hears_trades = type(strategy).on_trades is not Strategy.on_trades
            strategy._reporter = self._count_and_refuse

    def on_book(self) -> None:
        market = self.market
        if self.venue.conditional or not self.safe_low < market.mark < self.safe_high:
            self.on_quote()
        if self.hears_book and self.strategy is not None:
            try:
                signal = self.strategy.on_book(market)
            except FAULTS as error:
                return self.desk.fail(error, market.symbol)
            if signal is not None:
                self._hear(signal)
        if market.time_ns >= self.state.wake_ns:
            self._work()
        return None

    def on_quote(self) -> None:
        if self.venue.conditional:
            self.venue.on_quote()
        if not self.safe_low < self.market.mark < self.safe_high:
            self.desk.review()

    def on_trades(self, trades: Trades) -> None:
        if self.venue.orders:
            self.venue.on_trades(trades)
        if self.hears_trades and self.strategy is not None:
            try:
                signal = self.strategy.on_trades(self.market, trades)
            except FAULTS as error:
                return self.desk.fail(error, self.market.symbol)
            if signal is not None:
                self._hear(signal)
        return None

    def on_bar(self, bars: Array | str) -> None:
        """Text says why there are no usable bars. Every bar gets a row in the journal, new signal or not."""
        assert self.strategy is not None
        try:
            signal = (
                Signal(0.0, reason=bars) if isinstance(bars, str) else self.strategy.on_bar(self.market, bars)
            )
        except FAULTS as error:
            return self.desk.fail(error, self.market.symbol)
        if signal is None and self._clock.now_ns >= self.state.expires_ns:
            return self._work()
        if signal is None or not self._hear(signal):
            repeated = _checked(signal) or self.state.signal
            self._journal(repeated, len(self.desk.account.rows), "")
        return None

    def on_gap(self) -> None:
        if self.strategy is not None:
            try:
                self.strategy.on_gap()
            except FAULTS as error:
                self.desk.fail(error, self.market.symbol)

    def on_fill(self, fill: Fill) -> None:
        self.state.wake_ns = 0
        self.desk.review_soon()
        if self.strategy is not None:
            try:
                self.strategy.on_fill(fill)
            except FAULTS as error:
                self.desk.fail(error, self.market.symbol)

    def on_order_ended(self, order: Order) -> None:
        state, now_ns = self.state, self._clock.now_ns
        state.wake_ns = 0
        if order.price is not None:
            self.desk.review_soon()
        self.manager.on_order_ended(order, now_ns)
        # An exit that fired, or was passed before it arrived, ends the trade until the signal changes.
        fired = order.trigger is None or order.reason.startswith("trigger_reached")
        if order.purpose in protection.PURPOSES and fired and order.side * self.manager.state.target < 0:
            self.manager.close(order.purpose, now_ns)
            state.resize_ns = NEVER

    def flatten(self, purpose: str, at_once: bool = True) -> None:
        """Forget the standing signal and close the position at market."""
        state = self.state
        state.signal, state.expires_ns, state.resize_ns, state.wake_ns = FLAT, NEVER, NEVER, 0
        self.manager.close(purpose, self._clock.now_ns)
        if at_once and self.market.tradable(self._clock.now_ns):
            self._work()

    def adopt_position(self) -> None:
        """Take the position as it is for the target, and hear the strategy's next signal as new."""
        held = Signal(math.copysign(LEAST_EXPOSURE, self.venue.position), reason="restated")
        self.state.signal = held if self.venue.position else FLAT
        self.state.expires_ns = self.state.resize_ns = NEVER
        self.venue.revalue()
        self.manager.state.target = self.venue.position
        if self.strategy is None:
            self.flatten("removed", at_once=False)

    def _count_and_refuse(self, cause: str, detail: str) -> None:
        if self.manager.state.last_refusal == cause:
            self.desk.account.count_refusal(cause)
        self.manager.refuse(Refusal(cause, detail))

    def _hear(self, given: Signal) -> bool:
        """Returns whether the signal was new, and so was acted on."""
        state = self.state
        last = state.signal
        if given is last and last.expires_after_s is None:
            return False
        try:
            unchanged = bool(
                given.exposure == last.exposure
                and given.stop_price == last.stop_price
                and given.take_profit_price == last.take_profit_price
                and given.trailing_distance == last.trailing_distance
                and (
                    self.desk.settings.sizing.method != "kelly"
                    or abs(given.confidence - last.confidence) < KELLY_STEP
                )
            )
            # A renewal is the common case, and needs no second check if its expiry is the one we know.
            signal = last if unchanged and given.expires_after_s == last.expires_after_s else _checked(given)
        except MALFORMED:
            signal = None
        if signal is None:
            self._count_and_refuse("invalid_signal", repr(given)[:200])
            return False
        state.signal = signal
        if signal.expires_after_s is None or not signal.exposure:
            state.expires_ns = NEVER
        else:
            state.expires_ns = self._clock.now_ns + int(signal.expires_after_s * SECOND)
            if state.expires_ns < state.wake_ns:
                state.wake_ns = state.expires_ns
        if not unchanged:
            self._act_on(signal, "signal")
        return not unchanged

    def _act_on(self, signal: Signal, purpose: str) -> None:
        place_in_journal = len(self.desk.account.rows)  # ahead of the orders that it causes
        self.manager.state.last_refusal = ""
        objection = self._size(purpose)
        self._work()
        self._journal(signal, place_in_journal, objection or self.manager.state.last_refusal)

    def _journal(self, signal: Signal, place: int, held_back_by: str) -> None:
        account, manager = self.desk.account, self.manager
        row = SignalRow(
            self._clock.now_ns,
            account.name,
            self.market.symbol,
            signal.exposure,
            signal.confidence,
            signal.reason,
            signal.stop_price,
            signal.take_profit_price,
            signal.trailing_distance,
            signal.expires_after_s,
            self.market.mid,
            self.state.gate_scale,
            manager.state.target,
            held_back_by,
            account.state.epoch,
        )
        account.rows.insert(place, row)

    def _work(self) -> None:
        state, now_ns = self.state, self._clock.now_ns
        if now_ns >= state.expires_ns:
            state.signal, state.expires_ns = EXPIRED, NEVER
            return self._act_on(EXPIRED, "expiry")
        if now_ns >= state.resize_ns:
            if 0 < state.gate_scale >= self._gate_verdict()[0] and state.gate_scale < 1:
                state.resize_ns = now_ns + RETRY_NS
            else:
                self._size("signal")
        state.wake_ns = min(self.manager.work(state.signal, now_ns), state.expires_ns, state.resize_ns)
        return None

    def _gate_verdict(self) -> tuple[float, str]:
        scale, reasons = 1.0, []
        for gate in self.gates:
            own_scale, reason = gate.verdict()
            if own_scale < 1:
                scale *= own_scale
                reasons.append(f"gate {gate.name}: {reason}")
        return scale, "; ".join(reasons)

    def _size(self, purpose: str) -> str:
        """Set the manager's target from the standing signal. Returns what the gates said against it."""
        state, manager, now_ns = self.state, self.manager, self._clock.now_ns
        state.gate_scale, state.resize_ns = 1.0, NEVER
        if not state.signal.exposure:
            manager.aim(ZERO, purpose, now_ns)
            return ""
        side = side_of(state.signal.exposure)
        held = max(side * self.venue.position, ZERO)
        state.gate_scale, objection = self._gate_verdict()
        qty = self._wanted_qty()
        if isinstance(qty, Refusal):
            manager.refuse(qty)
            qty, state.resize_ns = ZERO, now_ns + RETRY_NS  # what cannot be sized is not held
        elif objection:
            # A gate holds back new exposure only. What is already held may stay.
            manager.refuse(Refusal("gate", objection))
            qty = max(self.venue.instrument.round_qty(qty * exact(state.gate_scale)), min(qty, held))
            state.resize_ns = now_ns + RETRY_NS
        manager.aim(side * qty, purpose, now_ns)
        return objection

    def _wanted_qty(self) -> Decimal | Refusal:
        market, instrument, signal = self.market, self.venue.instrument, self.state.signal
        if not market.mid:
            return NO_BOOK
        notional = full_notional(self.desk.settings, signal, market, self.desk.broker)
        if isinstance(notional, Refusal):
            return notional
        mid = exact(market.mid)
        qty = instrument.round_qty(notional * exact(abs(signal.exposure)) / mid)
        return check_minimum(instrument, qty, mid) or qty
