"""What the daemon serves over HTTP. It is read-only, and shows only what has been made durable."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePath

import structlog
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest

from tickpaper import charts
from tickpaper.config.schema import Metrics
from tickpaper.errors import TickpaperError
from tickpaper.service import page
from tickpaper.service.background import in_background
from tickpaper.service.board import Board
from tickpaper.service.hosts import is_ours
from tickpaper.service.http_server import Request, Response, listen, plain_response, serving
from tickpaper.service.metrics import StatusCollector
from tickpaper.service.page.figures import Figures
from tickpaper.storage.folder import StateFolder

REPEAT_WARNING_S = 600
CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
}

log = structlog.get_logger()


def _probe(passed: bool, problem: str) -> Response:
    if passed:
        return plain_response(HTTPStatus.OK, "ok")
    return plain_response(HTTPStatus.SERVICE_UNAVAILABLE, problem)


def _page_files() -> dict[str, Response]:
    own = {each.name: each for each in files(page).iterdir() if PurePath(each.name).suffix in CONTENT_TYPES}
    bodies = {name: each.read_bytes() for name, each in own.items()}
    bodies |= {"charts.js": charts.script().encode(), "charts.css": charts.style().encode()}
    return {
        name: Response(HTTPStatus.OK, CONTENT_TYPES[PurePath(name).suffix], body)
        for name, body in bodies.items()
    }


class _Lane:
    """Does one job at a time and rests as long after it, so that a flood leaves the engine time."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def do(self, work: Callable[[], bytes]) -> bytes:
        await self._turn.acquire()
        loop = asyncio.get_running_loop()
        began = loop.time()
        job = asyncio.create_task(in_background(work))
        # A thread cannot be cancelled, so its turn lasts until it is done, even if its client is dropped.
        job.add_done_callback(lambda _: loop.call_later(loop.time() - began, self._turn.release))
        return await asyncio.shield(job)


class _Site:
    """Only the page's figures take long, so only they queue."""

    def __init__(self, settings: Callable[[], Metrics], board: Board, folder: StateFolder) -> None:
        self._settings = settings
        self._board = board
        self._figures = Figures(board, folder.journal)
        self._files = _page_files()
        self._registry = CollectorRegistry()
        self._registry.register(StatusCollector(lambda: board.status, lambda: board.age_s))
        ProcessCollector(registry=self._registry)
        self._pages = _Lane()
        self._scraped: tuple[float, float] | None = None
        self._scrape = b""
        self._next_warning_at = 0.0

    async def answer(self, request: Request) -> Response:
        board, name = self._board, request.path.removeprefix("/") or "index.html"
        # The probes give nothing away, and load balancers ask under names of their own.
        if name == "healthz":
            return _probe(board.alive, "the engine has stalled")
        if name == "readyz":
            return _probe(board.alive and board.status.ready, "no book is tradable")
        if not is_ours(request.host, self._settings()):
            return self._refuse(request.host)
        if name == "metrics":
            return Response(HTTPStatus.OK, CONTENT_TYPE_PLAIN_0_0_4, self._metrics())
        if name == "status.json":
            figures = await self._pages.do(partial(self._figures.encode, request.query))
            return Response(HTTPStatus.OK, "application/json", figures)
        return self._files.get(name) or plain_response(HTTPStatus.NOT_FOUND, "not found")

    def _metrics(self) -> bytes:
        """Built once for each status, and again each second while the engine stalls."""
        if (moment := (self._board.posted_at, self._board.age_s // 1)) != self._scraped:
            self._scraped, self._scrape = moment, generate_latest(self._registry)
        return self._scrape

    def _refuse(self, host: str) -> Response:
        mend = "if this name is yours, add it to metrics.allowed_hosts and reload"
        if time.monotonic() >= self._next_warning_at:
            self._next_warning_at = time.monotonic() + REPEAT_WARNING_S
            log.warning("host_refused", host=repr(host[:100]), mend=mend)
        return plain_response(HTTPStatus.FORBIDDEN, f"tickpaper does not know this Host; {mend}")


@contextmanager
def serve_http(settings: Callable[[], Metrics], board: Board, folder: StateFolder) -> Iterator[str]:
    """Yields the address that it serves on. `settings` gives those in force, which a reload may change."""
    metrics = settings()
    try:
        listener = listen(metrics.address)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise TickpaperError(
            f"cannot listen on {metrics.listen}: {cause}; set another metrics.listen"
        ) from None
    with listener, serving(listener, _Site(settings, board, folder).answer, HEADERS):
        yield f"http://{metrics.listen.rpartition(':')[0]}:{listener.getsockname()[1]}/"
