"""The orders that a signal's stop, take-profit and trailing stop call for."""

from decimal import Decimal

from tickpaper.broker.orders import Order, Trigger, side_of
from tickpaper.broker.venue import Venue
from tickpaper.plugins.api import Signal
from tickpaper.units import exact

PURPOSES = frozenset({"stop", "take_profit", "trailing_stop"})


def _wanted_triggers(signal: Signal, long: bool, venue: Venue) -> dict[str, Trigger]:
    instrument = venue.instrument
    # Each is rounded toward the present price, so that rounding never raises risk.
    below = instrument.ceil_price

    def above(price: Decimal) -> Decimal:
        return max(instrument.floor_price(price), instrument.tick_size)

    losing, winning = (below, above) if long else (above, below)
    wanted = {}
    if signal.stop_price is not None:
        wanted["stop"] = Trigger(losing(exact(signal.stop_price)), not long, closes_position=True)
    if signal.take_profit_price is not None:
        wanted["take_profit"] = Trigger(winning(exact(signal.take_profit_price)), long, closes_position=True)
    if signal.trailing_distance is not None:
        trail = max(instrument.floor_price(exact(signal.trailing_distance)), instrument.tick_size)
        last = exact(venue.market.last_price)
        start = max(losing(last - trail if long else last + trail), instrument.tick_size)
        wanted["trailing_stop"] = Trigger(start, not long, trail=trail, closes_position=True)
    return wanted


def exits_to_change(venue: Venue, signal: Signal, target: Decimal) -> tuple[dict[str, Order], list[Order]]:
    """The orders to send, by purpose, and the orders that they replace or that are no longer wanted."""
    wanted = _wanted_triggers(signal, target > 0, venue)
    outdated = []
    for order in venue.orders.values():
        # The other side's orders guard the old position until the flip fills, which cancels them.
        if order.trigger is None or order.cancelling or order.side * venue.position < 0 < order.side * target:
            continue
        match = wanted.get(order.purpose) if order.side * target < 0 else None
        if match and (match.trail == order.trigger.trail if match.trail else match == order.trigger):
            del wanted[order.purpose]
        else:
            outdated.append(order)
    side, qty = side_of(-target), abs(target)
    missing = {
        name: Order(side, qty, reduce_only=True, trigger=each, purpose=name) for name, each in wanted.items()
    }
    return missing, outdated
