"""A candle file as a table with our column names. The index is each row's line, or its number."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from charset_normalizer import from_bytes

from tickpaper.data.candles.columns import NEEDED, PRICES, TIMES, assumed_header, find_columns
from tickpaper.data.candles.detect import FEATHER, PARQUET, ZIP, holds_frames, read_content
from tickpaper.data.candles.stored import HistoryMetadata, decode_metadata
from tickpaper.errors import InputError

TITLE_LINES = 50
WRAPPERS = ("result", "results", "list", "data", "candles", "klines", "values")


@dataclass
class Table:
    path: Path
    frame: Any
    unit: str = "row"
    stored: HistoryMetadata | None = None
    symbol: str | None = None  # where the file names it outside its rows
    torn: bool = False  # the last line has no end

    def fault(self, row: object, problem: str) -> InputError:
        return InputError(f"{self.path}, {self.unit} {row}: {problem}")


def read_table(path: Path) -> Table:
    content = read_content(path)
    if content.startswith(ZIP) or path.suffix.lower() == ".xls":
        raise InputError(f"{path} is a workbook or an archive; save its candles as CSV")
    try:
        if content.startswith((PARQUET, FEATHER)) or path.suffix.lower() in (".parquet", ".feather"):
            table = _from_arrow(path, content)
        elif holds_frames(content):
            raise InputError(f"{path} is a recording, and this needs candles; `tickpaper history` gets them")
        elif not (text := str(from_bytes(content).best() or "").lstrip("\ufeff")).strip():
            raise InputError(f"{path} is empty, or is not text")
        elif re.match(r"\s*[\[{]", text):
            table = _from_json(path, text)
        else:
            table = _from_text(path, text)
    except (ValueError, TypeError, OSError, RecursionError, csv.Error, pa.ArrowException) as error:
        raise InputError(f"{path} is damaged: {str(error).strip()}") from None
    header = list(table.frame.columns)
    found = find_columns(header)
    missing = [name for name in PRICES if name not in found] + ["time"] * found.keys().isdisjoint(TIMES)
    if missing:
        raise InputError(
            f"{path} has no column for {', '.join(missing)}. Candles need {NEEDED}, and may have volume; "
            f"rename the columns, which are {', '.join(map(str, header))[:200] or 'none'}"
        )
    if len(found.keys() & set(TIMES)) > 1:
        found.pop("index", None)
    table.frame = table.frame.iloc[:, list(found.values())].set_axis(list(found), axis=1).dropna(how="all")
    return table


def _numbered(frame: Any, first: int = 1) -> Any:
    return frame.set_axis(range(first, first + len(frame)))


def _from_arrow(path: Path, content: bytes) -> Table:
    source = pa.BufferReader(content)
    arrow = pa.ipc.open_file(source).read_all() if content.startswith(FEATHER) else pq.read_table(source)
    frame = arrow.to_pandas()
    if frame.index.name is None and isinstance(frame.index, pd.DatetimeIndex):
        frame.index.name = "index"
    frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
    stored = decode_metadata(path, arrow.schema.metadata)
    return Table(path, _numbered(frame), stored=stored, symbol=stored.symbol if stored else None)


def _from_json(path: Path, text: str) -> Table:
    """Rows as arrays or objects, one a line, or inside a wrapper such as Bybit's reply."""
    by_line = re.match(r"\s*(\{.*\}|\[.*\])\s*\n[\[{]", text[:10_000])
    rows = msgspec.json.Decoder().decode_lines(text) if by_line else msgspec.json.decode(text)
    wrapper: dict[str, Any] = {}
    while isinstance(rows, dict) and (inner := next((key for key in WRAPPERS if key in rows), None)):
        wrapper, rows = wrapper | rows, rows[inner]
    if isinstance(rows, dict) and len(rows) == 1:
        [rows] = rows.values()
    frame = pd.DataFrame(rows, wrapper.get("index"), wrapper.get("columns"))
    if "open" in find_columns(list(frame.index[:TITLE_LINES])):
        frame = frame.T
    if len(frame) and not isinstance(frame.columns[0], str):
        frame.columns = assumed_header(list(frame.iloc[0]))
    if not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index(allow_duplicates=True)
    symbol = wrapper.get("symbol")
    return Table(path, _numbered(frame), symbol=symbol if isinstance(symbol, str) else None)


def _split(line: str) -> tuple[str, list[str]]:
    """The line's separator and cells. A comma comes last, since numbers and dates may hold one."""
    for separator in "\t;|, ":
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        if len(cells) >= len(PRICES):
            return separator, cells
    return ",", [line]


def _from_text(path: Path, text: str) -> Table:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n", TITLE_LINES)
    rows = [_split(line) for line in lines[:TITLE_LINES]]
    scores = [len(find_columns(cells).keys() & set(PRICES)) for _, cells in rows]
    numeric = [sum(bool(re.match(r"\s*\d", cell)) for cell in cells) > len(PRICES) for _, cells in rows]
    first_data = numeric.index(True) if any(numeric) else len(rows)
    wide = [at for at in range(first_data) if sum(map(bool, rows[at][1])) >= len(PRICES)]
    if wide or not any(numeric):
        at = max(wide or [0], key=lambda at: (scores[at], at))
        (separator, header), start = rows[at], at + 1
        if header[0] == "Price" and start < len(rows) and rows[start][1][0] == "Ticker":  # yfinance
            header, start = ["date", *header[1:]], first_data
        header[0] = header[0] or "index"
    else:
        separator, header, start = rows[first_data][0], assumed_header(rows[first_data][1]), first_data
    frame = pd.read_csv(
        io.StringIO("\n" * start + "\n".join(lines[start:])),
        sep=separator,
        names=range(len(header) + 1),  # one spare, to catch a row with more cells than the header
        index_col=False,
        dtype=str,
        skipinitialspace=True,
        skip_blank_lines=False,
    )
    table = Table(path, _numbered(frame), "line", torn=not text.endswith("\n"))
    if (spare := table.frame.pop(len(header)).dropna()).size:
        problem = f"it has more than the {len(header)} cells of the header; quote numbers that hold a comma"
        raise table.fault(spare.index[0], problem)
    table.frame = table.frame[table.frame[0] != header[0]].set_axis(header, axis=1)  # joined files repeat it
    return table
