"""A table in which a user says which bars show which pattern."""

from pathlib import Path
from typing import NamedTuple

from tickpaper.data.symbols import as_symbol
from tickpaper.data.tables import Layout, read_table, read_times
from tickpaper.errors import InputError
from tickpaper.input_limits import EXAMPLE_FILE

EXAMPLES = Layout(
    {
        "moment": "opentime timestamp datetime timeutc",
        "date": "date",
        "time": "time",
        "close_time": "closetime timens",
        "label": "label pattern class",
        "symbol": "symbol ticker pair",
        "direction": "direction",
    },
    ("time", "label"),
    "a header with time and label; symbol and direction are optional",
    EXAMPLE_FILE,
    never_ignored={"symbol": "coin", "direction": "dir"},
)
_DIRECTIONS = {"": 0, "up": 1, "1": 1, "+1": 1, "down": -1, "-1": -1}


class LabelledBar(NamedTuple):
    place: str  # the file and line, for messages
    symbol: str  # empty if not given
    time_ns: int  # a moment in the bar
    label: str
    direction: int  # 0 if not given


def read_labelled_bars(path: Path) -> list[LabelledBar]:
    table = read_table(path, EXAMPLES).select(EXAMPLES)
    if table.frame.empty:
        raise InputError(f"{path} has no examples with a time under its header")
    times_ns, are_closes = read_times(table)
    columns = (table.text(name) for name in ("symbol", "label", "direction"))
    bars = []
    for row, time_ns, symbol, label, direction in zip(
        table.frame.index, times_ns.tolist(), *columns, strict=True
    ):
        if direction.lower() not in _DIRECTIONS:
            raise table.fault(row, f"{direction[:40]!r} is not a direction; write up or down, or nothing")
        in_bar_ns = time_ns - 1 if are_closes else time_ns
        bars.append(
            LabelledBar(table.place(row), as_symbol(symbol), in_bar_ns, label, _DIRECTIONS[direction.lower()])
        )
    return bars
