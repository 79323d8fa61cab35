"""When a strategy could not trade, and so was not out of the market by its own choice."""

import sqlite3
from collections import defaultdict

from tickpaper.rows import WARMING_UP
from tickpaper.units import NEVER

_NOTICES = """
    SELECT strategy, time_ns, CASE event
        WHEN 'command' THEN detail WHEN 'halted' THEN substr(detail, 1, instr(detail, ':') - 1) ELSE event END
    FROM notices WHERE event IN ('command', 'halted', 'strategy_failed', 'strategy_removed') ORDER BY rowid
"""
_NEXT_SIGNAL = "SELECT time_ns FROM signals WHERE strategy = ? AND time_ns > ? ORDER BY rowid LIMIT 1"
_WARM_UPS = """
    SELECT strategy, min(CASE WHEN reason != ?1 THEN time_ns END) FROM signals
    WHERE strategy IN (SELECT strategy FROM accounts WHERE bar_interval != '')
    GROUP BY strategy HAVING max(reason = ?1)
"""
# A daily loss halt is left in: it lifts by itself, so it is one of the rules being judged.
_LIFTED_BY = {
    "drawdown": ("resume", "reset"),
    "liquidation": ("reset",),
    "pause": ("resume",),
    "flatten": ("resume",),
}


def read_stops(db: sqlite3.Connection) -> dict[str, list[tuple[int, int]]]:
    """Each strategy's stretches, from and to. They may overlap."""
    stops = defaultdict(list)
    for name, warm_ns in db.execute(_WARM_UPS, [WARMING_UP]):
        stops[name].append((0, warm_ns or NEVER))
    notices = db.execute(_NOTICES).fetchall()
    for index, (name, from_ns, what) in enumerate(notices):
        if what in _LIFTED_BY:
            lifts = (at for who, at, then in notices[index:] if who == name and then in _LIFTED_BY[what])
            stops[name].append((from_ns, next(lifts, NEVER)))
        elif what in ("strategy_failed", "strategy_removed"):
            # A reload revives it without a notice, so its next signal is the sign of life.
            (to_ns,) = db.execute(_NEXT_SIGNAL, [name, from_ns]).fetchone() or (NEVER,)
            stops[name].append((from_ns, to_ns))
    return stops
