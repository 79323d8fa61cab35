"""Looks after books that are silent or out of sync.

Bybit sends only changes, so silence may mean a quiet market or a dead subscription. REST tells which.
"""

import asyncio
import contextlib
import time
from dataclasses import dataclass

import structlog

from tickpaper import events
from tickpaper.bybit.rest import RestError
from tickpaper.bybit.stream import Stream
from tickpaper.engine.engine import Engine
from tickpaper.market.market import Market
from tickpaper.service.bus import Bus
from tickpaper.service.rest_sync import RestSync

FIRST_WAIT_S = 2.0
LONGEST_WAIT_S = 60.0
LEAST_WAIT_S = 0.5
LEVELS_COMPARED = 200
SUSPICIOUS_AFTER = 12  # proofs in a row: the contract may have been paused

log = structlog.get_logger()


@dataclass
class _Attempts:
    asked_at: float
    wait_s: float = FIRST_WAIT_S
    failures: int = 0
    compared_ns: int = 0  # the time of the book that REST was last asked about
    quiet_update_id: int = 0
    proofs: int = 0


def _is_quiet(market: Market, now_ns: int) -> bool:
    return now_ns - market.time_ns > market.stale_after_ns // 2


class BookWatch:
    """Owns what has been tried for each symbol's book."""

    def __init__(
        self, engine: Engine, stream: Stream, rest_sync: RestSync, bus: Bus, tasks: asyncio.TaskGroup
    ) -> None:
        self._engine, self._stream, self._rest_sync = engine, stream, rest_sync
        self._bus, self._tasks = bus, tasks
        self._attempts: dict[str, _Attempts] = {}
        self._lively: dict[str, Market] = {}  # tradable at the last look. Frames wait, so a glance must do

    def check(self) -> None:
        # With frames waiting, a book may only look silent.
        now, now_ns = time.monotonic(), self._bus.now_ns() - self._bus.backlog_ns()
        lively = self._lively
        for symbol in self._stream.symbols:
            if (known := lively.get(symbol)) and known.valid and not _is_quiet(known, now_ns):
                continue
            lively.pop(symbol, None)
            connection, feed = self._stream.connection(symbol), self._engine.feeds.get(symbol)
            attempts = self._attempts.get(symbol)
            if attempts is None or not connection.open:
                self._attempts[symbol] = _Attempts(now)  # connecting subscribes anyway
            elif feed and feed.market.tradable(now_ns):
                attempts.wait_s, attempts.failures = LEAST_WAIT_S, 0
                market = lively[symbol] = feed.market
                if _is_quiet(market, now_ns) and attempts.compared_ns != market.time_ns:
                    attempts.compared_ns = market.time_ns
                    self._tasks.create_task(self._compare_with_rest(market, attempts))
            elif now >= attempts.asked_at + attempts.wait_s:
                silent = feed is None or feed.market.valid or attempts.failures > 0
                if attempts.failures == 1:  # a fresh subscription did not help
                    self._rest_sync.suspicion.set()
                log.warning("resubscribing", symbol=symbol, reason="silent" if silent else "out of sync")
                connection.resubscribe(symbol, book_only=not silent)
                attempts.asked_at = now
                attempts.wait_s = min(FIRST_WAIT_S * 2 ** min(attempts.failures, 10), LONGEST_WAIT_S)
                attempts.failures += 1

    async def _compare_with_rest(self, market: Market, attempts: _Attempts) -> None:
        """If they differ or REST fails, the book goes stale and is subscribed afresh."""
        symbol, update_id = market.symbol, market.update_id
        levels = min(self._engine.settings.depth, LEVELS_COMPARED)
        ours = [list(map(tuple, side[:levels].tolist())) for side in (market.bids, market.asks)]
        with contextlib.suppress(RestError):
            theirs = await self._rest_sync.call(lambda rest: rest.book(symbol, levels))
            if ours == [theirs.bids, theirs.asks] and not self._engine.instruments[symbol].paused:
                self._bus.publish(events.BookUnchanged, symbol, update_id, theirs.time_ms)
                attempts.proofs = attempts.proofs + 1 if attempts.quiet_update_id == update_id else 1
                attempts.quiet_update_id = update_id
                if attempts.proofs == SUSPICIOUS_AFTER:
                    self._rest_sync.suspicion.set()
