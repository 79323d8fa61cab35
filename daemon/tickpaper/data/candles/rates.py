"""Funding rates in a file of their own, and the unit of rates in any file."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tickpaper.arrays import Array
from tickpaper.data.candles.columns import CANDLES, PRICES, SETTLEMENT_TIMES
from tickpaper.data.candles.detect import FREQTRADE_RATES
from tickpaper.data.candles.funding import rates_at
from tickpaper.data.candles.part import RateFile
from tickpaper.data.symbols import as_symbol, symbol_in
from tickpaper.data.tables import Table, read_numbers, read_times
from tickpaper.data.tables.table import UNIT, plain_name
from tickpaper.errors import InputError
from tickpaper.units import HOUR, MINUTE

RATES = replace(CANDLES, required=("time", "funding_rate"), needs="a time and funding_rate")
USUAL_RATE_IN_PERCENT = 0.01
LIKELY_A_PERCENTAGE = 0.004  # as a typical rate. As a fraction it would be over 400% a year


def holds_only_rates(saved: Table) -> bool:
    found = CANDLES.find(saved.frame.columns)
    return bool(FREQTRADE_RATES.search(saved.path.name)) or (
        "funding_rate" in found and not found.keys() & PRICES
    )


def read_rate_files(saved: Table) -> Iterator[RateFile]:
    """One for each symbol."""
    if saved.frame.empty:
        return
    is_freqtrade = bool(FREQTRADE_RATES.search(saved.path.name))
    if is_freqtrade:  # it saves each rate as the open of a candle
        saved.frame = saved.frame.rename(columns={0: "date", 1: "funding_rate", "open": "funding_rate"})
    table = saved.select(RATES)
    if table.frame.empty:
        return
    rates = read_numbers(table, ["funding_rate"])["funding_rate"]
    # Binance stamps a settlement some milliseconds late.
    times_ns = (read_times(table, evenly_spaced=True)[0] + MINUTE // 2) // MINUTE * MINUTE
    for row in table.frame.index[np.isinf(rates)]:
        raise table.fault(row, "the rate is infinite")
    if not is_freqtrade and plain_name(table.titles.get("moment")) not in SETTLEMENT_TIMES:
        check_unit(table, rates)
        if len(steps := np.diff(np.unique(times_ns[abs(rates) > 0]))) and np.median(steps) <= HOUR:
            raise InputError(
                f"{table.path}: its rates may be settlements, or one rate repeated until it is paid. "
                "Title the time `funding_time` if each row was paid, or keep only the rows that were"
            )
    if (rates == 0).mean() > 0.5:  # the hours between settlements, filled in
        rates = np.where(rates == 0, np.nan, rates)
    labels = table.text("symbol").to_numpy()
    for label in dict.fromkeys(labels):
        own = (labels == label) & ~np.isnan(rates)
        symbol = as_symbol(label) or symbol_in(table.path.name)
        yield RateFile(table.path, symbol, rates_at(times_ns[own], rates[own]))


def check_unit(table: Table, rates: Array) -> None:
    """Charting sites export percentages under a title that does not say so."""
    sizes, title = abs(rates[abs(rates) > 0]), table.titles["funding_rate"]
    if not len(sizes) or UNIT.search(title):
        return
    typical = float(np.median(sizes))
    if typical >= LIKELY_A_PERCENTAGE or (sizes == USUAL_RATE_IN_PERCENT).mean() > 0.25:
        raise InputError(
            f"{table.path}: a typical funding rate in it is {typical:g}. As a fraction that is {typical:.2%} "
            "a settlement, near or past a contract's cap, so it may be a percentage. "
            f"Title the column `{title} (%)` or `{title} (fraction)`"
        )
