"""From SQLite's rows to piles of arrays.

A cursor costs far more for each cell than SQLite does, so each query here joins thousands of rows into one.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from struct import Struct
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tickpaper.grid import MID
from tickpaper.kernels import kernel
from tickpaper.report.spool import Spool

MOST_ROWS, USUAL_BYTES = 50_000, 2**20  # in a batch
_STRUCT_CODES = {"i8": "q", "i4": "i", "f8": "d", "f4": "f", "?": "?"}
_BREAK = b"\x7f"  # names are printable, and a point made of this byte would lie in the year 2261
_BREAK_NS = int.from_bytes(_BREAK * 8)

Key = tuple[str, ...]
Numbers = NDArray[Any]


@dataclass(frozen=True)
class Query:
    """`columns` gives each field's type and the SQL that fills it, which may not be NULL."""

    table: str
    columns: dict[str, tuple[str, str]]
    key: tuple[str, ...] = ("strategy", "symbol")
    where: str = "1"

    @property
    def fields(self) -> list[tuple[str, str]]:
        return [("time", "i8"), *((name, kind) for name, (kind, _) in self.columns.items())]


def read_rows(db: sqlite3.Connection, query: Query) -> Spool[Key]:
    spool: Spool[Key] = Spool(dtype := np.dtype(query.fields))
    layout = Struct("=" + "".join(_STRUCT_CODES[kind] for _, kind in query.fields))
    db.create_function("pack", -1, layout.pack)
    packed = f"pack(time_ns, {', '.join(sql for _, sql in query.columns.values())})"
    columns = [*(_joined(column, _BREAK) for column in query.key), _joined(packed, b"")]
    for *texts, rows in _batches(db, query.table, columns, query.where):
        names, numbers = zip(*map(_numbered, texts), strict=True)
        piles = np.ravel_multi_index(numbers, tuple(map(len, names)))
        spool.share_out(np.frombuffer(rows, dtype), piles, list(product(*names)))
    return spool


def read_mids(db: sqlite3.Connection) -> Spool[str]:
    spool: Spool[str] = Spool(MID)
    columns = [_joined("symbol", _BREAK), _joined("points", _BREAK * MID.itemsize)]
    for text, points in _batches(db, "mids", columns):
        symbols, numbers = _numbered(text)
        by_symbol, edges = _by_symbol(np.frombuffer(points, MID), numbers, len(symbols))
        content = by_symbol.view(np.uint8).data
        for symbol, (start, end) in zip(symbols, pairwise((edges * MID.itemsize).tolist()), strict=True):
            spool.add(symbol, content[start:end])
    return spool


@kernel
def _by_symbol(points: NDArray[Any], symbol_of_row: Numbers, symbols: int) -> tuple[NDArray[Any], Numbers]:
    """A break ends each row but the last. Returns the other points, and where each symbol's begin and end."""
    breaks = np.flatnonzero(points["time"] == _BREAK_NS)
    if len(breaks) + 1 != len(symbol_of_row):
        raise ValueError("a row of mids is not made of whole points")
    starts, ends = np.append(0, breaks + 1), np.append(breaks, len(points))
    edges = np.zeros(symbols + 1, np.int64)
    for row, symbol in enumerate(symbol_of_row):
        edges[symbol + 1] += ends[row] - starts[row]
    edges = edges.cumsum()
    found, free = np.empty(edges[-1], points.dtype), edges.copy()
    for row, symbol in enumerate(symbol_of_row):
        for at in range(starts[row], ends[row]):
            found[free[symbol] + at - starts[row]] = points[at]
        free[symbol] += ends[row] - starts[row]
    return found, edges


def _joined(column: str, separator: bytes) -> str:
    return f"CAST(group_concat({column}, '{separator.decode()}') AS BLOB)"


def _batches(db: sqlite3.Connection, table: str, columns: Sequence[str], where: str = "1") -> Iterator[Any]:
    """The last column is the bulky one. A row may hold a day of prices, so a batch starts small."""
    [(start, last)] = db.execute(f"SELECT (SELECT min(rowid) FROM {table}), (SELECT max(rowid) FROM {table})")
    query, size = f"SELECT {', '.join(columns)} FROM {table} WHERE rowid >= ? AND rowid < ? AND {where}", 1
    while last and start <= last:
        [found] = db.execute(query, [start, start + size])
        if bulk := found[-1] or b"":
            yield found
        start += size
        size = min(2 * size, MOST_ROWS) if len(bulk) < USUAL_BYTES else max(size * 3 // 4, 1)


def _numbered(joined: bytes | None) -> tuple[list[str], Numbers]:
    """The distinct names, and which of them each row has."""
    text = (joined or b"") + _BREAK
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord(_BREAK)) + 1
    # Arrow's own conversions would import pandas, which takes longer than a short run's report.
    buffers = [None, pa.py_buffer(np.append(0, ends)), pa.py_buffer(text)]
    encoded = pa.Array.from_buffers(pa.large_binary(), len(ends), buffers).dictionary_encode()
    names = [name.removesuffix(_BREAK).decode() for name in encoded.dictionary.to_pylist()]
    return names, np.frombuffer(encoded.indices.buffers()[1], np.int32, len(ends))
