"""A file as rows and columns: Parquet, Feather, JSON or delimited text."""

import csv
import io
import re
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from charset_normalizer import from_bytes

from tickpaper.data.content import FEATHER, PARQUET, ZIP, read_content
from tickpaper.data.tables.table import Layout, Table, plain_name
from tickpaper.errors import InputError

TITLE_LINES, TITLE_CHARACTERS, HEAD_BYTES = 50, 1 << 16, 1 << 20
SEPARATORS = "\t;|, "
WRAPPERS = ("result", "results", "list", "data", "candles", "klines", "values")
# Best first. Left to rank them, the library takes some sound UTF-8 for another encoding.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_TEXT = pd.StringDtype("pyarrow")
_NUMBER_OR_TIME = re.compile(r"\s*-?\d[-+\d.,:/\seETZ]*")


def read_table(path: Path, layout: Layout) -> Table:
    """With the file's own titles, and all its columns. Cells of a text file stay text."""
    limit = layout.most_mib << 20 if layout.most_mib else None
    content = read_content(path, limit + 1 if limit else -1)
    if limit and len(content) > limit:
        raise InputError(f"{path} is over the limit of {layout.most_mib} MiB")
    if content.startswith(ZIP) or path.suffix.lower() == ".xls":
        raise InputError(f"{path} is a workbook or an archive; save its table as CSV")
    try:
        if content.startswith((PARQUET, FEATHER)) or path.suffix.lower() in (".parquet", ".feather"):
            return _from_arrow(path, content)
        whole_lines = content[: max(content.find(b"\n", HEAD_BYTES), 0) or None]
        readings = from_bytes(whole_lines, threshold=1, cp_isolation=ENCODINGS)
        head = min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=None)
        if not head or not (start := str(head).lstrip("\ufeff")).strip():
            raise InputError(f"{path} is empty, or is not text")
        if re.match(r"\s*[\[{]", start):
            return _from_json(path, content.decode(head.encoding).lstrip("\ufeff"), layout)
        return _from_text(path, content, head.encoding, start, layout)
    except (ValueError, TypeError, OSError, RecursionError, csv.Error, pa.ArrowException) as error:
        raise InputError(f"{path} is damaged: {str(error).strip()}") from None


def _numbered(frame: Any) -> Any:
    """An index that holds data becomes a column."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    return frame.set_axis(range(1, len(frame) + 1))


def _from_arrow(path: Path, content: bytes) -> Table:
    source = pa.BufferReader(content)
    arrow = pa.ipc.open_file(source).read_all() if content.startswith(FEATHER) else pq.read_table(source)
    return Table(path, _numbered(arrow.to_pandas()), metadata=arrow.schema.metadata or {})


def _from_json(path: Path, text: str, layout: Layout) -> Table:
    """Rows as arrays or objects, one a line, or inside a wrapper such as Bybit's reply."""
    by_line = re.match(r"\s*(\{.*\}|\[.*\])\s*\n[\[{]", text[:10_000])
    rows = msgspec.json.Decoder().decode_lines(text) if by_line else msgspec.json.decode(text)
    wrapper: dict[str, Any] = {}
    while isinstance(rows, dict) and (inner := next((key for key in WRAPPERS if key in rows), None)):
        wrapper, rows = wrapper | rows, rows[inner]
    if isinstance(rows, dict) and len(rows.keys() - {"last"}) == 1:  # under a symbol, beside Kraken's cursor
        rows = next(value for key, value in rows.items() if key != "last")
    if isinstance(rows, dict) and not any(isinstance(value, list | dict) for value in rows.values()):
        rows = [rows]
    # As objects, since a float cannot hold nanoseconds.
    frame = pd.DataFrame(rows, wrapper.get("index"), wrapper.get("columns"), dtype=object)
    if len(layout.find(frame.index[:TITLE_LINES])) > 1:
        frame = frame.T
    return Table(path, _numbered(frame), metadata=wrapper)


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _find_start(lines: list[str], layout: Layout) -> tuple[int, str, bool]:
    """The line and separator that name most of the layout's columns, or else give a row of numbers."""
    known = re.compile("|".join(pattern for patterns in layout.spellings.values() for pattern in patterns))

    def likeness(at: int, separator: str) -> tuple[int, int, int]:
        cells = _cells(lines[at], separator)
        words = {plain_name(cell) for cell in cells if not cell[:1].isdigit()}
        names = sum(map(bool, map(known.fullmatch, words)))
        numbers = sum(map(bool, map(_NUMBER_OR_TIME.fullmatch, cells)))
        return names * (names > 1), numbers >= len(layout.required), len(cells) > 1

    at, separator = max(product(range(len(lines)), SEPARATORS), key=lambda choice: likeness(*choice))
    names, has_numbers, _ = likeness(at, separator)
    if names or not has_numbers:
        return at, separator, True
    under_unknown_titles = at > 0 and sum(map(bool, _cells(lines[at - 1], separator))) >= len(layout.required)
    return at - under_unknown_titles, separator, under_unknown_titles


def _from_text(path: Path, content: bytes, encoding: str, start: str, layout: Layout) -> Table:
    lines = list(islice(io.StringIO(start[:TITLE_CHARACTERS], newline=""), TITLE_LINES))
    at, separator, has_header = _find_start(lines, layout)
    split = partial(_cells, separator=separator)
    header = split(lines[at])
    frame, uneven = _split_rows(content, encoding, separator, len(header), at)
    torn = not content[-2:].strip(b"\0").endswith((b"\r", b"\n"))
    table = Table(path, frame, "line", split(lines[at - 1]) if at else (), torn=torn)
    if uneven:
        cells = [{at: cell for at, cell in enumerate(split(row)) if cell.strip()} for row in uneven.values()]
        rows = pd.DataFrame(cells, list(uneven))
        for line in rows.drop(columns=frame.columns, errors="ignore").dropna(how="all").index:
            problem = (
                f"it has more than the {len(header)} cells of the header; quote numbers that hold a comma"
            )
            raise table.fault(line, problem)
        frame = pd.concat([frame, rows.reindex(columns=frame.columns).astype(_TEXT)]).sort_index()
    if b'"' in content:
        # Arrow leaves the quotes on a cell that follows a space. A quoted cell may span lines.
        frame = frame.apply(lambda column: column.str.replace(r'^ +"(.*)"$', r"\1", regex=True))
        breaks = frame.apply(lambda column: column.str.count("\n")).sum(axis=1)
        frame.index += breaks.cumsum().shift(fill_value=0).to_numpy(int)
        if breaks.iloc[-1] and content.count(b'"') % 2:
            raise table.fault(frame.index[-1], "a quotation mark is never closed")
    if has_header and frame.iloc[0].count():  # which joined files repeat
        first = frame.iloc[0].dropna()
        alike = frame[frame[first.index[0]].eq(first.iloc[0]).fillna(False)]
        repeats = alike.index[alike[first.index].fillna("").eq(first).all(axis=1)]
        frame = (frame.drop(repeats) if len(repeats) > 1 else frame.iloc[1:]).set_axis(header, axis=1)
    table.frame = frame
    return table


def _split_rows(
    content: bytes, encoding: str, separator: str, width: int, skipped: int
) -> tuple[Any, dict[int, str]]:
    """The rows that have `width` cells, and the text of the others, both by line."""
    uneven: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        uneven[row.number] = row.text
        return "skip"

    names, quoted = [str(at) for at in range(width)], b'"' in content
    arrow = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, skip_rows=skipped, encoding=encoding),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=["", " "],
            strings_can_be_null=True,
        ),
    )
    lines = np.arange(len(arrow) + len(uneven)) + skipped + 1
    lines = np.delete(lines, [line - skipped - 1 for line in uneven])
    frame = arrow.to_pandas(types_mapper=lambda _: _TEXT)
    return frame.set_axis(lines).set_axis(range(width), axis=1), uneven
