"""Bybit's contract listings and risk tiers, as instruments."""

from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field, structs

from tickpaper.bybit.frames import Milliseconds
from tickpaper.errors import InputError
from tickpaper.input_limits import CONTRACTS, read_document
from tickpaper.instruments import Instrument, RiskTier, coin_and_multiple
from tickpaper.units import ZERO

# Maker and taker rates of an account without VIP status.
STANDARD_FEES = (Decimal("0.0002"), Decimal("0.00055"))
INNOVATION_FEES = (Decimal("0.0004"), Decimal("0.0011"))
PRE_MARKET_FEES = (Decimal("0.0004"), Decimal("0.001"))
TRADFI_FEES = (Decimal(0), Decimal("0.000275"))  # Bybit documents the group; the rates are second-hand
FEES_BY_TYPE = {
    "": STANDARD_FEES,
    "innovation": INNOVATION_FEES,
    "stock": TRADFI_FEES,
    "ETF": TRADFI_FEES,  # once listed as stocks
    "commodity": TRADFI_FEES,
    "forex": STANDARD_FEES,  # no source gives its rates, so it gets the dearer ones
}
SPLITTING_TYPES = ("stock", "ETF")
STATUSES = ("Trading", "PreLaunch", "Closed", "Delivering", "PendingOpen")
CONTRACT_TYPES = ("LinearPerpetual", "LinearFutures")


class _PriceFilter(Struct, rename="camel"):
    tick_size: Decimal


class _LotFilter(Struct, rename="camel"):
    qty_step: Decimal
    min_order_qty: Decimal
    max_order_qty: Decimal
    max_mkt_order_qty: Decimal | None = None
    min_notional_value: Decimal = Decimal(5)


class _LeverageFilter(Struct, rename="camel"):
    max_leverage: Decimal


class _RiskParameters(Struct, rename="camel"):
    """Replies from before 2025 lack these."""

    price_limit_ratio_x: Decimal = Decimal("0.05")
    price_limit_ratio_y: Decimal = Decimal("0.1")


class _PreListing(Struct, rename="camel"):
    cur_auction_phase: str = ""


class _Contract(Struct, rename="camel"):
    symbol: str
    status: str
    price_filter: _PriceFilter
    lot_size_filter: _LotFilter
    leverage_filter: _LeverageFilter
    risk_parameters: _RiskParameters = field(default_factory=_RiskParameters)
    symbol_type: str = ""
    is_pre_listing: bool = False
    pre_listing_info: _PreListing | None = None
    delivery_time: int | str = 0
    funding_interval: int = 480
    upper_funding_rate: str = ""


class _Tier(Struct, rename="camel"):
    symbol: str
    risk_limit_value: Decimal
    maintenance_margin: Decimal
    initial_margin: Decimal
    max_leverage: Decimal
    mm_deduction: str = ""


class _Result(Struct):
    list: list[dict[str, Any]]


class _Reply(Struct):
    result: _Result


def _instrument(contract: _Contract) -> Instrument:
    lots, band = contract.lot_size_filter, contract.risk_parameters
    fees = FEES_BY_TYPE.get(contract.symbol_type, STANDARD_FEES)
    phase = contract.pre_listing_info.cur_auction_phase if contract.pre_listing_info else ""
    is_open = contract.status == "Trading" or (contract.status, phase) == ("PreLaunch", "ContinuousTrading")
    steps = (contract.price_filter.tick_size, lots.qty_step, contract.leverage_filter.max_leverage)
    bounds = (*structs.astuple(lots), *structs.astuple(band))
    if not all(bound is None or bound.is_finite() for bound in bounds):
        raise msgspec.ValidationError("its size limits and price band must be numbers")
    if not all(step.is_finite() and step > 0 for step in steps):
        raise msgspec.ValidationError("its tick size, lot size and highest leverage must be above zero")
    return Instrument(
        contract.symbol,
        contract.price_filter.tick_size,
        lots.qty_step,
        lots.min_order_qty,
        lots.min_notional_value,
        lots.max_order_qty,
        lots.max_mkt_order_qty or lots.max_order_qty,
        contract.leverage_filter.max_leverage,
        band.price_limit_ratio_x,
        band.price_limit_ratio_y,
        *(PRE_MARKET_FEES if contract.is_pre_listing else fees),
        trading=contract.status != "Closed",
        paused=not is_open and contract.status != "Closed",
        delisting_ms=msgspec.convert(contract.delivery_time or 0, Milliseconds, strict=False),
        can_split=contract.symbol_type in SPLITTING_TYPES,
        funding_interval_min=contract.funding_interval,
        funding_cap=msgspec.convert(contract.upper_funding_rate or None, Decimal | None),
    )


class Catalogue:
    """The USDT perpetuals among some `instruments-info` rows, and why each other row is not one."""

    def __init__(self, rows: list[dict[str, Any]], source: str) -> None:
        self.rows = rows
        self.instruments: dict[str, Instrument] = {}
        self.unreadable: list[str] = []
        self._source = source
        self._problems: dict[str, str] = {}
        for row in rows:
            symbol = str(row.get("symbol"))
            kind, coin = row.get("contractType", "spot pair"), row.get("settleCoin", "USDT")
            if (kind, coin) != ("LinearPerpetual", "USDT"):
                self._problems[symbol] = f"is a {kind} settled in {coin}; only USDT perpetuals are traded"
                continue
            try:
                self.instruments[symbol] = _instrument(msgspec.convert(row, _Contract, strict=False))
            except msgspec.ValidationError as error:
                self.unreadable.append(symbol)
                self._problems[symbol] = f"cannot be read from {source}: {error}"

    def why_missing(self, symbol: str) -> str:
        if symbol in self._problems:
            return f"{symbol} {self._problems[symbol]}"
        missing = f"{symbol} is not among the USDT perpetuals listed by {self._source}"
        coin, multiple = coin_and_multiple(symbol)
        for name in self.instruments:  # a name that is only alike is another coin
            listed_coin, listed_multiple = coin_and_multiple(name)
            if listed_coin == coin:
                unit = f", whose price is that of {listed_multiple} {coin}" * (listed_multiple != multiple)
                return f"{missing}; did you mean {name}{unit}?"
        return missing

    def require(self, symbol: str) -> Instrument:
        if symbol not in self.instruments:
            raise InputError(self.why_missing(symbol))
        return self.instruments[symbol]


def read_catalogue(path: Path) -> Catalogue:
    try:
        reply = msgspec.json.decode(read_document(path, CONTRACTS), type=_Reply)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not a saved `instruments-info` reply: {error}") from None
    return Catalogue(reply.result.list, str(path))


def parse_tiers(rows: list[dict[str, Any]]) -> dict[str, tuple[RiskTier, ...]]:
    tiers: dict[str, list[RiskTier]] = {}
    for tier in sorted(msgspec.convert(rows, list[_Tier], strict=False), key=lambda t: t.risk_limit_value):
        # Margins have been sent both as fractions and as percentages.
        unit = 100 if tier.initial_margin * tier.max_leverage > 10 else 1
        deduction = Decimal(tier.mm_deduction) if tier.mm_deduction else ZERO
        parsed = RiskTier(tier.risk_limit_value, tier.maintenance_margin / unit, deduction, tier.max_leverage)
        tiers.setdefault(tier.symbol, []).append(parsed)
    return {symbol: tuple(found) for symbol, found in tiers.items()}
