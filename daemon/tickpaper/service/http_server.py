"""A GET-only HTTP server on a thread of its own, whose use of sockets and memory no client can raise."""

import asyncio
import re
import socket
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPException, parse_headers
from io import BytesIO
from threading import Thread
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import structlog

MAX_CONNECTIONS = 128
ACCEPT_EVERY_S = 0.001  # leaves the engine its interpreter, and each client time to ask before it is dropped
MAX_REQUEST_BYTES = 32 * 1024
REQUEST_S = 5.0  # for all of it, so that sending a byte now and then gains nothing
RESPONSE_S = 30.0
LISTEN_BACKLOG = 2048  # these wait in the kernel, and cost us no file descriptor
TEXT = "text/plain; charset=utf-8"

_END_OF_REQUEST = re.compile(rb"\n\r?\n")

log = structlog.get_logger()


class Request(NamedTuple):
    method: str
    path: str
    query: dict[str, str]
    host: str


class Response(NamedTuple):
    status: HTTPStatus
    content_type: str
    body: bytes


Answerer = Callable[[Request], Awaitable[Response]]


def plain_response(status: HTTPStatus, text: str) -> Response:
    return Response(status, TEXT, f"{text}\n".encode())


def _parse(raw: bytes) -> Request:
    line, _, rest = raw.partition(b"\n")
    method, target, version = line.decode("latin-1").split()
    hosts = parse_headers(BytesIO(rest)).get_all("Host", [""])
    if not version.startswith("HTTP/1.") or len(hosts) > 1:
        raise ValueError
    url = urlsplit(re.sub("^/+", "/", target))  # some proxies double the slash
    return Request(method, url.path, dict(parse_qsl(url.query)), url.netloc or hosts[0].strip())


class _Server:
    """Owns the open connections. Each serves one request."""

    def __init__(self, answer: Answerer, headers: Mapping[str, str]) -> None:
        self._answer = answer
        self._headers = headers
        self._peers: dict[asyncio.Task[None], str] = {}  # oldest first

    async def run(self, listener: socket.socket, stopping: asyncio.Event) -> None:
        accepting = asyncio.create_task(self._keep_accepting(listener))
        await stopping.wait()
        accepting.cancel()

    async def _keep_accepting(self, listener: socket.socket) -> None:
        while True:
            try:
                connection, (peer, *_) = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:
                await asyncio.sleep(0.1)  # out of descriptors, or the client has gone already
                continue
            if len(self._peers) >= MAX_CONNECTIONS:
                self._make_room()
            task = asyncio.create_task(self._serve(connection))
            self._peers[task] = peer
            task.add_done_callback(lambda done: self._peers.pop(done, None))
            await asyncio.sleep(ACCEPT_EVERY_S)

    def _make_room(self) -> None:
        """Refusing the newcomer would let idle clients keep Prometheus out, so an old connection goes."""
        held = Counter(self._peers.values())
        oldest = max(self._peers, key=lambda task: held[self._peers[task]])
        del self._peers[oldest]
        oldest.cancel()

    async def _serve(self, connection: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        with connection, suppress(OSError):  # a client that hangs up or runs out of time is not news
            raw = b""
            async with asyncio.timeout(REQUEST_S):
                while len(raw) <= MAX_REQUEST_BYTES and not _END_OF_REQUEST.search(raw):
                    if not (more := await loop.sock_recv(connection, MAX_REQUEST_BYTES + 1 - len(raw))):
                        return
                    raw += more
            async with asyncio.timeout(RESPONSE_S):
                response = await self._respond(raw)
                body = b"" if raw.startswith(b"HEAD ") else response.body
                await loop.sock_sendall(connection, self._head(response) + body)

    async def _respond(self, raw: bytes) -> Response:
        if len(raw) > MAX_REQUEST_BYTES:
            limit = f"a request may have {MAX_REQUEST_BYTES >> 10} KiB"
            return plain_response(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, limit)
        try:
            request = _parse(raw)
        except (ValueError, HTTPException):
            return plain_response(HTTPStatus.BAD_REQUEST, "that is not an HTTP/1 request")
        if request.method not in ("GET", "HEAD"):
            return plain_response(HTTPStatus.NOT_IMPLEMENTED, "this server is read-only")
        try:
            return await self._answer(request)
        except Exception as error:
            log.warning("http_request_failed", reason=repr(error))
            return plain_response(HTTPStatus.INTERNAL_SERVER_ERROR, "it failed; the daemon's log says why")

    def _head(self, response: Response) -> bytes:
        own = {"Content-Type": response.content_type, "Content-Length": len(response.body)}
        lines = [
            f"{name}: {value}" for name, value in {**own, "Connection": "close", **self._headers}.items()
        ]
        status = response.status
        return "\r\n".join([f"HTTP/1.1 {status.value} {status.phrase}", *lines, "", ""]).encode()


def listen(address: tuple[str, int]) -> socket.socket:
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    listener = socket.create_server(
        address, family=family, backlog=LISTEN_BACKLOG, dualstack_ipv6=address[0] == "::"
    )
    listener.setblocking(False)
    return listener


@contextmanager
def serving(listener: socket.socket, answer: Answerer, headers: Mapping[str, str]) -> Iterator[None]:
    """Not on the engine's loop, so that it still answers when the engine has stalled."""
    loop, stopping = asyncio.SelectorEventLoop(), asyncio.Event()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(_Server(answer, headers).run(listener, stopping))

    thread = Thread(target=run, name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stopping.set)
        thread.join()
