"""A file as rows and columns: Parquet, Feather, JSON or delimited text."""

import csv
import io
import re
from functools import partial
from itertools import islice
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

TITLE_LINES, TITLE_CHARACTERS = 50, 1 << 16
SEPARATORS = "\t;|, "
WRAPPERS = ("result", "results", "list", "data", "candles", "klines", "values")
_TEXT = pd.StringDtype("pyarrow")
_NUMBER_OR_TIME = re.compile(r"\s*-?\d[-+\d.,:/ eETZ]*")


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
        text = str(from_bytes(content).best() or "").lstrip("\ufeff")
        if not text or text.isspace():
            raise InputError(f"{path} is empty, or is not text")
        return (_from_json if re.match(r"\s*[\[{]", text) else _from_text)(path, text, layout)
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
        names = sum(map(bool, map(known.fullmatch, set(map(plain_name, cells)))))
        numbers = sum(map(bool, map(_NUMBER_OR_TIME.fullmatch, cells)))
        return names * (names > 1), numbers >= len(layout.required), len(cells) > 1

    at, separator = max(
        ((at, each) for at in range(len(lines)) for each in SEPARATORS), key=lambda c: likeness(*c)
    )
    names, has_numbers, _ = likeness(at, separator)
    if names or not has_numbers:
        return at, separator, True
    under_unknown_titles = at > 0 and sum(map(bool, _cells(lines[at - 1], separator))) >= len(layout.required)
    return at - under_unknown_titles, separator, under_unknown_titles


def _from_text(path: Path, text: str, layout: Layout) -> Table:
    lines = list(islice(io.StringIO(text[:TITLE_CHARACTERS], newline=""), TITLE_LINES))
    at, separator, has_header = _find_start(lines, layout)
    split = partial(_cells, separator=separator)
    header = split(lines[at])
    frame, uneven = _split_rows(text[sum(map(len, lines[:at])) :], separator, len(header), at + 1)
    table = Table(path, frame, "line", split(lines[at - 1]) if at else (), torn=text[-1] not in "\r\n")
    if uneven:
        cells = [{at: cell for at, cell in enumerate(split(row)) if cell.strip()} for row in uneven.values()]
        rows = pd.DataFrame(cells, list(uneven))
        for line in rows.drop(columns=frame.columns, errors="ignore").dropna(how="all").index:
            problem = (
                f"it has more than the {len(header)} cells of the header; quote numbers that hold a comma"
            )
            raise table.fault(line, problem)
        frame = pd.concat([frame, rows.reindex(columns=frame.columns).astype(_TEXT)]).sort_index()
    if '"' in text:
        breaks = frame.apply(lambda column: column.str.count("\n")).sum(axis=1)
        frame.index += breaks.cumsum().shift(fill_value=0).to_numpy(int)
        if breaks.iloc[-1] and text.count('"') % 2:
            raise table.fault(frame.index[-1], "a quotation mark is never closed")
    if has_header:  # which joined files repeat
        first = frame.iloc[0].dropna()
        repeats = frame[first.index[0]].eq(first.iloc[0]).fillna(False)
        frame = (frame[~repeats] if repeats.sum() > 1 else frame.iloc[1:]).set_axis(header, axis=1)
    table.frame = frame
    return table


def _split_rows(text: str, separator: str, width: int, first_line: int) -> tuple[Any, dict[int, str]]:
    """The rows that have `width` cells, and the text of the others, both by line."""
    uneven: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        uneven[row.number - 1 + first_line] = row.text
        return "skip"

    names, quoted = [str(at) for at in range(width)], '"' in text
    arrow = pyarrow.csv.read_csv(
        pa.BufferReader(text.encode() + b"\n" * (text[-1] not in "\r\n")),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=["", " "],
            strings_can_be_null=True,
        ),
    )
    lines = (
        np.delete(np.arange(len(arrow) + len(uneven)), [line - first_line for line in uneven]) + first_line
    )
    frame = arrow.to_pandas(types_mapper=lambda _: _TEXT).set_axis(lines).set_axis(range(width), axis=1)
    if quoted:  # Arrow leaves the quotes on a cell that follows a space
        frame = frame.apply(lambda cells: cells.str.replace(r'^ +"(.*)"$', r"\1", regex=True))
    return frame, uneven
