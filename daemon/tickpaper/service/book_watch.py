"""Asks for a fresh snapshot of each book that is out of sync or has gone silent."""

import time
from dataclasses import dataclass

import structlog

from tickpaper.bybit.stream import Stream
from tickpaper.engine.engine import Engine

FIRST_WAIT_S = 2.0
LONGEST_WAIT_S = 60.0
LEAST_WAIT_S = 0.5

log = structlog.get_logger()


@dataclass
class _Attempts:
    asked_at: float
    wait_s: float = FIRST_WAIT_S
    failures: int = 0


class BookWatch:
    def __init__(self, engine: Engine, stream: Stream) -> None:
        self._engine, self._stream = engine, stream
        self._attempts: dict[str, _Attempts] = {}

    def check(self, now_ns: int) -> bool:
        """Returns whether some book stays away despite a fresh subscription."""
        now, stubborn = time.monotonic(), False
        for symbol in self._stream.symbols:
            connection, feed = self._stream.connection(symbol), self._engine.feeds.get(symbol)
            attempts = self._attempts.get(symbol)
            if attempts is None or not connection.open:
                self._attempts[symbol] = _Attempts(now)  # connecting subscribes anyway
            elif feed and feed.market.tradable(now_ns):
                attempts.wait_s, attempts.failures = LEAST_WAIT_S, 0
            elif now >= attempts.asked_at + attempts.wait_s:
                silent = feed is None or feed.market.valid or attempts.failures > 0
                stubborn |= attempts.failures == 1
                log.warning("resubscribing", symbol=symbol, reason="silent" if silent else "out of sync")
                connection.resubscribe(symbol, book_only=not silent)
                attempts.asked_at = now
                attempts.wait_s = min(FIRST_WAIT_S * 2 ** min(attempts.failures, 10), LONGEST_WAIT_S)
                attempts.failures += 1
        return stubborn
