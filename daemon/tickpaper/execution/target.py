"""Works one position toward its target."""

from decimal import Decimal

from msgspec import Struct

from tickpaper.broker.lifecycle import SymbolOrders
from tickpaper.broker.orders import Order, side_of
from tickpaper.risk.pre_trade import CAPACITY_CAUSES, Clearance, PreTradeCheck
from tickpaper.settings import Execution
from tickpaper.units import NEVER, SECOND, ZERO, exact, nanoseconds

RETRY_NS = SECOND


class TargetState(Struct):
    qty: Decimal = ZERO
    purpose: str = "signal"
    set_ns: int = 0
    closing: str | None = None  # why the position must go, whatever the strategy wants
    close_first: bool = False  # a flip was rejected, so the closing half goes alone
    retry_ns: int = 0
    repriced_ns: int = 0
    sent_ns: int | None = None
    growth_held: bool = False  # while a portfolio's reductions make room


class TargetManager:
    """Owns the target position, and the market or resting order that leads to it."""

    def __init__(
        self, orders: SymbolOrders, check: PreTradeCheck, style: Execution, state: TargetState
    ) -> None:
        self.state = state
        self._style = style
        self._orders = orders
        self._check = check
        self._clock = orders.holding.account.clock

    def configure(self, style: Execution) -> None:
        self._style = style

    def aim(self, qty: Decimal, purpose: str, exactly: bool = False) -> None:
        state = self.state
        dead_band = ZERO if exactly else abs(state.qty) * exact(self._style.dead_band_pct) / 100
        if qty != state.qty and abs(qty - state.qty) >= dead_band:
            state.qty, state.purpose, state.set_ns, state.retry_ns = qty, purpose, self._clock.now_ns, 0

    def close(self, purpose: str) -> None:
        """Get flat at market before anything else is done."""
        self.aim(ZERO, purpose)
        self.state.closing, self.state.retry_ns = purpose, 0

    def adopt(self, qty: Decimal) -> None:
        """Take this for the target as it is, with no dead band and nothing left to close."""
        self.state.qty, self.state.closing, self.state.retry_ns = qty, None, 0

    def withdraw(self) -> None:
        """Leave the position as it is, or as a market order on its way will make it."""
        self.adopt(ZERO)
        self.state.purpose = "signal"
        for order in self.own_orders():
            if order.price is not None:
                self._orders.cancel(order)

    def hold_growth(self, held: bool) -> None:
        if self.state.growth_held and not held:
            self.skip_min_interval()  # it has waited already
        self.state.growth_held = held

    def skip_min_interval(self) -> None:
        self.state.sent_ns = None

    def on_order_ended(self, order: Order) -> None:
        rejected = order.status == "rejected"
        if rejected and not order.reduce_only:
            self.state.close_first = True
        if rejected or (order.remaining and order.price is None and not order.trigger):
            self.state.retry_ns = self._clock.now_ns + RETRY_NS

    def own_orders(self) -> list[Order]:
        return [order for order in self._orders.by_id.values() if order.owner == "target"]

    def work(self) -> int:
        """Send what the target calls for. Returns when to look again if no order ends before then."""
        state, style, now_ns = self.state, self._style, self._clock.now_ns
        working, position = self.own_orders(), self._orders.holding.position
        if state.closing and not working and not position:
            state.closing = None
        target = ZERO if state.closing else state.qty
        deadline_ns = NEVER if style.timeout_s is None else state.set_ns + nanoseconds(style.timeout_s)
        passive = style.style == "post_only" and not state.closing and now_ns < deadline_ns

        change = target - position
        for order in working:
            change -= order.side * order.remaining
        for order in working:
            # One limit order at a time: its replacement waits until we know how much of it filled.
            if order.price is not None:
                if passive and self._still_fits(order, change) and self._check.may_rest(order):
                    return min(self._follow_touch(order), deadline_ns)
                self._orders.cancel(order)
                return NEVER
        if not change:
            return NEVER
        if now_ns < state.retry_ns:
            return state.retry_ns
        return min(self._send(change, passive), deadline_ns if passive else NEVER)

    def _still_fits(self, order: Order, change: Decimal) -> bool:
        """A resting order that a limit cut short keeps its place; one for another target does not."""
        state, shortfall = self.state, order.side * change
        if order.cancelling or shortfall < 0:
            return False
        same_target = state.sent_ns is not None and state.sent_ns >= state.set_ns
        return same_target or shortfall < self._orders.holding.instrument.lot_size

    def _follow_touch(self, order: Order) -> int:
        state, now_ns, every_ns = self.state, self._clock.now_ns, nanoseconds(self._style.reprice_every_s)
        if now_ns >= state.repriced_ns + every_ns:
            state.repriced_ns, touch = now_ns, self._check.touch(order.side)
            settled = order.status == "open" and not any(
                each.order_id == order.id for each in self._orders.state.in_flight
            )
            if settled and order.price is not None and order.side * (touch - order.price) > 0:
                self._orders.amend(order, price=touch)
        return state.repriced_ns + every_ns

    def _send(self, change: Decimal, passive: bool) -> int:
        state, side, now_ns = self.state, side_of(change), self._clock.now_ns
        qty, wake_ns = abs(change), NEVER
        closing = min(qty, self._check.reducible(side))
        if qty > closing and (ready_ns := self._opening_waits_until(bool(closing))) is not None:
            qty, wake_ns = closing, ready_ns
        if not qty:
            return wake_ns
        order = Order(side, qty, purpose=state.closing or state.purpose)
        if passive:
            order.price, order.time_in_force = self._check.touch(side), "PostOnly"
        clearance = self._check.submit(order)
        if clearance.withheld:
            wake_ns = self._heed(clearance, side)
        if clearance.withheld < qty:
            state.close_first, state.sent_ns = False, now_ns
            if passive:
                state.repriced_ns = now_ns
                wake_ns = now_ns + nanoseconds(self._style.reprice_every_s)
        return wake_ns

    def _opening_waits_until(self, is_flip: bool) -> int | None:
        state, now_ns = self.state, self._clock.now_ns
        if state.growth_held:
            return NEVER
        if state.sent_ns is not None:
            ready_ns = state.sent_ns + nanoseconds(self._style.min_interval_s)
            if now_ns < ready_ns:
                return ready_ns
        return now_ns if is_flip and state.close_first else None

    def _heed(self, clearance: Clearance, side: int) -> int:
        """Give up what will never fit, or else try for it again. Returns when."""
        state, cause = self.state, clearance.refusal.cause if clearance.refusal else None
        reachable = state.qty - side * clearance.withheld
        if cause == "below_minimum" or (cause in CAPACITY_CAUSES and reachable):
            state.qty = reachable
            return NEVER
        state.retry_ns = self._clock.now_ns + RETRY_NS
        return state.retry_ns
