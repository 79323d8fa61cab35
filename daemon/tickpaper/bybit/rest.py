"""Bybit's public REST API, over pybit. Every call blocks, so the daemon makes them off its loop."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from http import HTTPStatus
from typing import Any, NamedTuple

import requests
from pybit.exceptions import FailedRequestError, InvalidRequestError
from pybit.unified_trading import HTTP

from tickpaper.bybit.backoff import BAN_WAIT_S, FORBIDDEN
from tickpaper.bybit.instruments import STATUSES, Catalogue, parse_tiers
from tickpaper.bybit.intervals import BYBIT_INTERVALS
from tickpaper.errors import TickpaperError
from tickpaper.events import Level, Settlement
from tickpaper.instruments import RiskTier

TIMEOUT_S = 10
PAUSE_S = 0.02  # between the starts of calls: under half of Bybit's 600 in 5 seconds
CALLS_AT_ONCE = 10  # enough to keep that pace when each takes 200 ms
RATE_LIMIT_WAIT_S = 5.0
BAD_PARAMETER = 10001
TOO_MANY_REQUESTS = 10006
TIERS_ONE_BY_ONE = 50  # for more symbols, paging through all of them takes fewer calls
FUNDING_PAGE = 200
KLINE_PAGE = 1000
MINUTE_MS = 60_000

Json = dict[str, Any]


class Kline(NamedTuple):
    open_ms: int
    open: float
    high: float
    low: float
    close: float
    volume: float


class Book(NamedTuple):
    bids: list[Level]
    asks: list[Level]
    sequence: int
    time_ms: int


class RestError(TickpaperError):
    def __init__(self, problem: str, wait_s: float = 0.0) -> None:
        super().__init__(problem)
        self.wait_s = wait_s  # the least time to stay away


class BadParameterError(RestError):
    """Such as an unknown symbol. Asking again will not help."""


def no_connection(error: requests.RequestException) -> RestError:
    if isinstance(error, requests.exceptions.SSLError):
        return RestError("TLS failed; if a proxy signs certificates, name its own in REQUESTS_CA_BUNDLE")
    # The error's text may hold a proxy's password.
    return RestError(f"no connection ({type(error).__name__}); check the network and any proxy")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except FailedRequestError as error:
        if error.status_code == HTTPStatus.FORBIDDEN:
            raise RestError(FORBIDDEN, BAN_WAIT_S) from None
        limited = error.status_code == HTTPStatus.TOO_MANY_REQUESTS
        raise RestError(f"HTTP {error.status_code}", RATE_LIMIT_WAIT_S * limited) from None
    except InvalidRequestError as error:
        limited = error.status_code == TOO_MANY_REQUESTS
        kind = BadParameterError if error.status_code == BAD_PARAMETER else RestError
        raise kind(f"error {error.status_code}: {error.message}", RATE_LIMIT_WAIT_S * limited) from None
    except requests.RequestException as error:
        raise no_connection(error) from None
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise RestError(f"a reply could not be read: {error!r}") from None


class BybitRest:
    """Asks Bybit for instruments and history, and returns them in our own types.

    It owns the HTTP session, and one pace for all the threads that call it.
    """

    def __init__(self, url: str) -> None:
        # A retry code that never comes: pybit's own retries sleep, and lose the real error.
        self._http = HTTP(timeout=TIMEOUT_S, max_retries=1, retry_codes={-999})
        self._http.endpoint = url.rstrip("/")
        self._http.logger.setLevel(logging.CRITICAL)
        # pybit sends past the step in which requests reads REQUESTS_CA_BUNDLE.
        session = self._http.client
        session.verify = session.merge_environment_settings(url, {}, None, None, None)["verify"]
        self._turn = threading.Lock()

    def catalogue(
        self, symbols: Collection[str] = (), statuses: Collection[str] = ("PreLaunch",)
    ) -> Catalogue:
        """The contracts that are trading or have one of `statuses`, and `symbols` whatever their status."""
        with _explained():
            rows = self._pages(self._http.get_instruments_info, limit=1000)
            for status in statuses:
                rows += self._pages(self._http.get_instruments_info, status=status, limit=1000)
            listed = {row["symbol"] for row in rows}
        for symbol in sorted(set(symbols) - listed):
            rows += self._unlisted(symbol)
        if not rows:
            raise RestError("the list of instruments is empty")
        return Catalogue(rows, "Bybit")

    def book(self, symbol: str, levels: int) -> Book:
        with _explained():
            book = self._get(self._http.get_orderbook, symbol=symbol, limit=levels)
            bids, asks = ([(float(price), float(size)) for price, size in book[side]] for side in "ba")
            return Book(bids, asks, int(book["seq"]), int(book["ts"]))

    def risk_tiers(self, symbols: Collection[str]) -> dict[str, tuple[RiskTier, ...]]:
        with _explained():
            if len(symbols) > TIERS_ONE_BY_ONE:
                return parse_tiers(self._pages(self._http.get_risk_limit))
            return parse_tiers(
                [row for symbol in symbols for row in self._pages(self._http.get_risk_limit, symbol=symbol)]
            )

    def server_time_ms(self) -> int:
        with _explained():
            return int(self._http.get_server_time()["time"])

    def klines(
        self, symbol: str, interval: str, start_ms: int, end_ms: int, limit: int = KLINE_PAGE
    ) -> tuple[list[Kline], int]:
        """The newest candles that open in the span, and Bybit's time. The newest may be unfinished."""
        query = {"interval": BYBIT_INTERVALS[interval], "start": start_ms, "end": end_ms, "limit": limit}
        with _explained():
            reply = self._reply(self._http.get_kline, symbol=symbol, **query)
            rows = [Kline(int(row[0]), *map(float, row[1:6])) for row in reply["result"]["list"]]
            return [row for row in rows if start_ms <= row.open_ms <= end_ms], int(reply["time"])

    def open_interest(self, symbol: str, period: str, start_ms: int, end_ms: int) -> dict[int, float]:
        query = {"intervalTime": period, "startTime": start_ms, "endTime": end_ms, "limit": 200}
        with _explained():
            rows = self._pages(self._http.get_open_interest, symbol=symbol, **query)
            return {int(row["timestamp"]): float(row["openInterest"]) for row in rows}

    def long_short_ratios(self, symbol: str, period: str, start_ms: int, end_ms: int) -> dict[int, float]:
        """Accounts that are long, over accounts that are short."""
        query = {"period": period, "startTime": str(start_ms), "endTime": str(end_ms), "limit": 500}
        with _explained():
            rows = self._pages(self._http.get_long_short_ratio, symbol=symbol, **query)
            return {
                int(row["timestamp"]): float(row["buyRatio"]) / short
                for row in rows
                if (short := float(row["sellRatio"]))
            }

    def funding_rates(self, symbol: str, after_ms: int, until_ms: int) -> dict[int, Decimal]:
        """Rates settled after `after_ms` and up to `until_ms`, oldest first."""
        rates: dict[int, Decimal] = {}
        with _explained():
            end_ms = until_ms
            while end_ms > after_ms:
                span = {"startTime": after_ms + 1, "endTime": end_ms, "limit": FUNDING_PAGE}
                rows = self._get(self._http.get_funding_rate_history, symbol=symbol, **span)["list"]
                rates |= {int(row["fundingRateTimestamp"]): Decimal(row["fundingRate"]) for row in rows}
                if len(rows) < FUNDING_PAGE or min(rates) > end_ms:
                    break
                end_ms = min(rates) - 1
        return {time_ms: rates[time_ms] for time_ms in sorted(rates) if after_ms < time_ms <= until_ms}

    def settlements(self, symbol: str, after_ms: int, until_ms: int) -> tuple[Settlement, ...]:
        """Those rates, each with the mark at its time."""
        rates = self.funding_rates(symbol, after_ms, until_ms)
        with _explained():
            return tuple(Settlement(ms, rate, self._mark_at(symbol, ms)) for ms, rate in rates.items())

    def _unlisted(self, symbol: str) -> list[Json]:
        with suppress(BadParameterError), _explained():
            for status in (None, *STATUSES[1:]):
                if rows := self._pages(self._http.get_instruments_info, symbol=symbol, status=status):
                    return rows
        return []

    def _mark_at(self, symbol: str, time_ms: int) -> Decimal:
        """The open of the minute's mark-price candle."""
        start_ms = time_ms // MINUTE_MS * MINUTE_MS
        span = {"interval": "1", "start": start_ms, "end": start_ms + MINUTE_MS - 1}
        for row in self._get(self._http.get_mark_price_kline, symbol=symbol, **span)["list"]:
            if int(row[0]) == start_ms:
                return Decimal(row[1])
        raise RestError(f"there is no mark price for {symbol} at {time_ms}")

    def _reply(self, call: Callable[..., Json], **query: object) -> Json:
        with self._turn:
            time.sleep(PAUSE_S)
        return call(category="linear", **query)

    def _get(self, call: Callable[..., Json], **query: object) -> Json:
        result: Json = self._reply(call, **query)["result"]
        return result

    def _pages(self, call: Callable[..., Json], **query: object) -> list[Json]:
        rows: list[Json] = []
        cursors: list[str | None] = [None]
        while True:
            page = self._get(call, cursor=cursors[-1], **query)
            rows += page["list"]
            cursor = page.get("nextPageCursor")
            if not cursor or cursor in cursors:
                return rows
            cursors.append(cursor)
