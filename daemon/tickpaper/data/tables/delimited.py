"""CSV and its like, in UTF-8."""

import csv
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from tickpaper.data.tables.table import Layout, Table
from tickpaper.input_limits import MOST_UNEVEN_ROWS, check_cells

TITLE_LINES, HEAD_BYTES, SNIFFED_CHARACTERS = 50, 1 << 18, 200
SEPARATORS = "\t;,| "  # best first, since a decimal comma or a title's spaces may be on the line too
_TEXT = pd.StringDtype("pyarrow")


def read_delimited(path: Path, text: bytes, layout: Layout) -> Table:
    lines = [line.decode(errors="ignore") for line in text[:HEAD_BYTES].splitlines()[:TITLE_LINES]]
    separators = [_separator(re.sub(r"\w+", "x", line[:SNIFFED_CHARACTERS])) for line in lines]
    start, has_header = layout.first_row(list(map(_cells, lines, separators)))
    separator, is_quoted = separators[start], b'"' in text
    head = [_cells(line, separator) for line in lines]
    header, width = head[start], sorted(map(len, head[start:]))[(len(head) - start) // 2] or 1
    check_cells(path, text.count(b"\n") or text.count(b"\r"), max(width, len(header)))
    # Where no cell can hold a comma, a number has one reading, and is parsed at once.
    plain = layout.numbers_in(header) if separator == "," and not is_quoted else []
    frame = _split(text, separator, start + has_header, width, len(header), plain)
    if is_quoted:  # Arrow leaves the quotes on a cell that follows a space. A quoted cell may span lines
        frame = frame.apply(lambda column: column.str.replace(r'^ +"(.*)"$', r"\1", regex=True))
        breaks = frame.apply(lambda column: column.str.count("\n")).sum(axis=1)
        frame.index += breaks.cumsum().shift(fill_value=0).to_numpy(int)
    table = Table(path, frame.reindex(columns=range(len(header))), "line", head[start - 1] if start else ())
    table.torn = not text.endswith((b"\r", b"\n"))
    for line in frame.index[frame.loc[:, len(header) :].notna().any(axis=1)]:
        problem = f"it has more than the {len(header)} cells of the header; quote numbers that hold a comma"
        raise table.fault(line, problem)
    if is_quoted and breaks[-1:].any() and text.count(b'"') % 2:
        raise table.fault(frame.index[-1], "a quotation mark is never closed")
    if has_header:
        table.frame = _without_repeats(table.frame, header).set_axis(header, axis=1)
    return table


@lru_cache
def _separator(shape: str) -> str:
    """Of a line with its words and numbers masked, so that most lines share one answer."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    return sniffer.sniff(f"{shape} ", SEPARATORS).delimiter


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _split(text: bytes, separator: str, skipped: int, width: int, titles: int, plain: list[int]) -> Any:
    """By line. Arrow takes the rows that have `width` cells, and hands back the others."""
    uneven: dict[int, dict[int, str]] = {}

    def set_aside(row: Any) -> str:
        cells = enumerate(_cells(row.text, separator))
        uneven[row.number] = {min(at, titles): cell for at, cell in cells if cell.strip()}
        return "skip" if len(uneven) <= MOST_UNEVEN_ROWS else "error"

    names = [str(at) for at in range(width)]
    arrow = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, skip_rows=skipped),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in text,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types={name: pa.large_string() for name in names if int(name) not in plain},
            null_values=["", " "],
            strings_can_be_null=True,
        ),
    )
    lines = np.arange(len(arrow) + len(uneven)) + skipped + 1
    frame = arrow.to_pandas(types_mapper={pa.large_string(): _TEXT}.get, split_blocks=True, use_threads=False)
    frame.index, frame.columns = np.delete(lines, [line - skipped - 1 for line in uneven]), range(width)
    if not any(uneven.values()):
        return frame
    others = pd.DataFrame(list(uneven.values()), list(uneven), dtype=_TEXT)
    return pd.concat([frame.astype(_TEXT), others]).sort_index().sort_index(axis=1)


def _without_repeats(frame: Any, header: list[str]) -> Any:
    """Files that were joined have a header each."""
    is_header = np.ones(len(frame), bool)
    for at, title in enumerate(header):
        if title and not (is_header := is_header & frame[at].isin([title]).to_numpy()).any():
            return frame
    return frame[~is_header]
