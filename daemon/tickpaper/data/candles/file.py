"""One candle file's rows as checked bars, for each symbol in it."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.bar import OPTIONAL_COLUMNS, PRICE_COLUMNS, empty_bars
from tickpaper.data.candles.columns import PRICES, TIMES
from tickpaper.data.candles.numbers import read_numbers
from tickpaper.data.candles.part import Part
from tickpaper.data.candles.table import Table, read_table
from tickpaper.data.candles.times import read_times
from tickpaper.errors import InputError

RANGE_SLACK = 0.02  # vendors' opens and closes stray a little outside the high and low
_PAIR = re.compile(r"(?<![A-Z0-9])([A-Z0-9]*[A-Z][A-Z0-9]*?)[-_/]?(USDT|USDC|USD|PERP)(?![A-Z])")
_CROSS = re.compile(r"(?<![A-Z0-9])([A-Z0-9]{2,})(BTC|ETH|EUR|JPY|GBP)(?![A-Z])")


def symbol_in(text: str) -> str | None:
    """BTCUSDT from `bybit_BTC_USDT-1h`, `btcusdt2024` or `BTC/USDT:USDT`."""
    pair = _PAIR.search(text.upper()) or _CROSS.search(text.upper())
    return pair[1] + pair[2] if pair else None


def read_parts(path: Path, warn: Callable[[str], None]) -> Iterator[Part]:
    table = read_table(path)
    _drop_other_rows(table, warn)
    if table.frame.empty:
        raise InputError(f"{path} has no candles")
    names = [name for name in (*PRICE_COLUMNS, *OPTIONAL_COLUMNS, "tick_volume") if name in table.frame]
    bars = empty_bars(len(table.frame))
    bars["open_ns"], stamped_at_close = read_times(table)
    numbers = read_numbers(table, names)
    ticks = numbers.pop("tick_volume", None)
    bars["volume"] = np.nan
    for name, values in numbers.items():
        bars[name] = values
    if ticks is not None and not (bars["volume"] > 0).any():  # MetaTrader has no true volume for currencies
        bars["volume"] = ticks
    _check(table, bars, warn)
    if "symbol" not in table.frame or table.frame["symbol"].isna().all():
        yield Part(path, table.symbol or symbol_in(path.name), bars, stamped_at_close, table.stored)
        return
    labels = table.frame["symbol"].astype("string").ffill().bfill().str.strip()
    for label in labels.unique():
        rows = bars[(labels == label).to_numpy(bool)]
        yield Part(path, symbol_in(label) or label.upper(), rows, stamped_at_close, table.stored)


def _drop_other_rows(table: Table, warn: Callable[[str], None]) -> None:
    """Holidays, notes and totals, and a last line that a download cut short."""
    frame = table.frame
    present = frame[list(PRICES)].notna()
    skipped = ~present.any(axis=1)
    for edge in (0, -1) if len(frame) > 2 else ():  # units under the header, totals at the foot
        skipped.iloc[edge] |= not re.search(r"\d", " ".join(map(str, frame.iloc[edge].filter(TIMES))))
    if table.torn and len(frame) > 1 and frame.iloc[-1].count() < frame.iloc[:-1].count(axis=1).min():
        skipped.iloc[-1] = True
    if skipped.any():
        first = f"{table.unit} {frame.index[skipped][0]}"
        warn(f"{table.path}: skipped {skipped.sum():,} row(s) that are not candles, the first at {first}")
        table.frame = frame[~skipped]


def _check(table: Table, bars: Array, warn: Callable[[str], None]) -> None:
    def refuse(wrong: Array, problem: str) -> None:
        if wrong.any():
            at = int(wrong.argmax())
            values = {name: bars[name][at] for name in (*PRICE_COLUMNS, *OPTIONAL_COLUMNS)}
            raise table.fault(table.frame.index[at], problem.format_map(values))

    for name in PRICES:
        refuse(np.isnan(bars[name]), f"{name} is missing; mend or delete the row")
        refuse(bars[name] <= 0, f"{name} is {{{name}}}, and a price must be above zero")
    for name in (*PRICE_COLUMNS, *OPTIONAL_COLUMNS):
        refuse(np.isinf(bars[name]), f"{name} is infinite")
        if name != "funding_rate" and (negative := bars[name] < 0).any():  # a vendor's overflow, usually
            first = f"{table.unit} {table.frame.index[negative.argmax()]}"
            warn(f"{table.path}: {negative.sum():,} negative {name}(s) read as unknown, the first at {first}")
            bars[name][negative] = np.nan
    refuse(
        bars["high"] < bars["low"], "the high {high} is below the low {low}; check the order of the columns"
    )
    top, bottom = np.maximum(bars["open"], bars["close"]), np.minimum(bars["open"], bars["close"])
    excess = np.maximum(top / bars["high"], bars["low"] / bottom) - 1
    refuse(excess > RANGE_SLACK, "the open {open} or close {close} is far outside the range {low} to {high}")
    if strays := int((excess > 0).sum()):
        first = f"{table.unit} {table.frame.index[(excess > 0).argmax()]}"
        warn(f"{table.path}: widened {strays:,} candle(s) to hold their open and close, the first at {first}")
        bars["high"], bars["low"] = np.maximum(bars["high"], top), np.minimum(bars["low"], bottom)
