"""Scores a scan of real candles beside the same scan of prices that have no patterns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tickpaper import Array
from tickpaper.serving import Scores
from tickpaper_strategies.hopfield_patterns.scanner import Scanner
from tickpaper_strategies.hopfield_patterns.study import Scanned, pooled_outcome, scan_candles

HORIZON = 24  # bars
NOTE = (
    f"Returns are over the {HORIZON} bars after a formation is first seen, in its conventional direction and "
    "before costs; margin_bps is half their 95% interval. `unconditional` makes the same mix of calls on "
    "every bar. `random_walk` scans the same moves with their signs tossed."
)


def _sides(studies: Sequence[Scanned]) -> Array:
    return np.array([found.side for each in studies for found in each.formations.values()], int)


def _metrics(studies: Sequence[Scanned]) -> dict[str, float | None]:
    bars = [np.array(list(each.formations), int) for each in studies]
    called = pooled_outcome(studies, bars, HORIZON, _sides(studies))
    return {
        "match_share": sum(each.matches for each in studies) / sum(len(each.bars) for each in studies),
        "formations": sum(map(len, bars)),
        "hit_rate": called.rose,
        "return_bps": called.mean_bps,
        "margin_bps": called.margin_bps,
    }


def _unconditional(studies: Sequence[Scanned]) -> dict[str, float | None]:
    sides, bars = _sides(studies), [each.bars for each in studies]
    long, short = (pooled_outcome(studies, bars, HORIZON, side) for side in (1, -1))
    if not len(sides) or long.mean_bps is None or long.rose is None or short.rose is None:
        return {"hit_rate": None, "return_bps": None}
    return {
        "hit_rate": float(np.where(sides > 0, long.rose, short.rose).mean()),
        "return_bps": float(sides.mean() * long.mean_bps),
    }


def _scan_tossed(scanner: Scanner, study: Scanned, seed: int) -> Scanned:
    bars = study.candles.bars.copy()
    moves = np.diff(np.log(bars["close"]), prepend=np.log(bars["close"][0]))
    signs = np.random.default_rng([seed, 3]).choice((-1, 1), len(moves))
    for column in ("open", "high", "low", "close"):
        bars[column] = np.exp((moves * signs).cumsum())
    return scan_candles(scanner, replace(study.candles, bars=bars), study.bars[0], study.bars[-1] + 1)


def score(scanner: Scanner, studies: Sequence[Scanned]) -> Scores:
    tossed = [_scan_tossed(scanner, each, seed) for seed, each in enumerate(studies)]
    baselines = {"unconditional": _unconditional(studies), "random_walk": _metrics(tossed)}
    return Scores(_metrics(studies), baselines, sum(len(each.bars) for each in studies))


def prediction_rows(studies: Sequence[Scanned]) -> dict[str, Array]:
    """A row for each scan. Only the one that first saw a formation names it."""
    parts = []
    for each in studies:
        found = [each.formations.get(bar) for bar in each.bars.tolist()]
        parts.append(
            {
                "time_ns": each.candles.close_ns[each.bars],
                "symbol": np.full(len(found), each.candles.symbol),
                "pattern": np.array([one.pattern if one else "" for one in found]),
                "side": np.array([one.side if one else 0 for one in found]),
                "correlation": np.array([one.correlation if one else np.nan for one in found]),
                "return_bps": each.returns_bps(each.bars, HORIZON),
            }
        )
    return {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
