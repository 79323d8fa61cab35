"""When a stop, take-profit or trailing stop fires."""

from decimal import Decimal

from tickpaper.broker.orders import Trigger
from tickpaper.instruments import Instrument


def follow(trigger: Trigger, price: Decimal, instrument: Instrument) -> None:
    """Pull a trailing stop along behind a price that moved away from it."""
    if trigger.trail is None:
        return
    if trigger.rises:
        trigger.price = min(trigger.price, instrument.floor_price(price + trigger.trail))
    else:
        trigger.price = max(trigger.price, instrument.ceil_price(price - trigger.trail))


def pulled_beyond(trigger: Trigger, instrument: Instrument) -> Decimal:
    """The price up to which `follow` leaves a trailing stop where it is."""
    assert trigger.trail is not None
    if trigger.rises:
        return instrument.ceil_price(trigger.price) - trigger.trail
    return instrument.floor_price(trigger.price) + trigger.trail


def reached(trigger: Trigger, price: Decimal) -> bool:
    return price >= trigger.price if trigger.rises else price <= trigger.price
