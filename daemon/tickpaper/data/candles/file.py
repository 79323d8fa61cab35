"""One candle file's rows as checked bars, for each symbol in it."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.bar import empty_bars
from tickpaper.data.candles.clock_change import refuse_local_time
from tickpaper.data.candles.columns import CANDLES, PRICES, candle_tables
from tickpaper.data.candles.detect import refuse_other_kinds
from tickpaper.data.candles.part import Part, RateFile
from tickpaper.data.candles.rates import check_unit, holds_only_rates, read_rate_files
from tickpaper.data.candles.stored import decode_metadata
from tickpaper.data.folders import MARKS
from tickpaper.data.symbols import as_symbol, symbol_in
from tickpaper.data.tables import TIMES, Table, read_numbers, read_table, read_times
from tickpaper.errors import InputError, Warn

HIGHEST_PRICE = 1e12  # far above it, an account's sums run out of digits
RANGE_SLACK = 0.02  # vendors' opens and closes stray a little outside the high and low
MOST_STRAYS = 0.3  # as a share of the candles. Columns in the wrong order give half or more


def read_parts(path: Path, warn: Warn) -> Iterator[Part | RateFile]:
    refuse_other_kinds(path)
    saved = read_table(path, CANDLES)
    if holds_only_rates(saved):
        yield from read_rate_files(saved)
        return
    if (holds_marks := bool(MARKS.search(path.absolute().as_posix()))) and saved.frame.empty:
        return
    stored = decode_metadata(path, saved.metadata)
    named = stored.symbol if stored else saved.metadata.get("symbol")
    for ticker, table in candle_tables(saved, warn):
        bars, stamped_at_close = _read_bars(table, warn)
        if "funding_rate" in table.frame and not stored:
            check_unit(table, bars["funding_rate"])
        if "symbol" not in table.frame or table.frame["symbol"].isna().all():
            symbol = ticker or (named if isinstance(named, str) else symbol_in(path.name))
            refuse_local_time(table, bars, table.frame.index)
            yield Part(path, symbol, bars, stamped_at_close, stored, holds_marks)
            continue
        codes, labels = table.frame["symbol"].astype("string").ffill().bfill().str.strip().factorize()
        for code, label in enumerate(labels):
            own = codes == code
            refuse_local_time(table, bars[own], table.frame.index[own])
            yield Part(path, as_symbol(label), bars[own], stamped_at_close, stored, holds_marks)


def _read_bars(table: Table, warn: Warn) -> tuple[Array, bool]:
    """Leaves the table with the rows that are candles."""
    all_rows = table.frame.index
    _drop_edges(table)
    names = [name for name in CANDLES.numbers if name in table.frame]
    numbers = read_numbers(table, names)
    unpriced = np.all([np.isnan(numbers[name]) for name in PRICES], axis=0)  # holidays and notes
    if unpriced.any():
        table.frame, numbers = table.frame[~unpriced], {name: numbers[name][~unpriced] for name in names}
    if table.frame.empty:
        raise InputError(f"{table.path} has no candles")
    if count := len(all_rows) - len(table.frame):
        first = f"{table.unit} {all_rows.difference(table.frame.index)[0]}"
        warn(f"{table.path}: skipped {count:,} row(s) that are not candles, the first at {first}")
    volume = numbers.setdefault("volume", np.full(len(table.frame), np.nan))
    ticks = numbers.pop("tick_volume", volume)
    if not (volume > 0).any():  # MetaTrader has no true volume for currencies
        numbers["volume"] = ticks
    times_ns, stamped_at_close = read_times(table, evenly_spaced=True)
    _check(table, numbers, warn)
    bars = empty_bars(1).repeat(len(times_ns))  # in one pass
    for name, values in (numbers | {"open_ns": times_ns}).items():
        bars[name] = values
    return bars, stamped_at_close


def _drop_edges(table: Table) -> None:
    """Units under the header, totals at the foot, and a last line that a download cut short."""
    frame = table.frame
    if (
        table.torn
        and len(frame) > 1
        and frame.iloc[-1].count() < frame.iloc[:-1].notna().to_numpy().sum(1).min()
    ):
        frame = frame.iloc[:-1]
    if len(frame) > 2:
        first, last = (
            not re.search(r"\d", " ".join(map(str, frame.iloc[at].filter(TIMES)))) for at in (0, -1)
        )
        frame = frame.iloc[int(first) : len(frame) - last]
    table.frame = frame


def _check(table: Table, columns: dict[str, Array], warn: Warn) -> None:
    def refuse(wrong: Array, problem: str) -> None:
        if wrong.any():
            at = int(wrong.argmax())
            raise table.fault(
                table.frame.index[at], problem.format_map({n: v[at] for n, v in columns.items()})
            )

    for name in PRICES:
        refuse(np.isnan(columns[name]), f"{name} is missing; mend or delete the row")
        refuse(columns[name] <= 0, f"{name} is {{{name}}}, and a price must be above zero")
    for name, values in columns.items():
        refuse(np.isinf(values), f"{name} is infinite")
        if name in PRICES:
            refuse(values > HIGHEST_PRICE, f"{name} is {{{name}:g}}, which is too high for a price")
        if name != "funding_rate" and (negative := values < 0).any():  # a vendor's overflow, usually
            first = f"{table.unit} {table.frame.index[negative.argmax()]}"
            warn(f"{table.path}: {negative.sum():,} negative {name}(s) read as unknown, the first at {first}")
            columns[name] = np.where(negative, np.nan, values)
    opens, highs, lows, closes = (columns[name] for name in PRICES)
    refuse(highs < lows, "the high {high} is below the low {low}; check the order of the columns")
    top, bottom = np.maximum(opens, closes), np.minimum(opens, closes)
    if not (strays := (top > highs) | (bottom < lows)).any():
        return
    outside = "the open {open} or close {close} is outside the range {low} to {high}"
    if strays.sum() > max(MOST_STRAYS * len(strays), 3):
        refuse(strays, f"{outside}, as in {strays.mean():.0%} of the candles; check the order of the columns")
    refuse(np.maximum(top / highs, lows / bottom) > 1 + RANGE_SLACK, outside.replace("is", "is far", 1))
    first = f"{table.unit} {table.frame.index[strays.argmax()]}"
    warn(
        f"{table.path}: widened {strays.sum():,} candle(s) to hold their open and close, the first at {first}"
    )
    columns["high"], columns["low"] = np.maximum(highs, top), np.minimum(lows, bottom)
