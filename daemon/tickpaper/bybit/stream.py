"""Spreads symbols over as many connections as they need."""

import asyncio
from collections.abc import Collection

from tickpaper.bybit.connection import Connection, Sink
from tickpaper.bybit.frames import Reply

# Three topics of up to 45 characters each stay within Bybit's 21,000 characters a connection.
SYMBOLS_PER_CONNECTION = 100


class Stream:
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

    def follow(self, symbols: set[str], depth: int, timeout_s: float) -> None:
        """Change what is subscribed, leaving the other symbols' feeds alone."""
        for symbol in self._by_symbol.keys() - symbols:
            self._by_symbol.pop(symbol).remove(symbol)
            self._sink.disconnected((symbol,), "no longer followed")
        for connection in self._running:
            connection.set_depth(depth)
            connection.timeout_s = timeout_s
        for symbol in sorted(symbols - self._by_symbol.keys()):
            roomy = [each for each in self._running if len(each.symbols) < SYMBOLS_PER_CONNECTION]
            if not roomy:
                roomy.append(Connection(self._url, depth, timeout_s, self._sink))
                self._running[roomy[0]] = self._tasks.create_task(roomy[0].run())
            roomy[0].add(symbol)
            self._by_symbol[symbol] = roomy[0]
        for connection in [each for each in self._running if not each.symbols]:
            self._running.pop(connection).cancel()

    def on_reply(self, reply: Reply) -> None:
        for connection in self._running:
            connection.on_reply(reply)

    def close(self) -> None:
        for task in self._running.values():
            task.cancel()
