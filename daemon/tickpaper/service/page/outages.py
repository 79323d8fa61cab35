"""When the daemon was stopped or cut off from the exchange, as its notices tell."""

import re
import sqlite3

from tickpaper.units import NEVER, SECOND

SHORTEST_NS = SECOND


class Outages:
    """Owns the list of them. Each lasts until the next connection is made."""

    def __init__(self) -> None:
        self._ended: list[tuple[int, int]] = []
        self._since_ns = NEVER
        self._read = 0

    def read(self, db: sqlite3.Connection) -> None:
        query = """
            SELECT rowid, time_ns, event, detail FROM notices
            WHERE rowid > ? AND event IN ('downtime', 'disconnected', 'connected') ORDER BY rowid
        """
        for rowid, time_ns, event, detail in db.execute(query, [self._read]):
            self._read = rowid
            if event != "connected":
                silence = re.match(r"no data for ([\d.]+) s", detail)
                began_ns = time_ns - round(float(silence[1]) * SECOND) if silence else time_ns
                while self._ended and self._ended[-1][1] >= began_ns:  # it connected, but got no data
                    began_ns = min(began_ns, self._ended.pop()[0])
                self._since_ns = min(self._since_ns, began_ns)
            else:
                if time_ns - self._since_ns >= SHORTEST_NS:
                    self._ended.append((self._since_ns, time_ns))
                self._since_ns = NEVER

    def spans(self) -> list[tuple[int, int]]:
        """Oldest first. One that is not over ends at NEVER."""
        return self._ended + [(self._since_ns, NEVER)] * (self._since_ns != NEVER)
