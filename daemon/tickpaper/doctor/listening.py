"""Records the stream for a while, and REST's books at the end of it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from websockets.asyncio.client import ClientConnection

from tickpaper.bybit import frames
from tickpaper.bybit.backoff import FORBIDDEN
from tickpaper.bybit.connection import LINK_ERRORS, PING_EVERY_S, is_forbidden, open_socket
from tickpaper.bybit.rest import Book, BybitRest, RestError
from tickpaper.config.schema import Feed
from tickpaper.doctor.rest_checks import Caller

LEVELS_COMPARED = 20
BOOK_ROUNDS = 3
BETWEEN_ROUNDS_S = 0.2
CATCH_UP_S = 0.5  # for the stream to bring what REST has already shown


@dataclass
class Heard:
    topics: list[str]  # each was asked for with its place in this list as the request's id
    frames: list[tuple[int, bytes]] = field(default_factory=list)
    rest_books: defaultdict[str, list[Book]] = field(default_factory=lambda: defaultdict(list))
    rest_problems: list[str] = field(default_factory=list)
    connected: bool = False
    link_problem: str = ""


async def listen(feed: Feed, symbols: Sequence[str], seconds: float, call: Caller | None) -> Heard:
    """It never reconnects: a break is what it is looking for."""
    heard = Heard([topic for symbol in symbols for topic in frames.topics(symbol, feed.depth, ("1m",))])
    ponged = asyncio.Event()
    try:
        socket = await open_socket(feed.ws_url, feed.timeout_s)
        heard.connected = True
        try:
            async with asyncio.TaskGroup() as tasks:
                jobs = [tasks.create_task(job) for job in (_read(socket, heard, ponged), _ping(socket))]
                for number, topic in enumerate(heard.topics):
                    await socket.send(frames.request("subscribe", str(number), topic))
                await asyncio.sleep(seconds)
                if call:
                    await asyncio.to_thread(
                        _fetch_books, call, symbols, min(feed.depth, LEVELS_COMPARED), heard
                    )
                await asyncio.sleep(CATCH_UP_S)
                ponged.clear()
                await socket.send(frames.request("ping", "ping"))
                with suppress(TimeoutError):
                    await asyncio.wait_for(ponged.wait(), feed.timeout_s)
                if not ponged.is_set():
                    heard.link_problem = f"the connection is half-open: no pong came in {feed.timeout_s:g} s"
                for job in jobs:
                    job.cancel()
        finally:
            socket.transport.abort()
    except* LINK_ERRORS as errors:
        error = errors.exceptions[0]
        reason = FORBIDDEN if is_forbidden(error) else str(error) or type(error).__name__
        heard.link_problem = (
            f"the connection {'dropped' if heard.connected else 'was refused or failed'}: {reason}"
        )
    return heard


async def _read(socket: ClientConnection, heard: Heard, ponged: asyncio.Event) -> None:
    while True:
        frame = await socket.recv(False)
        heard.frames.append((time.time_ns(), frame))
        if b'"pong"' in frame:
            ponged.set()


async def _ping(socket: ClientConnection) -> None:
    while True:
        await asyncio.sleep(PING_EVERY_S)
        await socket.send(frames.request("ping", "ping"))


def _fetch_books(call: Caller, symbols: Sequence[str], levels: int, heard: Heard) -> None:
    for _ in range(BOOK_ROUNDS):
        for symbol in symbols:
            try:
                heard.rest_books[symbol].append(call(partial(BybitRest.book, symbol=symbol, levels=levels)))
            except RestError as error:
                heard.rest_problems.append(f"{symbol}: {error}")
        time.sleep(BETWEEN_ROUNDS_S)
