"""The health of named columns, which may have gaps and any scale."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tickpaper.arrays import Array
from tickpaper.datasets.profile import DUPLICATE_CORRELATION, FeatureHealth, describe_findings

MISSING_SHARE = 0.05


class _Sums:
    """For each pair of columns, over the rows that have both."""

    def __init__(self, width: int) -> None:
        self.origin = np.full(width, np.nan)  # each column's first value, so that a constant sums to 0
        self.rows = np.zeros(width)  # since that value
        self.both, self.sums, self.squares, self.products = np.zeros((4, width, width))

    def add(self, values: Array) -> None:
        known = np.isfinite(values)
        first = np.where(known.any(axis=0), known.argmax(axis=0), len(values))
        is_new = np.isnan(self.origin)
        self.rows += len(values) - first * is_new
        for column in np.flatnonzero(is_new & (first < len(values))):
            self.origin[column] = values[first[column], column]
        centred, weights = np.where(known, values - self.origin, 0.0), known.astype(float)
        self.both += weights.T @ weights
        self.sums += centred.T @ weights
        self.squares += (centred**2).T @ weights
        self.products += centred.T @ centred

    def findings(self, names: Sequence[str]) -> Iterator[tuple[int, str]]:
        spread = self.both * self.squares - self.sums**2
        together = np.abs(self.both * self.products - self.sums * self.sums.T)
        alike = (together**2 > DUPLICATE_CORRELATION**2 * spread * spread.T) & (spread * spread.T > 0)
        for column, count in enumerate(np.diag(self.both)):
            if not count:
                yield column, "empty"
            elif not self.squares[column, column]:
                yield column, "constant"
            elif len(twins := np.flatnonzero(alike[column, :column])):
                yield column, f"duplicates {names[twins[0]]}"
            if count < (1 - MISSING_SHARE) * self.rows[column]:
                yield column, "often missing"


class ColumnSurvey:
    """Running sums for each symbol."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._symbols: dict[str, _Sums] = {}
        self._total, self._count = np.zeros((2, len(names)))
        self._lowest, self._highest = np.full((2, len(names)), np.nan)

    def add(self, symbol: str, values: Array) -> None:
        values = np.where(np.isfinite(values), values, np.nan)
        self._symbols.setdefault(symbol, _Sums(len(self._names))).add(values)
        self._total += np.nansum(values, axis=0)
        self._count += np.isfinite(values).sum(axis=0)
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(values))
        self._highest = np.fmax(self._highest, np.fmax.reduce(values))

    def health(self) -> Iterator[FeatureHealth]:
        found: list[dict[str, list[str]]] = [defaultdict(list) for _ in self._names]
        for symbol, sums in sorted(self._symbols.items()):
            for column, finding in sums.findings(self._names):
                found[column][finding].append(symbol)
        mean = self._total / np.where(self._count, self._count, np.nan)
        for name, findings, *figures in zip(
            self._names, found, mean, self._lowest, self._highest, strict=True
        ):
            yield FeatureHealth(name, describe_findings(findings, len(self._symbols)), *figures)
