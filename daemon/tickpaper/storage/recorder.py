"""Makes the engine's work durable, in the one safe order: tape, then journal, then checkpoint."""

import sqlite3
from typing import NamedTuple

from tickpaper.errors import TickpaperError
from tickpaper.rows import AccountSummary, Row
from tickpaper.storage.checkpoints import prune_checkpoints, write_checkpoint
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal, SegmentSum
from tickpaper.storage.schema.engine import StoredEngine
from tickpaper.storage.tape import TapeWriter, list_segments
from tickpaper.units import SECOND


class Batch(NamedTuple):
    time_ns: int
    lines: list[bytes]
    rows: list[Row]
    accounts: list[AccountSummary]
    engine: StoredEngine | None  # saved after the last line, when a checkpoint is due
    ends_file: bool


class Recorder:
    """The daemon's only writer. It owns the open tape file, and runs off the engine's thread."""

    def __init__(self, folder: StateFolder, journal: Journal) -> None:
        self._folder = folder
        self._journal = journal
        self._records = journal.records()
        self._tape: TapeWriter | None = None
        self._accounts: set[AccountSummary] = set()

    def write(self, batch: Batch) -> None:
        try:
            self._write(batch)
        except (OSError, sqlite3.OperationalError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR:
                raise  # a statement that does not fit the tables is our fault, not the disk's
            mend = "nothing already recorded is lost; check the disk's free space, and start again"
            raise TickpaperError(f"cannot write to {self._folder.path}: {error}; {mend}") from None

    def _write(self, batch: Batch) -> None:
        if batch.lines:
            tape = self._tape = self._tape or TapeWriter(self._folder.tape, self._records, batch.time_ns)
            tape.append(batch.lines)
            self._records += len(batch.lines)
            with self._journal.transaction():
                self._journal.append(batch.rows)
                self._journal.set_accounts(a for a in batch.accounts if a not in self._accounts)
                self._journal.set_segment(SegmentSum(tape.segment.first_record, tape.records, tape.checksum))
                self._journal.set_facts(time_ns=batch.time_ns)
            self._accounts = set(batch.accounts)
        if batch.ends_file and self._tape:
            self._tape.close()
            self._tape = None
        if batch.engine is not None:
            write_checkpoint(self._folder.checkpoints, self._records, self._journal, batch.engine)
            starts = {segment.first_record for segment in list_segments(self._folder.tape)}
            prune_checkpoints(self._folder.checkpoints, starts)

    def expire_tapes(self, before_ns: int) -> list[str]:
        """Delete the oldest tape files that ended before then. The last two stay, for recovery."""
        expired = []
        for segment in list_segments(self._folder.tape)[:-2]:
            if segment.path.stat().st_mtime * SECOND >= before_ns:
                break
            self._journal.set_facts(expired_segment=segment.first_record)  # for `verify`
            segment.path.unlink()
            expired.append(segment.path.name)
        return expired
