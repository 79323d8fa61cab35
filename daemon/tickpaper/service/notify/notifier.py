"""The threads that notify: one makes bulletins, and each URL has its own, so that none waits for another."""

import re
import shutil
from collections.abc import Callable
from functools import partial
from threading import Event, Lock, Thread

import structlog

from tickpaper.config.schema import Notify
from tickpaper.service.board import Board
from tickpaper.service.notify.bulletins import Bulletins
from tickpaper.service.notify.courier import Recipient
from tickpaper.service.notify.outbox import Outbox
from tickpaper.service.status import RecipientStatus
from tickpaper.storage.folder import StateFolder

LOOK_EVERY_S = 0.5
AFTER_A_FAULT_S = 15.0
USUAL_FOLDERS = ("state", "tickpaper")

log = structlog.get_logger()


class Notifier:
    """Nothing here runs on the engine's thread but `configure`, and a stop waits for none of it."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self._outboxes: list[Outbox] = []
        self._bulletins: Bulletins | None = None
        self._retired = Event()
        self._reviewing = Lock()  # across a reload, the old thread and the new one overlap

    def configure(self, notify: Notify, recipients: list[Recipient], board: Board, since_ns: int) -> None:
        self.stop()
        self._retired = Event()
        home = self._folder.path / "notify"
        self._outboxes = [
            Outbox(each, home / "urls", self._folder.journal, notify.events, since_ns) for each in recipients
        ]
        # A URL that comes back after a month is not told of that month.
        for bookmark in home.glob("urls/*"):
            if bookmark.name not in {each.key for each in recipients}:
                shutil.rmtree(bookmark, ignore_errors=True)
        if not recipients:
            return
        bulletins = self._bulletins = self._bulletins or Bulletins(home / "bulletins.json", board.status)
        sender = self._sender(board.status.simulated)
        self._repeat(partial(self._review, bulletins, board))
        for outbox in self._outboxes:
            self._repeat(partial(self._tend, outbox, bulletins, sender))

    def stop(self) -> None:
        self._retired.set()

    def status(self) -> list[RecipientStatus]:
        return [RecipientStatus(outbox.recipient.line, outbox.problem) for outbox in self._outboxes]

    def _sender(self, simulated: bool) -> str:
        """Daemons that share a channel are told apart by their state folders."""
        folder = re.sub(r"[^A-Za-z0-9]+", "-", self._folder.path.name)[:40]
        return "SIMULATED " * simulated + "tickpaper" + f" ({folder})" * (folder not in USUAL_FOLDERS)

    def _review(self, bulletins: Bulletins, board: Board) -> float:
        with self._reviewing:
            bulletins.review(board.status, board.alive, board.verdicts, LOOK_EVERY_S)
        return 0

    def _tend(self, outbox: Outbox, bulletins: Bulletins, sender: str) -> float:
        return outbox.tend(bulletins.latest, sender)

    def _repeat(self, step: Callable[[], float]) -> None:
        retired = self._retired

        def run() -> None:
            while not retired.is_set():
                try:
                    pause_s = step()
                except Exception as error:  # no fault of this may end the daemon, or the messages for good
                    log.warning("cannot_notify", reason=repr(error), retry_s=AFTER_A_FAULT_S)
                    pause_s = AFTER_A_FAULT_S
                retired.wait(max(pause_s, LOOK_EVERY_S))

        Thread(target=run, name="notify", daemon=True).start()
