"""The read-only HTTP server. It shows only what has been made durable."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import TCPServer, ThreadingMixIn
from threading import Thread
from urllib.parse import urlsplit

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest

from tickpaper.config.schema import Metrics
from tickpaper.errors import TickpaperError
from tickpaper.service.metrics import StatusCollector
from tickpaper.service.status import Status
from tickpaper.storage.folder import StateFolder

STALLED_AFTER_S = 15
TEXT = "text/plain; charset=utf-8"

Response = tuple[HTTPStatus, str, bytes]


class Board:
    """Where the daemon posts each status once the records behind it are on disk."""

    def __init__(self, status: Status) -> None:
        self.post(status)

    def post(self, status: Status) -> None:
        self.status, self.posted_at = status, time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self.posted_at < STALLED_AFTER_S


def _probe(passed: bool, problem: str) -> Response:
    return (
        (HTTPStatus.OK, TEXT, b"ok\n")
        if passed
        else (HTTPStatus.SERVICE_UNAVAILABLE, TEXT, f"{problem}\n".encode())
    )


def _routes(board: Board, folder: StateFolder) -> dict[str, Callable[[], Response]]:
    registry = CollectorRegistry()
    registry.register(StatusCollector(lambda: board.status))
    ProcessCollector(registry=registry)
    return {
        "/metrics": lambda: (HTTPStatus.OK, CONTENT_TYPE_PLAIN_0_0_4, generate_latest(registry)),
        "/healthz": lambda: _probe(board.alive, "the engine has stalled"),
        "/readyz": lambda: _probe(board.alive and board.status.ready, "no book is tradable"),
    }


class _Server(ThreadingMixIn, HTTPServer):
    daemon_threads = True

    def __init__(self, address: tuple[str, int], routes: dict[str, Callable[[], Response]]) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.routes = routes
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's would look up our name, which is slow without DNS

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that hangs up is not worth a traceback."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        route = self.server.routes.get(urlsplit(self.path).path)
        status, content_type, body = route() if route else (HTTPStatus.NOT_FOUND, TEXT, b"not found\n")
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Scrapes would drown the log."""


@contextmanager
def serve_http(metrics: Metrics, board: Board, folder: StateFolder) -> Iterator[str]:
    """Yields the address that it serves on."""
    try:
        server = _Server(metrics.address, _routes(board, folder))
    except OSError as error:
        problem = f"cannot listen on {metrics.listen}: {error.strerror}; set another metrics.listen"
        raise TickpaperError(problem) from None
    with server:
        Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://{metrics.listen.rpartition(':')[0]}:{server.server_address[1]}/"
        finally:
            server.shutdown()
