"""A file as rows and columns: Parquet, Feather, JSON or delimited text."""

import csv
import re
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from tickpaper.data.content import FEATHER, PARQUET, ZIP, read_content
from tickpaper.data.tables.delimited import read_delimited
from tickpaper.data.tables.table import Layout, Table
from tickpaper.errors import InputError
from tickpaper.input_limits import JSON_TABLE, check_cells

ENCODINGS = ("utf-8", "cp1252", "latin-1")  # for a file with no byte-order mark
WRAPPERS = ("result", "results", "list", "data", "candles", "klines", "values")
_DAMAGE = (ValueError, TypeError, LookupError, OSError, RecursionError, csv.Error, pa.ArrowException)


def read_table(path: Path, layout: Layout) -> Table:
    """With the file's own titles, and all its columns. Cells of text stay text, but for `layout.numbers`."""
    content = read_content(path, layout.limit)
    if content.startswith(ZIP) or path.suffix.lower() == ".xls":
        raise InputError(f"{path} is a workbook or an archive; save its table as CSV")
    try:
        if content.startswith((PARQUET, FEATHER)) or path.suffix.lower() in (".parquet", ".feather"):
            return _from_arrow(path, content, layout)
        text = _as_utf8(content)
        if not text or text.isspace() or b"\0" in text[:16]:
            raise InputError(f"{path} is empty, or is not text")
        return (_from_json if re.match(rb"\s*[\[{]", text) else read_delimited)(path, text, layout)
    except MemoryError:
        raise InputError(f"{path} is damaged, or needs more memory than this process may use") from None
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged: {str(error).strip()}") from None


def _as_utf8(content: bytes) -> bytes:
    if content.isascii():  # saves two copies
        return content
    from bs4.dammit import UnicodeDammit  # slow to import

    return str(UnicodeDammit(content, user_encodings=ENCODINGS).unicode_markup).encode()


def _numbered(frame: Any) -> Any:
    """An index that holds data becomes a column."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    return frame.set_axis(range(1, len(frame) + 1))


def _from_arrow(path: Path, content: bytes, layout: Layout) -> Table:
    """These can say in a few bytes that a cell is repeated without end, so they are measured first."""
    kind = ds.IpcFileFormat() if content.startswith(FEATHER) else ds.ParquetFileFormat()
    file = kind.make_fragment(pa.py_buffer(content))
    flat = [field for field in file.physical_schema if not pa.types.is_nested(field.type)]
    schema, size, batches = pa.schema(flat, file.physical_schema.metadata), 0, []
    check_cells(path, file.count_rows(use_threads=False), len(schema))
    if not content.startswith(FEATHER):
        file = ds.ParquetFileFormat(dictionary_columns=schema.names).make_fragment(pa.py_buffer(content))
    for batch in file.to_batches(columns=schema.names, use_threads=False):
        layout.limit.check(path, size := size + sum(map(_expanded_bytes, batch.columns)))
        batches.append(batch.cast(schema))
    arrow = pa.Table.from_batches(batches, schema)
    return Table(path, _numbered(arrow.to_pandas(use_threads=False)), metadata=arrow.schema.metadata or {})


def _expanded_bytes(column: Any) -> int:
    if pa.types.is_dictionary(column.type) and re.search("string|binary", str(column.type.value_type)):
        return pc.binary_length(column.dictionary).take(column.indices).sum().as_py() or 0
    return int(column.nbytes)


def _from_json(path: Path, text: bytes, layout: Layout) -> Table:
    """Rows as arrays or objects, one a line, or inside a wrapper such as Bybit's reply."""
    JSON_TABLE.check(path, len(text))
    by_line = re.match(rb"\s*(\{.*\}|\[.*\])\s*\n[\[{]", text[:10_000])
    rows = msgspec.json.Decoder().decode_lines(text) if by_line else msgspec.json.decode(text)
    wrapper: dict[str, Any] = {}
    while isinstance(rows, dict) and (inner := next((key for key in WRAPPERS if key in rows), None)):
        wrapper, rows = wrapper | rows, rows[inner]
    if isinstance(rows, dict) and len(rows.keys() - {"last"}) == 1:  # under a symbol, beside Kraken's cursor
        rows = next(value for key, value in rows.items() if key != "last")
    if isinstance(rows, dict) and not any(isinstance(value, list | dict) for value in rows.values()):
        rows = [rows]
    parts = rows.values() if isinstance(rows, dict) else rows
    keys = {key for part in parts if isinstance(part, dict) for key in part}
    longest = max((len(part) for part in parts if isinstance(part, list)), default=0)
    check_cells(path, len(parts), len(keys) + longest)
    # As objects, since a float cannot hold nanoseconds.
    frame = pd.DataFrame(rows, wrapper.get("index"), wrapper.get("columns"), dtype=object)
    if len(layout.find(frame.index[:100])) > 1:
        frame = frame.T
    return Table(path, _numbered(frame), metadata=wrapper)
