"""The read-only HTTP server. It shows only what has been made durable."""

import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.resources import files
from socketserver import TCPServer, ThreadingMixIn
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

import msgspec
import structlog
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest

from tickpaper.config.schema import Metrics
from tickpaper.errors import TickpaperError
from tickpaper.service import page
from tickpaper.service.metrics import StatusCollector
from tickpaper.service.page.history import equity_curves, recent_rows
from tickpaper.service.status import Status
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.units import DAY, MINUTE, NEVER

STALLED_AFTER_S = 15
TEXT = "text/plain; charset=utf-8"
PAGE_FILES = {
    "index.html": "text/html; charset=utf-8",
    "page.css": "text/css; charset=utf-8",
    "page.js": "text/javascript; charset=utf-8",
    "widgets.js": "text/javascript; charset=utf-8",
    "icon.svg": "image/svg+xml",
}
CURVE_SPANS_NS = {"hour": 60 * MINUTE, "day": DAY}
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

Response = tuple[HTTPStatus, str, bytes]
Query = dict[str, str]
Routes = dict[str, Callable[[Query], Response]]


class Board:
    """Where the daemon posts each status once the records behind it are on disk."""

    def __init__(self, status: Status) -> None:
        self.post(status)

    def post(self, status: Status) -> None:
        self.status, self.posted_at = status, time.monotonic()

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.posted_at

    @property
    def alive(self) -> bool:
        return self.age_s < STALLED_AFTER_S


def _probe(passed: bool, problem: str) -> Response:
    return (
        (HTTPStatus.OK, TEXT, b"ok\n")
        if passed
        else (HTTPStatus.SERVICE_UNAVAILABLE, TEXT, f"{problem}\n".encode())
    )


def _page_file(name: str, _query: Query) -> Response:
    return HTTPStatus.OK, PAGE_FILES[name], files(page).joinpath(name).read_bytes()


def _page_figures(board: Board, folder: StateFolder, query: Query) -> Response:
    status = board.status
    since_ns = status.time_ns - CURVE_SPANS_NS.get(query.get("span", ""), NEVER)
    with Journal(folder.journal) as journal, journal.transaction():
        curves = equity_curves(journal, len(status.accounts), since_ns)
        rows = recent_rows(journal, query.get("strategy", ""), query.get("symbol", ""))
    figures = {"status": status, "alive": board.alive, "curves": curves, **rows}
    return HTTPStatus.OK, "application/json", msgspec.json.encode(figures)


def _routes(board: Board, folder: StateFolder) -> Routes:
    registry = CollectorRegistry()
    registry.register(StatusCollector(lambda: board.status, lambda: board.age_s))
    ProcessCollector(registry=registry)
    return {
        **{f"/{name}": partial(_page_file, name) for name in PAGE_FILES},
        "/": partial(_page_file, "index.html"),
        "/status.json": partial(_page_figures, board, folder),
        "/metrics": lambda _: (HTTPStatus.OK, CONTENT_TYPE_PLAIN_0_0_4, generate_latest(registry)),
        "/healthz": lambda _: _probe(board.alive, "the engine has stalled"),
        "/readyz": lambda _: _probe(board.alive and board.status.ready, "no book is tradable"),
    }


class _Server(ThreadingMixIn, HTTPServer):
    daemon_threads = True

    def __init__(self, address: tuple[str, int], routes: Routes) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.routes = routes
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's would look up our name, which is slow without DNS

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(error := sys.exception(), OSError):  # a client that hangs up is not news
            structlog.get_logger().warning("http_request_failed", reason=repr(error))


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        route = self.server.routes.get(url.path, lambda _: (HTTPStatus.NOT_FOUND, TEXT, b"not found\n"))
        status, content_type, body = route(dict(parse_qsl(url.query)))
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Security-Policy", CONTENT_SECURITY_POLICY)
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
