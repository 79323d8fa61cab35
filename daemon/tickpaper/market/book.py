"""The order book, as two sorted arrays of (price, size), best first."""

from typing import Any

import numpy as np

from tickpaper.arrays import Array
from tickpaper.events import (
    ASK_COUNT,
    BID_COUNT,
    BOOK_HEADER,
    DEPTH,
    EXCHANGE_MS,
    IS_SNAPSHOT,
    SEQUENCE,
    TIME_NS,
    UPDATE_ID,
)
from tickpaper.kernels import kernel

BIDS, ASKS = 0, 1
MAX_LEVELS = 4096  # a side; four times Bybit's deepest stream. Levels beyond it are dropped.

# What a message did to the book.
APPLIED, IGNORED, GAP, CROSSED, ONE_SIDED = range(5)

BOOK = np.dtype(
    [
        ("in_sync", "i8"),
        ("preferred_depth", "i8"),
        ("stale_after_ns", "i8"),
        ("depth", "i8"),
        ("update_id", "i8"),
        ("time_ns", "i8"),
        ("exchange_ms", "i8"),
        ("sequence", "i8"),
        ("count", "i8", 2),
        ("deepest", "f8", 2),
    ]
)


def empty_levels() -> Array:
    return np.zeros((2, MAX_LEVELS, 2))


@kernel
def _apply_side(cells: Array, side: int, count: int, values: Array, start: int, changes: int) -> int:
    """`cells` is the levels laid flat, so that a shift compiles to wide moves.

    Indices are unsigned, which spares a check for negative ones on every access.
    """
    to_size, level, direction = np.uint64(1), np.uint64(2), 2.0 * side - 1.0
    best = at = np.uint64(2 * MAX_LEVELS * side)
    end, full = best + np.uint64(2 * count), best + np.uint64(2 * MAX_LEVELS)
    for change in range(start, start + 2 * changes, 2):
        price, size = values[np.uint64(change)], values[np.uint64(change + 1)]
        # Changes mostly come best first, so walking on from the last one beats a binary search.
        while at > best and direction * cells[at - level] >= direction * price:
            at -= level
        while at < end and direction * cells[at] < direction * price:
            at += level
        if at < end and cells[at] == price:
            if size > 0:
                cells[at + to_size] = size
                continue
            end -= level
            for cell in range(at, end):
                cells[cell] = cells[cell + level]
        elif size > 0 and at < full:
            end = min(end + level, full)
            for back in range(np.int64(end - to_size), np.int64(at + to_size), -1):
                cells[np.uint64(back)] = cells[np.uint64(back) - level]
            cells[at], cells[at + to_size] = price, size
    return np.int64((end - best) // level)  # type: ignore[return-value]


@kernel
def _follows(book: Any, header: Array) -> bool:
    """A recording may hold several depths of one book: follow the preferred one, else the deepest."""
    depth = header[DEPTH]
    if depth == book.depth:
        return True
    if not header[IS_SNAPSHOT]:
        return False
    if depth == book.preferred_depth or header[TIME_NS] - book.time_ns > book.stale_after_ns:
        return True
    return bool(book.depth != book.preferred_depth and depth > book.depth)


@kernel
def apply_message(book: Any, levels: Array, header: Array, values: Array) -> int:
    """Apply one packed message, seen as integers (`header`) and as doubles (`values`)."""
    if not _follows(book, header):
        return IGNORED
    if header[IS_SNAPSHOT]:
        book.count[BIDS] = book.count[ASKS] = 0
        book.depth = header[DEPTH]
        book.in_sync = 1
    elif not book.in_sync or header[UPDATE_ID] <= book.update_id:
        return IGNORED
    elif header[UPDATE_ID] != book.update_id + 1 and book.depth > 1:
        book.in_sync = 0
        return GAP
    book.update_id = header[UPDATE_ID]
    book.time_ns = header[TIME_NS]
    book.exchange_ms = header[EXCHANGE_MS]
    book.sequence = header[SEQUENCE]

    cells, first_ask = levels.reshape(-1), BOOK_HEADER + 2 * header[BID_COUNT]
    bids = _apply_side(cells, BIDS, book.count[BIDS], values, BOOK_HEADER, header[BID_COUNT])
    asks = _apply_side(cells, ASKS, book.count[ASKS], values, first_ask, header[ASK_COUNT])
    book.count[BIDS], book.count[ASKS] = bids, asks
    book.deepest[BIDS] = levels[BIDS, bids - 1, 0] if bids else np.inf
    book.deepest[ASKS] = levels[ASKS, asks - 1, 0] if asks else 0.0
    if bids == 0 or asks == 0:
        return ONE_SIDED
    # Only the whole message counts: half-way through, a sound delta can look crossed.
    if levels[BIDS, 0, 0] >= levels[ASKS, 0, 0]:
        book.in_sync = 0
        return CROSSED
    return APPLIED
