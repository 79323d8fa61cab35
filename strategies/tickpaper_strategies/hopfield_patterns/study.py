"""Every formation in a file of candles, and what the price did next."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view

from tickpaper import Array, InputError
from tickpaper.datasets import Candles
from tickpaper_strategies.hopfield_patterns.formations import Formation, is_new, lay_over
from tickpaper_strategies.hopfield_patterns.scanner import Scanner

EVERY_BAR = "every bar"
HORIZONS_PER_BLOCK = 4
LEAST_BLOCKS = 5


@dataclass(frozen=True)
class Scanned:
    candles: Candles
    bars: Array  # the numbers of those at whose close a scan was made
    matches: int  # scans that matched, counting a formation each time that it was seen
    formations: dict[int, Formation]  # by the bar at whose close it was first seen

    def returns_bps(self, bars: Array, horizon: int) -> Array:
        """From each bar's close to the close `horizon` bars on; NaN past the end of the candles."""
        closes = np.append(self.candles.bars["close"], np.nan)
        return np.asarray((closes.take(bars + horizon, mode="clip") / closes[bars] - 1) * 10_000)

    def bars_of(self, pattern: str) -> Array:
        return np.array([bar for bar, found in self.formations.items() if found.pattern == pattern], int)


class Outcome(Struct, frozen=True):
    """Returns before costs. `margin_bps` is half the mean's 95% interval."""

    count: int
    mean_bps: float | None = None
    margin_bps: float | None = None
    rose: float | None = None


def scan_candles(scanner: Scanner, candles: Candles, first: int = 0, end: int | None = None) -> Scanned:
    """What the strategy would see at the close of each bar from `first` up to `end`."""
    bars, span = candles.bars, scanner.span
    if len(bars) < span:
        raise InputError(
            f"{candles.symbol} has {len(bars):,} {candles.interval} bars, and the longest window "
            f"needs {span}; give more candles"
        )
    first = max(first, span - 1)
    closes = sliding_window_view(np.ascontiguousarray(bars["close"][first + 1 - span : end]), span)
    matches, formations = scanner.scan(closes), {}
    recent: list[Formation] = []
    for row, match in matches.items():
        bar = first + row
        found = lay_over(match, scanner.templates[match.pattern], bars[: bar + 1])
        if is_new(found, recent, bars["open_ns"][bar + 1 - span]):
            formations[bar] = found
    return Scanned(candles, first + np.arange(len(closes)), len(matches), formations)


def outcome(returns_bps: Array, blocks: Array) -> Outcome:
    """Returns in one block of time overlap, or come from symbols that move together, so they err as one."""
    from scipy.special import stdtrit

    known = ~np.isnan(returns_bps)
    returns_bps, blocks = returns_bps[known], np.unique(blocks[known], return_inverse=True)[1]
    if not len(returns_bps):
        return Outcome(0)
    mean, margin = returns_bps.mean(), None
    errors = np.bincount(blocks, returns_bps - mean)
    if (count := len(errors)) >= LEAST_BLOCKS:
        spread = np.sqrt((errors**2).sum() * count / (count - 1)) / len(returns_bps)
        margin = float(stdtrit(count - 1, 0.975) * spread)
    return Outcome(len(returns_bps), float(mean), margin, float((returns_bps > 0).mean()))


def pooled_outcome(
    studies: Sequence[Scanned], bars: Sequence[Array], horizon: int, sides: Array | int = 1
) -> Outcome:
    """`bars` has the chosen ones of each study. With `sides`, a fall after a call to sell is a gain."""
    pairs = list(zip(studies, bars, strict=True))
    bar_ns = max(int(each.candles.close_ns[0] - each.candles.bars["open_ns"][0]) for each in studies)
    times_ns = np.concatenate([each.candles.close_ns[chosen] for each, chosen in pairs])
    returns = np.concatenate([each.returns_bps(chosen, horizon) for each, chosen in pairs])
    return outcome(sides * returns, times_ns // bar_ns // (HORIZONS_PER_BLOCK * horizon))


def forward_returns(
    studies: Sequence[Scanned], patterns: Collection[str], horizons: Sequence[int]
) -> dict[str, dict[int, Outcome]]:
    """By pattern and then by horizon, with EVERY_BAR last."""
    chosen = {pattern: [each.bars_of(pattern) for each in studies] for pattern in patterns}
    chosen[EVERY_BAR] = [each.bars for each in studies]
    return {
        name: {horizon: pooled_outcome(studies, bars, horizon) for horizon in horizons}
        for name, bars in chosen.items()
    }


def formation_columns(studies: Sequence[Scanned], horizons: Sequence[int]) -> dict[str, list[object]]:
    """`time_ns` is the close at which each was first seen."""
    seen = [(each, bar, found) for each in studies for bar, found in each.formations.items()]
    columns: dict[str, list[object]] = {
        "time_ns": [int(each.candles.close_ns[bar]) for each, bar, _ in seen],
        "symbol": [each.candles.symbol for each, _, _ in seen],
        "pattern": [found.pattern for _, _, found in seen],
        "side": [found.side for _, _, found in seen],
        "bars": [found.length for _, _, found in seen],
        "correlation": [round(found.correlation, 4) for _, _, found in seen],
        "close": [float(each.candles.bars["close"][bar]) for each, bar, _ in seen],
        "neckline": [found.neckline[-1][1] if found.neckline else None for _, _, found in seen],
    }
    for horizon in horizons:
        returns = [each.returns_bps(np.array(list(each.formations), int), horizon) for each in studies]
        columns[f"return_{horizon}_bps"] = np.concatenate(returns).round(2).tolist()
    return columns
