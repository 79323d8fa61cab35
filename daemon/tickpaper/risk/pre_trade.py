"""The one check that every order of a strategy passes. It never blocks reducing a position."""

from decimal import Decimal

from msgspec import Struct, field

from tickpaper.account.margin import order_cost
from tickpaper.broker.lifecycle import SymbolOrders
from tickpaper.broker.orders import BUY, NO_BOOK, Order, Refusal
from tickpaper.broker.rules import check_minimum, check_opening, check_terms
from tickpaper.risk.monitor import RiskMonitor
from tickpaper.units import MINUTE, ZERO, exact, plain

# A larger position will not fit later either, unlike one that waits for depth or a tighter spread.
CAPACITY_CAUSES = frozenset({"position_limit", "gross_leverage", "margin", "risk_tier"})
PRICE_ALLOWANCE = Decimal("1.005")  # the exchange checks margin later, at another price


class CheckState(Struct):
    sent_ns: list[int] = field(default_factory=list)  # of the last minute's orders, apart from exits
    last_refusal: str = ""


class Clearance(Struct, frozen=True, gc=False):
    """How much of an order was not sent, and why. What only exceeds one order's size has no refusal."""

    withheld: Decimal = ZERO
    refusal: Refusal | None = None


class PreTradeCheck:
    """Stands between a strategy and its orders in one symbol. It owns the order rate and last refusal."""

    def __init__(self, orders: SymbolOrders, monitor: RiskMonitor, state: CheckState) -> None:
        self.state = state
        self._orders = orders
        self._monitor = monitor
        self._holding = orders.holding
        self._clock = orders.holding.account.clock

    def submit(self, order: Order) -> Clearance:
        """Send the part that reduces the position, and as much of the rest as the limits allow."""
        # A quote stays an ordinary order, so it must count on the orders that are being cancelled too.
        is_quote = order.owner == "quotes"
        closing = order.qty if order.reduce_only else min(order.qty, self.reducible(order.side, is_quote))
        wanted = order.qty - closing
        opening, refusal = self._allowed_opening(order, wanted, closing) if wanted else (ZERO, None)
        if refusal:
            self.refuse(refusal)
        if closing or opening:
            order.qty = closing + opening
            order.reduce_only |= not opening and not (is_quote and self._could_open(order))
            self._orders.submit(order)
            if not order.trigger:
                self._note_sent()
        return Clearance(wanted - opening, refusal)

    def account_refusal(self) -> Refusal | None:
        return self._monitor.refusal()

    def reducible(self, side: int, despite_cancels: bool = False) -> Decimal:
        """How much an order on this side would close, behind the orders that are sure to come before it."""
        position = self._holding.position
        for order in self._orders.by_id.values():
            is_ahead = order.price is None or (
                order.side == side and (despite_cancels or not order.cancelling)
            )
            if is_ahead and not order.trigger:
                position += order.side * (order.qty - order.filled)
        return max(-side * position, ZERO)

    def may_rest(self, order: Order) -> bool:
        """Whether a resting order may stay or move. One that adds exposure goes when the account stops."""
        refusal = None if order.reduce_only else self._monitor.refusal()
        if refusal:
            self.refuse(refusal)
        return refusal is None

    def refuse(self, refusal: Refusal) -> None:
        """A refusal that persists is journalled once, not on every retry."""
        if refusal.cause != self.state.last_refusal:
            self.state.last_refusal = refusal.cause
            self._holding.account.refuse(self._holding.market.symbol, refusal.cause, refusal.detail)

    def refuse_and_count(self, refusal: Refusal) -> None:
        """As `refuse`, but each repeat still counts."""
        if refusal.cause == self.state.last_refusal:
            self._holding.account.count_refusal(refusal.cause)
        self.refuse(refusal)

    def forget_refusal(self) -> None:
        self.state.last_refusal = ""

    def touch(self, side: int) -> Decimal:
        """The best price on this side."""
        bid, ask = self._orders.fills.quotes()
        return self._holding.instrument.round_price(exact(bid if side == BUY else ask), side)

    def _could_open(self, order: Order) -> bool:
        """Whether the exchange would take it as an ordinary order, with the minimums that apply to one."""
        return check_terms(self._holding.instrument, order, self._holding.market.mid) is None

    def _note_sent(self) -> None:
        sent_ns, now_ns = self.state.sent_ns, self._clock.now_ns
        sent_ns.append(now_ns)
        while now_ns - sent_ns[0] > MINUTE:
            del sent_ns[0]

    def _allowed_opening(
        self, order: Order, wanted: Decimal, closing: Decimal
    ) -> tuple[Decimal, Refusal | None]:
        if refusal := self._monitor.refusal() or self._market_refusal():
            return ZERO, refusal
        instrument = self._holding.instrument
        allowed, refusal = self._within_limits(order.side, wanted, closing)
        largest = instrument.max_market_qty if order.price is None else instrument.max_limit_qty
        if closing + allowed > largest:
            allowed, refusal = max(instrument.round_qty(largest - closing), ZERO), None
        if too_small := check_minimum(instrument, closing + allowed, order.price or self.touch(order.side)):
            return ZERO, refusal or too_small
        return allowed, refusal

    def _market_refusal(self) -> Refusal | None:
        """Why this is no moment to add exposure."""
        market, limits, now_ns = self._holding.market, self._monitor.limits, self._clock.now_ns
        if refusal := check_opening(self._holding.instrument, now_ns):
            return refusal
        if not market.tradable(now_ns):
            return NO_BOOK
        spread_bps = (market.ask - market.bid) / market.mid * 10_000
        if spread_bps > limits.max_spread_bps:
            return Refusal("spread", f"the spread is {spread_bps:.1f} bps, over {limits.max_spread_bps:g}")
        most, sent_ns = limits.max_orders_per_minute, self.state.sent_ns
        if len(sent_ns) >= most and now_ns - sent_ns[-most] < MINUTE:
            return Refusal("order_rate", f"{most} orders were sent in the last minute")
        return None

    def _within_limits(self, side: int, wanted: Decimal, closing: Decimal) -> tuple[Decimal, Refusal | None]:
        """How much of `wanted` one order may open, besides the `closing` quantity that it reduces."""
        holding, limits, margin = self._holding, self._monitor.limits, self._monitor.margin
        mark, leverage, tier_cap = exact(holding.market.mark), holding.leverage, holding.largest_value
        total, own = margin.total(), margin.value(holding)
        equity = holding.account.state.balance + total.unrealised_pnl
        # Working orders count as filled when they add, and as not filled when they would make room.
        working = holding.working_qty[side]
        for order in self._orders.by_id.values():
            if order.reduce_only and order.side == side and not order.trigger:
                working += order.remaining
        held = max(side * holding.position + working + closing, ZERO)

        position_cap = equity * exact(limits.max_position_leverage)
        if limits.max_position_usdt is not None:
            position_cap = min(position_cap, exact(limits.max_position_usdt))
        elsewhere = total.committed - own.committed
        free_margin = equity - total.initial_margin + (own.gross / leverage if closing else ZERO)
        margin_each = order_cost(-mark, leverage, holding.fee_rates["taker"]) * PRICE_ALLOWANCE
        rooms = {
            "position_limit": position_cap / mark - held,
            "gross_leverage": (equity * exact(limits.max_gross_leverage) - elsewhere) / mark - held,
            "margin": free_margin / margin_each - holding.working_qty[side],
            "risk_tier": wanted if tier_cap is None else tier_cap / mark / PRICE_ALLOWANCE - held,
            "depth_share": exact(holding.market.depth(side) * limits.max_depth_share_pct / 100) - closing,
        }
        if min(rooms.values()) >= wanted:
            return wanted, None
        cause = min(rooms, key=rooms.__getitem__)
        allowed = holding.instrument.round_qty(max(rooms[cause], ZERO))
        return allowed, Refusal(cause, f"{plain(allowed)} of {plain(wanted)} fits within the limit")
