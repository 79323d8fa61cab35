"""Spreads symbols over as many connections as they need."""

import asyncio
from collections.abc import Collection

from tickpaper.bybit.connection import Connection, Sink
from tickpaper.bybit.frames import Reply

SYMBOLS_PER_CONNECTION = 100
TOPIC_CHARACTERS = 20_000  # Bybit allows 21,000 a connection


def _fits(topics: dict[str, tuple[str, ...]]) -> bool:
    quoted = sum(len(topic) + len('"",') for each in topics.values() for topic in each)
    return len(topics) <= SYMBOLS_PER_CONNECTION and quoted <= TOPIC_CHARACTERS


class Stream:
    """The whole live feed. It owns the connections and their tasks, and knows which carries each symbol."""

    def __init__(self, url: str, sink: Sink, tasks: asyncio.TaskGroup) -> None:
        self._url, self._sink, self._tasks = url, sink, tasks
        self._running: dict[Connection, asyncio.Task[None]] = {}
        self._by_symbol: dict[str, Connection] = {}

    @property
    def symbols(self) -> Collection[str]:
        return self._by_symbol.keys()

    @property
    def connections(self) -> Collection[Connection]:
        return self._running.keys()

    def connection(self, symbol: str) -> Connection:
        return self._by_symbol[symbol]

    def follow(self, wanted: dict[str, tuple[str, ...]], timeout_s: float) -> None:
        """Subscribe to these topics of each symbol, leaving alone the feeds that do not change."""
        for symbol, connection in list(self._by_symbol.items()):
            topics = wanted.get(symbol, ())
            if topics == connection.topics[symbol]:
                continue
            stays = bool(topics) and _fits(connection.topics | {symbol: topics})
            connection.set_topics(symbol, topics if stays else ())
            if not stays:
                del self._by_symbol[symbol]
                self._sink.disconnected((symbol,), "moved to another connection" if topics else "dropped")
        for symbol in sorted(wanted.keys() - self._by_symbol.keys()):
            roomy = (each for each in self._running if _fits(each.topics | {symbol: wanted[symbol]}))
            self._by_symbol[symbol] = next(roomy, None) or self._connect(timeout_s)
            self._by_symbol[symbol].set_topics(symbol, wanted[symbol])
        for connection in list(self._running):
            connection.timeout_s = timeout_s
            if not connection.topics:
                self._running.pop(connection).cancel()

    def on_reply(self, reply: Reply) -> None:
        for connection in self._running:
            connection.on_reply(reply)

    def _connect(self, timeout_s: float) -> Connection:
        connection = Connection(self._url, timeout_s, self._sink)
        self._running[connection] = self._tasks.create_task(connection.run())
        return connection
