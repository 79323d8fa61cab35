"""What the daemon asks of Bybit's REST API: instruments, and the funding that it missed."""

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
from tickpaper.bybit import backoff
from tickpaper.bybit.rest import CALLS_AT_ONCE, BybitRest, RestError
from tickpaper.engine.engine import Engine
from tickpaper.errors import InputError
from tickpaper.instruments import Instrument
from tickpaper.service.background import in_background
from tickpaper.service.bus import Bus
from tickpaper.units import MILLISECOND

LEAST_REFRESH_S = 5.0
PAUSED_REFRESH_S = 30.0
ASK_EVERY_S = 0.5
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
        self._places = asyncio.Semaphore(CALLS_AT_ONCE)
        self._quiet_until = 0.0
        self._last_problem = ""

    async def call(self, request: Callable[[BybitRest], Result]) -> Result:
        """Raises RestError, without asking, while Bybit wants us to stay away."""
        async with self._places:
            if (wait_s := self._quiet_until - time.monotonic()) > 0:
                raise RestError(self._last_problem, wait_s)
            try:
                return await in_background(partial(request, self._rest))
            except RestError as error:
                self.errors += 1
                if (until := time.monotonic() + error.wait_s) > self._quiet_until:
                    self._quiet_until, self._last_problem = until, str(error)
                raise

    async def fetch_instruments(self, symbols: Collection[str]) -> tuple[Instrument, ...]:
        """A symbol that we knew and Bybit lists under no status is delisted. An unknown one is refused."""
        known = self._engine.instruments
        sought = [symbol for symbol in symbols if symbol not in known or known[symbol].trading]
        catalogue = await self.call(lambda rest: rest.catalogue(sought))
        listed = [symbol for symbol in sorted(symbols) if symbol in catalogue.instruments]
        for symbol in sorted(set(symbols) - known.keys()):
            if not catalogue.require(symbol).trading:
                raise InputError(f"{symbol} has been delisted")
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
            known, wanted = self._engine.instruments, self._engine.wanted_symbols()
            paused = any(known[symbol].paused and known[symbol].trading for symbol in wanted & known.keys())
            most_s = min(every_s(), PAUSED_REFRESH_S) if paused else every_s()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.suspicion.wait(), most_s - least_s)
            self.suspicion.clear()
            await self.refresh_instruments(self._engine.wanted_symbols)

    async def catch_up_on_funding(self) -> None:
        def requests() -> list[Request]:
            feeds = self._engine.feeds.items()
            return [
                partial(self._fetch_funding, s, gap) for s, each in feeds for gap in each.state.funding.missed
            ]

        await keep_asking(requests, "cannot_fetch_funding")

    async def _fetch_funding(self, symbol: str, gap: MissedFunding) -> None:
        settlements = await self.call(lambda rest: rest.settlements(symbol, gap.after_ms, gap.until_ms))
        recent = self._bus.now_ns() // MILLISECOND - gap.until_ms < HISTORY_PATIENCE_MS
        if gap.expected_ms and not settlements and recent:
            raise RestError(f"the settlement of {symbol} is not in the history yet")
        self._bus.publish(events.FundingHistory, symbol, gap.after_ms, gap.until_ms, settlements)


async def keep_asking(requests: Callable[[], list[Request]], failure_event: str) -> None:
    """The engine's own state says what is still missing, so nothing is forgotten in a restart."""
    waits = backoff.waits()
    failures: list[RestError] = []
    places = asyncio.Semaphore(CALLS_AT_ONCE)  # so that other kinds of request need not wait for all of these

    async def attempt(request: Request) -> None:
        try:
            async with places:
                await request()
        except RestError as error:
            failures.append(error)

    while True:
        await asyncio.sleep(ASK_EVERY_S)
        failures.clear()
        async with asyncio.TaskGroup() as tasks:
            for request in requests():
                tasks.create_task(attempt(request))
        if failures:
            await _after_failure(failure_event, max(failures, key=lambda error: error.wait_s), next(waits))
        else:
            waits = backoff.waits()


async def _after_failure(event: str, error: RestError, wait_s: float) -> None:
    wait_s = max(wait_s, error.wait_s)
    log.warning(event, reason=str(error), retry_in_s=round(wait_s, 1))
    await asyncio.sleep(wait_s)
