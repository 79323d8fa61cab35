"""One symbol's mid at any moment of a run."""

import numpy as np
from numpy.typing import NDArray

from tickpaper.report.records import MID, Floats, Rows, Times
from tickpaper.report.results import Gaps
from tickpaper.report.thinning import extremes
from tickpaper.units import SECOND

EXTREMES_NS = 2  # a candle's high and low are journalled in the last two nanoseconds before its close
DRIFT_SAMPLES = 1000


class Prices:
    def __init__(self, points: Rows, late: list[tuple[int, float]], known_until_ns: int) -> None:
        """`late` has the times and mids that follow the points. There are millions, so little is copied."""
        tail = np.array(late, MID)
        self._times: Times = np.concatenate([[0], points["time"], tail["time"]])
        np.maximum.accumulate(self._times, out=self._times)
        self._last: Floats = np.concatenate([[np.nan], points["mid"], tail["mid"]])
        self._known_until_ns = known_until_ns
        self._in_gap = np.isnan(self._last)
        changes = np.flatnonzero(self._in_gap[:-1] != self._in_gap[1:]) + 1
        self._gap_ends, self._gap_starts = changes[::2], changes[1::2]
        # A position is worth the last mid there was during a gap, and the first one before there is any.
        rows = np.flatnonzero(self._in_gap)
        before = np.append(changes[:1], self._gap_starts - 1)
        self._last[rows] = (
            self._last[before[np.searchsorted(self._gap_starts, rows, "right")]] if len(changes) else 1
        )

    def seen(self, when: Times) -> Floats:
        """NaN where nobody knows: in a gap, or after the run's end."""
        index = self._index(when)
        return np.where((when <= self._known_until_ns) & ~self._in_gap[index], self._last[index], np.nan)

    def last(self, when: Times) -> Floats:
        """The last mid there was, even in a gap."""
        return self._last[self._index(when)]

    def ranges(self, times: Times) -> tuple[Floats, Floats]:
        """The lowest and the highest mid from each of these moments to the next, both included."""
        index = self._index(times)
        mids, ends = self._last[: index[-1] + 1], self._last[index[1:]]
        return (
            np.minimum(np.minimum.reduceat(mids, index)[:-1], ends),
            np.maximum(np.maximum.reduceat(mids, index)[:-1], ends),
        )

    def closes_a_candle(self, when: Times) -> NDArray[np.bool_]:
        closes: NDArray[np.bool_] = self._times[self._index(when - EXTREMES_NS)] == when - EXTREMES_NS
        return closes

    def gaps(self, end_ns: int) -> Gaps:
        ends = np.append(self._times[self._gap_ends[1:]], end_ns)[: len(self._gap_starts)]
        seconds = (ends - self._times[self._gap_starts]) / SECOND
        return Gaps(len(seconds), float(seconds.sum()), float(seconds.max(initial=0)))

    def longest_gaps(self, most: int) -> Times:
        """Rows of when a gap began, and when prices came again."""
        ends = self._times[self._gap_ends[1:]]
        spans = np.column_stack([self._times[self._gap_starts[: len(ends)]], ends])
        return spans[np.argsort(spans[:, 0] - spans[:, 1])[:most]]

    def outline(self, start_ns: int, end_ns: int, stretches: int) -> Rows:
        """The lowest and the highest mid in each of so many stretches between the two times."""
        first, last = self._index(np.array([start_ns, end_ns]))
        first = max(first, 1)
        rows = first + extremes(self._times[first : last + 1], self._last[first : last + 1], stretches)
        rows = rows[~self._in_gap[rows]]
        points = np.empty(len(rows), MID)
        points["time"], points["mid"] = self._times[rows], self._last[rows]
        return points

    def drift(self, start_ns: int, end_ns: int) -> float:
        """The mean return in a nanosecond between the two times."""
        mids = self.last(np.linspace(start_ns, end_ns, DRIFT_SAMPLES).astype(np.int64))
        return float(np.sum(mids[1:] / mids[:-1] - 1)) / max(end_ns - start_ns, 1)

    def _index(self, when: Times) -> Times:
        return np.searchsorted(self._times, when, "right") - 1
