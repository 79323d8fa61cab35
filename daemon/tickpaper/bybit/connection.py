"""One WebSocket to Bybit: its subscriptions, its heartbeat, and coming back after a drop."""

import asyncio
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import count
from typing import Literal, Protocol
from urllib.parse import urlsplit

import structlog
from python_socks import ProxyError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import DATA_OPCODES, TEXT, Frame
from websockets.protocol import Event

from tickpaper.bybit import backoff, frames
from tickpaper.bybit.frames import MAX_FRAME_BYTES, Reply

PING_EVERY_S = 20.0
STABLE_AFTER_S = 10.0  # a connection that lasted this long earns a quick reconnection
CHECK_EVERY_S = 0.25
LINK_ERRORS = (OSError, WebSocketException, ProxyError, EOFError)

log = structlog.get_logger()


class Sink(Protocol):
    """Where a connection delivers its frames, and word of its coming and going."""

    def frame(self, frame: bytes) -> bool:
        """False if there is no room for it."""

    def end_of_frames(self) -> None:
        """All that came together have been delivered."""

    def connected(self, symbols: tuple[str, ...]) -> None: ...

    def disconnected(self, symbols: tuple[str, ...], reason: str) -> None: ...


class _DropError(Exception):
    """We gave up on a socket that is still open."""


@dataclass
class _Unconfirmed:
    request_id: str
    retry_at: float
    waits: Iterator[float] = field(default_factory=backoff.waits)


class _Socket(ClientConnection):
    """Hands whole messages straight on, which saves websockets' queue and a task switch for each."""

    deliver: Callable[[bytes], None] | None = None
    after_read: Callable[[], None] | None = None
    queued = False

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.after_read:
            self.after_read()

    def process_event(self, event: Event) -> None:
        if self.deliver and type(event) is Frame and event.opcode is TEXT and event.fin:
            self.deliver(bytes(event.data))
        else:
            if isinstance(event, Frame) and event.opcode in DATA_OPCODES:
                # A message in parts, say. From here on all go by the queue, to keep their order.
                self.deliver, self.queued = None, True
            super().process_event(event)


def _proxy(url: str) -> str | Literal[True]:
    """True lets websockets read the proxy variables. ALL_PROXY is the one that it overlooks."""
    proxies = urllib.request.getproxies()
    if proxies.keys() - {"no"} == {"all"} and not urllib.request.proxy_bypass(urlsplit(url).netloc):
        return proxies["all"]
    return True


async def open_socket(url: str, timeout_s: float) -> ClientConnection:
    return await connect(
        url,
        proxy=_proxy(url),
        create_connection=_Socket,
        compression=None,
        max_size=MAX_FRAME_BYTES,
        max_queue=1024,
        open_timeout=timeout_s,
        ping_interval=None,  # Bybit wants its own JSON ping
    )


def is_forbidden(error: BaseException) -> bool:
    return isinstance(error, InvalidStatus) and error.response.status_code == HTTPStatus.FORBIDDEN


class Connection:
    """Keeps one socket open and subscribed. It owns its symbols' topics and the requests yet to be sent."""

    _request_ids = count(1)  # shared, so that a reply matches one connection only

    def __init__(self, url: str, timeout_s: float, sink: Sink) -> None:
        self.topics: dict[str, tuple[str, ...]] = {}  # by symbol, the book's first
        self.open = False
        self.timeout_s = timeout_s
        self._url, self._sink = url, sink
        self._outbox: asyncio.Queue[str] = asyncio.Queue()
        self._unconfirmed: dict[str, _Unconfirmed] = {}
        self._frames = 0

    def set_topics(self, symbol: str, topics: tuple[str, ...]) -> None:
        """With none, the symbol is dropped."""
        before = self.topics.pop(symbol, ())
        if topics:
            self.topics[symbol] = topics
        for topic in topics:
            if topic not in before:
                self._subscribe(topic)
        for topic in before:
            if topic not in topics:
                self._unsubscribe(topic)

    def resubscribe(self, symbol: str, book_only: bool) -> None:
        """A fresh subscription brings a snapshot. Bybit refuses a second one, so the first must go."""
        for topic in self.topics[symbol][: 1 if book_only else None]:
            rejected = topic in self._unconfirmed and not self._unconfirmed[topic].request_id
            if not rejected:  # that one has its own retries
                self._unsubscribe(topic)
                self._subscribe(topic)

    def on_reply(self, reply: Reply) -> None:
        # Replies come in order, so one that does not echo its id answers the oldest request.
        asked = [item for item in self._unconfirmed.items() if item[1].request_id]
        answered = (
            [item for item in asked if item[1].request_id == str(reply.req_id)] if reply.req_id else asked
        )
        if not answered or reply.op != "subscribe":
            return
        topic, waiting = answered[0]
        if reply.success or frames.is_duplicate_subscription(reply):
            del self._unconfirmed[topic]
        else:
            wait_s = next(waiting.waits)
            waiting.request_id, waiting.retry_at = "", time.monotonic() + wait_s
            log.error("subscription_rejected", topic=topic, reason=reply.ret_msg, retry_in_s=round(wait_s, 1))

    async def run(self) -> None:
        waits = backoff.waits()
        while True:
            opened_at, wait_s = time.monotonic(), next(waits)
            try:
                await self._connect_and_serve()
            except* (*LINK_ERRORS, _DropError) as errors:
                error = errors.exceptions[0]
                reason = str(error) or type(error).__name__
                if is_forbidden(error):
                    reason, wait_s = backoff.FORBIDDEN, backoff.BAN_WAIT_S
            # A TaskGroup swallows a cancellation that comes together with an error.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError
            if self.open:
                self.open = False
                self._sink.disconnected(tuple(self.topics), reason)
                if time.monotonic() - opened_at > STABLE_AFTER_S:
                    waits = backoff.waits()
                    wait_s = next(waits)
            else:
                host = urlsplit(self._url).hostname
                log.warning("cannot_reach_stream", host=host, reason=reason, retry_in_s=round(wait_s, 1))
            await asyncio.sleep(wait_s)

    async def _connect_and_serve(self) -> None:
        socket = await open_socket(self._url, self.timeout_s)
        try:
            self.open, self._outbox = True, asyncio.Queue()
            self._unconfirmed.clear()
            self._sink.connected(tuple(self.topics))
            for topics in self.topics.values():
                for topic in topics:
                    self._subscribe(topic)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._write(socket))
                tasks.create_task(self._keep_alive())
                await self._read(socket)
        finally:
            socket.transport.abort()  # a closing handshake would hang on a dead link

    async def _read(self, socket: ClientConnection) -> None:
        overflowed, put = False, self._sink.frame

        def deliver(frame: bytes) -> None:
            nonlocal overflowed
            self._frames += 1
            if not overflowed and not put(frame):
                overflowed = True
                socket.transport.abort()

        assert isinstance(socket, _Socket)
        socket.deliver = None if socket.queued else deliver
        socket.after_read = self._sink.end_of_frames
        try:
            while True:
                deliver(await socket.recv(False))
                self._sink.end_of_frames()
        except ConnectionClosed:
            if overflowed:
                raise _DropError("the event bus is full") from None
            raise

    async def _write(self, socket: ClientConnection) -> None:
        while True:
            await socket.send(await self._outbox.get())

    async def _keep_alive(self) -> None:
        """Any frame shows that the link is up. A quiet one is pinged early, and dropped if still quiet."""
        frames_seen, quiet_s, pinged_at = self._frames, 0.0, time.monotonic()
        while True:
            await asyncio.sleep(CHECK_EVERY_S)
            now = time.monotonic()
            # Counted in checks, not by the clock, so that a stall of our own is not blamed on the link.
            quiet_s = quiet_s + CHECK_EVERY_S if self._frames == frames_seen else 0.0
            frames_seen = self._frames
            if quiet_s >= self.timeout_s:
                raise _DropError(f"no frame and no pong for {self.timeout_s:g} s")
            if now - pinged_at >= (self.timeout_s / 2 if quiet_s >= self.timeout_s / 2 else PING_EVERY_S):
                pinged_at = now
                self._outbox.put_nowait(frames.request("ping", "ping"))
            for topic, waiting in list(self._unconfirmed.items()):
                if now >= waiting.retry_at:
                    if waiting.request_id:
                        log.warning("subscription_unanswered", topic=topic)
                    self._subscribe(topic)

    def _subscribe(self, topic: str) -> None:
        """One topic a request, since one bad topic fails all that come with it."""
        if not self.open:
            return
        waiting = self._unconfirmed.setdefault(topic, _Unconfirmed("", 0.0))
        waiting.request_id = str(next(self._request_ids))
        waiting.retry_at = time.monotonic() + self.timeout_s
        self._outbox.put_nowait(frames.request("subscribe", waiting.request_id, topic))

    def _unsubscribe(self, topic: str) -> None:
        if self.open:
            self._unconfirmed.pop(topic, None)
            self._outbox.put_nowait(frames.request("unsubscribe", str(next(self._request_ids)), topic))
