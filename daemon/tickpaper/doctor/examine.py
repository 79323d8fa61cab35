"""Runs every check, and leaves out those that an earlier failure makes pointless."""

import asyncio
import math
import time
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from tickpaper.bybit.instruments import Catalogue
from tickpaper.bybit.rest import RestError
from tickpaper.config.schema import DEFAULT_SYMBOLS, Config
from tickpaper.doctor import rest_checks
from tickpaper.doctor.archives import check_archives
from tickpaper.doctor.check import Check, judge
from tickpaper.doctor.listening import listen
from tickpaper.doctor.rest_checks import TRY_AGAIN, Caller, Timing
from tickpaper.doctor.stream_checks import StreamChecks
from tickpaper.settings import BrokerSettings
from tickpaper.units import SECOND

MOST_SYMBOLS = 20  # that are listened to. The contracts of all are checked
ARCHIVE_AGE = timedelta(3)  # surely published


class Findings(Struct):
    ok: bool
    checks: list[Check]
    clock_offset_ms: float | None
    feed_delay_ms: float | None
    suggested_latency_ms: int | None


def examine(
    config: Config, seconds: float, books_url: str, trades_url: str
) -> tuple[Findings, list[tuple[int, bytes]]]:
    """Also returns the frames that it heard, with their receive times."""
    configured, call = config.feed.symbols or DEFAULT_SYMBOLS, Caller(config.feed.rest_url)
    reached, timing = rest_checks.reach(call)
    checks = [reached, *([rest_checks.check_clock(timing)] if timing else [])]
    catalogue = _catalogue(call, configured, "instruments", checks) if timing else None
    contracts = catalogue.instruments if catalogue else {}
    is_open = {symbol: each.trading and not each.paused for symbol, each in contracts.items()}
    symbols = [symbol for symbol in configured if is_open.get(symbol, not catalogue)][:MOST_SYMBOLS]
    if catalogue:
        checks.append(rest_checks.check_catalogue(catalogue))
    if timing and symbols:
        now_s = time.time_ns() / SECOND - timing.offset_ms / 1000
        checks += rest_checks.check_replies(call, symbols, contracts, round(now_s * 1000))
        day = (datetime.fromtimestamp(now_s, UTC) - ARCHIVE_AGE).date()
        checks.append(check_archives(symbols[0], day, books_url, trades_url))

    heard = asyncio.run(listen(config.feed, symbols, seconds, call if timing else None))
    if catalogue and (later := _catalogue(call, configured, "symbols", checks)):
        checks.append(rest_checks.check_symbols(configured, catalogue, later))
        contracts = later.instruments
    stream = StreamChecks(heard, symbols, timing)
    checks += stream.run(config.feed.depth, contracts)
    delay_ms, suggested_ms = stream.feed_delay_ms() if timing else None, None
    if timing and delay_ms is not None:
        suggested_ms = 10 * math.ceil((delay_ms + timing.round_trip_ms / 2) / 10)
        checks.append(_check_latency(config, timing, delay_ms, suggested_ms))
    offset_ms = round(timing.offset_ms, 1) if timing else None
    is_well = all(check.ok for check in checks)
    return Findings(is_well, checks, offset_ms, delay_ms and round(delay_ms, 1), suggested_ms), heard.frames


def _catalogue(call: Caller, symbols: tuple[str, ...], name: str, checks: list[Check]) -> Catalogue | None:
    """A failure is added to `checks`, under this name."""
    try:
        return call(lambda rest: rest.catalogue(symbols))
    except RestError as error:
        checks.append(judge(name, [f"the contracts could not be listed: {error}"], TRY_AGAIN, ""))
        return None


def _check_latency(config: Config, timing: Timing, delay_ms: float, suggested_ms: int) -> Check:
    order_ms = timing.round_trip_ms / 2
    found = f"the feed is {delay_ms:.0f} ms late, and an order would take about {order_ms:.0f} ms"
    brokers = [strategy.broker for strategy in config.settings.strategies.values()] or [BrokerSettings()]
    least_ms = min(broker.latency_ms for broker in brokers)
    is_too_kind = least_ms < delay_ms + order_ms
    problems = [f"{found}, so a latency_ms of {least_ms:g} makes fills too kind"] if is_too_kind else []
    advice = f"broker.latency_ms = {suggested_ms} or more"
    return judge("latency", problems, f"Set {advice}", f"{found}: use {advice}. It is {least_ms:g}")
