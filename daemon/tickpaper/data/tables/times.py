"""Times as people save them, to nanoseconds in UTC. Without a zone in cell or title, they are in UTC."""

import re
import warnings
from contextlib import suppress
from datetime import timedelta, timezone
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tickpaper.arrays import Array
from tickpaper.data.tables.table import TIMES, ZONE, Table
from tickpaper.errors import InputError
from tickpaper.units import DAY, MILLISECOND, SECOND

EARLIEST, LATEST = pd.Timestamp("1900", tz="UTC"), pd.Timestamp("2200", tz="UTC")
SPREADSHEET_1970 = 25_569  # spreadsheets count days from the end of 1899
_CLOCK = r"\d{1,2}[:.]\d\d(?:[:.]\d\d(?:\.\d+)?)?\s*(?:[AaPp][Mm]|Z|UTC|[-+]\d\d:?\d\d)?|\d{1,6}"
_NUMERIC_DATE = r"\d\d?[-/.]\d\d?[-/.]\d\d"
_OWN_ZONE = r":\d\d(?:\.\d+)?\s*(?:Z|UTC|GMT|[-+]\d)"
_GROUPED = "[0-9]{1,3}(?:[,. '\u00a0\u202f][0-9]{3}){3,}"
_MEND = "write times as 2024-01-31 13:00"
_LEAST_SECONDS = 10**8
_UNIT_BOUNDS = (10**11, 10**14, 10**17)  # between seconds, milli-, micro- and nanoseconds
SAMPLE_ROWS = 100  # at each end


def read_times(table: Table, evenly_spaced: bool = False) -> tuple[Array, bool]:
    """Each row's time, and whether that is a bar's close instead of its open.

    Rows that are `evenly_spaced` show by that whether the day or the month comes first.
    """
    name = next(name for name in TIMES if name in table.frame)
    column = table.frame[name]
    day = next((other for other in ("date", "moment") if other in table.frame and other != name), None)
    if day and (clock := table.text(name)).str.fullmatch(_CLOCK).all():
        column = table.text(day).str.replace(r"[ T]00:00:00.*", "", regex=True) + " " + _with_colons(clock)
    titles = f"{table.titles[name]} {table.titles.get(day or name)} {_zone_line(table)}"
    return _read(table, column, titles, evenly_spaced), name == "close_time"


def read_time_column(table: Table, name: str) -> dict[int, int]:
    """By row, for the rows that have one."""
    rows = table.frame.index[table.text(name) != ""]
    times = _read(table, table.frame[name][rows], table.titles[name], False).tolist() if len(rows) else []
    return dict(zip(rows, times, strict=True))


def names_zone(table: Table) -> bool:
    """Whether the times are known to be in UTC or some other zone, rather than taken to be."""
    names = [name for name in TIMES if name in table.frame]
    titles = " ".join([*(table.titles[name] for name in names), _zone_line(table)])
    cells = table.frame[names].iloc[0].astype(str)
    return bool(
        ZONE.search(titles)
        or re.search("utc|gmt", titles.lower())
        or cells.str.contains(rf"{_OWN_ZONE}|^\s*1\d{{9}}").any()
    )


def _zone_line(table: Table) -> str:
    """Such as `Time zone: UTC+8`, above the header."""
    line = " ".join(table.above)
    return line if "zone" in line.lower() else ""


def _read(table: Table, column: Any, title: str, evenly_spaced: bool) -> Array:
    if column.hasnans:
        raise table.fault(column.isna().idxmax(), "the time is missing")
    if pd.api.types.is_datetime64_any_dtype(column):
        times = _nanoseconds(table, column, pd.to_datetime(column, utc=True))
        return times if column.dt.tz else _in_zone(table, times, title)
    cells = column.astype("string").str.strip()
    sample = pd.concat([cells.iloc[:SAMPLE_ROWS], cells.iloc[-SAMPLE_ROWS:]])
    if sample.str.fullmatch(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4}|\d{6})?").all():
        times = _nanoseconds(table, cells, _parse(cells.str.ljust(14, "0"), "%Y%m%d%H%M%S"))
    elif sample.str.fullmatch(rf"\d+(?:[.,]\d+)?(?:[eE]\+?\d+)?|{_GROUPED}").mean() > 0.5:
        times = _from_number(table, cells)
        if not sample.str.fullmatch(r"\d{5}(?:[.,]\d+)?").all():  # a spreadsheet's days follow its clock
            return times
    else:
        times = _nanoseconds(table, cells, _from_text(table, cells, evenly_spaced))
    return times if sample.str.contains(_OWN_ZONE).any() else _in_zone(table, times, title)


def _in_zone(table: Table, clock_ns: Array, title: str) -> Array:
    if not (zone := ZONE.search(title)) or zone[3] == "GMT":
        return clock_ns
    hours, minutes, place = zone.groups()
    if place and "/" not in place:  # CET and EST are used both with summer time and without
        raise InputError(
            f"{table.path}: name the zone by offset or place, as (UTC-5) or (America/New_York), not {place}"
        )
    offset = timedelta(hours=int(hours or 0), minutes=int(f"{(hours or '+')[0]}{minutes or 0}"))
    order = slice(None, None, -1 if clock_ns[0] > clock_ns[-1] else 1)
    try:
        times = pd.DatetimeIndex(clock_ns[order]).tz_localize(place or timezone(offset), ambiguous="infer")
    except Exception as error:
        raise InputError(f"{table.path}: its times do not fit the zone {zone[0]}: {error}") from None
    utc_ns: Array = times.asi8[order]
    return utc_ns


def _with_colons(clock: Any) -> Any:
    """Hours, HHMM and HHMMSS lose their leading zeros in a spreadsheet."""
    if not clock.str.isdigit().all():
        return clock.str.replace(r"^(\d\d?)\.(\d\d)", r"\1:\2", regex=True)
    width = int(clock.str.len().max())
    digits = clock.str.zfill(width + width % 2).str.ljust(6, "0")
    return digits.str[:2] + ":" + digits.str[2:4] + ":" + digits.str[4:]


def _not_a_time(table: Table, wrong: Any) -> InputError:
    return table.fault(wrong.index[0], f"{str(wrong.iloc[0])[:40]!r} is not a time; {_MEND}")


def _nanoseconds(table: Table, cells: Any, times: Any) -> Array:
    if not (fits := times.between(EARLIEST, LATEST)).all():
        raise _not_a_time(table, cells[~fits])
    nanoseconds: Array = times.dt.tz_localize(None).to_numpy("M8[ns]").astype("i8")
    return nanoseconds


def _from_whole_number(cells: Any) -> Array | None:
    """Exactly, as no float could. The unit goes by size, row by row: Binance changed it in 2025."""
    with suppress(pa.ArrowInvalid):
        whole = pa.array(cells).cast(pa.int64()).to_numpy()
        unit_ns = np.array([SECOND, MILLISECOND, 1000, 1])[np.searchsorted(_UNIT_BOUNDS, whole, "right")]
        if whole.min() >= _LEAST_SECONDS and (whole * unit_ns.astype(float)).max() < LATEST.value:
            return np.asarray(whole * unit_ns)
    return None


def _from_number(table: Table, cells: Any) -> Array:
    if (times := _from_whole_number(cells)) is not None:
        return times
    cells = cells.mask(cells.str.fullmatch(_GROUPED), cells.str.replace(r"\D", "", regex=True))
    if (times := _from_whole_number(cells.str.replace(r"[.,]0+$", "", regex=True))) is not None:
        return times
    rounded = cells[cells.str.fullmatch(r"\d(?:[.,]\d{1,6})?[eE]\+?\d+")]
    if rounded.size > len(cells) / 2 or rounded.str.contains("1[5-9]$").any():
        problem = f"the time {rounded.iloc[0]} has lost its last digits, as a spreadsheet does on saving"
        raise table.fault(rounded.index[0], f"{problem}; download the file again")
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").to_numpy("f8", na_value=np.nan)
    sizes = [numbers < bound for bound in (1e4, 1e5, _LEAST_SECONDS, *_UNIT_BOUNDS)]
    spreadsheet_ms = np.round((numbers - SPREADSHEET_1970) * (DAY // SECOND)) * 1e3
    choices = [np.nan, spreadsheet_ms, np.nan, numbers * 1e3, numbers, numbers / 1e3]
    ms = np.round(np.select(sizes, choices, numbers / 1e6))
    if (wrong := cells[~(ms < LATEST.value / MILLISECOND)]).size:
        raise _not_a_time(table, wrong)
    return np.asarray(ms.astype("i8") * MILLISECOND)


def _parse(cells: Any, layout: str | None) -> Any:
    with warnings.catch_warnings(action="ignore"):
        times = pd.to_datetime(cells, format=layout, utc=True, errors="coerce")
    return times.where(times.between(EARLIEST, LATEST))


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


def _from_text(table: Table, cells: Any, evenly_spaced: bool) -> Any:
    with suppress(pa.ArrowInvalid):  # Arrow reads ISO 8601 several times as fast
        zone = "UTC" if cells[:1].str.contains(_OWN_ZONE).any() else None
        times = pa.array(cells).cast(pa.timestamp("ns", zone)).cast(pa.timestamp("ns", "UTC"))
        return times.to_pandas().set_axis(cells.index)
    # "GMT+2" means two hours east in these files, and the opposite to dateutil.
    text = cells.str.replace(r"(?:GMT|UTC)\+", "+", regex=True).str.replace("(?:GMT|UTC)-", "-", regex=True)
    if not text.str.match(_NUMERIC_DATE).any():
        times = _parse(text, "ISO8601")
        return _any_layout(text) if times.isna().any() else times
    day_first, month_first = _both_orders(text)
    by_day, by_month = (
        _irregularity(times)[: 3 if evenly_spaced else 1] for times in (day_first, month_first)
    )
    dotted = evenly_spaced and "." in text.iloc[0][:3]  # nobody writes the month first with dots
    both_fit = by_day == by_month and not by_day[0] and not dotted
    if both_fit and (unsure := cells[day_first != month_first]).size:
        raise table.fault(unsure.index[0], f"{unsure.iloc[0]!r} may have the day or the month first; {_MEND}")
    return day_first if by_day <= by_month else month_first


def _any_layout(text: Any) -> Any:
    """The first row's layout is fast. Rows that depart from it are read one by one."""
    times = _parse(text, None)
    return times.fillna(_parse(text[times.isna()], "mixed")) if times.isna().any() else times
