"""Bybit's cross margin for USDT perpetuals. Quantities and costs are signed: negative is short."""

from decimal import Decimal

from tickpaper.instruments import Instrument


def closing_fee_reserve(cost: Decimal, leverage: Decimal, taker_rate: Decimal) -> Decimal:
    """The fee for closing at the bankruptcy price, which is below a long's entry and above a short's."""
    return (abs(cost) - cost / leverage) * taker_rate


def order_cost(cost: Decimal, leverage: Decimal, taker_rate: Decimal) -> Decimal:
    """What an opening order reserves. Even a maker order reserves the taker fee."""
    return abs(cost) / leverage + abs(cost) * taker_rate + closing_fee_reserve(cost, leverage, taker_rate)


def maintenance_margin(instrument: Instrument, value: Decimal) -> Decimal:
    """For positions and orders worth `value` at the mark, before the closing fee."""
    tier = instrument.tier(value)
    return value * tier.maintenance_rate - tier.maintenance_deduction
