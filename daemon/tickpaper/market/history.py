"""Recent book messages, kept so that a paper order can catch up on its own price level when it matters.

Telling every resting order about every message would slow each frame. Appending the message here
costs the same for one order or a hundred, and an order reads its level only when a trade reaches it.
"""

from collections.abc import Callable, Collection
from functools import cache
from typing import Protocol

import numpy as np

from tickpaper.arrays import Array
from tickpaper.events import ASK_COUNT, BID_COUNT, BOOK_HEADER, EXCHANGE_MS, IS_SNAPSHOT, SEQUENCE, TIME_NS
from tickpaper.kernels import bind, kernel
from tickpaper.market.book import ASKS, BIDS

FULL_BYTES = 256 * 1024
TRAILER = 2  # at the start of the log and after each message: the deepest visible bid and ask


@kernel
def _in_sight(values: Array, trailer: int, side: int, price: float) -> bool:
    deepest: float = values[trailer + side]
    return price >= deepest if side == BIDS else price <= deepest


@kernel
def _level_changes(log: bytearray, start: int, side: int, price: float, since_ns: int) -> Array:
    integers, values = np.frombuffer(log, np.int64), np.frombuffer(log, np.float64)
    at = start // 8
    changes = np.empty(((len(values) - at) // (BOOK_HEADER + TRAILER), 4))
    found = 0
    while at < len(values):
        first_ask = at + BOOK_HEADER + 2 * integers[at + BID_COUNT]
        trailer = first_ask + 2 * integers[at + ASK_COUNT]
        first, end = (at + BOOK_HEADER, first_ask) if side == BIDS else (first_ask, trailer)
        size = 0.0 if integers[at + IS_SNAPSHOT] else -1.0
        for level in range(first, end, 2):
            if values[level] == price:
                size = values[level + 1]
        # A level pushed out of the depth window is sent as zero, though its orders remain. One that is
        # empty when the window reaches it is not sent at all.
        in_sight = _in_sight(values, trailer, side, price)
        if size >= 0 or (in_sight and not _in_sight(values, at - TRAILER, side, price)):
            changes[found, 0] = integers[at + TIME_NS] - since_ns
            changes[found, 1] = integers[at + EXCHANGE_MS]
            changes[found, 2] = integers[at + SEQUENCE]
            changes[found, 3] = max(size, 0.0) if in_sight else np.nan
            found += 1
        at = trailer + TRAILER
    return changes[:found]


@cache
def compiled_level_changes() -> Callable[[bytearray, int, int, float, int], Array]:
    return bind(_level_changes, bytearray(), 0, 0, 0.0, 0)


class Reader(Protocol):
    def catch_up(self) -> None: ...

    def renew_bookmarks(self) -> None: ...


class BookHistory:
    def __init__(self, deepest: memoryview) -> None:
        self._deepest = deepest  # a view that the book keeps up to date
        self.log = bytearray()
        self.wanted = False

    def bookmark(self) -> int:
        """Start recording, and return the place to read from later."""
        if not self.wanted:
            self.log += self._deepest
            self.wanted = True
        return len(self.log)

    def changes(self, bookmark: int, side: int, price: float, since_ns: int) -> list[list[float]]:
        """Rows of [age ns, exchange ms, sequence, size] for a bid (side > 0) or an ask level.

        The size is NaN where the level went out of sight.
        """
        if bookmark == len(self.log):
            return []
        found = compiled_level_changes()(self.log, bookmark, BIDS if side > 0 else ASKS, price, since_ns)
        rows: list[list[float]] = found.tolist()
        return rows

    def flush(self, readers: Collection[Reader]) -> None:
        """Let every reader catch up, and start again from an empty log."""
        for reader in readers:
            reader.catch_up()
        self.log.clear()
        self.wanted = False
        for reader in readers:
            reader.renew_bookmarks()
