"""Plug-ins that are written on whole columns of bars, and the table that they give."""

import math
from bisect import bisect_left
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.bar import PRICE_COLUMNS
from tickpaper.errors import InputError
from tickpaper.plugins.api import BarNeed, Plugin, Signal, Strategy
from tickpaper.plugins.features import Features
from tickpaper.plugins.views import Market
from tickpaper.rows import WARMING_UP
from tickpaper.units import NEVER
from tickpaper.validation import suggest

if TYPE_CHECKING:
    import pandas as pd

SIGNAL_FIELDS = Signal.__struct_fields__


class Table(NamedTuple):
    """A row of `values` for each bar."""

    open_ns: Array
    columns: tuple[str, ...]
    values: Array
    reasons: Array | None = None  # a strategy's one column of text
    close_ns: Array | None = None  # known only for a replay's whole table


@cache
def _labels(columns: tuple[str, ...]) -> "pd.Index":
    import pandas as pd  # slow to import, and most runs need none

    return pd.Index(dict.fromkeys(PRICE_COLUMNS + columns))


def to_frame(bars: Array, columns: tuple[str, ...]) -> "pd.DataFrame":
    """A copy that its reader may change. Of the optional columns, it has only those named."""
    import pandas as pd

    labels = _labels(tuple(columns))
    index = pd.DatetimeIndex(bars["open_ns"].astype("M8[ns]"), tz="UTC", name="time")
    values = np.array([bars[name] for name in dict.fromkeys((*PRICE_COLUMNS, *columns))])
    return pd.DataFrame(values.T, index, labels.view(), copy=False)


def _for_each_bar(given: Any, index: "pd.Index", hook: str) -> Any:
    """Rows that pandas has dropped or moved are put back in their place."""
    import pandas as pd

    own = given.index if isinstance(given, pd.Series | pd.DataFrame) else None
    if isinstance(own, pd.DatetimeIndex) and own.tz and not own.equals(index) and own.is_unique:
        return given.reindex(index)
    shape = np.shape(given)
    if shape[:1] != (len(index),) or (len(shape) > 1 and own is None):
        found = f"{type(given).__name__} of shape {list(shape)}"
        raise InputError(f"`{hook}` must return a row for each of its {len(index)} bars, and gave {found}")
    return given


def _numbers(given: Any, hook: str) -> Array:
    try:
        numbers = given.to_numpy(float, na_value=np.nan) if hasattr(given, "to_numpy") else given
        return np.array(numbers, float).reshape(len(given), -1)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{hook}` must return numbers: {error}") from None


class TableMaker(Plugin):
    """What a `TableStrategy` and `BarFeatures` share. A row must depend only on its last `warm_up` bars."""

    bars: BarNeed
    precomputed: Table | None = None  # in a replay of candles: every row, already checked

    def tabulate(self, bars: Array) -> Table:
        raise NotImplementedError


class _NoAccount:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, plugin: object, owner: type) -> NoReturn:
        raise _NoAccountError(f"a TableStrategy has no self.{self._name}: its rows depend on the bars alone")


class _NoAccountError(InputError, AttributeError):
    pass


class TableStrategy(TableMaker, Strategy):
    """Set `bars`, and write `signals`."""

    journals_every_bar = False
    position: Any = _NoAccount()
    equity: Any = _NoAccount()
    orders: Any = _NoAccount()
    _last_key: object = None  # most rows repeat the one before, and so need no new Signal
    _last_signal: Signal | None = None
    _spells: tuple[list[int], list[int], list[int]] | None = None

    def signals(self, frame: "pd.DataFrame") -> Any:
        """For each closed bar, an exposure, or a row of `Signal`'s fields. NaN leaves the last standing."""
        raise InputError("a TableStrategy must define `signals(self, frame)`")

    def tabulate(self, bars: Array) -> Table:
        frame = to_frame(bars, self.bars.columns)
        index = frame.index
        given = _for_each_bar(self.signals(frame), index, "signals")
        if np.ndim(given) == 1:
            return Table(bars["open_ns"], ("exposure",), _numbers(given, "signals"))
        for name in given.columns:
            if name not in SIGNAL_FIELDS:
                mend = suggest(str(name), SIGNAL_FIELDS)
                raise InputError(f"`signals` gave a column {name!r}, which is no field of a Signal; {mend}")
        if "exposure" not in given or not given.columns.is_unique:
            raise InputError("`signals` must give a column `exposure`, and no column twice")
        columns = tuple(name for name in SIGNAL_FIELDS if name in given and name != "reason")
        values = np.hstack([_numbers(given[name], "signals") for name in columns])
        values[np.isnan(values[:, 0])] = np.nan  # without an exposure, the rest says nothing
        reasons = given["reason"].to_numpy(object) if "reason" in given else None
        return Table(bars["open_ns"], columns, values, reasons)

    def on_bar(self, market: Market, bars: Array) -> Signal | None:
        if self.precomputed is None:
            return self._signal_in(self.tabulate(bars), -1)
        return self._signal_in(self.precomputed, bisect_left(self.precomputed.open_ns.data, bars.item(-1)[0]))

    def foresee(self, hook: str, now_ns: int) -> tuple[Signal | None, int] | None:
        table = self.precomputed if hook == "on_bar" else None
        if (
            table is None
            or table.close_ns is None
            or type(self).on_bar is not TableStrategy.on_bar
            or self.journals_every_bar
        ):
            return None
        if self._spells is None:
            self._spells = _spells(table)
        rows, last_ns, next_ns = self._spells
        spell = bisect_left(last_ns, now_ns)
        return (self._signal_in(table, rows[spell]), next_ns[spell]) if spell < len(rows) else None

    def _signal_in(self, table: Table, row: int) -> Signal | None:
        reason = None if table.reasons is None else table.reasons[row]
        key = (table.columns, table.values[row].tobytes(), reason if isinstance(reason, str) else "")
        if key != self._last_key:
            pairs = zip(table.columns, table.values[row].tolist(), strict=True)
            terms = {name: value for name, value in pairs if not math.isnan(value)}
            self._last_key, self._last_signal = key, Signal(**terms, reason=key[2]) if terms else None
        return self._last_signal


def _spells(table: Table) -> tuple[list[int], list[int], list[int]]:
    """For each run of equal rows: its last, when that closes, and when the next does. Reasons may differ."""
    assert table.close_ns is not None
    bits = np.ascontiguousarray(table.values).view(np.int64)
    differs = (bits[1:] != bits[:-1]).any(axis=1)
    if table.reasons is not None:
        is_warming_up = np.array(
            [reason is not None and str(reason) == WARMING_UP for reason in table.reasons]
        )
        differs |= is_warming_up[1:] != is_warming_up[:-1]
    last = np.r_[np.flatnonzero(differs), len(bits) - 1]
    return last.tolist(), table.close_ns[last].tolist(), [*table.close_ns[last[:-1] + 1].tolist(), NEVER]


class BarFeatures(TableMaker, Features):
    """Set `bars`, and write `table`. One instance serves all that use it in a symbol, and keeps no state."""

    def table(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        """A row for each closed bar, and a column for each feature."""
        raise InputError("BarFeatures must define `table(self, frame)`")

    def tabulate(self, bars: Array) -> Table:
        frame = to_frame(bars, self.bars.columns)
        index = frame.index
        given = self.table(frame)
        if not isinstance(given, type(frame)):
            raise InputError(f"`table` must return a DataFrame, and gave {type(given).__name__}")
        given = _for_each_bar(given, index, "table")
        return Table(bars["open_ns"], tuple(map(str, given.columns)), _numbers(given, "table"))
