"""What the daemon asks of Bybit's REST API: instruments, and the funding and bars that it missed."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import TypeVar

import structlog
from msgspec import structs

from tickpaper import events
from tickpaper.account.funding import MissedFunding
from tickpaper.bars.bar import INTERVALS_NS, bar_close_ns, bar_open_ns
from tickpaper.bars.series import BarSeries
from tickpaper.bybit import backoff
from tickpaper.bybit.history import closed_bars
from tickpaper.bybit.rest import BybitRest, RestError
from tickpaper.engine.engine import Engine
from tickpaper.errors import InputError
from tickpaper.instruments import Instrument
from tickpaper.service.background import in_background
from tickpaper.service.bus import Bus
from tickpaper.units import MILLISECOND, SECOND

LEAST_REFRESH_S = 5.0
ASK_EVERY_S = 0.5
KLINE_PATIENCE_NS = 10 * SECOND
BAR_PATIENCE_NS = 30 * SECOND
HISTORY_PATIENCE_MS = 15 * 60_000  # a settlement that is still not listed by then did not happen

Request = Callable[[], Awaitable[None]]
Result = TypeVar("Result")
log = structlog.get_logger()


class RestSync:
    """Asks for whatever the engine lacks, and publishes the answers. It owns the REST client."""

    def __init__(self, url: str, engine: Engine, bus: Bus) -> None:
        self.errors = 0
        self.suspicion = asyncio.Event()  # set when the stream hints that a contract has changed
        self._rest = BybitRest(url)
        self._engine, self._bus = engine, bus
        self._one_at_a_time = asyncio.Lock()
        self._quiet_until = 0.0
        self._last_problem = ""
        self._backfilled_ns: dict[tuple[str, str], int] = {}

    async def call(self, request: Callable[[BybitRest], Result]) -> Result:
        """Raises RestError, without asking, while Bybit wants us to stay away."""
        async with self._one_at_a_time:
            if (wait_s := self._quiet_until - time.monotonic()) > 0:
                raise RestError(self._last_problem, wait_s)
            try:
                return await in_background(partial(request, self._rest))
            except RestError as error:
                self.errors += 1
                self._quiet_until, self._last_problem = time.monotonic() + error.wait_s, str(error)
                raise

    async def fetch_instruments(self, symbols: Collection[str]) -> tuple[Instrument, ...]:
        """A symbol that we knew and Bybit no longer lists is delisted. An unknown one is refused."""
        catalogue = await self.call(BybitRest.catalogue)
        known = self._engine.instruments
        listed = [symbol for symbol in sorted(symbols) if symbol in catalogue.instruments]
        for symbol in sorted(set(symbols) - known.keys()):
            if not catalogue.require(symbol).trading:
                raise InputError(f"{symbol} is listed, but not trading")
        try:
            tiers = await self.call(lambda rest: rest.risk_tiers(listed))
        except RestError as error:
            tiers = {}
            log.warning("risk_tiers_unavailable", reason=str(error), effect="the last known, or a default")
        tiers = {symbol: instrument.tiers for symbol, instrument in known.items()} | tiers
        return tuple(
            structs.replace(catalogue.instruments[symbol], tiers=tiers.get(symbol, ()))
            if symbol in listed
            else structs.replace(known[symbol], trading=False)
            for symbol in sorted(symbols)
        )

    async def refresh_instruments(self, symbols: Callable[[], Collection[str]]) -> None:
        """Keeps trying until Bybit answers."""
        for wait_s in backoff.waits():
            try:
                fetched = await self.fetch_instruments(symbols())
            except RestError as error:
                await _after_failure("cannot_fetch_instruments", error, wait_s)
            else:
                changed = tuple(new for new in fetched if new != self._engine.instruments.get(new.symbol))
                if changed:
                    self._bus.publish(events.Instruments, changed)
                return

    async def keep_instruments_fresh(self, every_s: Callable[[], float]) -> None:
        while True:
            least_s = min(LEAST_REFRESH_S, every_s())
            await asyncio.sleep(least_s)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.suspicion.wait(), every_s() - least_s)
            self.suspicion.clear()
            await self.refresh_instruments(self._engine.wanted_symbols)

    async def catch_up_on_funding(self) -> None:
        def requests() -> list[Request]:
            feeds = self._engine.feeds.items()
            return [
                partial(self._fetch_funding, s, gap) for s, each in feeds for gap in each.state.funding.missed
            ]

        await _keep_asking(requests, "cannot_fetch_funding")

    async def backfill_bars(self) -> None:
        def requests() -> list[Request]:
            now_ns = self._bus.now_ns()
            return [
                partial(self._fetch_bars, symbol, name, series)
                for symbol, feed in self._engine.feeds.items()
                for name, series in feed.bars.series.items()
                if self._engine.instruments[symbol].trading and self._lacks_bars(symbol, name, series, now_ns)
            ]

        await _keep_asking(requests, "cannot_fetch_bars")

    def _lacks_bars(self, symbol: str, name: str, series: BarSeries, now_ns: int) -> bool:
        """Also when a bar has closed and its kline has not come, as after a gap."""
        closed_ns = bar_open_ns(now_ns - KLINE_PATIENCE_NS, series.builder.interval)
        overdue = series.next_close_ns <= closed_ns and self._backfilled_ns.get((symbol, name), 0) < closed_ns
        return series.wants_history or overdue

    async def _fetch_bars(self, symbol: str, name: str, series: BarSeries) -> None:
        interval, columns = series.builder.interval, series.rest_columns
        # A waiting live bar has closed, even if our own clock says otherwise.
        waiting = [bar_close_ns(at, interval) for at in series.waiting["open_ns"].tolist()]
        until_ns = max([bar_open_ns(self._bus.now_ns(), interval), *waiting])
        since_ns = max(until_ns - (series.keep + 1) * INTERVALS_NS[interval] * 31 // 30, 0)
        bars = await self.call(lambda rest: closed_bars(rest, symbol, interval, since_ns, until_ns, columns))
        if len(bars) and bar_close_ns(int(bars["open_ns"][-1]), interval) >= until_ns:
            self._backfilled_ns[symbol, name] = until_ns
        elif self._bus.now_ns() - until_ns > BAR_PATIENCE_NS:
            self._backfilled_ns[symbol, name] = until_ns  # Bybit has no such bar
        self._bus.publish(events.BarHistory, symbol, interval, until_ns, bars.tobytes(), name)

    async def _fetch_funding(self, symbol: str, gap: MissedFunding) -> None:
        settlements = await self.call(lambda rest: rest.settlements(symbol, gap.after_ms, gap.until_ms))
        recent = self._bus.now_ns() // MILLISECOND - gap.until_ms < HISTORY_PATIENCE_MS
        if gap.expected_ms and not settlements and recent:
            raise RestError(f"the settlement of {symbol} is not in the history yet")
        self._bus.publish(events.FundingHistory, symbol, gap.after_ms, gap.until_ms, settlements)


async def _keep_asking(requests: Callable[[], list[Request]], failure_event: str) -> None:
    """The engine's own state says what is still missing, so nothing is forgotten in a restart."""
    waits = backoff.waits()
    while True:
        await asyncio.sleep(ASK_EVERY_S)
        failure = None
        for request in requests():
            try:
                await request()
            except RestError as error:
                failure = error
        if failure:
            await _after_failure(failure_event, failure, next(waits))
        else:
            waits = backoff.waits()


async def _after_failure(event: str, error: RestError, wait_s: float) -> None:
    wait_s = max(wait_s, error.wait_s)
    log.warning(event, reason=str(error), retry_in_s=round(wait_s, 1))
    await asyncio.sleep(wait_s)
