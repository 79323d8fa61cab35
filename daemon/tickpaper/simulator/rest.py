"""Bybit's public REST endpoints under /v5/market/."""

from collections import deque
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlsplit

import msgspec

from .contracts import Contract, risk_tiers
from .counters import Counters
from .market import Clock, Json, envelope
from .ticker_log import MINUTE_MS, TickerLog

Query = dict[str, str]

_PREFIX = "/v5/market/"
_RISK_SYMBOLS_PER_PAGE = 15
_INTERVAL_MINUTES = {str(minutes): minutes for minutes in (1, 3, 5, 15, 30, 60, 120, 240, 360, 720)} | {
    "D": 1440
}
_RET_MESSAGES = {10006: "Too many visits!", 10016: "Server error."}


class Reply(NamedTuple):
    status: int
    body: str
    content_type: str = "text/plain"


class _BadParameterError(Exception):
    pass


class RestApi:
    def __init__(
        self,
        instruments_reply: Json,
        extra_contracts: int,
        tickers: Mapping[str, TickerLog],
        clock: Clock,
        counters: Counters,
    ) -> None:
        # The padding sorts ahead of real names, so a client that stops after one page misses its symbols.
        padding = [Contract.named(f"0PAD{n:05}USDT").instrument_row(28_800) for n in range(extra_contracts)]
        rows = sorted([*padding, *instruments_reply["result"]["list"]], key=lambda row: row["symbol"])
        self.instruments: dict[str, Json] = {row["symbol"]: row for row in rows}
        self.failures: deque[tuple[int, int]] = deque()  # HTTP status and retCode of the next replies
        self._tickers, self._clock, self._counters = tickers, clock, counters
        self._endpoints: dict[str, Callable[[Query], Json]] = {
            "time": self._time,
            "instruments-info": self._instruments_info,
            "risk-limit": self._risk_limit,
            "funding/history": self._funding_history,
            "mark-price-kline": self._mark_price_kline,
        }

    def get(self, target: str) -> Reply:
        url = urlsplit(target)
        name = url.path.removeprefix(_PREFIX)
        if name not in self._endpoints:
            return Reply(HTTPStatus.NOT_FOUND, "Not Found")
        self._counters.rest_calls[name] += 1
        if self.failures:
            return self._failure(*self.failures.popleft())
        try:
            return self._json(self._endpoints[name](dict(parse_qsl(url.query))))
        except _BadParameterError as error:
            return self._json({}, 10001, f"params error: {error}")

    def _failure(self, status: int, ret_code: int) -> Reply:
        if ret_code:
            return self._json({}, ret_code, _RET_MESSAGES.get(ret_code, "Error."))
        banned = status == HTTPStatus.FORBIDDEN
        return Reply(status, "access too frequent" if banned else HTTPStatus(status).phrase)

    def _json(self, result: Json, ret_code: int = 0, ret_msg: str = "OK") -> Reply:
        body = msgspec.json.encode(envelope(result, self._clock() // 10**6, ret_code, ret_msg))
        return Reply(HTTPStatus.OK, body.decode(), "application/json")

    def _time(self, query: Query) -> Json:
        now_ns = self._clock()
        return {"timeSecond": str(now_ns // 10**9), "timeNano": str(now_ns)}

    def _instruments_info(self, query: Query) -> Json:
        rows, cursor = _page(self._matching(query), query, _limit(query, default=500, most=1000))
        return {"category": "linear", "list": rows, "nextPageCursor": cursor}

    def _risk_limit(self, query: Query) -> Json:
        rows, cursor = _page(self._matching(query), query, _RISK_SYMBOLS_PER_PAGE)
        tiers = [tier for row in rows for tier in risk_tiers(row)]
        return {"category": "linear", "list": tiers, "nextPageCursor": cursor}

    def _funding_history(self, query: Query) -> Json:
        _require_linear(query)
        symbol = self._symbol(query)
        if "startTime" in query and "endTime" not in query:
            raise _BadParameterError("startTime needs endTime")
        start_ms, end_ms = _integer(query, "startTime", 0), _integer(query, "endTime", 2**63)
        rows = [
            {"symbol": symbol, "fundingRate": rate, "fundingRateTimestamp": str(funding_ms)}
            for funding_ms, rate in reversed(self._tickers.get(symbol, TickerLog()).settled_rates.items())
            if start_ms <= funding_ms <= end_ms
        ]
        return {"category": "linear", "list": rows[: _limit(query, default=200, most=200)]}

    def _mark_price_kline(self, query: Query) -> Json:
        _require_linear({"category": "linear"} | query)
        symbol = self._symbol(query)
        if query.get("interval") not in _INTERVAL_MINUTES:
            raise _BadParameterError("interval invalid")
        candles = self._tickers.get(symbol, TickerLog()).mark_candles(
            _INTERVAL_MINUTES[query["interval"]] * MINUTE_MS,
            _integer(query, "start", 0),
            _integer(query, "end", 2**63),
            _limit(query, default=200, most=1000),
        )
        return {"category": "linear", "symbol": symbol, "list": candles}

    def _symbol(self, query: Query) -> str:
        if query.get("symbol") not in self.instruments:
            raise _BadParameterError("symbol invalid")
        return query["symbol"]

    def _matching(self, query: Query) -> list[Json]:
        _require_linear(query)
        rows = [self.instruments[self._symbol(query)]] if "symbol" in query else self.instruments.values()
        wanted: Query = {key: query[key] for key in ("baseCoin", "symbolType") if key in query}
        wanted["status"] = query.get("status", "Trading")
        return [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]


def _page(rows: list[Json], query: Query, size: int) -> tuple[list[Json], str]:
    if "cursor" in query:
        last = dict(parse_qsl(query["cursor"])).get("last")
        if last is None:
            raise _BadParameterError("cursor invalid")
        rows = [row for row in rows if row["symbol"] > last]
    if len(rows) <= size:
        return rows, ""
    return rows[:size], quote(f"first={rows[0]['symbol']}&last={rows[size - 1]['symbol']}")


def _require_linear(query: Query) -> None:
    if query.get("category") != "linear":
        raise _BadParameterError("only the linear category is simulated")


def _integer(query: Query, name: str, default: int) -> int:
    try:
        return int(query.get(name, default))
    except ValueError:
        raise _BadParameterError(f"{name} invalid") from None


def _limit(query: Query, default: int, most: int) -> int:
    limit = _integer(query, "limit", default)
    if limit < 1:
        raise _BadParameterError("limit invalid")
    return min(limit, most)
