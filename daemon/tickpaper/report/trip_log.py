"""The trips that a reader looks for, and the price charts that show them."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from tickpaper.grid import MID
from tickpaper.report.activity import Activity, Window
from tickpaper.report.prices import Prices
from tickpaper.report.records import Rows
from tickpaper.report.results import PriceChart, Series, Trip, Trips
from tickpaper.report.thinning import extremes
from tickpaper.report.trips import describe
from tickpaper.units import NEVER

LISTED = 5  # of the best, and of the worst
LATEST = 50
MOST_CHARTS = 12
# A strategy's charts share these, so that its page does not grow with its symbols.
STRETCHES, MARKED_FILLS = 1500, 1200
CLOSE_UP_STRETCHES = 60


@dataclass
class _Sketch:
    """What may be drawn of one symbol."""

    pnl: float
    outline: Rows
    gaps: Rows
    close_ups: dict[tuple[int, int | None], Rows]  # by a trip's times
    fills: Rows  # those most worth marking come first
    before: NDArray[np.float64]  # the position before each
    fill_count: int


class TripLog:
    def __init__(self, window: Window) -> None:
        self.window = window
        self._closed_pnl = 0.0
        self._notable: list[Trip] = []  # the worst, and then the best
        self._latest: list[Trip] = []
        self._open: list[Trip] = []
        self._sketches: dict[str, _Sketch] = {}

    def add(self, activity: Activity, prices: Prices) -> None:
        symbol, fills, trips = activity.symbol, activity.fills, activity.trips
        if not len(trips):
            return
        closed = trips[: len(trips) - (trips["closed"][-1] == NEVER)]
        notable = [describe(symbol, trip, fills) for trip in self._contenders(closed)]
        self._notable = sorted([*self._notable, *notable], key=attrgetter("net_pnl"))
        del self._notable[LISTED:-LISTED]
        since_ns = self._latest[0].closed_ns if len(self._latest) == LATEST else 0
        latest = [describe(symbol, trip, fills) for trip in closed[-LATEST:] if trip["closed"] >= since_ns]
        self._latest = sorted([*self._latest, *latest], key=attrgetter("closed_ns"))[-LATEST:]
        pnl = float(closed["pnl"].sum())
        self._closed_pnl += pnl
        if len(closed) < len(trips):
            held = describe(symbol, trips[-1], fills)
            cost = np.sum(fills["qty"] * fills["price"] + fills["realised"])
            held.net_pnl += float(
                fills["position"][-1] * prices.last(np.array([self.window.end_ns]))[0] - cost
            )
            self._open.append(held)
            pnl += held.net_pnl
        marked = _worth_marking(fills, trips[np.argsort(-np.abs(trips["pnl"]))[:MARKED_FILLS]])
        self._sketches[symbol] = _Sketch(
            pnl,
            prices.outline(self.window.start_ns, self.window.end_ns, STRETCHES),
            prices.longest_gaps(STRETCHES),
            {(trip.opened_ns, trip.closed_ns): _close_up(trip, prices) for trip in notable},
            fills[marked],
            np.where(marked > 0, fills["position"][marked - 1], 0),
            len(fills),
        )

    def _contenders(self, closed: Rows) -> Rows:
        """Those that are among the best or the worst so far."""
        by_pnl = np.argsort(closed["pnl"])
        own = closed[np.union1d(by_pnl[:LISTED], by_pnl[-LISTED:])]
        if len(self._notable) < 2 * LISTED:
            return own
        worse, better = self._notable[LISTED - 1 : LISTED + 1]
        contenders: Rows = own[(own["pnl"] <= worse.net_pnl) | (own["pnl"] >= better.net_pnl)]
        return contenders

    def trips(self) -> Trips:
        by_pnl = self._notable
        return Trips(
            closed_pnl=self._closed_pnl,
            open_pnl=sum((trip.net_pnl for trip in self._open), 0.0),
            best=[trip for trip in by_pnl[::-1][:LISTED] if trip.net_pnl > 0],
            worst=[trip for trip in by_pnl[:LISTED] if trip.net_pnl <= 0],
            latest=self._latest[::-1],
            open=sorted(self._open, key=lambda trip: -abs(trip.net_pnl)),
        )

    def charts(self) -> dict[str, PriceChart]:
        """Of the symbols of the best and worst trips, and then of those that won or lost most."""
        trips = self.trips()
        listed = [*trips.worst, *trips.best]
        weightiest = sorted(self._sketches, key=lambda symbol: -abs(self._sketches[symbol].pnl))
        symbols = list(dict.fromkeys([*(trip.symbol for trip in listed), *weightiest]))[:MOST_CHARTS]
        return {
            symbol: self._chart(symbol, [trip for trip in listed if trip.symbol == symbol], len(symbols))
            for symbol in weightiest
            if symbol in symbols
        }

    def _chart(self, symbol: str, listed: list[Trip], sharers: int) -> PriceChart:
        sketch, stretches = self._sketches[symbol], STRETCHES // sharers
        outline = sketch.outline[extremes(sketch.outline["time"], sketch.outline["mid"], stretches)]
        wide = sketch.gaps[np.diff(sketch.gaps)[:, 0] * stretches > self.window.end_ns - self.window.start_ns]
        breaks = np.array(
            [(time_ns, np.nan) for time_ns in wide[:, 0] if time_ns > self.window.start_ns], MID
        )
        close_ups = (sketch.close_ups[trip.opened_ns, trip.closed_ns] for trip in listed)
        points = np.concatenate([breaks, outline, *close_ups])
        points = points[np.unique(points["time"], return_index=True)[1]]

        count = MARKED_FILLS // sharers
        order = np.argsort(sketch.fills["time"][:count], kind="stable")
        fills, before = sketch.fills[order], sketch.before[order]
        after = fills["position"]

        def marks(chosen: NDArray[np.bool_]) -> Series:
            return Series(fills["time"][chosen].tolist(), fills["price"][chosen].tolist())

        return PriceChart(
            mid=Series(
                points["time"].tolist(), [None if np.isnan(mid) else mid for mid in points["mid"].tolist()]
            ),
            long_entries=marks(after > np.maximum(before, 0)),
            short_entries=marks(after < np.minimum(before, 0)),
            exits=marks((before * after >= 0) & (np.abs(after) < np.abs(before))),
            fills=sketch.fill_count,
            fills_marked=len(fills),
        )


def _worth_marking(fills: Rows, trips: Rows) -> NDArray[np.int64]:
    """Where each of these trips began and ended, and then the largest of the other fills."""
    rows = np.column_stack([trips["first_fill"], trips["last_fill"]]).ravel()
    if len(trips) < MARKED_FILLS:
        rows = np.append(rows, np.argsort(-np.abs(fills["qty"]) * fills["price"])[:MARKED_FILLS])
    return np.array(list(dict.fromkeys(rows.tolist()))[:MARKED_FILLS])


def _close_up(trip: Trip, prices: Prices) -> Rows:
    """Finer prices, for when a reader zooms to this trip."""
    assert trip.closed_ns is not None
    margin_ns = (trip.closed_ns - trip.opened_ns) // 2
    return prices.outline(trip.opened_ns - margin_ns, trip.closed_ns + margin_ns, CLOSE_UP_STRETCHES)
