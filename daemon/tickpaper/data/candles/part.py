"""One symbol's rows from one file: their interval, and the funding they imply."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tickpaper.account.funding import USUAL_FUNDING_NS
from tickpaper.arrays import Array
from tickpaper.bars.aggregate import bar_bounds
from tickpaper.bars.bar import INTERVALS_NS, MONTH
from tickpaper.data.candles.funding import SETTLEMENT, rates_at
from tickpaper.data.candles.stored import HistoryMetadata
from tickpaper.units import DAY, HOUR, SECOND

STEP_SLACK = 0.08  # covers February, summer time, and stamps a few seconds late


@dataclass
class RateFile:
    """Settlements that were saved apart from their candles."""

    path: Path
    symbol: str | None
    settlements: Array


@dataclass
class Part:
    path: Path
    symbol: str | None
    bars: Array
    stamped_at_close: bool
    stored: HistoryMetadata | None
    holds_marks: bool

    def step_ns(self) -> int | None:
        """The commonest time between rows, or None for a single row."""
        if self.stored and self.stored.interval in INTERVALS_NS:
            return INTERVALS_NS[self.stored.interval]
        steps = np.diff(np.sort(self.bars["open_ns"], kind="stable"))
        steps = steps[steps > 0]
        lengths, counts = np.unique(steps, return_counts=True)
        for length_ns in INTERVALS_NS.values():
            lengths[abs(lengths - length_ns) <= STEP_SLACK * length_ns] = length_ns
        lengths, group = np.unique(lengths, return_inverse=True)
        return int(lengths[np.bincount(group, counts).argmax()]) if len(steps) else None

    def arrange(self, step_ns: int) -> None:
        """Oldest first, and stamped at the open."""
        if (np.diff(self.bars["open_ns"]) < 0).any():
            self.bars = self.bars.take(np.argsort(self.bars["open_ns"], kind="stable"))
        if self.stamped_at_close:
            closes = -(-self.bars["open_ns"] // SECOND) * SECOND  # 59.999 is the next minute
            monthly = step_ns == INTERVALS_NS[MONTH]
            self.bars["open_ns"] = bar_bounds(closes - DAY, MONTH)[0] if monthly else closes - step_ns

    def settle_funding(self, step_ns: int) -> tuple[Array, Array]:
        """The settlements that the file marks, or else the rate that it quotes at each whole hour.

        Where only the rows of settlements have a rate, the bars between get the latest one.
        """
        none = np.zeros(0, SETTLEMENT)
        if self.stored:
            return np.array(self.stored.funding, SETTLEMENT), none
        opens, rates = self.bars["open_ns"], self.bars["funding_rate"]
        if not (known := ~np.isnan(rates)).any():
            return none, none
        marked = known & (rates != 0)  # some exporters fill the rows between with zeros
        if step_ns < USUAL_FUNDING_NS and _marks_settlements(opens, marked):
            settlements = rates_at(opens[marked], rates[marked])
            rates[:] = np.r_[np.nan, settlements["rate"]][marked.cumsum()]
            return settlements, none
        hours = np.arange(-(-opens[0] // HOUR) * HOUR, opens[-1] + step_ns, HOUR)
        rows = np.searchsorted(opens, hours, "right") - 1
        quoted = known[rows] & (hours < opens[rows] + step_ns)
        return none, rates_at(hours[quoted], rates[rows[quoted]])


def _marks_settlements(opens: Array, marked: Array) -> bool:
    """Rows that stand alone show it, even if the contract settled on every row for a while."""
    alone = marked & ~np.r_[False, marked[:-1]] & ~np.r_[marked[1:], False]
    spaced_like_settlements = np.diff(opens[alone]) <= USUAL_FUNDING_NS
    return bool(alone.any() and ((alone == marked).all() or spaced_like_settlements.sum() >= 2))
