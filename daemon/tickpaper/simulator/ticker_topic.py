"""Publishes a generated symbol's `tickers.{symbol}`: a snapshot, then only the fields that changed."""

from random import Random

import msgspec

from .contracts import FUNDING_CAP, OPEN_INTEREST_USDT, Contract, Notation
from .order_flow import STEP_MS, OrderFlow
from .trade_topic import TradeTopic

PERIOD_STEPS = 100 // STEP_MS
_PUSHES_PER_MARK = 10
_RATE_ESTIMATE_MS = 60_000
USUAL_RATE = 0.0001
RATE_SPREAD = 0.00005
_INDEX_NOISE = 0.00002


class TickerTopic:
    def __init__(
        self, contract: Contract, seed: int, funding_interval_s: int, flow: OrderFlow, trades: TradeTopic
    ) -> None:
        self.name = f"tickers.{contract.symbol}"
        self._contract, self._flow, self._trades = contract, flow, trades
        self._random = Random(f"{seed}/{contract.symbol}/ticker")
        self._interval_ms = funding_interval_s * 1000
        self._sent: dict[str, str] = {}
        self._pushes = self._next_estimate_ms = 0
        self._news: dict[str, str] = {}

    def scale_open_interest(self, ratio: float, notation: Notation) -> None:
        """The next push shows it, with a fresh mark."""
        if size := self._sent.get("openInterest"):
            self._news, self._pushes = {"openInterest": notation.size_format % (float(size) * ratio)}, 0

    def push(self, notation: Notation, now_ms: int) -> bytes | None:
        first = not self._sent
        fields = self._fixed_fields(notation) if first else self._news
        self._news = {}
        for name, side in (("bid1", self._flow.bids), ("ask1", self._flow.asks)):
            fields[f"{name}Price"] = notation.price(side.keys[0])
            fields[f"{name}Size"] = notation.size(side.lots[0])
        if self._pushes % _PUSHES_PER_MARK == 0:
            fields |= self._price_fields(notation)
        if now_ms >= self._next_estimate_ms:
            fields |= self._funding_fields(now_ms)
        self._pushes += 1
        changed = {name: value for name, value in fields.items() if self._sent.get(name) != value}
        if not changed:
            return None
        self._sent |= changed
        return msgspec.json.encode(
            {
                "topic": self.name,
                "type": "snapshot" if first else "delta",
                "data": {"symbol": self._contract.symbol, **changed},
                "cs": self._flow.seq,
                "ts": now_ms,
            }
        )

    def _fixed_fields(self, notation: Notation) -> dict[str, str]:
        start_price = notation.price_format % self._contract.start_price
        open_value = OPEN_INTEREST_USDT * self._contract.liquidity
        return {
            "prevPrice24h": start_price,
            "prevPrice1h": start_price,
            "openInterest": notation.size(round(self._contract.lots_worth(open_value))),
            "openInterestValue": f"{open_value:.2f}",
            "fundingIntervalHour": str(max(1, self._interval_ms // 3_600_000)),
            "fundingCap": FUNDING_CAP,
            "preOpenPrice": "",
            "preQty": "",
            "curPreListingPhase": "",
        }

    def _price_fields(self, notation: Notation) -> dict[str, str]:
        trades, price = self._trades, notation.price_format
        mid = self._flow.mid_ticks * notation.tick
        return {
            "markPrice": price % mid,
            "indexPrice": price % (mid * (1 + self._random.gauss(0, _INDEX_NOISE))),
            "lastPrice": price % trades.last_price,
            "tickDirection": trades.tick_direction,
            "highPrice24h": price % trades.high,
            "lowPrice24h": price % trades.low,
            "price24hPcnt": f"{trades.last_price / self._contract.start_price - 1:.6f}",
            "volume24h": f"{trades.volume:.4f}",
            "turnover24h": f"{trades.turnover:.4f}",
        }

    def _funding_fields(self, now_ms: int) -> dict[str, str]:
        funding_ms = (now_ms // self._interval_ms + 1) * self._interval_ms
        self._next_estimate_ms = min(funding_ms, (now_ms // _RATE_ESTIMATE_MS + 1) * _RATE_ESTIMATE_MS)
        rate = self._random.gauss(USUAL_RATE, RATE_SPREAD)
        return {"fundingRate": f"{rate:.8f}", "nextFundingTime": str(funding_ms)}
