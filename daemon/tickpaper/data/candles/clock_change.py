"""Candles stamped by a local clock, which shows when summer time starts or ends."""

import numpy as np
import pandas as pd

from tickpaper.arrays import Array
from tickpaper.data.tables import Table
from tickpaper.data.tables.times import names_zone
from tickpaper.units import HOUR

SUNDAY = 6
# The month, days and hours at which North America, Europe and Australia skip an hour, or have it twice.
_SKIPPED = ((3, range(8, 15), (2,)), (3, range(25, 32), (1, 2, 3)), (10, range(1, 8), (2,)))
_REPEATED = ((11, range(1, 8), (1,)), (10, range(25, 32), (1, 2, 3)), (4, range(1, 8), (2,)))


def refuse_local_time(table: Table, bars: Array, rows: pd.Index) -> None:
    """`bars` are one symbol's, from these `rows` of the table."""
    if len(bars) < 3:
        return
    order = np.argsort(times_ns := bars["open_ns"].copy(), kind="stable")
    steps = np.diff(times_ns := times_ns[order])
    usual_ns = int(np.median(steps[:1000]))
    if not 0 < usual_ns <= HOUR or names_zone(table):
        return
    if (twice := steps == 0).any():
        twice &= np.diff(bars["close"][order]) != 0
    for found, shift_ns, changes, what in (
        (twice, 0, _REPEATED, "comes twice"),
        (steps == usual_ns + HOUR, usual_ns, _SKIPPED, "is missing"),
    ):
        for at in np.flatnonzero(found):
            clock = pd.Timestamp(times_ns[at] + shift_ns)
            on_the_hour = (clock.weekday(), clock.minute) == (SUNDAY, 0)
            if on_the_hour and any(
                clock.month == m and clock.day in d and clock.hour in h for m, d, h in changes
            ):
                raise table.fault(
                    rows[order[at + 1]],
                    f"the hour from {clock:%Y-%m-%d %H:%M} {what}, as at a clock change, so "
                    "the times seem local. Name their zone in the title, as `time (Europe/Berlin)` "
                    "or `time (UTC)`",
                )
