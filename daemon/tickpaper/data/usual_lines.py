"""Thousands of a tape's lines at once, where none is unusual. That saves making an event of each."""

from collections.abc import Iterator
from itertools import compress
from operator import itemgetter

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bybit.frames import BOOK_STARTS, START_BYTES, TRADES_START, book_fields, trade_fields
from tickpaper.errors import InputError
from tickpaper.events import Event
from tickpaper.runs.frames import BOOK, TRADES, FrameBlock
from tickpaper.runs.packing import book_messages, pack_frames, sort_events, trade_messages
from tickpaper.storage.tape import decode_record

STAMP_DIGITS = 19
_HEAD = np.dtype([("digits", "u1", STAMP_DIGITS), ("space", "u1"), ("start", f"S{START_BYTES}")])
_PLACE_VALUES = 10 ** np.arange(STAMP_DIGITS, dtype=np.uint64)[::-1]
_payload = itemgetter(slice(STAMP_DIGITS + 1, None))


def usual_block(lines: list[bytes], from_ns: int, until_ns: int) -> FrameBlock | None:
    """None unless every line has a sound frame and a stamp, in order and within that span."""
    heads = np.array(lines, f"S{_HEAD.itemsize}").view(_HEAD)
    digits = heads["digits"] - ord("0")
    if digits.max() > 9 or (heads["space"] != ord(" ")).any():
        return None
    times_ns = digits @ _PLACE_VALUES
    if times_ns[0] < from_ns or times_ns[-1] > until_ns or (times_ns[1:] < times_ns[:-1]).any():
        return None
    try:
        return _decode(lines, times_ns.astype(np.int64), heads["start"])
    except (ValueError, RecursionError, InputError):
        return None  # read line by line, it is put into words


def _decode(lines: list[bytes], times_ns: Array, starts: Array) -> FrameBlock | None:
    def payloads(chosen: Array) -> Iterator[bytes]:
        return map(_payload, compress(lines, chosen.tobytes()))

    is_book, is_trades = (BOOK_STARTS[0] <= starts) & (starts <= BOOK_STARTS[-1]), starts == TRADES_START
    is_rest = ~(is_book | is_trades)
    records = list(map(decode_record, times_ns[is_rest].tolist(), map(bytes.strip, payloads(is_rest))))
    is_kept, kinds = ~is_rest, np.where(is_book, BOOK, TRADES)
    is_kept[is_rest] = [isinstance(record, Event) for record in records]
    rest = sort_events([record for record in records if isinstance(record, Event)])
    kinds[is_rest & is_kept] = rest.kinds
    if rest.by_kind.keys() & {BOOK, TRADES}:  # their keys come in another order
        return None
    trades = trade_messages(map(trade_fields, payloads(is_trades)))
    if not trades.words.all():  # a frame without prints is no event
        return None
    books = book_messages(times_ns[is_book], map(book_fields, payloads(is_book)))
    by_kind = {BOOK: books, TRADES: trades, **rest.by_kind}
    return pack_frames(times_ns[is_kept], kinds[is_kept], by_kind, rest.others)
