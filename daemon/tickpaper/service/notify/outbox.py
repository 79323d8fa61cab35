"""What one URL is sent, and when."""

import fcntl
import os
import time
from collections.abc import Collection, Sequence
from pathlib import Path

import structlog
from msgspec import structs

from tickpaper.config.schema import NotifyEvent
from tickpaper.service.kept import keep, read_kept
from tickpaper.service.notify.bulletins import Bulletin
from tickpaper.service.notify.compose import Draft, cursor_before
from tickpaper.service.notify.courier import Recipient
from tickpaper.service.notify.letters import Bookmark, Message, Receipt
from tickpaper.storage.journal import Journal

GATHER_S = 2.0  # what happens together is told together
MESSAGE_EVERY_S = 60.0
BURST = 6
BURST_OF_FILLS = 2  # which leaves the rest for a halt
FIRST_RETRY_S = 5.0
LAST_RETRY_S = 300.0

log = structlog.get_logger()


class Outbox:
    """Owns one URL's bookmark. A URL that has none is told what has happened from `since_ns` on."""

    def __init__(
        self,
        recipient: Recipient,
        folder: Path,
        journal: Path,
        events: Collection[NotifyEvent],
        since_ns: int,
    ) -> None:
        self.recipient = recipient
        self.problem = ""
        self._path = folder / recipient.key / "bookmark.json"
        self._journal = journal
        self._events = events
        self._since_ns = since_ns
        self._since_bulletin = time.time_ns()
        self._gathered = False
        self._retry_s = 0.0

    def tend(self, bulletins: Sequence[Bulletin], sender: str) -> float:
        """Sends a message if one is due, which may block. Returns how long to leave it alone."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        lock = os.open(self._path.parent, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return self._tend(bulletins, sender, lock)
        except BlockingIOError:
            return 0  # a message from before a restart or a reload is still on its way
        finally:
            os.close(lock)

    def _tend(self, bulletins: Sequence[Bulletin], sender: str, lock: int) -> float:
        with Journal(self._journal) as journal, journal.transaction():
            bookmark = self._bookmark(journal)
            draft = Draft(bookmark, self._events)
            draft.add_notices(journal.db)
            draft.add_bulletins(bulletins)
            # If the clock was put back, the debt is still no more than a whole burst.
            owed_s = min(max(bookmark.spent_until_s - time.time(), 0), BURST * MESSAGE_EVERY_S)
            if draft.message(sender) or owed_s <= (BURST_OF_FILLS - 1) * MESSAGE_EVERY_S:
                draft.add_fills(journal.db)
        if (message := draft.message(sender)) is None:
            if draft.bookmark != bookmark:
                keep(self._path, draft.bookmark)
            return 0
        if not self._gathered:
            self._gathered = True
            return max(GATHER_S, owed_s - (BURST - 1) * MESSAGE_EVERY_S)
        spent = structs.replace(draft.bookmark, spent_until_s=time.time() + owed_s + MESSAGE_EVERY_S)
        return self._send(message, bookmark, spent, lock)

    def _bookmark(self, journal: Journal) -> Bookmark:
        kept = read_kept(self._path, Bookmark)
        bookmark = kept or Bookmark(
            cursor_before(journal.db, "notices", self._since_ns), None, self._since_bulletin
        )
        if ("fill" in self._events) != (bookmark.fills is not None):
            fills = None if bookmark.fills else cursor_before(journal.db, "fills", self._since_ns)
            bookmark = structs.replace(bookmark, fills=fills)
        if bookmark != kept:
            keep(self._path, bookmark)
        return bookmark

    def _send(self, message: Message, before: Bookmark, after: Bookmark, lock: int) -> float:
        receipt = Receipt(
            str(self._path),
            leaving=structs.replace(after, unanswered_ns=time.time_ns()),
            delivered=structs.replace(after, unanswered_ns=0),
            failed=before,
        )
        outcome = self.recipient.send(message, receipt, lock)
        self.problem, who = outcome.problem, {"line": self.recipient.line, "service": outcome.service}
        if outcome.problem:
            self._retry_s = min(max(2 * self._retry_s, FIRST_RETRY_S), LAST_RETRY_S)
            log.warning("notify_failed", **who, reason=outcome.problem, retry_s=self._retry_s)
        else:
            self._retry_s, self._gathered = 0, False
            log.info("notified", **who, title=message.title)
        return self._retry_s
