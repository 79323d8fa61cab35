"""Things that go wrong at an exchange, on demand."""

import asyncio
import functools
import re
import threading
from collections import deque
from collections.abc import Callable
from http import HTTPStatus
from typing import Concatenate, ParamSpec

import msgspec

from .archives import Archives
from .contracts import decimals_of
from .market import Json, is_book, symbol_of
from .rest import RestApi
from .streams import Streams, Tamper

P = ParamSpec("P")

_TORN_FRAME = '{"topic":"orderbook.50.BTCUSDT","type":"delta","ts":17'
_LOOP_TIMEOUT_S = 30


def _on_exchange_loop(
    method: Callable[Concatenate["Faults", P], None],
) -> Callable[Concatenate["Faults", P], None]:
    """Run the method between two frames on the exchange's own loop, and return when it has run."""

    @functools.wraps(method)
    def call(self: "Faults", /, *args: P.args, **kwargs: P.kwargs) -> None:
        async def run() -> None:
            method(self, *args, **kwargs)

        if threading.get_ident() == self._loop_thread:
            method(self, *args, **kwargs)
        else:
            asyncio.run_coroutine_threadsafe(run(), self._loop).result(_LOOP_TIMEOUT_S)

    return call


def _closes_a_kline(topic: str, frame: bytes) -> bool:
    return topic.startswith("kline.") and any(row["confirm"] for row in msgspec.json.decode(frame)["data"])


class Faults:
    """Every method may be called from any thread.

    A new `count` replaces the one outstanding. A fault on the next frame waits for one that has a subscriber.
    """

    def __init__(self, streams: Streams, rest: RestApi, archives: Archives, refusals: deque[int]) -> None:
        self._streams, self._rest, self._archives, self._refusals = streams, rest, archives, refusals
        self._delistings_ms: dict[str, int] = {}
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()

    @_on_exchange_loop
    def drop_connections(self) -> None:
        """Cut every working connection without a closing handshake."""
        for client in list(self._streams.clients):
            client.drop()
            self._streams.forget(client)

    @_on_exchange_loop
    def refuse_connections(self, count: int = 1, *, status: int = 503) -> None:
        """Answer the next WebSocket handshakes with an HTTP error. A count of zero ends the fault."""
        self._refusals.clear()
        self._refusals.extend([HTTPStatus(status)] * count)

    @_on_exchange_loop
    def go_half_open(self) -> None:
        """Existing connections say nothing more, not even a pong, and are never closed. New ones work."""
        for client in list(self._streams.clients):
            client.go_half_open()
            self._streams.forget(client)

    @_on_exchange_loop
    def silence_symbol(self, symbol: str) -> None:
        """Each of the symbol's topics stops until that topic is subscribed afresh."""
        self._instrument(symbol)
        for client in self._streams.clients:
            client.silenced |= {topic for topic in client.topics if symbol_of(topic) == symbol}

    @_on_exchange_loop
    def reject_subscriptions(self, topic: str, count: int = 1) -> None:
        """Fail the next requests that name this topic. A count of zero ends the fault."""
        self._streams.rejections[topic] = count

    @_on_exchange_loop
    def skip_delta(self, symbol: str) -> None:
        """Lose the next book delta, which leaves a gap in `u`. Depth 1 has no deltas."""

        def skip(topic: str, frame: bytes) -> list[bytes] | None:
            return [] if is_book(topic) and msgspec.json.decode(frame)["type"] == "delta" else None

        self._tamper(symbol, skip)

    @_on_exchange_loop
    def duplicate_book_frame(self, symbol: str) -> None:
        """Send the next book frame twice."""
        self._tamper(symbol, lambda topic, frame: [frame] * 2 if is_book(topic) else None)

    @_on_exchange_loop
    def duplicate_trade_frame(self, symbol: str) -> None:
        """Send the next trade frame twice."""
        self._tamper(symbol, lambda topic, frame: [frame] * 2 if topic.startswith("publicTrade.") else None)

    @_on_exchange_loop
    def repeat_kline_close(self, symbol: str) -> None:
        """Send the next frame that confirms a bar twice."""
        self._tamper(symbol, lambda topic, frame: [frame] * 2 if _closes_a_kline(topic, frame) else None)

    @_on_exchange_loop
    def skip_kline_close(self, symbol: str) -> None:
        """Lose the next frame that confirms a bar. REST still has the bar."""
        self._tamper(symbol, lambda topic, frame: [] if _closes_a_kline(topic, frame) else None)

    @_on_exchange_loop
    def delay_kline_closes(self, seconds: float) -> None:
        """Confirm each bar this long after it closes. REST has it at once."""
        self._streams.klines.close_delay_ms = round(seconds * 1000)

    @_on_exchange_loop
    def cut_downloads(self, count: int = 1) -> None:
        """End the next archive downloads half-way. A count of zero ends the fault."""
        self._archives.cuts = count

    @_on_exchange_loop
    def send_snapshot(self, symbol: str, *, restart: bool = False) -> None:
        """Send the book again unasked. After a restart its `u` is 1, and deltas go on from 2."""
        self._instrument(symbol)
        for topic in sorted({topic for client in self._streams.clients for topic in client.topics}):
            if is_book(topic) and symbol_of(topic) == symbol:
                if restart:
                    self._streams.restart_update_ids(topic)
                if snapshot := self._streams.snapshot(topic):
                    self._streams.send(topic, snapshot)

    @_on_exchange_loop
    def cross_book(self, symbol: str) -> None:
        """Add to the next book frame a bid at the deepest ask. A fresh snapshot does not hold it."""

        def cross(topic: str, frame: bytes) -> list[bytes] | None:
            snapshot = self._streams.snapshot(topic) if is_book(topic) else None
            asks = msgspec.json.decode(snapshot)["data"]["a"] if snapshot else []
            if not asks:
                return None
            message = msgspec.json.decode(frame)
            others = [level for level in message["data"]["b"] if level[0] != asks[-1][0]]
            message["data"]["b"] = [asks[-1], *others]
            return [msgspec.json.encode(message)]

        self._tamper(symbol, cross)

    @_on_exchange_loop
    def send_malformed_frame(self, text: str = _TORN_FRAME) -> None:
        """Send every client this text, by default JSON that stops half-way."""
        for client in self._streams.clients:
            client.send(text.encode())

    @_on_exchange_loop
    def send_oversized_frame(self, size_bytes: int = 32 * 2**20) -> None:
        """Send every client valid JSON of this size."""
        frame = b'{"padding":"'.ljust(size_bytes - 2, b"x") + b'"}'
        for client in self._streams.clients:
            client.send(frame)

    @_on_exchange_loop
    def delist(self, symbol: str) -> None:
        """The symbol's streams stop for good, subscriptions fail, and REST lists it as Closed."""
        now_ms = self._streams.playback.now_ns() // 10**6
        self._instrument(symbol).update(status="Closed", deliveryTime=str(now_ms))
        self._streams.delisted.add(symbol)

    @_on_exchange_loop
    def announce_delisting(self, symbol: str, time_ms: int) -> None:
        """REST shows it as the `deliveryTime`, and the symbol trades until then."""
        self._instrument(symbol)["deliveryTime"] = str(time_ms)
        self._delistings_ms[symbol] = time_ms

    def delist_those_due(self) -> None:
        for symbol, time_ms in list(self._delistings_ms.items()):
            if time_ms * 10**6 <= self._streams.playback.now_ns():
                self.delist(symbol)
                self._instrument(symbol)["deliveryTime"] = str(self._delistings_ms.pop(symbol))

    @_on_exchange_loop
    def quieten(self, symbol: str) -> None:
        """Nobody trades or quotes until `resume`, so the book has nothing to send."""
        self._instrument(symbol)
        self._streams.playback.hold_still(symbol, True)

    @_on_exchange_loop
    def pause(self, symbol: str) -> None:
        """Trading and the streams stop until `resume`, and REST lists the symbol as PendingOpen.

        That status is a guess: Bybit does not document what it lists during a pause.
        """
        self.quieten(symbol)
        self._instrument(symbol)["status"] = "PendingOpen"
        self._streams.paused.add(symbol)

    @_on_exchange_loop
    def resume(self, symbol: str, *, price_ratio: float = 1, split: float = 1) -> None:
        """Prices come back times `price_ratio`. A `split` divides them, and multiplies the open interest."""
        self._instrument(symbol)["status"] = "Trading"
        playback, was_paused = self._streams.playback, symbol in self._streams.paused
        playback.hold_still(symbol, False)
        self._streams.paused.discard(symbol)
        if was_paused or (price_ratio, split) != (1, 1):
            for topic, frame in playback.reprice(symbol, price_ratio / split, split):
                self._streams.publish(topic, frame)

    @_on_exchange_loop
    def alter_replies(self, endpoint: str, alter: Callable[[Json], object]) -> None:
        """From now on `alter` edits the `result` of each reply of this endpoint, such as "kline"."""
        self._rest.alterations[endpoint] = alter

    @_on_exchange_loop
    def change_tick_size(self, symbol: str, tick_size: str) -> None:
        """REST shows the new tick. A generated book moves to the new grid, with a snapshot."""
        if not re.fullmatch(r"\d+(\.\d+)?", tick_size) or not float(tick_size):
            raise ValueError(f'tick_size must be a positive decimal such as "0.5", not {tick_size!r}')
        instrument = self._instrument(symbol)
        instrument["priceFilter"].update(tickSize=tick_size, minPrice=tick_size)
        instrument["priceScale"] = str(decimals_of(tick_size))
        for topic, frame in self._streams.playback.change_tick_size(symbol, tick_size):
            self._streams.publish(topic, frame)

    @_on_exchange_loop
    def fail_rest(self, count: int = 1, *, status: int = 500, ret_code: int = 0, after: int = 0) -> None:
        """Fail the next REST calls with an HTTP status, or with a retCode under HTTP 200 if one is given.

        `after` calls succeed first. A count of zero ends the fault.
        """
        self._rest.failures.clear()
        self._rest.failures.extend([None] * after)
        self._rest.failures.extend([(HTTPStatus(status), ret_code)] * count)

    def _instrument(self, symbol: str) -> Json:
        # A misspelt symbol must not give a test that passes because no fault happened.
        if symbol not in self._rest.instruments:
            raise ValueError(f"the simulated exchange does not list {symbol!r}")
        return self._rest.instruments[symbol]

    def _tamper(self, symbol: str, tamper: Tamper) -> None:
        self._instrument(symbol)
        self._streams.tampers[symbol].append(tamper)
