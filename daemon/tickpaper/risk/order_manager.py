"""Works one position toward its target."""

from collections.abc import Callable
from decimal import Decimal

from msgspec import Struct, field

from tickpaper.broker.broker import Broker
from tickpaper.broker.orders import BUY, Order, Refusal, side_of
from tickpaper.broker.rules import check_minimum
from tickpaper.broker.venue import Venue
from tickpaper.plugins.api import Signal
from tickpaper.risk.limits import CAPACITY_CAUSES, allowed_qty, market_refusal
from tickpaper.risk.protection import exits_to_change
from tickpaper.settings import StrategySettings
from tickpaper.units import MINUTE, NEVER, SECOND, ZERO, exact, nanoseconds

RETRY_NS = SECOND


class ManagerState(Struct):
    target: Decimal = ZERO
    purpose: str = "signal"
    target_ns: int = 0
    closing: str | None = None  # why the position must go, whatever the strategy wants
    close_first: bool = False  # a flip was rejected, so the closing half goes alone
    retry_ns: int = 0
    repriced_ns: int = 0
    exits_moved_ns: int = 0
    exit_retry_ns: int = 0
    sent_ns: list[int] = field(default_factory=list)
    last_refusal: str = ""


class OrderManager:
    def __init__(
        self,
        broker: Broker,
        venue: Venue,
        settings: StrategySettings,
        state: ManagerState,
        account_refusal: Callable[[], Refusal | None],
    ) -> None:
        self.settings = settings
        self.state = state
        self._broker = broker
        self._venue = venue
        self._account_refusal = account_refusal

    def aim(self, target: Decimal, purpose: str, now_ns: int) -> None:
        state = self.state
        dead_band = abs(state.target) * exact(self.settings.execution.dead_band_pct) / 100
        if target != state.target and abs(target - state.target) >= dead_band:
            state.target, state.purpose, state.target_ns, state.retry_ns = target, purpose, now_ns, 0

    def close(self, purpose: str, now_ns: int) -> None:
        """Get flat at market before anything else is done."""
        self.aim(ZERO, purpose, now_ns)
        self.state.closing, self.state.retry_ns = purpose, 0

    def refuse(self, refusal: Refusal) -> None:
        """A refusal that persists is journalled once, not on every retry."""
        if refusal.cause != self.state.last_refusal:
            self.state.last_refusal = refusal.cause
            self._broker.account.refuse(self._venue.market.symbol, refusal.cause, refusal.detail)

    def on_order_ended(self, order: Order, now_ns: int) -> None:
        if order.status == "rejected" and order.trigger:
            self.state.exit_retry_ns = now_ns + RETRY_NS
        elif order.status == "rejected" and not order.reduce_only:
            self.state.close_first = True
        if order.status == "rejected" or (order.remaining and order.price is None and not order.trigger):
            self.state.retry_ns = now_ns + RETRY_NS

    def work(self, signal: Signal, now_ns: int) -> int:
        """Send what the target calls for. Returns when to look again if no order ends before then."""
        state, venue = self.state, self._venue
        working = [order for order in venue.orders.values() if not order.trigger]
        if state.closing and not working and not venue.position:
            state.closing = None
        wake_ns = self._trade_toward(ZERO if state.closing else state.target, working, now_ns)

        if state.target and not state.closing:
            side = side_of(state.target)
            exposed = side * venue.position > 0 or any(
                order.side == side and not order.reduce_only for order in venue.orders.values()
            )
            if exposed and (venue.conditional or _has_exits(signal) or len(venue.orders) > 1):
                wake_ns = min(wake_ns, self._protect(signal, now_ns))
        elif not venue.position and not working:
            for order in venue.orders.values():
                venue.cancel(order)
        return wake_ns

    def _protect(self, signal: Signal, now_ns: int) -> int:
        """A missing exit is sent at once. One that only moves, or was just rejected, waits its turn."""
        state = self.state
        missing, outdated = exits_to_change(self._venue, signal, state.target)
        moves_only = missing.keys() <= {order.purpose for order in outdated}
        ready_ns = max(state.exit_retry_ns, state.exits_moved_ns + RETRY_NS if moves_only else 0)
        if missing and now_ns < ready_ns:
            return ready_ns
        for order in missing.values():
            self._venue.submit(order)
            state.exits_moved_ns = now_ns if moves_only else state.exits_moved_ns
        for order in outdated:  # after their replacements, so that the position is never left bare
            self._venue.cancel(order)
        return NEVER

    def _trade_toward(self, target: Decimal, working: list[Order], now_ns: int) -> int:
        state, execution = self.state, self.settings.execution
        deadline_ns = NEVER
        if execution.timeout_s is not None:
            deadline_ns = state.target_ns + nanoseconds(execution.timeout_s)
        passive = execution.style == "post_only" and not state.closing and now_ns < deadline_ns

        expected = self._venue.position + sum(order.side * order.remaining for order in working)
        for order in working:
            # One limit order at a time: its replacement waits until we know how much of it filled.
            if order.price is not None:
                if passive and not order.cancelling and 0 <= order.side * (target - expected) < self._slack():
                    return min(self._tend(order, now_ns), deadline_ns)
                self._venue.cancel(order)
                return NEVER
        if expected == target:
            return NEVER
        if now_ns < state.retry_ns:
            return state.retry_ns
        return min(
            self._send(target - expected, expected, passive, now_ns), deadline_ns if passive else NEVER
        )

    def _slack(self) -> Decimal:
        """A resting order that a limit cut short keeps its place; one for a smaller target does not."""
        unchanged = self.state.sent_ns and self.state.sent_ns[-1] >= self.state.target_ns
        return Decimal("Infinity") if unchanged else self._venue.instrument.lot_size

    def _tend(self, order: Order, now_ns: int) -> int:
        """Keep a resting order at the touch, or withdraw it if the account may no longer open."""
        state, every_ns = self.state, nanoseconds(self.settings.execution.reprice_every_s)
        if not order.reduce_only and (refusal := self._account_refusal()):
            self.refuse(refusal)
            self._venue.cancel(order)
            return NEVER
        if now_ns >= state.repriced_ns + every_ns:
            state.repriced_ns, touch = now_ns, self._touch(order.side)
            settled = order.status == "open" and not self._venue.state.in_flight
            if settled and order.price is not None and order.side * (touch - order.price) > 0:
                self._venue.amend(order, price=touch)
        return state.repriced_ns + every_ns

    def _touch(self, side: int) -> Decimal:
        return self._venue.instrument.round_price(exact(self._venue.quotes()[side != BUY]), side)

    def _send(self, change: Decimal, expected: Decimal, passive: bool, now_ns: int) -> int:
        state, side = self.state, side_of(change)
        closing = min(abs(change), max(-side * expected, ZERO))
        opening, wake_ns = abs(change) - closing, NEVER
        if opening:
            opening, wake_ns = self._allowed_opening(side, opening, closing, passive, now_ns)
        if closing or opening:
            order = Order(
                side, closing + opening, reduce_only=not opening, purpose=state.closing or state.purpose
            )
            if passive:
                order.price, order.time_in_force = self._touch(side), "PostOnly"
                state.repriced_ns = now_ns
                wake_ns = now_ns + nanoseconds(self.settings.execution.reprice_every_s)
            self._venue.submit(order)
            state.close_first = False
            state.sent_ns.append(now_ns)
            while now_ns - state.sent_ns[0] > max(
                MINUTE, nanoseconds(self.settings.execution.min_interval_s)
            ):
                del state.sent_ns[0]
        return wake_ns

    def _allowed_opening(
        self, side: int, wanted: Decimal, closing: Decimal, passive: bool, now_ns: int
    ) -> tuple[Decimal, int]:
        """How much of `wanted` to open now, and when to try for the rest."""
        state, venue, limits = self.state, self._venue, self.settings.limits
        instrument = venue.instrument
        if state.sent_ns:
            ready_ns = state.sent_ns[-1] + nanoseconds(self.settings.execution.min_interval_s)
            if now_ns < ready_ns:
                return ZERO, ready_ns
        # An exit could close the position before a flip arrived, and the flip would then open twice as much.
        if closing and (state.close_first or any(order.trigger for order in venue.orders.values())):
            return ZERO, now_ns
        allowed = ZERO
        refusal = self._account_refusal() or market_refusal(limits, venue, state.sent_ns, now_ns)
        if refusal is None:
            cap = (instrument.max_limit_qty if passive else instrument.max_market_qty) - closing
            allowed, refusal = allowed_qty(limits, self._broker, venue, side, wanted, closing)
            if allowed > cap:
                allowed, refusal = max(instrument.round_qty(cap), ZERO), None
            if too_small := check_minimum(instrument, closing + allowed, self._touch(side)):
                allowed, refusal = ZERO, refusal or too_small
        if allowed == wanted:
            return allowed, NEVER
        if refusal:
            self.refuse(refusal)
            reachable = state.target - side * (wanted - allowed)
            if refusal.cause == "below_minimum" or (refusal.cause in CAPACITY_CAUSES and reachable):
                state.target = reachable
                return allowed, NEVER
        state.retry_ns = now_ns + RETRY_NS
        return allowed, state.retry_ns


def _has_exits(signal: Signal) -> bool:
    return (signal.stop_price or signal.take_profit_price or signal.trailing_distance) is not None
