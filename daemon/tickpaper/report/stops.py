"""When a strategy could not trade, and so was not out of the market by its own choice."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tickpaper.report.results import Stop
from tickpaper.units import NEVER

Stretches = list[tuple[int, int]]  # from and to; they may overlap

_NOTICES = """
    SELECT strategy, time_ns, CASE event
        WHEN 'command' THEN detail
        WHEN 'halted' THEN substr(detail, 1, instr(detail, ':') - 1)
        WHEN 'strategy_failed' THEN 'failure'
        ELSE event END
    FROM notices WHERE event IN ('command', 'halted', 'halt_lifted', 'strategy_failed', 'strategy_removed')
    ORDER BY rowid
"""
_NEXT_SIGNAL = "SELECT time_ns FROM signals WHERE strategy = ? AND time_ns > ? ORDER BY rowid LIMIT 1"
_LIFTED_BY = {
    "daily_loss": ("halt_lifted", "resume", "reset"),
    "drawdown": ("resume", "reset"),
    "liquidation": ("reset",),
    "pause": ("resume",),
    "flatten": ("resume",),
}
_BY_THE_OPERATOR = ("pause", "flatten", "strategy_removed")
STOPPED = {
    "daily_loss": "halted for daily loss",
    "drawdown": "halted for drawdown",
    "liquidation": "liquidated",
    "failure": "failed",
}


class Stops:
    def __init__(self, db: sqlite3.Connection) -> None:
        notices = defaultdict(list)
        for name, *notice in db.execute(_NOTICES).fetchall():
            notices[name].append(notice)
        self._stretches: dict[str, list[tuple[Any, int, int]]] = defaultdict(list)
        for name, own in notices.items():
            for index, (from_ns, cause) in enumerate(own):
                if cause in _LIFTED_BY:
                    to_ns = next((at for at, then in own[index:] if then in _LIFTED_BY[cause]), NEVER)
                elif cause in ("failure", "strategy_removed"):
                    # A reload revives it without a notice, so its next signal is the sign of life.
                    (to_ns,) = db.execute(_NEXT_SIGNAL, [name, from_ns]).fetchone() or (NEVER,)
                else:
                    continue
                self._stretches[name].append((cause, from_ns, to_ns))

    def of(self, strategy: str, start_ns: int = -1, end_ns: int = NEVER) -> list[Stop]:
        """The halts, liquidations and failures that were in force at some time between the two."""
        return [
            Stop(from_ns, cause, None if to_ns == NEVER else to_ns)
            for cause, from_ns, to_ns in self._stretches[strategy]
            if cause not in _BY_THE_OPERATOR and from_ns <= end_ns and to_ns > start_ns
        ]

    def idle(self, strategy: str) -> Stretches:
        """A daily loss halt is not among them: it lifts by itself, so it is one of the rules being judged."""
        return [(start, end) for cause, start, end in self._stretches[strategy] if cause != "daily_loss"]


def stop_flags(stops: Iterable[Stop]) -> str:
    return ", ".join(dict.fromkeys(STOPPED[stop.cause] for stop in stops))


def time_outside(stretches: Iterable[tuple[int, int]], start_ns: int, end_ns: int) -> int:
    """How much of the time from the start to the end lies in none of the stretches."""
    outside_ns = 0
    for from_ns, to_ns in [*sorted(stretches), (end_ns, end_ns)]:
        outside_ns += max(min(from_ns, end_ns) - start_ns, 0)
        start_ns = max(start_ns, to_ns)
    return outside_ns
