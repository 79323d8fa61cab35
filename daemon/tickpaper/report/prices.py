"""One symbol's mid at any moment of a run."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tickpaper.grid import MID
from tickpaper.kernels import kernel
from tickpaper.report.records import Floats, Rows, Times
from tickpaper.report.results import Gaps
from tickpaper.report.thinning import extremes
from tickpaper.units import SECOND

EXTREMES_NS = 2  # a candle's high and low are journalled in the last two nanoseconds before its close
DRIFT_SAMPLES = 1000


class Prices:
    def __init__(self, pieces: Iterable[Rows], most_points: int, known_until_ns: int) -> None:
        """The points come in pieces, since there may be too many to hold twice."""
        times, mids, count = np.empty(1 + most_points, np.int64), np.empty(1 + most_points), 1
        times[0], mids[0] = 0, np.nan
        for points in pieces:
            _unpack(points, times[count - 1 :], mids[count : count + len(points)])
            count += len(points)
        self._times: Times = times[:count]
        self._last: Floats = mids[:count]
        self._known_until_ns = known_until_ns
        self._outlines: dict[tuple[int, int, int], Rows] = {}
        self._in_gap = np.isnan(self._last)
        changes = np.flatnonzero(self._in_gap[:-1] != self._in_gap[1:]) + 1
        self._gap_ends, self._gap_starts = changes[::2], changes[1::2]
        # A position is worth the last mid there was during a gap, and the first one before there is any.
        rows = np.flatnonzero(self._in_gap)
        before = np.append(changes[:1], self._gap_starts - 1)
        self._last[rows] = (
            self._last[before[np.searchsorted(self._gap_starts, rows, "right")]] if len(changes) else 1
        )

    def seen(self, when: Times, later_ns: Sequence[int] = (0,)) -> Floats:
        """A row for each of these rising delays. NaN where nobody knows: in a gap, or after the run's end."""
        when, delays = np.ascontiguousarray(when), np.array(later_ns, np.int64)
        return _seen(self._times, self._last, self._in_gap, self._known_until_ns, when, delays)

    def last(self, when: Times) -> Floats:
        """The last mid there was, even in a gap."""
        return self._last[self._index(when)]

    def ranges(self, times: Times) -> tuple[Floats, Floats]:
        """The lowest and the highest mid from each of these moments to the next, both included."""
        return _ranges(self._last, self._index(times))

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
        if (asked := (start_ns, end_ns, stretches)) not in self._outlines:  # each strategy asks for the same
            self._outlines[asked] = self._outline(*asked)
        return self._outlines[asked]

    def _outline(self, start_ns: int, end_ns: int, stretches: int) -> Rows:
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
        return _rows_at(self._times, when.ravel()).reshape(when.shape)


@kernel
def _unpack(points: Rows, times: Times, mids: Floats) -> None:
    """`times` begins with that of the point before, since time may not run back."""
    latest_ns = times[0]
    for row in range(len(mids)):
        latest_ns = max(points[row]["time"], latest_ns)
        times[row + 1], mids[row] = latest_ns, points[row]["mid"]


@kernel
def _row_at(times: Times, when: int, hint: int) -> int:
    """The last row at or before then, or else the first. It is quickest if that lies just after `hint`."""
    row, stride = hint if times[hint] <= when else 0, 8
    while row + stride < len(times) and times[row + stride] <= when:
        row, stride = row + stride, 2 * stride
    while stride > 1:
        stride //= 2
        further = min(row + stride, len(times) - 1)
        row = further if times[further] <= when else row
    return row


@kernel
def _rows_at(times: Times, when: Times) -> Times:
    rows, row = np.empty(len(when), np.int64), 0
    for each in range(len(when)):
        rows[each] = row = _row_at(times, when[each], row)
    return rows


@kernel
def _seen(
    times: Times, mids: Floats, in_gap: NDArray[np.bool_], until_ns: int, when: Times, delays: Times
) -> Floats:
    found, rows = np.empty((len(delays), len(when))), np.zeros(len(delays), np.int64)
    for each in range(len(when)):
        row = 0
        for delay in range(len(delays)):
            time_ns = when[each] + delays[delay]
            rows[delay] = row = _row_at(times, time_ns, max(row, rows[delay]))
            found[delay, each] = np.nan if in_gap[row] or time_ns > until_ns else mids[row]
    return found


@kernel
def _ranges(mids: Floats, rows: Times) -> tuple[Floats, Floats]:
    lows, highs = np.empty(len(rows) - 1), np.empty(len(rows) - 1)
    for each in range(len(rows) - 1):
        low = high = mids[rows[each]]
        for row in range(rows[each] + 1, rows[each + 1] + 1):
            low, high = min(low, mids[row]), max(high, mids[row])
        lows[each], highs[each] = low, high
    return lows, highs
