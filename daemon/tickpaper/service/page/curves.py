"""Each account's equity over time, thinned so that every high and low stays."""

import sqlite3
from collections import defaultdict
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tickpaper.service.status import AccountStatus
from tickpaper.units import DAY, HOUR, MILLISECOND, NEVER, SECOND

SLOTS = 256  # at most, in a curve. Each keeps its first, lowest, highest and last point
SPANS_NS = {"hour": HOUR, "day": DAY}
THIN_ABOVE_POINTS = 5000
MOST_BREAKS = 100
FIRST_SAMPLE_NS = 10 * SECOND  # one this soon after an outage shows what moved during it, and is no step

POINT = np.dtype([("time", "i8"), ("equity", "f8"), ("epoch", "i8")])

Points = NDArray[Any]
Spans = list[tuple[int, int]]


class Curve(Struct):
    """To be drawn as steps. None breaks it."""

    time_ms: list[int]
    equity: list[float | None]
    epochs_ms: list[int]
    starting_balance: float


def _slot_bits(span_ns: int) -> int:
    """Slots are powers of two long, so fine ones nest in coarse ones, and thinning twice loses no more."""
    return (max(span_ns, 0) // SLOTS).bit_length()


def _thinned(points: Points, bits: NDArray[np.int64] | int, outages: Spans) -> Points:
    if not len(points):
        return points
    times = points["time"]
    sides = np.searchsorted([end_ns for _, end_ns in outages], times)
    changes = np.diff([times >> bits, points["epoch"], sides]).any(axis=0)
    slots = np.concatenate([[0], np.cumsum(changes)])
    firsts = np.flatnonzero(np.diff(slots, prepend=-1))
    lasts = np.append(firsts[1:], len(points)) - 1
    by_equity = np.lexsort([points["equity"], slots])
    kept: Points = points[np.unique([firsts, lasts, by_equity[firsts], by_equity[lasts]])]
    return kept


def _in_order(*parts: Points) -> Points:
    points = np.concatenate(parts)
    return points[np.lexsort([points["time"], points["epoch"]])]


def _longest(outages: Spans, since_ns: int) -> Spans:
    shown = [span for span in outages if span[1] > since_ns]
    return sorted(sorted(shown, key=lambda span: span[0] - span[1])[:MOST_BREAKS])


class Curves:
    """Owns the points: fine ones for the last hour, coarser for the last day, coarsest for the rest."""

    def __init__(self) -> None:
        self._points: dict[str, Points] = defaultdict(lambda: np.zeros(0, POINT))
        self._openings: dict[str, list[tuple[int, float, int]]] = {}
        self._balances: dict[str, float] = {}
        self._outages: Spans = []
        self._now_ns = 0

    def look(self, db: sqlite3.Connection, outages: Spans, now_ns: int) -> None:
        """Call it before the others, in each transaction."""
        self._outages, self._now_ns, self._openings = outages, now_ns, {}
        for name, *opening in db.execute("SELECT strategy, time_ns, equity + 0.0, epoch FROM epochs"):
            self._openings.setdefault(name, []).append(tuple(opening))
        self._balances = dict(db.execute("SELECT strategy, starting_balance + 0.0 FROM accounts"))

    def read(self, db: sqlite3.Connection, after: int, until: int) -> None:
        # As text, since Python would take many times as long over rows, and the engine would wait for it.
        query = """
            SELECT strategy, epoch, group_concat(time_ns), group_concat(equity) FROM equity
            WHERE rowid > ? AND rowid <= ? GROUP BY 1, 2
        """
        for name, epoch, times, equities in db.execute(query, (after, until)):
            more = np.zeros(times.count(",") + 1, POINT)
            more["time"] = np.fromstring(times, np.int64, sep=",")
            more["equity"], more["epoch"] = np.fromstring(equities, sep=","), epoch
            points = _in_order(self._points[name], more)
            self._points[name] = self._by_age(name, points) if len(points) > THIN_ABOVE_POINTS else points

    def curve(self, account: AccountStatus, span: str) -> Curve:
        name, now_ns = account.strategy, self._now_ns
        openings = self._openings.get(name, [])
        own = self._points[name]
        present = np.array([(now_ns, account.equity, account.epoch)], POINT)
        points = _in_order(np.array(openings, POINT), own, present)
        points = points[points["time"] <= now_ns]  # the journal may be a commit ahead of the status
        since_ns = max(now_ns - SPANS_NS.get(span, NEVER), int(points["time"][0]))
        # An idle account has no row in the span, but the last one before it still holds.
        points = points[np.searchsorted(points["time"][1:], since_ns, "right") :]
        points["time"][0] = since_ns
        outages = [(start, min(end, now_ns)) for start, end in _longest(self._outages, since_ns)]
        times, equities = _broken(_thinned(points, _slot_bits(now_ns - since_ns), outages), outages)
        marks = [time_ns // MILLISECOND for time_ns, _, _ in openings[1:] if time_ns >= since_ns]
        return Curve(times, equities, marks, self._balances.get(name, account.balance))

    def _by_age(self, name: str, points: Points) -> Points:
        life_ns = self._now_ns - self._openings.get(name, [points[0]])[0][0]
        bits = np.full(len(points), _slot_bits(int(life_ns)))
        for span_ns in SPANS_NS.values():
            np.minimum(bits, _slot_bits(span_ns), out=bits, where=points["time"] >= self._now_ns - span_ns)
        spans_ns = (*SPANS_NS.values(), NEVER)
        drawn = {each for span_ns in spans_ns for each in _longest(self._outages, self._now_ns - span_ns)}
        return _thinned(points, bits, sorted(drawn))


def _broken(points: Points, outages: Spans) -> tuple[list[int], list[float | None]]:
    """Ends the line at each outage and each epoch, so that a reset does not look like profit."""
    times: list[int] = []
    equities: list[float | None] = []

    def add(time_ns: int, equity: float | None) -> None:
        times.append(max(time_ns // MILLISECOND, times[-1] + 1 if times else 0))
        equities.append(equity)

    rows, waiting = points.tolist(), outages[::-1]
    for (before_ns, before, old_epoch), (time_ns, equity, epoch) in zip(rows[:1] + rows, rows, strict=False):
        while waiting and waiting[-1][1] <= time_ns:
            start_ns, end_ns = waiting.pop()
            add(max(start_ns, before_ns), before)
            add(max(start_ns, before_ns), None)
            if time_ns - end_ns > FIRST_SAMPLE_NS:
                add(end_ns, before)
        if epoch != old_epoch:
            add(time_ns, before)
            add(time_ns, None)
        add(time_ns, equity)
    return times, equities
