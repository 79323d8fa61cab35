"""The median of more durations than memory would hold."""

import numpy as np

from tickpaper.report.records import Times
from tickpaper.units import MILLISECOND, SECOND


class Durations:
    """Counts each length, to the millisecond. Many durations must be short, and so cannot all differ."""

    def __init__(self) -> None:
        self._lengths_ms: Times = np.zeros(0, np.int64)
        self._counts: Times = np.zeros(0, np.int64)

    def add(self, durations_ns: Times) -> None:
        lengths, counts = np.unique((durations_ns + MILLISECOND // 2) // MILLISECOND, return_counts=True)
        self._lengths_ms, rows = np.unique(np.append(self._lengths_ms, lengths), return_inverse=True)
        self._counts = np.bincount(rows, np.append(self._counts, counts)).astype(np.int64)

    @property
    def count(self) -> int:
        return int(self._counts.sum())

    @property
    def median_s(self) -> float | None:
        if not self.count:
            return None
        middle = np.searchsorted(self._counts.cumsum(), [(self.count - 1) // 2, self.count // 2], "right")
        return float(self._lengths_ms[middle].mean()) * MILLISECOND / SECOND
