"""Bybit's public WebSocket protocol: requests, acks, and the fan-out of market frames."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable

import msgspec
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from .client import Client
from .counters import Counters
from .kline_topics import KlineTopics
from .market import Playback, is_book, symbol_of
from .ticker_log import TickerLog

MAX_ARGS_CHARACTERS = 21_000

# Given a topic and its next frame, returns what to send instead, or None to wait for a later frame.
Tamper = Callable[[str, bytes], list[bytes] | None]


class _Request(msgspec.Struct):
    op: str
    req_id: str | int = ""
    args: list[str] = []


class Streams:
    """The exchange's WebSocket side. It owns the clients, and a log of each ticker that it sent."""

    def __init__(self, playback: Playback, klines: KlineTopics, counters: Counters) -> None:
        self.klines = klines
        self.playback = playback
        self.clients: list[Client] = []
        self.tickers: dict[str, TickerLog] = {}
        self.last_subscription_s: float | None = None  # on the monotonic clock
        # Set by faults.
        self.delisted: set[str] = set()
        self.paused: set[str] = set()
        self.rejections: Counter[str] = Counter()
        self.tampers: defaultdict[str, deque[Tamper]] = defaultdict(deque)  # by symbol
        self._update_id_shifts: dict[str, int] = {}
        self._counters = counters

    async def serve(self, socket: ServerConnection) -> None:
        client = Client(socket)
        self.clients.append(client)
        self._counters.open_connections = len(self.clients)
        writer = asyncio.create_task(client.write_until_closed())
        try:
            async for message in socket:
                if not client.half_open:
                    self._answer(client, message)
        except ConnectionClosed:
            pass
        finally:
            writer.cancel()
            self.forget(client)

    def forget(self, client: Client) -> None:
        if client in self.clients:
            self.clients.remove(client)
        self._counters.open_connections = len(self.clients)

    def publish(self, topic: str, frame: bytes) -> None:
        symbol = symbol_of(topic)
        if symbol in self.delisted or symbol in self.paused:
            return
        if topic.startswith("tickers."):
            if symbol not in self.tickers:
                self.tickers[symbol] = TickerLog()
            self.tickers[symbol].observe(frame)
        elif topic.startswith("publicTrade."):
            self.klines.charts[symbol].observe(frame)
        # A fault waits for a frame that somebody would have received.
        if any(client.hears(topic) for client in self.clients):
            for sent in self._tampered(topic, self._renumbered(topic, frame)):
                self.send(topic, sent)

    def send(self, topic: str, frame: bytes) -> None:
        for client in self.clients:
            if client.hears(topic):
                client.send(frame)

    def snapshot(self, topic: str) -> bytes | None:
        if symbol_of(topic) in self.paused:
            return None
        if is_book(topic):
            frame = self.playback.book_snapshot(topic)
            return frame and self._renumbered(topic, frame)
        if self.klines.serves(topic) and not self.playback.serves(topic):
            return self.klines.subscribe(topic, self.playback.now_ns() // 10**6)
        log = self.tickers.get(symbol_of(topic))
        return log.snapshot() if log and topic.startswith("tickers.") else None

    def restart_update_ids(self, topic: str) -> None:
        """Number the book's present state 1, and its deltas on from there."""
        if frame := self.playback.book_snapshot(topic):
            self._update_id_shifts[topic] = 1 - msgspec.json.decode(frame)["data"]["u"]

    def _renumbered(self, topic: str, frame: bytes) -> bytes:
        if topic not in self._update_id_shifts:
            return frame
        message = msgspec.json.decode(frame)
        message["data"]["u"] += self._update_id_shifts[topic]
        return msgspec.json.encode(message)

    def _tampered(self, topic: str, frame: bytes) -> list[bytes]:
        waiting = self.tampers[symbol_of(topic)]
        for tamper in waiting:
            frames = tamper(topic, frame)
            if frames is not None:
                waiting.remove(tamper)
                return frames
        return [frame]

    def _answer(self, client: Client, message: str | bytes) -> None:
        try:
            request = msgspec.json.decode(message, type=_Request)
        except msgspec.DecodeError:
            _acknowledge(client, _Request(op=""), False, "error:invalid request")
            return
        if request.op == "ping":
            self._counters.pings += 1
            _acknowledge(client, request, True, "pong")
        elif request.op == "subscribe":
            self._subscribe(client, request)
        elif request.op == "unsubscribe":
            client.topics.difference_update(request.args)
            client.silenced.difference_update(request.args)
            _acknowledge(client, request, True, "")
        else:
            _acknowledge(client, request, False, "error:invalid op")

    def _subscribe(self, client: Client, request: _Request) -> None:
        if refusal := self._refusal(client, request.args):
            _acknowledge(client, request, False, refusal)
            return
        _acknowledge(client, request, True, "")
        self.last_subscription_s = time.monotonic()
        for topic in request.args:
            client.topics.add(topic)
            if snapshot := self.snapshot(topic):
                client.send(snapshot)
            self._counters.subscriptions[topic] += 1

    def _serves(self, topic: str) -> bool:
        return symbol_of(topic) not in self.delisted and (
            self.playback.serves(topic) or self.klines.serves(topic)
        )

    def _refusal(self, client: Client, topics: list[str]) -> str | None:
        """Why the whole request fails, if any of its topics does."""
        if not topics:
            return "error:args is empty"
        if sum(map(len, [*client.topics, *topics])) > MAX_ARGS_CHARACTERS:
            return f"error:args exceed {MAX_ARGS_CHARACTERS} characters"
        taken = set(client.topics)
        for topic in topics:
            if topic in taken:
                reason = "already subscribed"
            elif self.rejections[topic] > 0:
                self.rejections[topic] -= 1
                reason = "handler not found"
            elif not self._serves(topic):
                reason = "handler not found"
            else:
                taken.add(topic)
                continue
            self._counters.rejected_subscriptions[topic] += 1
            return f"error:{reason},topic:{topic}"
        return None


def _acknowledge(client: Client, request: _Request, success: bool, ret_msg: str) -> None:
    reply = {
        "success": success,
        "ret_msg": ret_msg,
        "conn_id": str(client.socket.id),
        "req_id": str(request.req_id),
        "op": request.op,
    }
    client.send(msgspec.json.encode(reply))
