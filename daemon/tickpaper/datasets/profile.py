"""What a dataset is like: the health of each feature, and whether moves are large enough to pay."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tickpaper.arrays import Array
from tickpaper.datasets.labels import CLASSES, NO_LABEL
from tickpaper.datasets.rows import Rows
from tickpaper.market.features import FEATURE_COUNT, FEATURE_NAMES
from tickpaper.market.normaliser import CLIP, FLOORS

TAKER_FEE_BPS = 5.5
SATURATED_SHARE = 0.05
DUPLICATE_CORRELATION = 0.99
SYMBOLS_NAMED = 3
_SPREAD = FEATURE_NAMES.index("spread")  # in hundreds of bps
_BOUNDS = {
    **dict.fromkeys(("imbalance", "macd", "kyle_lambda"), (-1, 1)),
    **dict.fromkeys(("rsi", "depth_ratio", "trade_flow"), (0, 1)),
    "vpin": (-np.inf, 1),  # its 0 stands for no data
}
_LOWEST, _HIGHEST = np.array([_BOUNDS.get(name, (-np.inf, np.inf)) for name in FEATURE_NAMES]).T


class FeatureHealth(NamedTuple):
    feature: str
    findings: str
    mean: float
    lowest: float
    highest: float


class HorizonMoves(NamedTuple):
    symbol: str
    horizon_s: float
    labelled: int
    class_shares: list[float]
    mean_move_bps: float  # what one who always knew the direction would earn, before costs
    round_trip_bps: float
    share_above_cost: float


class _SymbolSums:
    def __init__(self, origin: Array, horizons: int) -> None:
        self.origin = origin.copy()  # sums are taken about it, so that a constant comes out exactly so
        self.rows = 0
        self.sums, self.at_limit = np.zeros((2, FEATURE_COUNT))
        self.products = np.zeros((FEATURE_COUNT, FEATURE_COUNT))
        self.classes = np.zeros((horizons, len(CLASSES)), np.int64)
        self.move_bps, self.above_cost = np.zeros((2, horizons))

    @property
    def mean(self) -> Array:
        return np.asarray(self.origin + self.sums / self.rows)

    def findings(self) -> Iterator[tuple[int, str]]:
        covariance = self.products / self.rows - np.outer(self.sums, self.sums) / self.rows**2
        deviation = np.sqrt(np.maximum(np.diag(covariance), 0))
        varies = deviation > FLOORS / 100
        for feature in range(FEATURE_COUNT):
            if not varies[feature]:
                yield feature, "constant"
                continue
            if self.at_limit[feature] > SATURATED_SHARE * self.rows:
                yield feature, "saturated"
            alike = np.abs(covariance[feature]) > DUPLICATE_CORRELATION * deviation * deviation[feature]
            if len(twins := np.flatnonzero((alike & varies)[:feature])):
                yield feature, f"duplicates {FEATURE_NAMES[twins[0]]}"


class Profile:
    """Running sums for each symbol. Pooled, two symbols' different levels would look like correlation."""

    def __init__(self, horizons_s: Sequence[float], fee_bps: float) -> None:
        self.rows = 0
        self._horizons_s = horizons_s
        self._fees_bps = 2 * fee_bps
        self._symbols: dict[str, _SymbolSums] = {}
        self._lowest, self._highest = np.full(FEATURE_COUNT, np.inf), np.full(FEATURE_COUNT, -np.inf)

    def add(self, block: Rows, labels: Array) -> None:
        self.rows += len(block)
        for symbol, rows in block.by_symbol():
            raw, sizes_bps = block.raw[rows], np.abs(block.moves_bps[rows])
            self._lowest = np.minimum(self._lowest, raw.min(axis=0))
            self._highest = np.maximum(self._highest, raw.max(axis=0))
            sums = self._symbols.setdefault(symbol, _SymbolSums(raw[0], len(self._horizons_s)))
            centred = raw - sums.origin
            sums.rows += len(rows)
            sums.sums += centred.sum(axis=0)
            sums.products += centred.T @ centred
            clipped = np.abs(block.normalised[rows]) >= CLIP
            sums.at_limit += (clipped | (raw <= _LOWEST) | (raw >= _HIGHEST)).sum(axis=0)
            sums.move_bps += np.nansum(sizes_bps, axis=0)
            sums.above_cost += (sizes_bps > self._fees_bps + 100 * raw[:, [_SPREAD]]).sum(axis=0)
            for counts, column in zip(sums.classes, labels[rows].T, strict=True):
                counts += np.bincount(column[column != NO_LABEL], minlength=len(CLASSES))

    def health(self) -> Iterator[FeatureHealth]:
        found: list[dict[str, list[str]]] = [defaultdict(list) for _ in FEATURE_NAMES]
        for symbol, sums in sorted(self._symbols.items()):
            for feature, finding in sums.findings():
                found[feature][finding].append(symbol)
        mean = sum(sums.mean * sums.rows / self.rows for sums in self._symbols.values())
        for name, findings, *figures in zip(
            FEATURE_NAMES, found, np.asarray(mean), self._lowest, self._highest, strict=True
        ):
            yield FeatureHealth(name, describe_findings(findings, len(self._symbols)), *figures)

    def moves(self) -> Iterator[HorizonMoves]:
        """Horizons at which no row of a symbol has a label are left out."""
        for symbol, sums in sorted(self._symbols.items()):
            cost_bps = self._fees_bps + 100 * sums.mean[_SPREAD]
            for horizon_s, classes, move_bps, above_cost in zip(
                self._horizons_s, sums.classes, sums.move_bps, sums.above_cost, strict=True
            ):
                if rows := int(classes.sum()):
                    shares = list(classes / rows)
                    yield HorizonMoves(
                        symbol, horizon_s, rows, shares, move_bps / rows, cost_bps, above_cost / rows
                    )


def describe_findings(findings: dict[str, list[str]], symbol_count: int) -> str:
    def where(symbols: list[str]) -> str:
        if len(symbols) == symbol_count:
            return ""
        return f" in {', '.join(symbols)}" if len(symbols) <= SYMBOLS_NAMED else f" in {len(symbols)} symbols"

    return "; ".join(finding + where(symbols) for finding, symbols in findings.items()) or "ok"
