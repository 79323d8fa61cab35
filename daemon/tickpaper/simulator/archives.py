"""Bybit's daily book and trade archives, at their real paths and with ranges."""

import gzip
import io
import re
import zipfile
import zlib
from datetime import date
from http import HTTPStatus

import msgspec
from websockets.datastructures import Headers
from websockets.http11 import Request, Response

from .counters import Counters
from .generated_past import DAY_MS
from .market import Clock, Market

_DAY = r"(?P<day>\d{4}-\d\d-\d\d)"
_TRADES = re.compile(rf"/trading/(?P<symbol>\w+)/(?P=symbol){_DAY}\.csv\.gz")
_BOOK = re.compile(
    rf"/orderbook/linear/(?P<symbol>\w+)/(?P<member>{_DAY}_(?P=symbol)_ob(?P<depth>\d+)\.data)\.zip"
)
_DEPTH_200_SINCE = "2025-08-21"
_HEADER = (
    "timestamp,symbol,side,size,price,tickDirection,trdMatchID,grossValue,homeNotional,foreignNotional,RPI"
)


class Archives:
    """Answers requests for archives from the market's frames."""

    def __init__(self, market: Market, clock: Clock, counters: Counters) -> None:
        self.cuts = 0  # set by a fault
        self._market, self._clock, self._counters = market, clock, counters

    def get(self, request: Request) -> Response | None:
        """None for a path that is not an archive's."""
        match = _TRADES.fullmatch(request.path) or _BOOK.fullmatch(request.path)
        if not match:
            return None
        content = self._content(match)
        if content is None:
            return _response(HTTPStatus.NOT_FOUND, b"")
        status, headers = HTTPStatus.OK, {"ETag": f'"{zlib.crc32(content):08x}"'}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))
        if wanted and request.headers.get("If-Range", headers["ETag"]) == headers["ETag"]:
            if (start := int(wanted[1])) >= len(content):
                return _response(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, b"")
            last = min(int(wanted[2] or len(content)), len(content) - 1)
            headers["Content-Range"] = f"bytes {start}-{last}/{len(content)}"
            status, content = HTTPStatus.PARTIAL_CONTENT, content[start : last + 1]
        response = _response(status, content, headers)
        if self.cuts:
            self.cuts -= 1
            response.body = content[: len(content) // 2]
        self._counters.archive_bytes += len(response.body)
        return response

    def _content(self, match: re.Match[str]) -> bytes | None:
        try:
            day_ms = (date.fromisoformat(match["day"]) - date(1970, 1, 1)).days * DAY_MS
        except ValueError:
            return None
        depth = "200" if match["day"] >= _DEPTH_200_SINCE else "500"
        if day_ms + DAY_MS > self._clock() // 10**6 or match.groupdict().get("depth", depth) != depth:
            return None
        if not (frames := self._market.archive_frames(match["symbol"], day_ms)):
            return None
        return _trade_file(frames) if match.re is _TRADES else _book_file(frames, match["member"], depth)


def _response(status: HTTPStatus, body: bytes, headers: dict[str, str] | None = None) -> Response:
    fixed = {"Connection": "close", "Content-Length": str(len(body))}
    return Response(status.value, status.phrase, Headers(fixed | (headers or {})), body)


def _trade_file(frames: list[bytes]) -> bytes:
    lines = [_HEADER]
    for message in map(msgspec.json.decode, frames):
        for trade in message["data"] if message["topic"].startswith("publicTrade.") else ():
            value = float(trade["v"]) * float(trade["p"])
            cells = ",".join(trade[key] for key in "sSvpLi")
            lines.append(f"{trade['T'] / 1000:.4f},{cells},{value * 1e8:e},{trade['v']},{value:.4f},0")
    return gzip.compress("\n".join([*lines, ""]).encode(), mtime=0)


def _book_file(frames: list[bytes], member: str, depth: str) -> bytes:
    lines = b"".join(frame + b"\n" for frame in frames if b'"orderbook.' in frame)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        text = lines.replace(b"orderbook.200.", f"orderbook.{depth}.".encode())
        archive.writestr(zipfile.ZipInfo(member), text, zipfile.ZIP_DEFLATED)
    return content.getvalue()
