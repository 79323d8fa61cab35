"""What the journal knows that makes a result look better than it is."""

import sqlite3

from tickpaper.report.results import Caveat
from tickpaper.report.tally import Window
from tickpaper.storage.journal import decode_account
from tickpaper.units import MILLISECOND


class Caveats:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._notices = db.execute(
            "SELECT strategy, time_ns, event, detail FROM notices"
            " WHERE event IN ('in_sample', 'feed_delay') ORDER BY rowid"
        ).fetchall()
        self._owed = {
            name: decode_account(state).owed_funding
            for name, state in db.execute("SELECT strategy, state FROM accounts")
        }

    def of(self, window: Window) -> list[Caveat]:
        own = [notice for name, *notice in self._notices if name == window.strategy]
        found = [Caveat("in_sample", detail) for _, event, detail in own if event == "in_sample"]
        found += [
            Caveat("feed_delay", detail)
            for time_ns, event, detail in own
            if event == "feed_delay" and window.start_ns < time_ns <= window.end_ns
        ][-1:]
        owed = self._owed.get(window.strategy, [])
        if symbols := sorted({one.symbol for one in owed if one.after_ms * MILLISECOND < window.end_ns}):
            detail = f"any funding that fell due on {', '.join(symbols)} in a gap is not booked yet"
            found.append(Caveat("owed_funding", detail))
        return found
