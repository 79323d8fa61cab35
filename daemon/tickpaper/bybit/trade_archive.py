"""Bybit's daily trade files: CSV, a row per trade."""

import csv
import tempfile
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import chain, groupby, islice
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tickpaper.bybit.frames import Positive
from tickpaper.errors import InputError
from tickpaper.events import Trades, pack_print
from tickpaper.input_limits import MOST_ROWS_AT_ONE_TIME
from tickpaper.units import MILLISECOND, SECOND

COLUMNS = ["timestamp", "symbol", "side", "size", "price", "tickdirection", "trdmatchid"]
REQUIRED = COLUMNS[:5]
ROWS_IN_MEMORY = 20_000


class _Row(Struct, gc=False):
    timestamp: Decimal  # seconds
    symbol: Annotated[str, Meta(pattern=r"^[A-Z0-9-]+$")]
    side: Literal["Buy", "Sell"]
    size: Positive
    price: Positive
    trdmatchid: str = ""
    rpi: bool = False
    line: int = 0


def _rows(lines: Iterable[bytes], name: str, warn: Callable[[str], None]) -> Iterator[_Row]:
    lines = iter(lines)
    first = next(lines, b"")
    separator = chr(max(b",;\t", key=first.count))
    reader = csv.reader((line.decode("utf-8-sig") for line in chain([first], lines)), delimiter=separator)
    columns: list[str] = []
    problem = None
    try:
        for cells in reader:
            if not "".join(cells).strip():
                continue
            if problem:
                raise InputError(problem)
            if not columns:
                has_header = not cells[0][:1].isdigit()
                columns = [cell.strip().lower() for cell in cells] if has_header else COLUMNS
                if not set(REQUIRED) <= set(columns):
                    needed = ",".join(REQUIRED)
                    raise InputError(
                        f"{name}: a Bybit trade file has the columns {needed}, named in its first line"
                    )
                if has_header:
                    continue
            try:
                if len(cells) < len(columns):
                    raise msgspec.ValidationError(f"it has {len(cells)} of {len(columns)} columns")
                fields = {column: cell.strip() for column, cell in zip(columns, cells, strict=False)}
                row = msgspec.convert(fields | {"line": reader.line_num}, _Row, strict=False)
                if not (row.timestamp.is_finite() and 10**9 < row.timestamp < 9 * 10**9):
                    raise msgspec.ValidationError(f"{row.timestamp} is not a time in seconds since 1970")
                yield row
            except msgspec.ValidationError as error:
                problem = f"{name}, line {reader.line_num}: {error}"
                if len(cells) >= len(columns):
                    raise InputError(problem) from None
    except (csv.Error, UnicodeDecodeError) as error:
        raise InputError(f"{name}, line {reader.line_num + 1}: {error}") from None
    if problem:
        warn(f"{problem}; this torn last line is skipped")


def _backwards(rows: Iterator[_Row]) -> Iterator[_Row]:
    """Reverse any number of rows, a block in memory at a time."""
    with tempfile.TemporaryFile() as spill:
        blocks = []
        while block := list(islice(rows, ROWS_IN_MEMORY)):
            blocks.append((spill.tell(), spill.write(msgspec.msgpack.encode(block))))
        for offset, size in reversed(blocks):
            spill.seek(offset)
            yield from reversed(msgspec.msgpack.decode(spill.read(size), type=list[_Row]))


def _oldest_first(rows: Iterator[_Row]) -> Iterator[_Row]:
    """Files up to about 2021 run newest first."""
    head = list(islice(rows, ROWS_IN_MEMORY))
    descending = bool(head) and head[-1].timestamp < head[0].timestamp
    return _backwards(chain(head, rows)) if descending else chain(head, rows)


def read_trade_archive(lines: Iterable[bytes], name: str, warn: Callable[[str], None]) -> Iterator[Trades]:
    """Rows that share a time become one frame, received at that time."""
    ordered = _oldest_first(_rows(lines, name, warn))
    last_ns = 0
    for (timestamp, symbol), group in groupby(ordered, lambda row: (row.timestamp, row.symbol)):
        rows, time_ns = list(islice(group, MOST_ROWS_AT_ONE_TIME + 1)), int(timestamp * SECOND)
        if len(rows) > MOST_ROWS_AT_ONE_TIME:
            raise InputError(
                f"{name}, line {rows[0].line}: over {MOST_ROWS_AT_ONE_TIME:,} rows share one time"
            )
        if time_ns < last_ns - SECOND:
            raise InputError(f"{name}, line {rows[0].line}: the rows are not in order of time")
        last_ns, time_ms = max(last_ns, time_ns), time_ns // MILLISECOND
        message = b"".join(
            pack_print(time_ms, 0, row.price, row.size if row.side == "Buy" else -row.size, row.rpi)
            for row in rows
        )
        yield Trades(last_ns, symbol, time_ms, time_ms, [row.trdmatchid for row in rows], message)
