"""Candle files joined into one series of bars for each symbol."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tickpaper.account.funding import USUAL_FUNDING_NS
from tickpaper.arrays import Array
from tickpaper.bars.aggregate import aggregate, bar_bounds
from tickpaper.bars.bar import INTERVALS_NS, MONTH, OPTIONAL_COLUMNS, PRICE_COLUMNS
from tickpaper.data.candles.funding import SETTLEMENT, joined, settled_from_quotes
from tickpaper.data.candles.intervals import divides, of_one_interval, spell
from tickpaper.data.candles.marks import MARK, as_marks, fit_prices
from tickpaper.data.candles.oddities import Oddities
from tickpaper.data.candles.part import Part, RateFile
from tickpaper.data.folders import find_files
from tickpaper.errors import InputError, Warn
from tickpaper.instruments import coin_and_multiple
from tickpaper.units import DAY, iso_time


@dataclass(frozen=True)
class Candles:
    symbol: str
    interval: str
    bars: Array  # of BAR, oldest first
    close_ns: Array  # never later than the next bar's open
    marked_funding: Array  # of SETTLEMENT, oldest first: those that the file marks as settled
    quoted_funding: Array = field(default_factory=lambda: np.zeros(0, SETTLEMENT))  # or its rate by the hour
    marks: Array = field(default_factory=lambda: np.zeros(0, MARK))  # oldest first, of any interval

    @property
    def funding(self) -> Array:
        """The settlements, for a contract of the usual interval."""
        return self.settlements(USUAL_FUNDING_NS)

    def settlements(self, contract_every_ns: int) -> Array:
        paid = settled_from_quotes(self.quoted_funding, contract_every_ns, INTERVALS_NS[self.interval])
        return joined([self.marked_funding, paid])


def read_candles(
    paths: Sequence[Path], warn: Warn, symbol: str | None = None, interval: str | None = None
) -> list[Candles]:
    """One series for each symbol, in order of name.

    `symbol` picks one of several, or names the only one. With `interval`, finer candles are aggregated.
    """
    from tickpaper.data.candles.file import read_parts  # pandas is slow to import

    if interval is not None and interval not in INTERVALS_NS:
        raise InputError(f"{interval!r} is not an interval; use one of {', '.join(INTERVALS_NS)}")
    parts = [part for path in find_files(paths, warn) for part in read_parts(path, warn)]
    groups = _by_symbol(parts, symbol, warn)
    priced = [part for part in parts if isinstance(part, Part)]
    if priced and all(part.holds_marks for part in priced):
        warn(f"{priced[0].path} holds mark prices, at which nothing traded")
        for part in priced:
            part.holds_marks = False
    series, oddities = list[Candles](), Oddities()
    for name, group in sorted(groups.items()):
        rates = [each.settlements for each in group if isinstance(each, RateFile)]
        marks = [each for each in group if isinstance(each, Part) and each.holds_marks]
        if candles := [each for each in group if isinstance(each, Part) and not each.holds_marks]:
            found = _series(name, candles, interval, oddities, warn)
            found = _with_settlements(found, joined(rates)) if rates else found
            series.append(_with_marks(found, marks, warn) if marks else found)
        elif group:
            warn(f"{group[0].path} has funding rates or marks for {name}, and no file has its candles")
    for warning in oddities.warnings(names_symbols=len(series) > 1):
        warn(warning)
    if not series:
        raise InputError("the input has funding rates only; give the candles too")
    return series


def common_interval(series: Sequence[Candles], option: str = "--set interval=") -> str:
    """The interval that all of them have. `option` is how the user can choose one."""
    if len(intervals := sorted({candles.interval for candles in series})) > 1:
        raise InputError(f"the candles are of {' and '.join(intervals)}; choose one with {option}")
    return intervals[0]


def _by_symbol(
    parts: list[Part | RateFile], symbol: str | None, warn: Warn
) -> dict[str, list[Part | RateFile]]:
    if symbol is not None:
        symbol = symbol.upper()
        named = {part.symbol for part in parts if part.symbol}
        same_coin = {name for name in named if coin_and_multiple(name)[0] == coin_and_multiple(symbol)[0]}
        chosen = named & {symbol} or same_coin or named
        if len(chosen) > 1:
            raise InputError(f"the candles are of {', '.join(sorted(named))}, and none of {symbol}")
        if chosen and coin_and_multiple(min(chosen)) != coin_and_multiple(symbol):
            warn(f"the candles seem to be of {min(chosen)}, and are read as {symbol}")
        return {symbol: [part for part in parts if part.symbol is None or part.symbol in chosen]}
    groups: dict[str, list[Part | RateFile]] = {}
    for part in parts:
        first_word = re.search(r"[A-Z0-9]+", part.path.name.upper())
        groups.setdefault(part.symbol or (first_word[0] if first_word else "CANDLES"), []).append(part)
    return groups


def _series(symbol: str, parts: list[Part], interval: str | None, oddities: Oddities, warn: Warn) -> Candles:
    step_ns, parts = of_one_interval(parts, interval, warn)
    name = ", ".join(dict.fromkeys(str(part.path) for part in parts))
    for part in parts:
        part.arrange(step_ns)
    marked, quoted = zip(*(part.settle_funding(step_ns) for part in parts), strict=True)
    bars = _joined_bars(parts, name, warn)
    close_ns = _closes(bars["open_ns"], step_ns)
    oddities.note(name, symbol, bars, close_ns, step_ns)
    if step_ns == INTERVALS_NS[MONTH]:
        warn(f"{name}: the candles are calendar months, which differ in length")
    if interval is None:
        interval = next((each for each in INTERVALS_NS if divides(step_ns, each)), None)
        if interval is None:
            raise InputError(f"{name} has {spell(step_ns)} candles; use one of {', '.join(INTERVALS_NS)}")
        if INTERVALS_NS[interval] != step_ns:
            warn(f"{name}: Bybit has no {spell(step_ns)} candles, so they are aggregated to {interval}")
    if INTERVALS_NS[interval] != step_ns:
        offsets, counts = np.unique(bars["open_ns"] % step_ns, return_counts=True)
        bars, close_ns = aggregate(bars, close_ns, interval, int(offsets[counts.argmax()]))
        if not len(bars):
            raise InputError(f"{name}: its {spell(step_ns)} candles do not fill one whole {interval} bar")
    return Candles(symbol, interval, bars, close_ns, joined(marked), joined(quoted))


def _with_settlements(candles: Candles, settlements: Array) -> Candles:
    """They replace any rates in the candles' own file. Each bar gets the last one before its close."""
    bars, times_ns = candles.bars, settlements["time_ns"]
    latest = np.searchsorted(times_ns, candles.close_ns)
    is_recent = bars["open_ns"] - np.r_[0, times_ns][latest] < USUAL_FUNDING_NS
    bars["funding_rate"] = np.where(is_recent, np.r_[np.nan, settlements["rate"]][latest], np.nan)
    inside = settlements[(times_ns >= bars["open_ns"][0]) & (times_ns <= candles.close_ns[-1])]
    return Candles(candles.symbol, candles.interval, bars, candles.close_ns, inside)


def _with_marks(candles: Candles, parts: list[Part], warn: Warn) -> Candles:
    step_ns, parts = of_one_interval(parts, None, warn)
    for part in parts:
        part.arrange(step_ns)
    bars = _joined_bars(parts, str(parts[0].path), warn)
    marks = as_marks(bars, _closes(bars["open_ns"], step_ns))
    if not fit_prices(marks, candles.bars):
        raise InputError(
            f"{parts[0].path}: its marks are far from the prices of {candles.symbol}; leave it out"
        )
    return replace(candles, marks=marks)


def _joined_bars(parts: list[Part], name: str, warn: Warn) -> Array:
    """Oldest first, and one for each time."""
    bars = parts[0].bars if len(parts) == 1 else np.concatenate([part.bars for part in parts])
    if (np.diff(bars["open_ns"]) > 0).all():
        return bars
    _, first, group = np.unique(bars["open_ns"], return_index=True, return_inverse=True)
    kept = bars[first]
    for column in PRICE_COLUMNS[:4]:
        if (differs := bars[column] != kept[column][group]).any():
            raise InputError(
                f"{name}: two different candles open at {iso_time(int(bars['open_ns'][differs][0]))}; "
                "delete one, or add a symbol column or the time of day if that tells them apart"
            )
    for column in ("volume", *OPTIONAL_COLUMNS):
        fills = np.isnan(kept[column][group]) & ~np.isnan(bars[column])
        kept[column][group[fills]] = bars[column][fills]
    if len(kept) < len(bars):
        warn(f"{name}: dropped {len(bars) - len(kept):,} repeated candle(s)")
    return kept


def _closes(opens: Array, step_ns: int) -> Array:
    if step_ns == INTERVALS_NS[MONTH]:
        # The first of a month in a zone east of UTC is the last of the month before.
        starts, ends = bar_bounds(opens + DAY, MONTH)
        close_ns: Array = opens + (ends - starts)
    else:
        close_ns = opens + step_ns
    close_ns[:-1] = np.minimum(close_ns[:-1], opens[1:])
    return close_ns
