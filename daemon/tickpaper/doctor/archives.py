"""Whether the daily archives are where `history` looks for them."""

import zlib
from collections.abc import Callable, Iterator
from datetime import date
from http import HTTPStatus

import requests

from tickpaper.bybit.rest import TIMEOUT_S, no_connection
from tickpaper.data.downloads.archives import book_urls, trade_urls
from tickpaper.doctor.check import Check, judge

PEEK_BYTES = 16 * 1024
GZIP_WINDOW = 31


def check_archives(symbol: str, day: date, books_url: str, trades_url: str) -> Check:
    def problems() -> Iterator[str]:
        kinds = {
            "book": (book_urls(books_url, symbol, day), _is_zip),
            "trade": (trade_urls(trades_url, symbol, day), _is_trade_table),
        }
        for kind, (urls, looks_right) in kinds.items():
            if problem := _peek(urls, looks_right):
                yield f"{symbol}'s {kind} archive of {day} {problem}"

    remedy = "Only `history --books` and `--trades` need them. --books-url and --trades-url name other hosts"
    return judge("archives", problems(), remedy, f"{symbol}'s books and trades of {day} are there")


def _peek(urls: list[str], looks_right: Callable[[bytes], bool]) -> str | None:
    headers = {"Accept-Encoding": "identity", "Range": f"bytes=0-{PEEK_BYTES - 1}"}
    for url in urls:
        try:
            with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
                if response.status_code == HTTPStatus.NOT_FOUND:
                    continue
                if not response.ok:
                    return f"gave HTTP {response.status_code}"
                start = b""
                for block in response.iter_content(PEEK_BYTES):
                    if len(start := start + block) >= PEEK_BYTES:
                        break
        except requests.exceptions.ChunkedEncodingError:
            return "was cut off in the download"
        except requests.RequestException as error:
            return f"gave {no_connection(error)}"
        return None if looks_right(start) else "is not in the known format"
    return "was not found"


def _is_zip(start: bytes) -> bool:
    return start.startswith(b"PK") and b".data" in start[:200]


def _is_trade_table(start: bytes) -> bool:
    try:
        header = zlib.decompressobj(GZIP_WINDOW).decompress(start, 100)
    except zlib.error:
        return False
    return header.startswith(b"timestamp,symbol,side,size,price")
