"""Reads each row of a table once, however often the page asks."""

import sqlite3
from bisect import bisect_right

CHUNK_ROWS = 20_000


def last_rowid(db: sqlite3.Connection, table: str) -> int:
    return int(db.execute(f"SELECT coalesce(max(rowid), 0) FROM {table}").fetchone()[0])


def rowid_at(db: sqlite3.Connection, table: str, time_ns: int) -> int:
    """No row after it is of that time or earlier. The tables have no index, but are in order of time."""
    query = f"SELECT time_ns FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
    rowids = range(1, last_rowid(db, table) + 1)
    return bisect_right(rowids, time_ns, key=lambda rowid: db.execute(query, [rowid]).fetchone()[0])


class Follower:
    """New rows first, then back into the past, so that the page is current while a long run is read."""

    def __init__(self, db: sqlite3.Connection, table: str) -> None:
        self._table = table
        self._unread = self.newest = last_rowid(db, table)

    def next_chunk(self, db: sqlite3.Connection) -> tuple[int, int] | None:
        """The rowids after the first and up to the second. Some may have been thinned away."""
        if (last := last_rowid(db, self._table)) > self.newest:
            after, self.newest = self.newest, min(last, self.newest + CHUNK_ROWS)
            return after, self.newest
        if self._unread:
            until, self._unread = self._unread, max(self._unread - CHUNK_ROWS, 0)
            return self._unread, until
        return None

    def progress(self, db: sqlite3.Connection) -> tuple[int, int]:
        """How many rowids it has read, and how many there are."""
        return self.newest - self._unread, last_rowid(db, self._table)
