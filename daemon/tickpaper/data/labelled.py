"""A CSV file in which a user says which bars show which pattern."""

import csv
import io
import re
from pathlib import Path
from typing import Any, NamedTuple

from tickpaper.errors import InputError

MOST_BYTES = 1 << 20
_COLUMNS = {
    "moment": ("opentime", "timestamp", "datetime", "timeutc"),
    "date": ("date",),
    "time": ("time",),
    "close_time": ("closetime", "timens"),
    "label": ("label", "pattern", "class"),
    "symbol": ("symbol", "ticker", "pair"),
    "direction": ("direction",),
}
_OURS = {spelling: name for name, spellings in _COLUMNS.items() for spelling in spellings}
_NOT_TIMES = ["symbol", "label", "direction"]
_DIRECTIONS = {"": 0, "up": 1, "1": 1, "+1": 1, "down": -1, "-1": -1}


class LabelledBar(NamedTuple):
    place: str  # the file and line, for messages
    symbol: str  # empty if not given
    time_ns: int  # a moment in the bar
    label: str
    direction: int  # 0 if not given


def _named(header: list[str | None], cells: list[str]) -> dict[str, str]:
    return {name: cell.strip() for name, cell in zip(header, cells, strict=False) if name and cell.strip()}


def _unsure_dates(column: Any) -> Any:
    """Candles show by their even spacing whether the day or the month comes first. Examples cannot."""
    parts = column.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]\d\d").dropna().astype(int)
    return column[:0] if (parts > 12).any(axis=None) else column[parts.index[parts[0] != parts[1]]]


def _read_frame(path: Path) -> Any:
    """Our columns, as text, indexed by line. The header is the first line that has a label and a time."""
    import pandas as pd
    from charset_normalizer import from_bytes

    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(
                f"{path} is over {MOST_BYTES >> 20} MiB, which is too large for a list of examples"
            )
        text = str(from_bytes(path.read_bytes()).best() or "").lstrip("\ufeff")
        for separator in ",;\t|":
            reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
            for cells in reader:
                header = [_OURS.get(re.sub(r"[\W_]", "", cell.lower())) for cell in cells]
                if "label" in header and set(header) - {None, *_NOT_TIMES}:
                    rows = [(reader.line_num, _named(header, row)) for row in reader]
                    return pd.DataFrame([row for _, row in rows], [line for line, _ in rows]).dropna(
                        how="all"
                    )
    except (OSError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    raise InputError(f"{path} needs a header with time and label; symbol and direction are optional")


def read_labelled_bars(path: Path) -> list[LabelledBar]:
    from tickpaper.data.candles.table import Table
    from tickpaper.data.candles.times import read_times

    frame = _read_frame(path)
    table = Table(path, frame, "line")
    if frame.empty or frame.columns.difference(_NOT_TIMES).empty:
        raise InputError(f"{path} has no examples with a time under its header")
    for name in frame.columns.difference(_NOT_TIMES):
        for line, text in _unsure_dates(frame[name]).items():
            raise table.fault(line, f"{text!r} may have the day or the month first; write 2024-01-31 13:00")
    times_ns, are_closes = read_times(table)
    if are_closes:
        times_ns = times_ns - 1  # the last moment of the bar
    cells = frame.reindex(columns=_NOT_TIMES).astype(object).fillna("")
    bars = []
    for (line, symbol, label, direction), time_ns in zip(cells.itertuples(), times_ns.tolist(), strict=True):
        if direction.lower() not in _DIRECTIONS:
            raise table.fault(line, f"{direction[:40]!r} is not a direction; write up or down, or nothing")
        place = f"{path}, line {line}"
        bars.append(LabelledBar(place, symbol.upper(), time_ns, label, _DIRECTIONS[direction.lower()]))
    return bars
