"""The server: one loopback port for WebSocket and REST, and the loop that plays the market."""

import asyncio
import contextlib
import logging
import ssl
import time
from collections import deque
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from threading import Thread
from typing import Any, Self
from urllib.parse import urlsplit
from weakref import WeakSet

from websockets.asyncio.server import ServerConnection, serve
from websockets.http11 import Request, Response

from .archives import Archives
from .chart import Chart
from .counters import Counters
from .faults import Faults
from .kline_topics import KlineTopics
from .market import Clock, Market
from .past import GivenPast
from .rest import RestApi
from .streams import Streams

HOST = "127.0.0.1"
WS_PATH = "/v5/public/linear"
_TAPE_BACKLOG_FRAMES = 1000
_POLL_S = 0.005
_CATCH_UP_S = 10  # when a given clock leaps or outruns the market, the rest passes without activity

# websockets reports every REST reply as a rejected connection, at the INFO level.
_logger = logging.getLogger(__name__)
_logger.setLevel(logging.WARNING)


class SimulatedExchange:
    """Serves a market as Bybit would, for the length of an `async with` block.

    `speed` is market seconds per real second; `math.inf` plays a tape as fast as its clients read.
    `extra_contracts` pads the REST listings. A tape starts `settle_s` after the latest subscription.
    A generated market takes its stamps and its pace from `clock`. `history` replaces a symbol's past.
    Open interest and account ratios are published `sample_delay_s` after the time that they are stamped with.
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
        clock: Clock = time.time_ns,
        history: Mapping[str, GivenPast] | None = None,
        sample_delay_s: float = 15,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        if not speed > 0:
            raise ValueError(f"speed must be above zero, not {speed}")
        self.port = port
        self.counters = Counters()
        self.finished = asyncio.Event()
        self._speed, self._settle_s, self._tls = speed, settle_s, tls
        self._playback = market.play(clock)
        # The wall clock may be set back, and a tape has its own time.
        self._pace = time.monotonic_ns if clock is time.time_ns or self._playback.waits_for_clients else clock
        start_ms = self._playback.now_ns() // 10**6
        pasts = market.pasts(start_ms)
        if unknown := set(history or ()) - set(pasts):
            raise ValueError(f"history is given for {sorted(unknown)}, which the market lacks")
        charts = {symbol: Chart(past) for symbol, past in {**pasts, **(history or {})}.items()}
        self._klines = KlineTopics(charts)
        self._archives = Archives(market, self._playback.now_ns, self.counters)
        self._streams = Streams(self._playback, self._klines, self.counters)
        self._rest = RestApi(
            market.instruments_reply(), extra_contracts, self._streams, sample_delay_s, self.counters
        )
        self._refusals: deque[int] = deque()
        self._sockets: WeakSet[ServerConnection] = WeakSet()

    @property
    def ws_url(self) -> str:
        return f"{'wss' if self._tls else 'ws'}://{HOST}:{self.port}{WS_PATH}"

    @property
    def rest_url(self) -> str:
        return f"{'https' if self._tls else 'http'}://{HOST}:{self.port}"

    async def __aenter__(self) -> Self:
        self.faults = Faults(self._streams, self._rest, self._archives, self._refusals)
        self._server = await serve(
            self._streams.serve,
            HOST,
            self.port,
            process_request=self._route,
            compression=None,
            ping_interval=None,
            logger=_logger,
            ssl=self._tls,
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
        if archive := self._archives.get(request):
            return archive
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
            self._started_ns = self._pace()
            while (due_s := playback.next_due_s()) is not None:
                await self._reach(due_s / self._speed)
                self.faults.delist_those_due()
                for topic, frame in playback.advance():
                    self._streams.publish(topic, frame)
                for topic, frame in self._klines.pushes(playback.now_ns() // 10**6):
                    self._streams.publish(topic, frame)
                if playback.waits_for_clients:
                    await self._backlog_falls_to(_TAPE_BACKLOG_FRAMES)
            await self._backlog_falls_to(0)
        except Exception:
            _logger.exception("the simulated market stopped")
            raise
        finally:
            self.finished.set()

    async def _reach(self, elapsed_s: float) -> None:
        """Yields even when late, so that requests are answered while the market catches up."""

        def early_s() -> float:
            return elapsed_s - (self._pace() - self._started_ns) / 1e9

        if self._pace is time.monotonic_ns:
            await asyncio.sleep(early_s())
            return
        self._started_ns += round(max(0, -early_s() - _CATCH_UP_S) * 1e9)
        await asyncio.sleep(0)
        while True:  # the clock's rate is unknown
            if early_s() <= 0:
                return
            await asyncio.sleep(_POLL_S)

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
