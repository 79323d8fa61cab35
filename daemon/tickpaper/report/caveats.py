"""What the journal knows that may make a result wrong."""

import sqlite3

from tickpaper.report.activity import Window
from tickpaper.report.doubts import doubt
from tickpaper.report.results import Caveat
from tickpaper.storage.journal import decode_account
from tickpaper.units import MILLISECOND

# With one max() among the aggregates, SQLite takes `detail` from the row that has it.
_DOUBTS = """
    SELECT kind, total(worse_usdt), total(better_usdt), detail, max(worse_usdt + better_usdt) FROM doubts
    WHERE strategy = ? AND time_ns > ? AND time_ns <= ? GROUP BY kind ORDER BY kind
"""


class Caveats:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._notices = db.execute(
            "SELECT strategy, time_ns, event, detail FROM notices"
            " WHERE event IN ('in_sample', 'unknown_training', 'unproven', 'feed_delay') ORDER BY rowid"
        ).fetchall()
        self._owed = {
            name: decode_account(state).owed_funding
            for name, state in db.execute("SELECT strategy, state FROM accounts")
        }

    def of(self, window: Window) -> list[Caveat]:
        own = [notice for name, *notice in self._notices if name == window.strategy]
        found = [Caveat(event, detail) for _, event, detail in own if event != "feed_delay"]
        found += [
            Caveat("feed_delay", detail)
            for time_ns, event, detail in own
            if event == "feed_delay" and window.start_ns < time_ns <= window.end_ns
        ][-1:]
        owed = self._owed.get(window.strategy, [])
        if symbols := sorted({one.symbol for one in owed if one.after_ms * MILLISECOND < window.end_ns}):
            detail = f"any funding that fell due on {', '.join(symbols)} in a gap is not booked yet"
            found.append(Caveat("owed_funding", detail))
        doubts = self._db.execute(_DOUBTS, [window.strategy, window.start_ns, window.end_ns])
        return found + [doubt(*row[:4]) for row in doubts]
