"""One symbol's rows from one file: their interval, and the funding they imply."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.aggregate import bar_bounds
from tickpaper.bars.bar import INTERVALS_NS, MONTH
from tickpaper.data.candles.stored import HistoryMetadata
from tickpaper.units import DAY, HOUR, SECOND

SETTLEMENT = np.dtype([("time_ns", "i8"), ("rate", "f8")])
FUNDING_EVERY_NS = 8 * HOUR
STEP_SLACK = 0.08  # covers February, summer time, and stamps a few seconds late


@dataclass
class Part:
    path: Path
    symbol: str | None
    bars: Array
    stamped_at_close: bool
    stored: HistoryMetadata | None

    def step_ns(self) -> int | None:
        """The commonest time between rows, or None for a single row."""
        if self.stored and self.stored.interval in INTERVALS_NS:
            return INTERVALS_NS[self.stored.interval]
        steps = np.diff(np.sort(self.bars["open_ns"]))
        steps = steps[steps > 0]
        for length_ns in INTERVALS_NS.values():
            steps[abs(steps - length_ns) <= STEP_SLACK * length_ns] = length_ns
        lengths, counts = np.unique(steps, return_counts=True)
        return int(lengths[counts.argmax()]) if len(steps) else None

    def arrange(self, step_ns: int) -> None:
        """Oldest first, and stamped at the open."""
        self.bars = self.bars[np.argsort(self.bars["open_ns"], kind="stable")]
        if self.stamped_at_close:
            closes = -(-self.bars["open_ns"] // SECOND) * SECOND  # 59.999 is the next minute
            monthly = step_ns == INTERVALS_NS[MONTH]
            self.bars["open_ns"] = bar_bounds(closes - DAY, MONTH)[0] if monthly else closes - step_ns

    def settle_funding(self, step_ns: int) -> Array:
        """The settlements. Where only those rows have a rate, the bars between get the latest one."""
        if self.stored:
            return np.array(self.stored.funding, SETTLEMENT)
        opens, rates = self.bars["open_ns"], self.bars["funding_rate"]
        known = ~np.isnan(rates)
        marked = known & (rates != 0)  # some exporters fill the rows between with zeros
        if step_ns < FUNDING_EVERY_NS and marked.any() and not (marked[1:] & marked[:-1]).any():
            times, rows = opens[marked], np.flatnonzero(marked)
            rates[:] = np.r_[np.nan, rates[rows]][marked.cumsum()]
        else:  # repeated on every row, so Bybit's usual hours say when it is paid
            first_ns = -(-opens[0] // FUNDING_EVERY_NS) * FUNDING_EVERY_NS
            times = np.arange(first_ns, opens[-1] + step_ns, FUNDING_EVERY_NS)
            rows = np.searchsorted(opens, times, "right") - 1
            paid = known[rows] & (times < opens[rows] + step_ns)
            times, rows = times[paid], rows[paid]
        funding = np.zeros(len(times), SETTLEMENT)
        funding["time_ns"], funding["rate"] = times, rates[rows]
        return funding
