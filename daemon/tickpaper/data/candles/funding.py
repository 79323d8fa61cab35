"""When the funding rates of a candle file were paid, and when it has none."""

from collections.abc import Iterable

import numpy as np

from tickpaper.account.funding import USUAL_FUNDING_NS
from tickpaper.arrays import Array
from tickpaper.data.candles.rolling import recent_sums
from tickpaper.units import HOUR

SETTLEMENT = np.dtype([("time_ns", "i8"), ("rate", "f8")])
CHANGES_THAT_SHOW_AN_INTERVAL = 8


def rates_at(times_ns: Array, rates: Array) -> Array:
    found = np.zeros(len(times_ns), SETTLEMENT)
    found["time_ns"], found["rate"] = times_ns, rates
    return found


def joined(parts: Iterable[Array]) -> Array:
    """Oldest first, and one for each time."""
    rates = np.concatenate(list(parts))
    once: Array = rates[np.unique(rates["time_ns"], return_index=True)[1]]
    return once


def settled_from_quotes(quoted: Array, contract_every_ns: int, row_ns: int) -> Array:
    """A rate on every row is paid at the contract's interval, unless its changes lately kept to another.

    A rate that changes on every row shows nothing, since a forecast of the next settlement does that too.
    """
    times, rates = quoted["time_ns"], quoted["rate"]
    changed = np.r_[False, (rates[1:] != rates[:-1]) & (np.diff(times) == HOUR)][: len(times)]
    every_ns = np.full(1 + changed.sum(), max(contract_every_ns, HOUR))
    for shown_ns in [hours * HOUR for hours in (2, 4, 8) if hours * HOUR > row_ns]:
        on_its_grid = recent_sums(times[changed] % shown_ns == 0, CHANGES_THAT_SHOW_AN_INTERVAL)
        every_ns[1:][on_its_grid == CHANGES_THAT_SHOW_AN_INTERVAL] = shown_ns
    paid: Array = quoted[times % every_ns[changed.cumsum()] == 0]
    return paid


def unknown_settlements(settlements: Array, from_ns: int, until_ns: int) -> Array:
    """The usual hours of settlement between these times, where the file has none nearby."""
    due = np.arange((from_ns // USUAL_FUNDING_NS + 1) * USUAL_FUNDING_NS, until_ns, USUAL_FUNDING_NS)
    known = settlements["time_ns"]
    first_nearby = np.searchsorted(known, due - USUAL_FUNDING_NS, "right")
    unknown: Array = due[first_nearby == np.searchsorted(known, due + USUAL_FUNDING_NS)]
    return unknown
