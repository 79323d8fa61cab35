"""What is measured: one strategy's doings in one symbol, and the stretch of time that is looked at."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tickpaper.report import trades
from tickpaper.report.records import Floats, Records, Times, first_act_ns, level_at
from tickpaper.report.trips import round_trips
from tickpaper.units import SECOND


@dataclass(frozen=True)
class Window:
    """What happened after `start_ns`, up to and including `end_ns`."""

    strategy: str
    start_ns: int
    end_ns: int
    notional: float
    net_pnl: float | None = None  # as the account has it; without it, positions are valued at the mid

    @property
    def seconds(self) -> float:
        return (self.end_ns - self.start_ns) / SECOND


class Activity:
    """All that one strategy did in one symbol."""

    def __init__(self, records: Records, strategy: str, symbol: str, end_ns: int) -> None:
        self.symbol = symbol
        self.signals = records.signals.of(strategy, symbol)
        self.refusals = records.refusals.of(strategy, symbol)
        self.fills, self.resting = records.executions(strategy, symbol)
        # In all, up to and including each fill.
        self.paid = np.cumsum(self.fills["qty"] * self.fills["price"] + self.fills["fee"])
        self.funding = records.funding.of(strategy, symbol)
        self.settlements = records.settlements.of("", symbol)
        self.trips = round_trips(records, strategy, self.fills, self.funding)
        self.bets = trades.bets(self.fills, end_ns)
        self.began_ns = records.portfolios_began_ns.get(strategy) or first_act_ns(self.signals, self.fills)
        wishes = self.signals["exposure"][self.signals["ready"]]
        self.timed = bool(np.any(wishes != wishes[:1])) or len(self.bets) > 1
        self._idle = [(-1, self.began_ns), *records.stops.idle(strategy)]

    def position_at(self, when: Times) -> Floats:
        return level_at(self.fills["time"], self.fills["position"], when)

    def could_trade(self, when: Times) -> NDArray[np.bool_]:
        """Not while it was stopped and flat, or that would pass for a choice to stay out."""
        free = np.ones(len(when), bool)
        for from_ns, to_ns in self._idle:
            free &= (when < from_ns) | (when > to_ns)
        free |= self.position_at(when) != 0
        return free
