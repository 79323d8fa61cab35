"""Bybit's rules on an order's price and size."""

from decimal import Decimal

from tickpaper.broker.orders import BUY, Order, Refusal
from tickpaper.instruments import Instrument
from tickpaper.market.market import Market
from tickpaper.units import DAY, MILLISECOND, ZERO, exact, iso_time, plain

MAX_ACTIVE_ORDERS = 500
MAX_CONDITIONAL_ORDERS = 10
# Bybit does not say how long before a delisting it refuses new positions. Its notices give about two days.
CLOSING_ONLY_NS = 2 * DAY


def band_edge(instrument: Instrument, side: int, mark: Decimal, index: Decimal, premium: Decimal) -> Decimal:
    """The highest price at which a buy may trade, or the lowest for a sell."""
    usual = mark * (1 + side * instrument.band_ratio)
    hard = mark * (1 + side * instrument.band_cap_ratio)
    if side == BUY:
        return instrument.floor_price(min(hard, max(index, usual + max(premium, ZERO))))
    return instrument.ceil_price(max(hard, min(index, usual + min(premium, ZERO))))


def limit_within_band(instrument: Instrument, market: Market, order: Order) -> Decimal:
    """A market order is a limit order at the band's edge, and a limit beyond the edge is moved to it."""
    mark = index = exact(market.mark)
    premium = ZERO
    ticker = market.ticker
    if ticker.mark_until_ns > market.time_ns:
        index = exact(ticker.index) or mark
        premium = exact(sum(ticker.premiums) / (len(ticker.premiums) or 1))
    edge = band_edge(instrument, order.side, mark, index, premium)
    if order.price is None:
        return edge
    return min(order.price, edge) if order.side == BUY else max(order.price, edge)


def check_terms(instrument: Instrument, order: Order, mid: float) -> Refusal | None:
    qty = order.qty
    if not instrument.trading:
        return Refusal("not_trading", f"{instrument.symbol} is not trading")
    for price in (order.price, order.trigger.price if order.trigger else None):
        if price is not None and (price <= 0 or price % instrument.tick_size):
            tick = plain(instrument.tick_size)
            return Refusal("tick_size", f"price {plain(price)} is not a positive multiple of {tick}")
    if qty <= 0 or qty % instrument.lot_size:
        lot = plain(instrument.lot_size)
        return Refusal("lot_size", f"quantity {plain(qty)} is not a positive multiple of {lot}")
    if order.reduce_only:
        return None  # what is held can always be closed: Bybit splits large orders and waives the minimums
    cap = instrument.max_market_qty if order.price is None else instrument.max_limit_qty
    if qty > cap:
        return Refusal("size_cap", f"quantity {plain(qty)} is above the cap of {plain(cap)}")
    return check_minimum(instrument, qty, order.price or exact(mid))


def check_opening(instrument: Instrument, now_ns: int) -> Refusal | None:
    if instrument.paused:
        return Refusal("not_trading", f"trading in {instrument.symbol} is paused")
    if 0 < (delisting_ns := instrument.delisting_ms * MILLISECOND) <= now_ns + CLOSING_ONLY_NS:
        return Refusal("delisting", f"{instrument.symbol} will be delisted at {iso_time(delisting_ns)}")
    return None


def check_minimum(instrument: Instrument, qty: Decimal, price: Decimal) -> Refusal | None:
    if qty >= instrument.min_qty and qty * price >= instrument.min_notional:
        return None
    least = f"{plain(instrument.min_qty)} and {plain(instrument.min_notional)} USDT"
    return Refusal("below_minimum", f"quantity {plain(qty)} is under the contract's minimum of {least}")
