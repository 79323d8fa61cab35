"""Bybit's public REST API, over pybit. Every call blocks, so the daemon makes them off its loop."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from decimal import Decimal
from http import HTTPStatus
from typing import Any

import requests
from pybit.exceptions import FailedRequestError, InvalidRequestError
from pybit.unified_trading import HTTP

from tickpaper.bybit.backoff import BAN_WAIT_S, FORBIDDEN
from tickpaper.bybit.instruments import Catalogue, parse_tiers
from tickpaper.errors import TickpaperError
from tickpaper.events import Settlement
from tickpaper.instruments import RiskTier

TIMEOUT_S = 10
PAUSE_S = 0.02  # between calls: under half of Bybit's 600 in 5 seconds
RATE_LIMIT_WAIT_S = 5.0
TOO_MANY_REQUESTS = 10006
TIERS_ONE_BY_ONE = 50  # for more symbols, paging through all of them takes fewer calls
FUNDING_PAGE = 200
MINUTE_MS = 60_000

Json = dict[str, Any]


class RestError(TickpaperError):
    def __init__(self, problem: str, wait_s: float = 0.0) -> None:
        super().__init__(problem)
        self.wait_s = wait_s  # the least time to stay away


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
        raise RestError(f"error {error.status_code}: {error.message}", RATE_LIMIT_WAIT_S * limited) from None
    except requests.RequestException as error:
        # Its text may hold a proxy's password.
        raise RestError(f"no connection ({type(error).__name__}); check the network and any proxy") from None
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise RestError(f"a reply could not be read: {error!r}") from None


class BybitRest:
    def __init__(self, url: str) -> None:
        # A retry code that never comes: pybit's own retries sleep, and lose the real error.
        self._http = HTTP(timeout=TIMEOUT_S, max_retries=1, retry_codes={-999})
        self._http.endpoint = url.rstrip("/")
        self._http.logger.setLevel(logging.CRITICAL)

    def catalogue(self) -> Catalogue:
        with _explained():
            rows = self._pages(self._http.get_instruments_info, limit=1000)
            if not rows:
                raise RestError("the list of instruments is empty")
            return Catalogue(rows, "Bybit")

    def risk_tiers(self, symbols: Collection[str]) -> dict[str, tuple[RiskTier, ...]]:
        with _explained():
            if len(symbols) > TIERS_ONE_BY_ONE:
                return parse_tiers(self._pages(self._http.get_risk_limit))
            return parse_tiers(
                [row for symbol in symbols for row in self._pages(self._http.get_risk_limit, symbol=symbol)]
            )

    def settlements(self, symbol: str, after_ms: int, until_ms: int) -> tuple[Settlement, ...]:
        """Funding after `after_ms` and up to `until_ms`, oldest first, each with the mark at its time."""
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
            due = sorted(time_ms for time_ms in rates if after_ms < time_ms <= until_ms)
            return tuple(Settlement(ms, rates[ms], self._mark_at(symbol, ms)) for ms in due)

    def _mark_at(self, symbol: str, time_ms: int) -> Decimal:
        """The open of the minute's mark-price candle."""
        start_ms = time_ms // MINUTE_MS * MINUTE_MS
        span = {"interval": "1", "start": start_ms, "end": start_ms + MINUTE_MS - 1}
        for row in self._get(self._http.get_mark_price_kline, symbol=symbol, **span)["list"]:
            if int(row[0]) == start_ms:
                return Decimal(row[1])
        raise RestError(f"there is no mark price for {symbol} at {time_ms}")

    def _get(self, call: Callable[..., Json], **query: object) -> Json:
        time.sleep(PAUSE_S)
        result: Json = call(category="linear", **query)["result"]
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
