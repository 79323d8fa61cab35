"""How much new exposure the limits allow. Nothing here is ever asked about reducing a position."""

from decimal import Decimal

from tickpaper.account.margin import order_cost
from tickpaper.broker.broker import Broker
from tickpaper.broker.orders import Refusal
from tickpaper.broker.venue import NO_BOOK, Venue
from tickpaper.settings import Limits
from tickpaper.units import MINUTE, ZERO, exact, plain

# A larger position will not fit later either, unlike one that waits for depth or a tighter spread.
CAPACITY_CAUSES = frozenset({"position_limit", "gross_leverage", "margin", "risk_tier"})
PRICE_ALLOWANCE = Decimal("1.005")  # the exchange checks margin later, at another price


def market_refusal(limits: Limits, venue: Venue, sent_ns: list[int], now_ns: int) -> Refusal | None:
    """Why this is no moment to add exposure. `sent_ns` holds the times of the latest orders."""
    market = venue.market
    if not market.tradable(now_ns):
        return NO_BOOK
    spread_bps = (market.ask - market.bid) / market.mid * 10_000
    if spread_bps > limits.max_spread_bps:
        return Refusal("spread", f"the spread is {spread_bps:.1f} bps, over {limits.max_spread_bps:g}")
    most = limits.max_orders_per_minute
    if len(sent_ns) >= most and now_ns - sent_ns[-most] < MINUTE:
        return Refusal("order_rate", f"{most} orders were sent in the last minute")
    return None


def allowed_qty(
    limits: Limits, broker: Broker, venue: Venue, side: int, wanted: Decimal, closing: Decimal
) -> tuple[Decimal, Refusal | None]:
    """How much of `wanted` one order may open, besides the `closing` quantity that it reduces."""
    market = venue.market
    mark = exact(market.mark)
    total = broker.valuation()
    equity = broker.account.state.balance + total.unrealised_pnl
    # Working orders count as filled when they add, and as not filled when they would make room.
    working = venue.working.qty[side] + sum(
        order.remaining
        for order in venue.orders.values()
        if order.reduce_only and order.side == side and not order.trigger
    )
    held = max(side * venue.position + working + closing, ZERO)

    position_cap = equity * exact(limits.max_position_leverage)
    if limits.max_position_usdt is not None:
        position_cap = min(position_cap, exact(limits.max_position_usdt))
    own, leverage = broker.value(venue), venue.leverage
    elsewhere = total.committed - own.committed
    free_margin = equity - total.initial_margin + (own.gross / leverage if closing else ZERO)
    margin_each = order_cost(-mark, leverage, venue.fee_rates["taker"]) * PRICE_ALLOWANCE
    tiers = venue.instrument.tiers
    tier_cap = max((tier.max_value for tier in tiers if tier.max_leverage >= leverage), default=ZERO)
    rooms = {
        "position_limit": position_cap / mark - held,
        "gross_leverage": (equity * exact(limits.max_gross_leverage) - elsewhere) / mark - held,
        "margin": free_margin / margin_each - venue.working.qty[side],
        "risk_tier": tier_cap / mark / PRICE_ALLOWANCE - held if tiers else wanted,
        "depth_share": exact(market.depth(side) * limits.max_depth_share_pct / 100) - closing,
    }
    cause = min(rooms, key=rooms.__getitem__)
    if rooms[cause] >= wanted:
        return wanted, None
    allowed = venue.instrument.round_qty(max(rooms[cause], ZERO))
    return allowed, Refusal(cause, f"{plain(allowed)} of {plain(wanted)} fits within the limit")
