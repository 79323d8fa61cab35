"""Numbers as spreadsheets and web sites spell them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tickpaper.arrays import Array
from tickpaper.data.tables.table import UNIT, Table

_DECORATION = "[\\s'\u2019\u00a0\u202f$€£¥]|USDT?|EUR"
_EXPONENTS = {"[kK]": "e3", "M": "e6", "B": "e9", "%": "e-2"}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SCIENTIFIC = r"-?\d[.,]\d+[eE][-+]?\d+"  # either mark is a decimal one here
_BLANKS = ("", "-", "null", "none", "nan", "na", "n/a", "#n/a", "<na>")
_PER_WHOLE = {"%": 100, "pct": 100, "percent": 100, "bps": 10_000, "fraction": 1}


def _floats(column: Any) -> Array:
    # Arrow's parser rounds correctly and is fast; pandas' own does neither.
    numbers: Array = pa.array(column).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return numbers


def _marks_decimals(cells: Any, mark: str, other: str) -> Any:
    """The cells in which `mark` can only be the decimal mark."""
    return cells.str.contains(
        rf"[{other}]\d+[{mark}]|[{other}]\d+[{other}]|[{mark}](?:\d\d?|\d{{4,}})(?:$|[^\d.,])"
        rf"|(?:^-?0?|\d{{4}})[{mark}]"
    )


def _decimal_mark(table: Table, cells: Any) -> str:
    cells = cells[~cells.str.fullmatch(_SCIENTIFIC)]
    with_comma = cells[cells.str.contains(",")]
    if with_comma.empty:
        return "."
    comma, point = cells[_marks_decimals(cells, ",", ".")], cells[_marks_decimals(cells, ".", ",")]
    if len(comma) and len(point):
        rare, usual = sorted((comma, point), key=len)
        problem = f"{rare.iloc[0]} and {usual.iloc[0]} have different decimal marks; use one throughout"
        raise table.fault(rare.index[0], problem)
    if comma.empty and point.empty:
        problem = f"the comma in {with_comma.iloc[0]} may mark decimals or thousands; save plain numbers"
        raise table.fault(with_comma.index[0], problem)
    return "," if len(comma) else "."


def read_numbers(table: Table, names: Sequence[str]) -> dict[str, Array]:
    """NaN for an empty cell. A title such as `rate (%)` gives the unit of cells that lack their own."""
    numbers = _as_written(table, names)
    for name in names:
        if unit := UNIT.search(table.titles[name]):
            has_own = table.text(name).str.endswith("%").to_numpy(bool)
            numbers[name] = np.where(has_own, numbers[name], numbers[name] / _PER_WHOLE[unit[0].lower()])
    return numbers


def _as_written(table: Table, names: Sequence[str]) -> dict[str, Array]:
    """One decimal mark holds for the whole file."""
    try:
        return {name: _floats(table.frame[name]) for name in names}
    except (ValueError, TypeError, OverflowError, NotImplementedError):
        spelled = {name: table.text(name) for name in names}
    bare = {name: cells.str.replace(_DECORATION, "", regex=True) for name, cells in spelled.items()}
    mark = _decimal_mark(table, pd.concat(bare.values()))
    numbers = {}
    for name, cells in bare.items():
        ungrouped = cells.str.replace("." if mark == "," else ",", "")
        cells = cells.where(cells.str.fullmatch(_SCIENTIFIC), ungrouped).str.replace(",", ".")
        cells = cells.str.replace("\u2212", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
        for suffix, exponent in _EXPONENTS.items():
            cells = cells.str.replace(f"{suffix}$", exponent, regex=True)
        blank = cells.str.lower().isin(_BLANKS)
        if (wrong := spelled[name][~blank & ~cells.str.fullmatch(_NUMBER)]).size:
            raise table.fault(wrong.index[0], f"{name} is {wrong.iloc[0][:40]!r}, which is not a number")
        numbers[name] = _floats(cells.mask(blank))
    return numbers
