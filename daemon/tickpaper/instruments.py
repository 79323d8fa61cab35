"""A contract's trading rules."""

import re
from decimal import Decimal
from functools import cache

from tickpaper.records import Record
from tickpaper.units import ZERO

_SYMBOL = re.compile(r"(10{2,})?(.+?)(10{2,})?(?:USD[TC]?|USTD|PERP)?")


def coin_and_multiple(symbol: str) -> tuple[str, int]:
    """PEPE and 1000 from 1000PEPEUSDT, whose price is that of 1000 coins."""
    parts = _SYMBOL.fullmatch(symbol.upper())
    return (parts[2], int(parts[1] or parts[3] or 1)) if parts else (symbol, 1)


class RiskTier(Record, frozen=True):
    max_value: Decimal
    maintenance_rate: Decimal
    maintenance_deduction: Decimal
    max_leverage: Decimal


@cache
def _only_tier(max_leverage: Decimal) -> RiskTier:
    return RiskTier(Decimal("Infinity"), 1 / max_leverage / 2, ZERO, max_leverage)


class Instrument(Record, frozen=True):
    symbol: str
    tick_size: Decimal
    lot_size: Decimal
    min_qty: Decimal
    min_notional: Decimal
    max_limit_qty: Decimal
    max_market_qty: Decimal
    max_leverage: Decimal
    # How far from the mark an order may trade: the usual bound and the hard one.
    band_ratio: Decimal
    band_cap_ratio: Decimal
    maker_fee_rate: Decimal
    taker_fee_rate: Decimal
    trading: bool = True  # False once it is delisted
    tiers: tuple[RiskTier, ...] = ()
    paused: bool = False  # listed, but not open for now
    delisting_ms: int = 0  # if one has been announced
    can_split: bool = False
    funding_interval_min: int = 480
    funding_cap: Decimal | None = None
    may_be_gone: bool = (
        False  # in a replay: it is not listed today, so candles that end early are its delisting
    )

    def round_qty(self, qty: Decimal) -> Decimal:
        """Round toward zero, so that rounding never adds risk."""
        return qty // self.lot_size * self.lot_size

    def floor_price(self, price: Decimal) -> Decimal:
        return price // self.tick_size * self.tick_size

    def ceil_price(self, price: Decimal) -> Decimal:
        floor = self.floor_price(price)
        return floor if floor >= price else floor + self.tick_size

    def round_price(self, price: Decimal, side: int) -> Decimal:
        """Round to the tick in the order's favour: buys down and sells up."""
        return self.floor_price(price) if side > 0 else self.ceil_price(price)

    def tier(self, value: Decimal) -> RiskTier:
        """The risk tier of a position worth `value`."""
        for tier in self.tiers:
            if value <= tier.max_value:
                return tier
        return self.tiers[-1] if self.tiers else _only_tier(self.max_leverage)
