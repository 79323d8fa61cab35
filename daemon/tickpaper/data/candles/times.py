"""Times as people save them, to nanoseconds in UTC. A time without a zone is taken as UTC."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from tickpaper.arrays import Array
from tickpaper.data.candles.columns import TIMES
from tickpaper.data.candles.table import Table
from tickpaper.units import DAY, MILLISECOND, SECOND

EARLIEST, LATEST = pd.Timestamp("1900", tz="UTC"), pd.Timestamp("2200", tz="UTC")
SPREADSHEET_1970 = 25_569  # spreadsheets count days from the end of 1899
_CLOCK = r"\d{1,2}[:.]\d\d(?:[:.]\d\d(?:\.\d+)?)?\s*(?:[AaPp][Mm]|Z|UTC|[-+]\d\d:?\d\d)?|\d{1,6}"
_NUMERIC_DATE = r"\d\d?[-/.]\d\d?[-/.]\d\d"
_MEND = "write times as 2024-01-31 13:00"


def read_times(table: Table) -> tuple[Array, bool]:
    """Each row's time, and whether that is the bar's close instead of its open."""
    frame = table.frame
    name = next(name for name in TIMES if name in frame)
    column = frame[name]
    if (empty := column[column.isna()]).size:
        raise table.fault(empty.index[0], "the time is missing")
    day = next((frame[other] for other in ("date", "moment") if other in frame and other != name), None)
    if day is not None and (clock := _text(column)).str.fullmatch(_CLOCK).all():
        column = _text(day).str.replace(r"[ T]00:00:00.*", "", regex=True) + " " + _with_colons(clock)
    if pd.api.types.is_datetime64_any_dtype(column):
        return _nanoseconds(table, column, pd.to_datetime(column, utc=True)), name == "close_time"
    cells = _text(column)
    if cells.str.fullmatch(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4}|\d{6})?").all():
        times = _nanoseconds(table, cells, _parse(cells.str.ljust(14, "0"), "%Y%m%d%H%M%S"))
    elif cells.str.fullmatch(r"\d+(?:[.,]\d+)?(?:[eE]\+?\d+)?|\d{1,3}(?:[,. ']\d{3}){3,}").mean() > 0.5:
        times = _from_epoch(table, cells)
    else:
        times = _from_text(table, cells)
    return times, name == "close_time"


def _text(column: Any) -> Any:
    return column.astype("string").fillna("").str.strip()


def _with_colons(clock: Any) -> Any:
    """Hours, HHMM and HHMMSS lose their leading zeros in a spreadsheet."""
    if not clock.str.isdigit().all():
        return clock.str.replace(r"^(\d\d?)\.(\d\d)", r"\1:\2", regex=True)
    width = int(clock.str.len().max())
    digits = clock.str.zfill(width + width % 2).str.ljust(6, "0")
    return digits.str[:2] + ":" + digits.str[2:4] + ":" + digits.str[4:]


def _nanoseconds(table: Table, cells: Any, times: Any) -> Array:
    if (wrong := cells[~times.between(EARLIEST, LATEST)]).size:
        raise table.fault(wrong.index[0], f"{str(wrong.iloc[0])[:40]!r} is not a time; {_MEND}")
    nanoseconds: Array = times.dt.tz_localize(None).to_numpy("M8[ns]").astype("i8")
    return nanoseconds


def _from_epoch(table: Table, cells: Any) -> Array:
    if (rounded := cells[cells.str.fullmatch(r"\d(?:[.,]\d{1,6})?[eE]\+?\d+")]).size > len(cells) / 2:
        problem = f"the time {rounded.iloc[0]} has lost its last digits, as a spreadsheet does on saving"
        raise table.fault(rounded.index[0], f"{problem}; download the file again")
    grouped = cells.str.contains(r"\d[,. ']\d{3}[,. ']")
    plain = cells.mask(grouped, cells.str.replace(r"\D", "", regex=True)).str.replace(",", ".")
    numbers = pd.to_numeric(plain, errors="coerce").to_numpy("f8", na_value=np.nan)
    # The unit goes by size, row by row: Binance changed from milliseconds to microseconds in 2025.
    sizes = [numbers < 1e4, numbers < 1e5, numbers < 1e8, numbers < 1e11, numbers < 1e14, numbers < 1e17]
    spreadsheet_ms = np.round((numbers - SPREADSHEET_1970) * (DAY // SECOND)) * 1e3
    choices = [np.nan, spreadsheet_ms, np.nan, numbers * 1e3, numbers, numbers / 1e3]
    ms = np.round(np.select(sizes, choices, numbers / 1e6))
    if (wrong := cells[~(ms < LATEST.value / MILLISECOND)]).size:
        raise table.fault(wrong.index[0], f"{wrong.iloc[0][:40]!r} is not a time; {_MEND}")
    times: Array = ms.astype("i8") * MILLISECOND
    return times


def _parse(cells: Any, layout: str | None, day_first: bool = False) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(cells, format=layout, dayfirst=day_first, utc=True, errors="coerce")


def _irregularity(times: Any) -> tuple[int, int, int]:
    """Unreadable rows, steps against the file's order, and gaps: the right reading has the fewest."""
    steps = times.dropna().diff().dt.total_seconds().to_numpy()[1:]
    gaps = (abs(steps) > 5 * np.median(abs(steps))).sum() if len(steps) else 0
    return int(times.isna().sum()), int(min((steps < 0).sum(), (steps > 0).sum())), int(gaps)


def _both_orders(text: Any) -> tuple[Any, Any]:
    """Read with the day first, and with the month first. Each distinct date and clock is parsed once."""
    numeric = text.str.match(_NUMERIC_DATE)
    date_codes, dates = pd.factorize(text.str.replace(r"[T, ].*", "", regex=True))
    clock_codes, clocks = pd.factorize(text.str.replace(r"^[^T, ]*[T, ]*", "", regex=True))
    since_midnight = _any_layout("1970-01-01 " + pd.Series(clocks)) - pd.Timestamp(0, tz="UTC")
    dates, others = pd.Series(dates).str.replace(r"[-/.]", "-", regex=True), _any_layout(text[~numeric])
    readings = []
    for order in ("%d-%m", "%m-%d"):
        days = _parse(dates, f"{order}-%y").fillna(_parse(dates, f"{order}-%Y"))
        times = pd.Series(days.array[date_codes] + since_midnight.array[clock_codes], text.index)
        readings.append(times.where(numeric, others))
    return readings[0], readings[1]


def _from_text(table: Table, cells: Any) -> Array:
    # "GMT+2" means two hours east in these files, and the opposite to dateutil.
    text = cells.str.replace(r"(?:GMT|UTC)\+", "+", regex=True).str.replace("(?:GMT|UTC)-", "-", regex=True)
    if not text.str.match(_NUMERIC_DATE).any():
        times = _parse(text, "ISO8601")
        return _nanoseconds(table, cells, _any_layout(text) if times.isna().any() else times)
    day_first, month_first = _both_orders(text)
    by_day, by_month = _irregularity(day_first), _irregularity(month_first)
    dotted = "." in text.iloc[0][:3]  # nobody writes the month first with dots
    if (
        by_day == by_month
        and not by_day[0]
        and not dotted
        and (unsure := cells[day_first != month_first]).size
    ):
        raise table.fault(unsure.index[0], f"{unsure.iloc[0]!r} may have the day or the month first; {_MEND}")
    return _nanoseconds(table, cells, day_first if by_day <= by_month else month_first)


def _any_layout(text: Any) -> Any:
    """The first row's layout is fast. Rows that depart from it are read one by one."""
    times = _parse(text, None)
    return times.fillna(_parse(text[times.isna()], "mixed")) if times.isna().any() else times
