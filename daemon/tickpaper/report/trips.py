"""Round trips: a position from flat to flat, after its fees and funding."""

from collections.abc import Iterator
from typing import TextIO

import numpy as np

from tickpaper.report.durations import Durations
from tickpaper.report.records import Floats, Records, Rows, Times
from tickpaper.report.results import Trip
from tickpaper.storage.export import as_text, write_csv
from tickpaper.storage.journal import Journal
from tickpaper.units import NEVER

TRIP = np.dtype(
    [
        ("opened", "i8"),
        ("closed", "i8"),
        ("pnl", "f8"),
        ("long", "?"),
        ("first_fill", "i4"),
        ("last_fill", "i4"),
    ]
)
MONEY_PLACES = 8
COLUMNS = ("strategy", "symbol", "opened_ns", "closed_ns", "net_pnl", "side")


def round_trips(records: Records, strategy: str, fills: Rows, funding: Rows) -> Rows:
    """A fill that flips the position is shared by two. The last may be open, with only what it has booked."""
    after = fills["position"]
    before = np.append(0.0, after)[:-1]
    turns = before * after <= 0
    opens, closes = np.flatnonzero(turns & (after != 0)), np.flatnonzero(turns & (before != 0))
    trips = np.zeros(len(opens), TRIP)
    if not len(trips):
        return trips
    trips["first_fill"], trips["last_fill"] = opens, np.append(closes, len(fills) - 1)[: len(trips)]
    trips["opened"], trips["long"] = fills["time"][opens], after[opens] > 0
    trips["closed"] = np.append(fills["time"][closes], NEVER)[: len(trips)]

    booked = fills["realised"] - fills["fee"] + _share_of_liquidations(records, strategy, fills)
    opening_fees = fills["fee"][opens] * np.abs(after[opens] / fills["qty"][opens])
    booked[opens] += opening_fees
    # What is left of an opening fill closed the trip before, so each trip's sum starts one fill later.
    trips["pnl"] = np.add.reduceat(np.append(booked[1:], 0), opens) - opening_fees
    trips["pnl"] += np.bincount(_holder(trips, funding["time"]), funding["amount"], len(trips))
    return trips


def _share_of_liquidations(records: Records, strategy: str, fills: Rows) -> Floats:
    """What the insurance fund took is shared among the positions that it closed, by their value."""
    shares = np.zeros(len(fills))
    for time_ns, amount in records.liquidations.of(strategy)[["time", "amount"]].tolist():
        closed = fills["liquidated"] & (fills["time"] == time_ns)
        if closed.any():
            values = np.abs(fills["qty"][closed]) * fills["price"][closed]
            shares[closed] = amount * values / records.liquidated_values[strategy, time_ns]
    return shares


def _holder(trips: Rows, when: Times) -> Times:
    """The trip that was held then. Funding that was owed from a gap may be booked after it has closed."""
    index = np.minimum(np.searchsorted(trips["closed"], when), len(trips) - 1)
    holder: Times = np.maximum(index - (trips["opened"][index] > when), 0)
    return holder


class TripTotals:
    def __init__(self) -> None:
        self.winners, self.won, self.lost = 0, 0.0, 0.0
        self.holds = Durations()

    def add(self, closed: Rows) -> None:
        pnl = closed["pnl"]
        self.winners += int(np.sum(pnl > 0))
        self.won += float(pnl[pnl > 0].sum())
        self.lost -= float(pnl[pnl < 0].sum())
        self.holds.add(closed["closed"] - closed["opened"])


def describe(symbol: str, trip: Rows, fills: Rows) -> Trip:
    own = fills[trip["first_fill"] : trip["last_fill"] + 1]
    held = np.maximum(own["position"] * (1 if trip["long"] else -1), 0)
    change = np.diff(held, prepend=0)
    entered, left = np.maximum(change, 0), np.maximum(-change, 0)
    return Trip(
        symbol=symbol,
        side="long" if trip["long"] else "short",
        opened_ns=int(trip["opened"]),
        closed_ns=None if trip["closed"] == NEVER else int(trip["closed"]),
        entry_price=float((own["price"] * entered).sum() / entered.sum()),
        exit_price=float((own["price"] * left).sum() / left.sum()) if left.any() else None,
        largest_value=float(np.max((held + left) * own["price"])),
        net_pnl=float(trip["pnl"]),
    )


def closed_trips(records: Records) -> Iterator[tuple[str, str, int, int, float, str]]:
    """Rows of `COLUMNS`, by strategy and symbol, oldest first."""
    for strategy, symbol in sorted(records.fills.owners):
        trips = round_trips(
            records, strategy, records.fills.of(strategy, symbol), records.funding.of(strategy, symbol)
        )
        trips = trips[trips["closed"] != NEVER]
        for opened_ns, closed_ns, pnl, long in trips[["opened", "closed", "pnl", "long"]].tolist():
            yield (
                strategy,
                symbol,
                opened_ns,
                closed_ns,
                round(pnl, MONEY_PLACES) + 0.0,
                "long" if long else "short",
            )


def export_trips(journal: Journal, out: TextIO) -> None:
    with journal.transaction():
        write_csv(out, COLUMNS, (map(as_text, trip) for trip in closed_trips(Records(journal.db))))
