"""Ranks Bybit's perpetuals by turnover, at the start and after each midnight."""

import time
from collections.abc import Collection
from functools import partial

from tickpaper import events
from tickpaper.bars.turnover import DailyTurnover, daily_turnover, rank_by_turnover
from tickpaper.bybit.history import closed_bars
from tickpaper.bybit.rest import BadParameterError, BybitRest, RestError
from tickpaper.engine.engine import Engine
from tickpaper.errors import InputError
from tickpaper.service.bus import Bus
from tickpaper.service.rest_sync import Request, RestSync, keep_asking
from tickpaper.settings import Universe
from tickpaper.units import DAY, SECOND

SETTLE_NS = 5 * SECOND  # for the day's last trades, and for a clock that runs ahead of Bybit's
LINGER_S = 60.0

Question = tuple[int, Universe, tuple[str, ...] | None]  # the day, and what the settings ask


class UniverseSync:
    """Owns the turnovers fetched so far, so that a failed call costs no others."""

    def __init__(self, rest_sync: RestSync, engine: Engine, bus: Bus) -> None:
        self._rest_sync, self._engine, self._bus = rest_sync, engine, bus
        self._asked: Question | None = None
        self._answered = False
        self._pool: list[str] = []
        self._turnovers: dict[str, DailyTurnover] = {}
        self._former: Collection[str] = ()
        self._ranked_at = 0.0

    @property
    def lingering(self) -> Collection[str]:
        """Those that have left are recorded a while longer, so that a replay can close its positions."""
        return self._former if time.monotonic() - self._ranked_at < LINGER_S else ()

    async def run(self) -> None:
        await keep_asking(self._requests, "cannot_rank_universe")

    def _requests(self) -> list[Request]:
        settings, today = self._engine.settings, (self._bus.now_ns() - SETTLE_NS) // DAY
        if (universe := settings.universe) is None:
            self._asked = None
            return []
        if self._asked != (question := (today, universe, settings.symbols)):
            self._asked, self._answered, self._pool, self._turnovers = question, False, [], {}
        if self._answered:
            return []
        if not self._pool:
            return [partial(self._fetch_pool, settings.symbols)]
        missing = [symbol for symbol in self._pool if symbol not in self._turnovers]
        fetches: list[Request] = [
            partial(self._fetch_turnover, each, today, universe.days) for each in missing
        ]
        return fetches or [partial(self._publish, today, universe)]

    async def _fetch_pool(self, symbols: Collection[str] | None) -> None:
        listed = (await self._rest_sync.call(BybitRest.catalogue)).instruments
        self._pool = sorted(listed.keys() & set(symbols or listed))
        if not self._pool:
            raise RestError("none of feed.symbols is trading")

    async def _fetch_turnover(self, symbol: str, today: int, days: int) -> None:
        span = (today - days) * DAY, today * DAY
        try:
            bars = await self._rest_sync.call(lambda rest: closed_bars(rest, symbol, "1d", *span))
        except BadParameterError:  # one contract without candles must not hold up the rest
            self._turnovers[symbol] = {}
        else:
            self._turnovers[symbol] = daily_turnover(bars)

    async def _publish(self, today: int, universe: Universe) -> None:
        leaders = rank_by_turnover(self._turnovers, today, universe.days)[: universe.top]
        if not leaders:
            self._turnovers = {}
            raise RestError("Bybit has no turnover for yesterday yet")
        try:
            instruments = await self._rest_sync.fetch_instruments(leaders)
        except InputError as error:  # delisted a moment ago
            self._asked = None
            raise RestError(str(error)) from None
        self._former, self._ranked_at = self._engine.roster.members, time.monotonic()
        self._bus.publish(events.Instruments, instruments)
        self._bus.publish(events.Ranking, leaders)
        self._answered = True
