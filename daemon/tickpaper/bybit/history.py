"""Closed bars from Bybit's REST API. Every call blocks, and raises RestError."""

from collections.abc import Collection, Mapping
from typing import SupportsFloat

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.aggregate import bar_bounds
from tickpaper.bars.bar import INTERVALS_NS, PRICE_COLUMNS, bar_close_ns, bar_open_ns, empty_bars
from tickpaper.bybit.intervals import SAMPLE_PERIODS_NS
from tickpaper.bybit.rest import BybitRest, Kline
from tickpaper.units import DAY, MILLISECOND, MINUTE

# A third party measured 10 to 20 s from a sample's stamp to its publication, and at times more.
SAMPLE_PATIENCE_NS = 3 * MINUTE


def closed_bars(
    rest: BybitRest, symbol: str, interval: str, since_ns: int, until_ns: int, columns: Collection[str] = ()
) -> Array:
    """Bars that open at or after `since_ns` and have closed by `until_ns` and by Bybit's clock, oldest first.

    Funding, open interest and the ratio are filled as known at each close, if `columns` names them. A bar
    whose sample Bybit has yet to publish is left out, with those after it.
    """
    bars, now_ns = _prices(rest, symbol, interval, since_ns, until_ns)
    if not len(bars):
        return bars
    close_ns = bar_bounds(bars["open_ns"], interval)[1]
    if "funding_rate" in columns:
        add_funding(rest, symbol, interval, bars)
    fitting = [
        name for name, length_ns in SAMPLE_PERIODS_NS.items() if INTERVALS_NS[interval] % length_ns == 0
    ]
    period = fitting[-1] if fitting else next(iter(SAMPLE_PERIODS_NS))
    period_ns = SAMPLE_PERIODS_NS[period]
    due_ns = close_ns - close_ns % period_ns
    span_ms = int(due_ns[0] - period_ns) // MILLISECOND, int(close_ns[-1]) // MILLISECOND
    awaited = np.zeros(len(bars), bool)
    for column, fetch in (
        ("open_interest", rest.open_interest),
        ("long_short_ratio", rest.long_short_ratios),
    ):
        if column in columns:
            samples = fetch(symbol, period, *span_ms)
            bars[column] = _latest(samples, close_ns, period_ns)
            if samples:
                awaited |= (due_ns > max(samples) * MILLISECOND) & (now_ns - due_ns < SAMPLE_PATIENCE_NS)
    return bars[: awaited.argmax()] if awaited.any() else bars


def add_funding(rest: BybitRest, symbol: str, interval: str, bars: Array) -> list[tuple[int, float]]:
    """Give each bar the last rate settled before its close. Returns (time in ns, rate) within the bars."""
    first_ns, close_ns = int(bars["open_ns"][0]), bar_bounds(bars["open_ns"], interval)[1]
    rates = rest.funding_rates(symbol, (first_ns - DAY) // MILLISECOND, int(close_ns[-1]) // MILLISECOND - 1)
    bars["funding_rate"] = _latest(rates, close_ns - 1, DAY)
    return [(ms * MILLISECOND, float(rate)) for ms, rate in rates.items() if ms * MILLISECOND >= first_ns]


def _prices(rest: BybitRest, symbol: str, interval: str, since_ns: int, until_ns: int) -> tuple[Array, int]:
    """With Bybit's time. A span of more than a page gives its newest rows, so the pages go backwards."""
    first_ms = max(0, bar_close_ns(bar_open_ns(since_ns - 1, interval), interval) // MILLISECOND)
    end_ms = bar_open_ns(until_ns, interval) // MILLISECOND - 1
    found: dict[int, Kline] = {}
    now_ms = 0
    while end_ms >= first_ms:
        rows, now_ms = rest.klines(symbol, interval, first_ms, end_ms)
        if not rows:
            break
        unfinished_ms = bar_open_ns(now_ms * MILLISECOND, interval) // MILLISECOND
        found |= {row.open_ms: row for row in rows if row.open_ms < unfinished_ms}
        end_ms = min(rows).open_ms - 1
    bars = empty_bars(len(found))
    table = np.array(sorted(found.values())).reshape(-1, len(Kline._fields))
    bars["open_ns"] = table[:, 0].astype("i8") * MILLISECOND
    for name, values in zip(PRICE_COLUMNS, table.T[1:], strict=True):
        bars[name] = values
    return bars, now_ms * MILLISECOND


def _latest(samples: Mapping[int, SupportsFloat], times_ns: Array, oldest_ns: int) -> Array:
    """The last sample at or before each time, or NaN if that is more than `oldest_ns` old."""
    stamps = sorted(samples)
    stamps_ns = np.array([0, *stamps], "i8") * MILLISECOND
    values = np.array([np.nan, *(float(samples[ms]) for ms in stamps)])
    at = np.searchsorted(stamps_ns, times_ns, "right") - 1
    return np.where(times_ns - stamps_ns[at] <= oldest_ns, values[at], np.nan)
