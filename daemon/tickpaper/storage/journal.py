"""The journal: what the engine decided, in SQLite. It is the authority on money."""

import os
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from msgspec import structs

from tickpaper.errors import InputError, TickpaperError
from tickpaper.rows import ROW_TYPES, AccountSummary, Row, SignalBlock, SignalRow
from tickpaper.storage.folder import DamagedError, NewerFormatError, StateFolder, status_of
from tickpaper.storage.inserting import insert, write
from tickpaper.storage.schema.engine import StoredAccount
from tickpaper.storage.schema.journal_steps import STEPS
from tickpaper.units import plain

JOURNAL_FORMAT = len(STEPS)
PAGE_ROWS = 5000
LARGE_PAGE_BYTES = 16 * 1024
MAX_IDLE_WAL_BYTES = 8 * 1024 * 1024  # a slow reader can make it grow, and it is then cut back

decode_account = msgspec.json.Decoder(StoredAccount).decode


class SegmentSum(NamedTuple):
    """How much of one tape file the journal covers, and the CRC-32 of those lines."""

    first_record: int
    records: int
    checksum: int


def stored_form(row: Row | AccountSummary) -> tuple[object, ...]:
    """The row as it reads back."""
    return tuple(plain(value) if type(value) is Decimal else value for value in structs.astuple(row))


def _reading_mode(path: Path) -> str:
    """How SQLite can read the journal and leave its folder as it was."""
    if Path(f"{path}-wal").exists():
        return "mode=ro"
    # With `ro`, SQLite would make its two side files and leave them behind, or fail if it could not.
    return "mode=rw" if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK) else "immutable=1"


def is_damage(error: BaseException | None) -> bool:
    code = getattr(error, "sqlite_errorcode", 0)
    return code == sqlite3.SQLITE_IOERR_SHORT_READ or code & 0xFF in (
        sqlite3.SQLITE_CORRUPT,
        sqlite3.SQLITE_NOTADB,
    )


def _record_reached(folder: StateFolder) -> int | None:
    """How far the run got at the least, going by the names of its other files. None if it has none."""
    numbers = [
        path.name[:14]
        for home, suffix in ((folder.checkpoints, ".checkpoint"), (folder.tape, ".tape.zst"))
        for path in home.glob(f"*{suffix}")
        if path.name[:14].isdecimal()
    ]
    return int(max(numbers)) if numbers else None


def _check_presence(path: Path, reached: int | None) -> None:
    """Before SQLite sees the file: beside an empty one, it would delete the WAL."""
    wal = status_of(Path(f"{path}-wal"))
    if reached is not None or (wal and wal.st_size):
        if not path.is_file() or not path.stat().st_size:
            raise DamagedError(f"{path} is {'empty' if path.is_file() else 'missing'}", path.parent)
    elif not path.is_file():
        raise InputError(f"{path.parent} is not a state folder: it has no {path.name}")


class Journal:
    """Owns one connection. A writer creates or migrates the file; a reader sees it as if migrated.

    A reader refuses one that lacks what the rest of its folder shows, unless it is to be taken `as_it_is`.
    One that is written `all_at_once` has no reader meanwhile, and so is spared writing each page twice.
    """

    def __init__(
        self, path: Path, *, writable: bool = False, as_it_is: bool = False, all_at_once: bool = False
    ) -> None:
        self.path, self._all_at_once = path, all_at_once
        reached = None if writable else _record_reached(StateFolder(path.parent))  # first: it may be growing
        if not writable:
            _check_presence(path, reached)
        try:
            self._open(writable)
            if not writable and not as_it_is:
                self._check_finished()
            if reached is not None and not as_it_is:
                self._check_reach(reached)
        except (sqlite3.DatabaseError, InputError) as error:
            if hasattr(self, "db"):
                self.db.close()
            if is_damage(error) or getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_ERROR:
                raise DamagedError(f"{path} is damaged: {error}", path.parent) from None
            if isinstance(error, InputError):
                raise
            raise InputError(f"cannot open {path}: {error}") from None

    def _open(self, writable: bool) -> None:
        path = self.path
        mode = "mode=rwc" if writable else _reading_mode(path)
        self._unlocked_since_ns = path.stat().st_mtime_ns if mode == "immutable=1" else None
        self.db = self._connect(mode)
        version = self.pragma("user_version")
        if version > JOURNAL_FORMAT:
            raise NewerFormatError(path, version, JOURNAL_FORMAT)
        if writable:
            self._migrate(version)
        else:
            # One that a crash left without tables reads as empty.
            self.db.executescript(
                f"{''.join(step.disguise for step in STEPS[version:])} PRAGMA query_only = 1;"
            )

    def _connect(self, mode: str) -> sqlite3.Connection:
        address = f"{self.path.absolute().as_uri()}?{mode}"
        return sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)

    def _check_finished(self) -> None:
        facts = self.facts()
        if facts.get("source") == "replay" and "time_ns" not in facts:
            mend = "wait for it, or if it was killed, delete the folder and replay again"
            raise InputError(f"the replay in {self.path.parent} has not finished; {mend}")

    def _check_reach(self, reached: int) -> None:
        source = self.facts().get("source")
        self.row_counts()  # which finds a table that is gone, or whose end is
        if source is None:
            raise DamagedError(f"{self.path} holds nothing of the run in its folder", self.path.parent)
        if source == "live" and self.records() < reached:
            problem = f"{self.path} ends at record {self.records()}, though the run reached {reached}"
            raise DamagedError(problem, self.path.parent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.db.close()
        if self._unlocked_since_ns not in (
            None,
            self.path.stat().st_mtime_ns if self.path.exists() else None,
        ):
            raise TickpaperError(f"a daemon started on {self.path.parent} while it was being read; try again")
        if is_damage(error):
            raise DamagedError(f"{self.path} is damaged: {error}", self.path.parent) from None

    def write_again(self) -> None:
        """To its path, from a connection whose files have been deleted or moved."""
        old = self.db
        self.db = self._connect("mode=rwc")
        try:
            old.backup(self.db)
            self._migrate(JOURNAL_FORMAT)
            self.records()  # which makes the WAL
        except BaseException:
            self.db.close()
            self.db = old
            raise
        old.close()

    def compact(self) -> None:
        """By way of a copy, since a plain VACUUM numbers the rows again, and checkpoints go by rowid."""
        copy = self.path.with_name("partial")
        copy.unlink(missing_ok=True)
        self.db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        try:
            self.db.execute("VACUUM INTO ?", (str(copy.absolute()),))
            with closing(sqlite3.connect(copy)) as compacted:
                compacted.backup(self.db)  # in one transaction
        finally:
            copy.unlink(missing_ok=True)
        self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def pragma(self, name: str) -> int:
        return int(self.db.execute(f"PRAGMA {name}").fetchone()[0])

    def size_bytes(self) -> int:
        """Of the main file, once the WAL has been moved into it."""
        return self.pragma("page_count") * self.pragma("page_size")

    def check_pages(self) -> None:
        """Reads the whole file."""
        (finding,) = self.db.execute("PRAGMA main.quick_check(1)").fetchone()
        if finding != "ok":
            raise DamagedError(f"{self.path} is damaged: {finding.splitlines()[-1]}", self.path.parent)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Writes inside it land together, and reads see one moment."""
        self.db.execute("BEGIN")
        with self.db:
            yield

    def append(self, rows: Iterable[Row]) -> None:
        by_kind = defaultdict[type[Row], list[Row]](list)
        for kind, run in groupby(rows, type):
            by_kind[SignalRow if kind is SignalBlock else kind] += run
        for kind, own in by_kind.items():
            insert(self.db, kind, own)

    def set_accounts(self, accounts: Iterable[AccountSummary]) -> None:
        values = []
        for account in accounts:
            decode_account(account.state)  # what could not be read back must never be written
            values.append(structs.astuple(account))
        write(self.db, "REPLACE", "accounts", AccountSummary.__struct_fields__, values)

    def set_segment(self, segment: SegmentSum) -> None:
        write(self.db, "REPLACE", "segments", SegmentSum._fields, [segment])

    def set_facts(self, **facts: object) -> None:
        write(self.db, "REPLACE", "facts", ("name", "value"), list(facts.items()))

    def facts(self) -> dict[str, Any]:
        return dict(self.db.execute("SELECT name, value FROM facts"))

    def segments(self) -> dict[int, SegmentSum]:
        rows = self.db.execute("SELECT first_record, records, checksum FROM segments ORDER BY 1")
        return {row[0]: SegmentSum(*row) for row in rows}

    def needed_segments(self) -> dict[int, SegmentSum]:
        """Leaving out those that retention has expired, and those before a loss that `recover` has noted."""
        facts = self.facts()
        start = max(facts.get("expired_segment", -1) + 1, facts.get("lost_until", 0))
        return {first: segment for first, segment in self.segments().items() if first >= start}

    def records(self) -> int:
        """How many of the tape's records the journal has taken in."""
        last = self.db.execute(
            "SELECT first_record + records FROM segments ORDER BY first_record DESC LIMIT 1"
        )
        return int((last.fetchone() or [0])[0])

    def accounts(self) -> dict[str, StoredAccount]:
        try:
            return {
                name: decode_account(state)
                for name, state in self.db.execute("SELECT strategy, state FROM accounts")
            }
        except msgspec.DecodeError as error:
            raise DamagedError(f"{self.path} has a damaged account: {error}", self.path.parent) from None

    def opening_times(self, after: int, until: int) -> dict[tuple[str, str], int]:
        """By strategy and symbol, the last of these fills that left flat or changed side."""
        query = """
            SELECT strategy, symbol, max(time_ns) FROM fills WHERE rowid > ? AND rowid <= ?
            AND iif(side = 'buy', 1.0, -1.0) * position BETWEEN 1e-18 AND 1.0 * qty GROUP BY 1, 2
        """
        return {(name, symbol): at for name, symbol, at in self.db.execute(query, (after, until))}

    def row_counts(self) -> dict[str, int]:
        query = "SELECT coalesce(max(rowid), 0) FROM {}"
        return {row.table: self.db.execute(query.format(row.table)).fetchone()[0] for row in ROW_TYPES}

    def rowid_at(self, table: str, time_ns: int, until: int) -> int:
        """Where the table's first `until` rowids pass that time. Thinning leaves holes among them."""
        query = f"SELECT time_ns FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
        return bisect_right(
            range(1, until + 1), time_ns, key=lambda rowid: self.db.execute(query, (rowid,)).fetchone()[0]
        )

    def rows(self, row_type: type[Row], after: int, until: int) -> Iterator[tuple[Any, ...]]:
        """Rows `after + 1` to `until`, read in pages so that a slow reader does not hold up the writer."""
        columns = ", ".join(row_type.__struct_fields__)
        query = f"SELECT {columns} FROM {row_type.table} WHERE rowid > ? AND rowid <= ? ORDER BY rowid"
        for start in range(after, until, PAGE_ROWS):
            yield from self.db.execute(query, (start, min(start + PAGE_ROWS, until))).fetchall()

    def _migrate(self, version: int) -> None:
        """In one transaction, so that a kill leaves the old version or the new."""
        if self._all_at_once:
            self.db.execute(f"PRAGMA page_size = {LARGE_PAGE_BYTES}")
        if not version:
            self.db.execute("PRAGMA auto_vacuum = INCREMENTAL")  # so that thinning can give pages back
        self.db.executescript(
            f"PRAGMA journal_mode = {'DELETE' if self._all_at_once else 'WAL'}; PRAGMA synchronous = FULL;"
            f"PRAGMA journal_size_limit = {MAX_IDLE_WAL_BYTES};"
        )
        if steps := "".join(step.upgrade for step in STEPS[version:]):
            self.db.executescript(f"BEGIN; {steps} PRAGMA user_version = {JOURNAL_FORMAT}; COMMIT;")
