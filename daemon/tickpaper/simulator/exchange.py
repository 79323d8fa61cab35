"""The server: one loopback port for WebSocket and REST, and the loop that plays the market."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Iterator
from http import HTTPStatus
from threading import Thread
from typing import Any, Self
from urllib.parse import urlsplit
from weakref import WeakSet

from websockets.asyncio.server import ServerConnection, serve
from websockets.http11 import Request, Response

from .counters import Counters
from .faults import Faults
from .market import Market
from .rest import RestApi
from .streams import Streams

HOST = "127.0.0.1"
WS_PATH = "/v5/public/linear"
_TAPE_BACKLOG_FRAMES = 1000
_POLL_S = 0.005

# websockets reports every REST reply as a rejected connection, at the INFO level.
_logger = logging.getLogger(__name__)
_logger.setLevel(logging.WARNING)


class SimulatedExchange:
    """Serves a market as Bybit would, for the length of an `async with` block.

    `speed` is market seconds per real second; `math.inf` plays a tape as fast as its clients read.
    `extra_contracts` pads the REST listings. A tape starts `settle_s` after the latest subscription.
    """

    faults: Faults

    def __init__(
        self,
        market: Market,
        *,
        speed: float = 1.0,
        port: int = 0,
        extra_contracts: int = 0,
        settle_s: float = 0.25,
    ) -> None:
        if not speed > 0:
            raise ValueError(f"speed must be above zero, not {speed}")
        self.port = port
        self.counters = Counters()
        self.finished = asyncio.Event()
        self._speed, self._settle_s = speed, settle_s
        self._playback = market.play(time.time_ns)
        self._streams = Streams(self._playback, self.counters)
        self._rest = RestApi(
            market.instruments_reply(),
            extra_contracts,
            self._streams.tickers,
            self._playback.now_ns,
            self.counters,
        )
        self._refusals: deque[int] = deque()
        self._sockets: WeakSet[ServerConnection] = WeakSet()

    @property
    def ws_url(self) -> str:
        return f"ws://{HOST}:{self.port}{WS_PATH}"

    @property
    def rest_url(self) -> str:
        return f"http://{HOST}:{self.port}"

    async def __aenter__(self) -> Self:
        self.faults = Faults(self._streams, self._rest, self._refusals)
        self._server = await serve(
            self._streams.serve,
            HOST,
            self.port,
            process_request=self._route,
            compression=None,
            ping_interval=None,
            logger=_logger,
        )
        self.port = next(iter(self._server.sockets)).getsockname()[1]
        self._player = asyncio.create_task(self._play())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._player.cancel()
        self._server.close()
        # A closing handshake would wait in vain on half-open sockets and on clients that do not read.
        for socket in list(self._sockets):
            socket.transport.abort()
        await self._server.wait_closed()
        await asyncio.wait([self._player])
        if not self._player.cancelled():
            self._player.result()

    def _route(self, socket: ServerConnection, request: Request) -> Response | None:
        self._sockets.add(socket)
        if urlsplit(request.path).path != WS_PATH:
            reply = self._rest.get(request.path)
            response = socket.respond(reply.status, reply.body)
            del response.headers["Content-Type"]
            response.headers["Content-Type"] = reply.content_type
            return response
        self.counters.connection_attempts += 1
        if self._refusals:
            status = HTTPStatus(self._refusals.popleft())
            return socket.respond(status, status.phrase)
        return None

    async def _play(self) -> None:
        playback = self._playback
        try:
            if playback.waits_for_clients:
                await self._subscriptions_settle()
            started_s = time.monotonic()
            while (due_s := playback.next_due_s()) is not None:
                # Yields even when late, so that requests are answered while the market catches up.
                await asyncio.sleep(started_s + due_s / self._speed - time.monotonic())
                for topic, frame in playback.advance():
                    self._streams.publish(topic, frame)
                if playback.waits_for_clients:
                    await self._backlog_falls_to(_TAPE_BACKLOG_FRAMES)
            await self._backlog_falls_to(0)
        except Exception:
            _logger.exception("the simulated market stopped")
            raise
        finally:
            self.finished.set()

    async def _subscriptions_settle(self) -> None:
        while True:
            latest_s = self._streams.last_subscription_s
            if latest_s is not None and time.monotonic() - latest_s >= self._settle_s:
                return
            await asyncio.sleep(_POLL_S)

    async def _backlog_falls_to(self, frames: int) -> None:
        while True:
            if all(client.backlog <= frames for client in self._streams.clients):
                return
            await asyncio.sleep(_POLL_S)


@contextlib.contextmanager
def serve_in_thread(market: Market, **options: Any) -> Iterator[SimulatedExchange]:
    """Run a SimulatedExchange on a thread of its own. Poll `finished.is_set()` rather than awaiting it."""
    exchange = SimulatedExchange(market, **options)
    loop = asyncio.new_event_loop()
    thread = Thread(target=loop.run_forever, name="simulated-exchange", daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(exchange.__aenter__(), loop).result()
        try:
            yield exchange
        finally:
            asyncio.run_coroutine_threadsafe(exchange.__aexit__(), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
