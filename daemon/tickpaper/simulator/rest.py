"""Bybit's public REST endpoints under /v5/market/."""

import copy
from collections import deque
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlsplit

import msgspec

from .chart import INTERVAL_MS, Chart
from .contracts import Contract, risk_tiers
from .counters import Counters
from .market import Json, envelope
from .past import GivenPast, Samples
from .streams import Streams
from .ticker_log import MINUTE_MS, TickerLog

Query = dict[str, str]

_PREFIX = "/v5/market/"
_RISK_SYMBOLS_PER_PAGE = 15
_PERIOD_MINUTES = {"5min": 5, "15min": 15, "30min": 30, "1h": 60, "4h": 240, "1d": 1440}
_BOOK_DEPTHS = (1, 50, 200, 1000)
_RET_MESSAGES = {10006: "Too many visits!", 10016: "Server error."}


class Reply(NamedTuple):
    status: int
    body: str
    content_type: str = "text/plain"


class _BadParameterError(Exception):
    pass


class RestApi:
    """The exchange's REST side. It answers from the instruments, and from what the streams have sent."""

    def __init__(
        self,
        instruments_reply: Json,
        extra_contracts: int,
        streams: Streams,
        sample_delay_s: float,
        counters: Counters,
    ) -> None:
        # The padding sorts ahead of real names, so a client that stops after one page misses its symbols.
        padding = [Contract.named(f"0PAD{n:05}USDT").instrument_row(28_800) for n in range(extra_contracts)]
        rows = sorted([*padding, *instruments_reply["result"]["list"]], key=lambda row: row["symbol"])
        self.instruments: dict[str, Json] = {row["symbol"]: row for row in rows}
        self.failures: deque[tuple[int, int] | None] = deque()  # HTTP status and retCode of the next replies
        self.alterations: dict[str, Callable[[Json], object]] = {}  # by endpoint
        self._streams, self._tickers, self._charts = streams, streams.tickers, streams.klines.charts
        self._clock, self._counters = streams.playback.now_ns, counters
        self._sample_delay_ms = round(sample_delay_s * 1000)
        self._now_ms = 0
        self._endpoints: dict[str, Callable[[Query], Json]] = {
            "time": self._time,
            "instruments-info": self._instruments_info,
            "risk-limit": self._risk_limit,
            "funding/history": self._funding_history,
            "mark-price-kline": self._mark_price_kline,
            "kline": self._kline,
            "open-interest": self._open_interest,
            "account-ratio": self._account_ratio,
            "orderbook": self._orderbook,
        }

    def get(self, target: str) -> Reply:
        url = urlsplit(target)
        name = url.path.removeprefix(_PREFIX)
        if name not in self._endpoints:
            return Reply(HTTPStatus.NOT_FOUND, "Not Found")
        self._counters.rest_calls[name] += 1
        # Read once, so that a reply's `time` tells truly whether its newest candle is finished.
        self._now_ms = self._clock() // 10**6
        if self.failures and (failure := self.failures.popleft()):
            return self._failure(*failure)
        try:
            result = self._endpoints[name](dict(parse_qsl(url.query)))
        except _BadParameterError as error:
            return self._json({}, 10001, f"params error: {error}")
        if alter := self.alterations.get(name):
            alter(result := copy.deepcopy(result))
        return self._json(result)

    def _failure(self, status: int, ret_code: int) -> Reply:
        if ret_code:
            return self._json({}, ret_code, _RET_MESSAGES.get(ret_code, "Error."))
        banned = status == HTTPStatus.FORBIDDEN
        return Reply(status, "access too frequent" if banned else HTTPStatus(status).phrase)

    def _json(self, result: Json, ret_code: int = 0, ret_msg: str = "OK") -> Reply:
        body = msgspec.json.encode(envelope(result, self._now_ms, ret_code, ret_msg))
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
        limit = _limit(query, default=200, most=200)
        rates = dict(self._chart(symbol).past.funding(start_ms, min(end_ms, self._now_ms), limit))
        settled = self._tickers.get(symbol, TickerLog()).settled_rates
        texts = {time_ms: f"{rate:.8f}" for time_ms, rate in rates.items()} | settled
        rows = [
            {"symbol": symbol, "fundingRate": texts[time_ms], "fundingRateTimestamp": str(time_ms)}
            for time_ms in sorted(texts, reverse=True)
            if start_ms <= time_ms <= end_ms
        ]
        return {"category": "linear", "list": rows[:limit]}

    def _kline(self, query: Query) -> Json:
        symbol, interval, start_ms, end_ms, limit = self._kline_query(query)
        candles = self._chart(symbol).candles(interval, start_ms, end_ms, limit, self._now_ms)
        return {"category": "linear", "symbol": symbol, "list": candles}

    def _mark_price_kline(self, query: Query) -> Json:
        symbol, interval, start_ms, end_ms, limit = self._kline_query(query)
        if interval in ("W", "M"):
            raise _BadParameterError("interval invalid")
        log = self._tickers.get(symbol, TickerLog())
        candles = log.mark_candles(INTERVAL_MS[interval], start_ms, end_ms, limit)
        if len(candles) < limit:  # before the first ticker, traded prices stand in for the mark
            end_ms = int(candles[-1][0]) - 1 if candles else end_ms
            older = self._chart(symbol).candles(
                interval, start_ms, end_ms, limit - len(candles), self._now_ms
            )
            candles += [candle[:5] for candle in older]
        return {"category": "linear", "symbol": symbol, "list": candles}

    def _orderbook(self, query: Query) -> Json:
        """From the shallowest stream that has enough levels. A symbol that is not trading has none."""
        _require_linear(query)
        symbol, limit, playback = (
            self._symbol(query),
            _limit(query, default=25, most=1000),
            self._streams.playback,
        )
        depths = [depth for depth in _BOOK_DEPTHS if playback.serves(f"orderbook.{depth}.{symbol}")]
        depth = next((depth for depth in depths if depth >= limit), max(depths, default=0))
        book: Json = {"s": symbol, "b": [], "a": [], "u": 0, "seq": 0}
        if (
            depth
            and symbol not in self._streams.delisted
            and (frame := self._streams.snapshot(f"orderbook.{depth}.{symbol}"))
        ):
            book |= msgspec.json.decode(frame)["data"]
        return book | {"b": book["b"][:limit], "a": book["a"][:limit], "ts": self._now_ms}

    def _kline_query(self, query: Query) -> tuple[str, str, int, int, int]:
        _require_linear({"category": "linear"} | query)
        symbol = self._symbol(query)
        if query.get("interval") not in INTERVAL_MS:
            raise _BadParameterError("interval invalid")
        span = _integer(query, "start", 0), _integer(query, "end", 2**63)
        return symbol, query["interval"], *span, _limit(query, default=200, most=1000)

    def _open_interest(self, query: Query) -> Json:
        symbol = self._symbol(query)
        samples, cursor = self._samples(self._chart(symbol).past.open_interest, query, "intervalTime", 200)
        rows = [{"openInterest": f"{size:.8f}", "timestamp": str(time_ms)} for time_ms, size in samples]
        return {"symbol": symbol, "category": "linear", "list": rows, "nextPageCursor": cursor}

    def _account_ratio(self, query: Query) -> Json:
        symbol = self._symbol(query)
        samples, cursor = self._samples(self._chart(symbol).past.long_share, query, "period", 500)
        rows = [
            {
                "symbol": symbol,
                "buyRatio": f"{share:.4f}",
                "sellRatio": f"{1 - share:.4f}",
                "timestamp": str(ms),
            }
            for ms, share in samples
        ]
        return {"list": rows, "nextPageCursor": cursor}

    def _samples(
        self, source: Callable[[int, int, int, int], Samples], query: Query, period_key: str, most: int
    ) -> tuple[Samples, str]:
        """A full page has a cursor even if no rows follow, as on Bybit."""
        _require_linear(query)
        if query.get(period_key) not in _PERIOD_MINUTES:
            raise _BadParameterError(f"{period_key} invalid")
        end_ms = min(_integer(query, "endTime", 2**63), self._now_ms - self._sample_delay_ms)
        if "cursor" in query:
            end_ms = min(end_ms, _integer(dict(parse_qsl(query["cursor"])), "lasttime", 0) * 1000 - 1)
        limit, period_ms = (
            _limit(query, default=50, most=most),
            _PERIOD_MINUTES[query[period_key]] * MINUTE_MS,
        )
        samples = source(period_ms, _integer(query, "startTime", 0), end_ms, limit)
        return samples, quote(f"lastid=1&lasttime={samples[-1][0] // 1000}") if len(samples) == limit else ""

    def _chart(self, symbol: str) -> Chart:
        return self._charts.get(symbol) or Chart(GivenPast())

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
