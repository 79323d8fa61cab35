"""The terms of generated contracts, and how Bybit's REST API describes them."""

import re
import zlib
from dataclasses import dataclass
from decimal import Decimal

from .market import Json

# Starting price, tick, lot, and typical order value relative to BTCUSDT's.
_KNOWN = {
    "BTCUSDT": (65_000.0, "0.10", "0.001", 1.0),
    "ETHUSDT": (2_500.0, "0.01", "0.01", 0.5),
    "SOLUSDT": (150.0, "0.010", "0.1", 0.4),
}
_RISK_TIER_LIMITS_USDT = (300_000, 2_000_000, 10_000_000)
FUNDING_CAP = "0.005"
LAUNCH_MS = 1_577_836_800_000  # 2020-01-01
OPEN_INTEREST_USDT = 1e9  # of BTCUSDT
PRE_MARKET = "pre-market"


def decimals_of(step: str) -> int:
    return len(step.partition(".")[2])


@dataclass(frozen=True)
class Contract:
    symbol: str
    start_price: float
    tick_size: str
    qty_step: str
    liquidity: float

    @classmethod
    def named(cls, symbol: str) -> "Contract":
        if not re.fullmatch(r"[A-Z0-9]+USDT", symbol):
            raise ValueError(f"cannot simulate {symbol!r}: use an upper-case symbol that ends in USDT")
        if symbol in _KNOWN:
            return cls(symbol, *_KNOWN[symbol])
        digest = zlib.crc32(symbol.encode())
        tick = Decimal(10) ** -(2 + digest % 4)
        # At least 20,000 ticks leaves room for 1,000 bids, and a lot is worth 2 to 9 USDT.
        ticks = 20_000 + digest // 4 % 70_000
        return cls(symbol, float(tick * ticks), f"{tick:f}", f"{1 / (tick * 10_000):f}", 0.2)

    def lots_worth(self, usdt: float) -> float:
        return usdt / self.start_price / float(self.qty_step)

    def instrument_row(self, funding_interval_s: int, kind: str = "") -> Json:
        early = kind == PRE_MARKET
        lot = Decimal(self.qty_step)
        largest_market_order = lot * round(self.lots_worth(10_000_000 * self.liquidity))
        return {
            "symbol": self.symbol,
            "contractType": "LinearPerpetual",
            "status": "PreLaunch" if early else "Trading",
            "baseCoin": self.symbol.removesuffix("USDT"),
            "quoteCoin": "USDT",
            "settleCoin": "USDT",
            "launchTime": str(LAUNCH_MS),
            "deliveryTime": "0",
            "deliveryFeeRate": "",
            "priceScale": str(decimals_of(self.tick_size)),
            "leverageFilter": {"minLeverage": "1", "maxLeverage": "100.00", "leverageStep": "0.01"},
            "priceFilter": {
                "minPrice": self.tick_size,
                "maxPrice": f"{Decimal(self.tick_size) * 19_999_998:f}",
                "tickSize": self.tick_size,
            },
            "lotSizeFilter": {
                "minOrderQty": self.qty_step,
                "qtyStep": self.qty_step,
                "maxOrderQty": f"{largest_market_order * 10:f}",
                "postOnlyMaxOrderQty": f"{largest_market_order * 10:f}",
                "maxMktOrderQty": f"{largest_market_order:f}",
                "minNotionalValue": "5",
            },
            "unifiedMarginTrade": True,
            "fundingInterval": max(1, funding_interval_s // 60),
            "upperFundingRate": FUNDING_CAP,
            "lowerFundingRate": f"-{FUNDING_CAP}",
            "isPreListing": early,
            "preListingInfo": {"curAuctionPhase": "ContinuousTrading"} if early else None,
            "riskParameters": {"priceLimitRatioX": "0.01", "priceLimitRatioY": "0.02"},
            "symbolType": "" if early else kind,
        }


class Notation:
    """Writes whole ticks and lots as Bybit's decimal strings."""

    def __init__(self, contract: Contract) -> None:
        self.tick = float(contract.tick_size)
        self.lot = float(contract.qty_step)
        self.price_format = f"%.{decimals_of(contract.tick_size)}f"
        self.size_format = f"%.{decimals_of(contract.qty_step)}f"
        self._level_format = f'["{self.price_format}","{self.size_format}"]'
        self._removal_format = f'["{self.price_format}","0"]'

    def price(self, key: int) -> str:
        return self.price_format % (abs(key) * self.tick)

    def size(self, lots: int) -> str:
        return self.size_format % (lots * self.lot)

    def levels(self, levels: list[tuple[int, int]]) -> str:
        tick, lot, level, removal = self.tick, self.lot, self._level_format, self._removal_format
        return ",".join(
            [
                level % (abs(key) * tick, lots * lot) if lots else removal % (abs(key) * tick)
                for key, lots in levels
            ]
        )


def risk_tiers(instrument: Json) -> list[Json]:
    """Three tiers that halve the leverage each time, with deductions that keep the margin continuous."""
    leverage = Decimal(instrument.get("leverageFilter", {}).get("maxLeverage", "100"))
    deduction = previous_rate = Decimal(0)
    previous_limit = 0
    tiers = []
    for number, limit in enumerate(_RISK_TIER_LIMITS_USDT, start=1):
        rate = round(1 / leverage / 2, 4)
        deduction += previous_limit * (rate - previous_rate)
        tiers.append(
            {
                "id": number,
                "symbol": instrument["symbol"],
                "riskLimitValue": str(limit),
                "maintenanceMargin": f"{rate.normalize():f}",
                "initialMargin": f"{round(1 / leverage, 4).normalize():f}",
                "isLowestRisk": int(number == 1),
                "maxLeverage": f"{leverage:.2f}",
                "mmDeduction": f"{deduction.normalize():f}" if number > 1 else "",
            }
        )
        previous_limit, previous_rate, leverage = limit, rate, max(Decimal(1), leverage / 2)
    return tiers
