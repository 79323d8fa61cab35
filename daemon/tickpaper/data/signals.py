"""A table of signals that were made elsewhere."""

import math
import re
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from tickpaper.data.symbols import as_symbol
from tickpaper.data.tables import Layout, read_numbers, read_table, read_times
from tickpaper.errors import InputError
from tickpaper.execution.signals import LARGEST_TERM
from tickpaper.input_limits import ROW_FILE

_ABOVE_ZERO = (math.ulp(0), math.nextafter(LARGEST_TERM, 0), "above zero and below 1e9")
_RANGES = {
    "exposure": (-1, 1, "from -1 to 1"),
    "confidence": (0, 1, "from 0 to 1"),
    **dict.fromkeys(("stop_price", "take_profit_price", "trailing_distance", "expires_after_s"), _ABOVE_ZERO),
}
# A bar's `open_time` is not among the times: a signal made from that bar was not known then.
SIGNALS = Layout(
    {
        "moment": "(?:timestamp|datetime)(?:utc|ms|s|us|ns)? time(?:utc|ms|s|us|ns)",
        "time": "time",
        "date": "date",
        "close_time": "closetime",
        "symbol": "symbol ticker pair",
        "exposure": "exposure",
        "confidence": "confidence",
        "reason": "reason",
        "stop_price": "stopprice stoplossprice",
        "take_profit_price": "takeprofitprice",
        "trailing_distance": "trailingdistance",
        "expires_after_s": "expiresafters",
    },
    ("time", "symbol", "exposure"),
    "time (when the signal was known), symbol and exposure",
    ROW_FILE,
    # `stop_loss` may be a price, a distance or a percentage, so the user must say.
    never_ignored={
        "confidence": "conf",
        "stop_price": "stop|stoploss|sl",
        "take_profit_price": "takeprofit|tp|targetprice",
        "trailing_distance": "trail.*",
        "expires_after_s": "expir.*",
    },
)


def read_signals(path: Path) -> list[tuple[int, dict[str, Any]]]:
    """Each row's time in nanoseconds, with its symbol and the fields of `Signal` that it gives.

    In order of time. Rows of one time keep the file's order.
    """
    table = read_table(path, SIGNALS).select(SIGNALS)
    if table.frame.empty:
        raise InputError(f"{path} has no signals under its header")
    rows, (times_ns, _) = table.frame.index, read_times(table)
    numbers = read_numbers(table, [name for name in _RANGES if name in table.frame])
    labels = table.text("symbol")
    for name, missing in (("symbol", labels == ""), ("exposure", np.isnan(numbers["exposure"]))):
        for row in rows[missing]:
            raise table.fault(row, f"the {name} is missing; mend or delete the row")
    for name, values in numbers.items():
        least, most, allowed = _RANGES[name]
        for at in np.flatnonzero((values < least) | (values > most)):
            raise table.fault(rows[at], f"{name} is {values[at]:g}, and must be {allowed}")
    symbols = {label: as_symbol(label) for label in labels.unique()}
    for label in (label for label, symbol in symbols.items() if not re.fullmatch("[A-Z0-9]+", symbol)):
        raise table.fault((labels == label).idxmax(), f"{label[:40]!r} is not a symbol, such as BTCUSDT")
    signals: list[dict[str, Any]] = [{"symbol": symbols[label]} for label in labels.tolist()]
    given = {name: values.tolist() for name, values in numbers.items()} | {
        "reason": table.text("reason").tolist()
    }
    for name, cells in given.items():
        for signal, cell in zip(signals, cells, strict=True):
            if cell != "" and cell == cell:
                signal[name] = cell
    return sorted(zip(times_ns.tolist(), signals, strict=True), key=itemgetter(0))
