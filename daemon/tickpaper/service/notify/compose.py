"""One message from all that a URL has not been told. It reads the journal, so all of it is durable."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Sequence

from msgspec import structs

from tickpaper.config.schema import NotifyEvent
from tickpaper.service.notify.bulletins import Bulletin
from tickpaper.service.notify.letters import Bookmark, Cursor, Message
from tickpaper.service.notify.text import as_text, counted, moment

MAX_CHARACTERS = 1700  # Discord takes 2,000, with the title
NOTICES_AT_ONCE = 5000
LISTED_FILLS = 10
NO_FAILURES = ("backlog", "disk_full")  # one clears by itself, and the other has a bulletin
URGENT_WARNINGS = ("strategy_slow",)  # it is disabled next


def cursor_before(db: sqlite3.Connection, table: str, time_ns: int) -> Cursor:
    query = f"SELECT rowid, time_ns FROM {table} WHERE time_ns < ? ORDER BY rowid DESC LIMIT 1"
    return Cursor(*db.execute(query, [time_ns]).fetchone() or (0, 0))


def _found_again(db: sqlite3.Connection, table: str, cursor: Cursor) -> Cursor:
    query = f"SELECT 1 FROM {table} WHERE rowid = ? AND time_ns = ?"
    if not cursor.rowid or db.execute(query, structs.astuple(cursor)).fetchone():
        return cursor
    return cursor_before(db, table, cursor.time_ns + 1)


class Draft:
    """Takes news until it is full. `bookmark` moves past only what it took, so the rest waits its turn."""

    def __init__(self, bookmark: Bookmark, events: Collection[NotifyEvent]) -> None:
        self.bookmark = bookmark
        self._events = events
        self._items: dict[object, str] = {}
        self._repeats: Counter[object] = Counter()
        self._headlines: Counter[str] = Counter()
        self._urgent = False
        if left_ns := bookmark.unanswered_ns:
            doubt = (
                f"A stop cut off the message of {moment(left_ns)}. If it did not arrive, see the status page."
            )
            self._take("doubt", "a message may be lost", doubt)

    def message(self, sender: str) -> Message | None:
        if not self._items:
            return None
        lines = [
            text + f" (and {counted(self._repeats[key], 'more time')})" * bool(self._repeats[key])
            for key, text in self._items.items()
        ]
        about = (counted(count, what) if count > 1 else what for what, count in self._headlines.items())
        return Message(f"{sender}: {', '.join(about)}", "\n".join(lines), self._urgent)

    def add_notices(self, db: sqlite3.Connection) -> None:
        cursor = _found_again(db, "notices", self.bookmark.notices)
        query = """
            SELECT rowid, time_ns, level, event, strategy, symbol, detail FROM notices
            WHERE rowid > ? ORDER BY rowid LIMIT ?
        """
        rows = db.execute(query, (cursor.rowid, NOTICES_AT_ONCE)).fetchall()
        for rowid, time_ns, level, event, strategy, symbol, detail in rows:
            kind = "halt" if event == "halted" else "failure"
            is_news = event in URGENT_WARNINGS or (level == "error" and event not in NO_FAILURES)
            if is_news and kind in self._events:
                what = " ".join(filter(None, (strategy, symbol, event.replace("_", " "))))
                text = f"{moment(time_ns)}: {as_text(what)}: {as_text(detail, 400)}"
                if not self._take((event, strategy, detail), kind, text, urgent=True):
                    break
            cursor = Cursor(rowid, time_ns)
        self.bookmark = structs.replace(self.bookmark, notices=cursor)

    def add_bulletins(self, bulletins: Sequence[Bulletin]) -> None:
        for each in bulletins:
            if each.number > self.bookmark.bulletin:
                if each.event in self._events and not self._take(each, each.headline, each.text, each.urgent):
                    break
                self.bookmark = structs.replace(self.bookmark, bulletin=each.number)

    def add_fills(self, db: sqlite3.Connection) -> None:
        if self.bookmark.fills is None:
            return
        after = _found_again(db, "fills", self.bookmark.fills).rowid
        last = db.execute("SELECT rowid, time_ns FROM fills ORDER BY rowid DESC LIMIT 1").fetchone()
        if last and last[0] > after:
            count = last[0] - after
            lines = _listed_fills(db, after) if count <= LISTED_FILLS else _summed_fills(db, after)
            if self._take("fills", "fill", "\n".join(lines), count=count):
                self.bookmark = structs.replace(self.bookmark, fills=Cursor(*last))

    def _take(self, key: object, headline: str, text: str, urgent: bool = False, count: int = 1) -> bool:
        if key in self._items:
            self._repeats[key] += 1
        elif self._items and sum(map(len, self._items.values())) + len(text) > MAX_CHARACTERS:
            return False
        self._items.setdefault(key, text)
        self._headlines[headline] += count
        self._urgent |= urgent
        return True


def _listed_fills(db: sqlite3.Connection, after: int) -> list[str]:
    query = "SELECT time_ns, strategy, side, qty, symbol, price FROM fills WHERE rowid > ? ORDER BY rowid"
    return [
        f"{moment(time_ns)}: {as_text(strategy)} fill: {side} {qty} {symbol} at {price}"
        for time_ns, strategy, side, qty, symbol, price in db.execute(query, [after])
    ]


def _summed_fills(db: sqlite3.Connection, after: int) -> list[str]:
    """The slowest strategies first, since each of their fills says more."""
    query = """
        SELECT strategy, count(*), total(1.0 * qty * price), max(rowid), side, qty, symbol, price
        FROM fills WHERE rowid > ? GROUP BY strategy ORDER BY 2, 1
    """
    rows = db.execute(query, [after]).fetchall()
    lines = [
        f"{as_text(strategy)}: {counted(count, 'fill')} worth {value:,.0f} USDT,"
        f" last {side} {qty} {symbol} at {price}"
        for strategy, count, value, _, side, qty, symbol, price in rows[:LISTED_FILLS]
    ]
    if rest := rows[LISTED_FILLS:]:
        lines.append(f"The other {len(rest)}: {counted(sum(row[1] for row in rest), 'fill')}")
    return lines
