"""Downloads Bybit's daily book and trade archives."""

import fcntl
import gzip
import os
import zipfile
import zlib
from collections.abc import Callable
from datetime import date
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO

import requests

from tickpaper.bybit.backoff import BAN_WAIT_S, FORBIDDEN
from tickpaper.bybit.rest import RATE_LIMIT_WAIT_S, TIMEOUT_S, RestError, no_connection
from tickpaper.data.downloads.retry import with_retries
from tickpaper.errors import TickpaperError

WHOLE_FILE = 10**9  # the progress that one file makes, whatever its size
BLOCK_BYTES = 16 * 1024  # a cut connection loses the block it was in


def trade_urls(base_url: str, symbol: str, day: date) -> list[str]:
    return [f"{base_url.rstrip('/')}/trading/{symbol}/{symbol}{day}.csv.gz"]


def book_urls(base_url: str, symbol: str, day: date) -> list[str]:
    """A day has one of the two: Bybit went from 500 levels to 200 in August 2025."""
    folder = f"{base_url.rstrip('/')}/orderbook/linear/{symbol}"
    return [f"{folder}/{day}_{symbol}_ob{depth}.data.zip" for depth in (200, 500)]


def fetch_archive(
    urls: list[str], folder: Path, warn: Callable[[str], None], advance: Callable[[int], None]
) -> Path | None:
    """The first of the URLs that exists, as a file in the folder."""
    paths = [folder / url.rpartition("/")[2] for url in urls]
    if done := next((path for path in paths if path.exists()), None):
        advance(WHOLE_FILE)
        return done
    folder.mkdir(parents=True, exist_ok=True)
    for url, path in zip(urls, paths, strict=True):
        if with_retries(partial(_download, url, path, advance), warn):
            return path
    advance(WHOLE_FILE)
    return None


def _download(url: str, path: Path, advance: Callable[[int], None]) -> bool:
    unfinished = path.with_name(f".{path.name}.partial")  # hidden, so that `folder/*` leaves it out
    with unfinished.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TickpaperError(f"another process is downloading {path}") from None
        try:
            if not _append_rest(url, file, advance):
                return False
            file.flush()
            # The archive's own checksum also catches a file that changed between two halves of a download.
            if not _is_whole(unfinished, zipped=path.suffix == ".zip"):
                file.truncate(0)
                raise RestError(f"{path.name} arrived damaged")
            os.fsync(file.fileno())
            unfinished.replace(path)
            return True
        finally:
            file.flush()
            if not os.fstat(file.fileno()).st_size:
                unfinished.unlink()


def _append_rest(url: str, file: BinaryIO, advance: Callable[[int], None]) -> bool:
    """False if there is no such file."""
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={file.tell()}-"} if file.tell() else {})
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
            match response.status_code:
                case HTTPStatus.NOT_FOUND:
                    return False
                case HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # all of it is here
                    return True
                case HTTPStatus.FORBIDDEN:
                    raise RestError(FORBIDDEN, BAN_WAIT_S)
                case HTTPStatus.OK:
                    file.truncate(0)
                case status if status != HTTPStatus.PARTIAL_CONTENT:
                    raise RestError(
                        f"HTTP {status}", RATE_LIMIT_WAIT_S * (status == HTTPStatus.TOO_MANY_REQUESTS)
                    )
            size = int(response.headers.get("Content-Length", 0))
            for block in response.iter_content(BLOCK_BYTES):
                file.write(block)
                advance(WHOLE_FILE * len(block) // size if size else 0)
    except requests.RequestException as error:
        raise no_connection(error) from None
    return True


def _is_whole(path: Path, zipped: bool) -> bool:
    try:
        if zipped:
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None
        with gzip.open(path) as stream:
            while stream.read(2**20):
                pass
    except (EOFError, OSError, zipfile.BadZipFile, zlib.error):
        return False
    return path.stat().st_size > 0
