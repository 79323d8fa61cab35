"""Makes the engine's work durable, in the one safe order: tape, then journal, then checkpoint."""

import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from tickpaper.errors import TickpaperError
from tickpaper.rows import AccountSummary, Notice, Row
from tickpaper.storage.checkpoints import prune_checkpoints, write_checkpoint
from tickpaper.storage.folder import DamagedError, StateFolder
from tickpaper.storage.journal import Journal, SegmentSum, is_damage
from tickpaper.storage.retention.expiry import expire_files, expire_tapes, thinning_limit
from tickpaper.storage.retention.thinning import Thinner
from tickpaper.storage.schema.engine import StoredEngine
from tickpaper.storage.tape import TapeWriter, list_segments
from tickpaper.storage.watch import Finding, FolderWatch

TRIES_AMID_DELETION = 50
Result = TypeVar("Result")


class Batch(NamedTuple):
    time_ns: int
    lines: list[bytes]
    rows: list[Row]  # the recorder adds its own notices
    accounts: list[AccountSummary]
    engine: StoredEngine | None  # saved after the last line, when a checkpoint is due
    ends_file: bool


class Recorder:
    """The daemon's only writer. It owns the open tape file, and runs off the engine's thread."""

    def __init__(self, folder: StateFolder, journal: Journal) -> None:
        self.needs_new_file = False  # and a checkpoint, since a start could not rely on those there are
        self.files_in_use: Collection[str] = ()  # the pinned models and plug-ins
        self._folder = folder
        self._journal = journal
        self._records = journal.records()
        self._tape: TapeWriter | None = None
        self._accounts: set[AccountSummary] = set()
        self._watch = FolderWatch(folder, journal)
        self._findings: list[Finding] = []
        self._thinner = Thinner(journal)
        self._has_looked_for_old_rows = False

    def close(self) -> None:
        self._watch.close()

    def write(self, batch: Batch) -> None:
        with self._blaming_the_disk():
            self._watch.hold_models(self.files_in_use)
            self._watched(lambda: None)
            if batch.lines:
                self._write_lines(batch)
            if batch.ends_file and self._tape:
                self._watched(lambda: None)  # once it is closed, it cannot be put back
                self._tape.close()
                self._watch.closed_tape(self._tape)
                self._tape, self.needs_new_file = None, False
            if batch.engine is not None:
                self._watched(partial(self._write_checkpoint, batch.engine))
            if self._findings:
                self._journal_findings(batch)

    def expire(self, retention_ns: int) -> list[Path]:
        """Delete what is older than that and no longer needed. Returns the tape files among it."""
        expired: list[Path] = []
        with self._blaming_the_disk():
            self._watched(partial(self._expire, retention_ns, expired))
        return expired

    def compact(self) -> None:
        """A journal of version 1 or 2 reuses its free pages, but must be rewritten once to shrink."""
        journal = self._journal
        if (
            not journal.pragma("auto_vacuum")
            and journal.pragma("freelist_count") > journal.pragma("page_count") / 2
        ):
            with self._blaming_the_disk():
                if self._folder.free_bytes() > journal.path.stat().st_size:
                    journal.compact()
                    self._watch.wrote_journal()

    def thin(self, seconds: float) -> None:
        """Go on thinning the journal as far as `expire` last allowed, for about this long."""
        with self._blaming_the_disk():
            if self._thinner.has_work:
                self._thinner.work(seconds)
                self._watch.wrote_journal()

    @contextmanager
    def _blaming_the_disk(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.DatabaseError) as error:
            if is_damage(error):
                raise DamagedError(f"{self._journal.path} is damaged: {error}", self._folder.path) from None
            is_the_disks = isinstance(error, OSError | sqlite3.OperationalError)
            if not is_the_disks or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR:
                raise  # a statement that does not fit the tables is our fault
            mend = "nothing already recorded is lost; check the disk's free space, and start again"
            raise TickpaperError(f"cannot write to {self._folder.path}: {error}; {mend}") from None

    def _watched(self, step: Callable[[], Result]) -> Result:
        """Mend the folder, then take the step. An `rm -r` that is still at work can undo either."""
        tries_left = TRIES_AMID_DELETION
        while True:
            try:
                for finding in self._watch.look(self._tape, self._records):
                    self._findings.append(finding)
                    self.needs_new_file = True
                return step()
            except FileNotFoundError:
                if not (tries_left := tries_left - 1):
                    raise
                time.sleep(0.02)

    def _write_lines(self, batch: Batch) -> None:
        begin = partial(TapeWriter, self._folder.tape, self._records, batch.time_ns)
        if self._tape is None:
            for leftover in self._folder.tape.glob(f"{self._records:014d}-*"):
                self._watch.forget_tape(leftover)
        tape = self._tape = self._tape or self._watched(begin)
        tape.append(batch.lines)
        self._records += len(batch.lines)
        with self._journal.transaction():
            self._journal.append(batch.rows)
            self._journal.set_accounts(a for a in batch.accounts if a not in self._accounts)
            self._journal.set_segment(SegmentSum(tape.segment.first_record, tape.records, tape.checksum))
            self._journal.set_facts(time_ns=batch.time_ns)
        self._watch.wrote_journal()
        self._accounts = set(batch.accounts)

    def _write_checkpoint(self, engine: StoredEngine) -> None:
        path = write_checkpoint(self._folder.checkpoints, self._records, self._journal, engine)
        self._watch.wrote_checkpoint(path)
        self._prune_checkpoints()

    def _prune_checkpoints(self) -> None:
        starts = {segment.first_record for segment in list_segments(self._folder.tape)}
        prune_checkpoints(self._folder.checkpoints, starts)

    def _expire(self, retention_ns: int, expired: list[Path]) -> None:
        before_ns = time.time_ns() - retention_ns
        for path in expire_tapes(self._folder, self._journal, before_ns):
            self._watch.forget_tape(path)
            self._watch.wrote_journal()
            expired.append(path)
        self._prune_checkpoints()
        if self._has_looked_for_old_rows and not expired:
            return
        self._has_looked_for_old_rows = True
        if limit := thinning_limit(self._folder, before_ns):
            expire_files(self._folder, self._journal, limit, retention_ns, self.files_in_use)
            self._thinner.allow(limit.time_ns, limit.checkpoint.row_counts)

    def _journal_findings(self, batch: Batch) -> None:
        notices = [Notice(batch.time_ns, level, event, "", "", text) for level, event, text in self._findings]
        with self._journal.transaction():
            self._journal.append(notices)
        self._watch.wrote_journal()
        batch.rows.extend(notices)
        self._findings.clear()
