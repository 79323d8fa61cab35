"""All that the page is sent. The journal is read once, bit by bit, and only if somebody looks."""

import sqlite3
import time
from pathlib import Path

import msgspec

from tickpaper.service.board import Board
from tickpaper.service.page.curves import Curves
from tickpaper.service.page.follow import Follower, last_rowid
from tickpaper.service.page.latest import Latest, Reasons
from tickpaper.service.page.outages import Outages
from tickpaper.service.status import AccountStatus, Status
from tickpaper.storage.journal import Journal

READING_S = 0.5  # for each request, until the past is read
MOST_CARDS = 24
FILLS_ON_A_CARD = 3


def ranked(accounts: list[AccountStatus]) -> list[AccountStatus]:
    return sorted(accounts, key=lambda each: (each.standing == "removed", -each.net_pnl, each.strategy))


class History:
    """What has been read of one journal."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._outages, self._curves, self._reasons = Outages(), Curves(), Reasons()
        self._latest = {table: Latest(table) for table in ("notices", "fills", "signals")}
        self._readers: dict[str, Latest | Curves] = {**self._latest, "equity": self._curves}
        self._followers = {table: Follower(db, table) for table in self._readers}

    def fits(self, db: sqlite3.Connection) -> bool:
        """False if the journal has been replaced by a shorter one."""
        return all(each.newest <= last_rowid(db, table) for table, each in self._followers.items())

    def catch_up(self, db: sqlite3.Connection, now_ns: int) -> float:
        """Returns the share of the rows that it has read by now."""
        self._outages.read(db)
        self._curves.look(db, self._outages.spans(), now_ns)
        until = time.monotonic() + READING_S
        while self._read_a_chunk_of_each(db) and time.monotonic() < until:
            pass
        read, rows = map(sum, zip(*(each.progress(db) for each in self._followers.values()), strict=True))
        return read / rows if rows else 1.0

    def shown(self, db: sqlite3.Connection, status: Status, query: dict[str, str]) -> dict[str, object]:
        """An empty strategy stands for all, and the symbol is any part of a name."""
        strategy, symbol = query.get("strategy", ""), query.get("symbol", "")
        signals, fills, notices = (self._latest[table] for table in ("signals", "fills", "notices"))
        chosen = (lambda name: strategy in ("", name), lambda name: symbol in name)
        accounts = [each for each in ranked(status.accounts) if strategy in ("", each.strategy)]
        return {
            "cards": [self._card(db, each, query.get("span", "")) for each in accounts[:MOST_CARDS]],
            "signals": signals.rows(db, *chosen),
            "fills": self._reasons.explain(db, fills.rows(db, *chosen)),
            # What concerns the whole daemon, such as an outage, concerns every strategy and symbol.
            "notices": notices.rows(
                db, lambda name: not name or chosen[0](name), lambda name: not name or chosen[1](name)
            ),
        }

    def _card(self, db: sqlite3.Connection, account: AccountStatus, span: str) -> dict[str, object]:
        own = (lambda name: name == account.strategy, lambda _: True)
        return {
            "strategy": account.strategy,
            "curve": self._curves.curve(account, span),
            "fills": self._reasons.explain(db, self._latest["fills"].rows(db, *own, FILLS_ON_A_CARD)),
            "signals": self._latest["signals"].rows(db, *own, 1),
        }

    def _read_a_chunk_of_each(self, db: sqlite3.Connection) -> bool:
        chunks = {table: chunk for table, each in self._followers.items() if (chunk := each.next_chunk(db))}
        for table, chunk in chunks.items():
            self._readers[table].read(db, *chunk)
        return bool(chunks)


class Figures:
    """Owns the history. Only one thread at a time may call it."""

    def __init__(self, board: Board, journal: Path) -> None:
        self._board = board
        self._journal = journal
        self._history: History | None = None

    def encode(self, query: dict[str, str]) -> bytes:
        board, status = self._board, self._board.status
        # Put back only on success, since a read that failed half-way would leave a hole in it.
        history, self._history = self._history, None
        with Journal(self._journal) as journal, journal.transaction():
            db = journal.db
            history = history if history and history.fits(db) else History(db)
            share_read = history.catch_up(db, status.time_ns)
            shown = history.shown(db, status, query)
        self._history = history
        ranking = [account.strategy for account in ranked(status.accounts)]
        standing = {"status": status, "alive": board.alive, "verdicts": board.verdicts, "ranking": ranking}
        return msgspec.json.encode({**standing, "share_read": share_read, **shown})
