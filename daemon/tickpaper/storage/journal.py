"""The journal: what the engine decided, in SQLite. It is the authority on money."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from msgspec import structs

from tickpaper.errors import InputError, TickpaperError
from tickpaper.rows import ROW_TYPES, AccountSummary, Row
from tickpaper.storage.folder import NewerFormatError
from tickpaper.storage.schema.engine import StoredAccount
from tickpaper.storage.schema.journal_steps import STEPS
from tickpaper.units import plain

JOURNAL_FORMAT = len(STEPS)
PAGE_ROWS = 5000

# Text keeps money exact. SQLite would round it to a float.
sqlite3.register_adapter(Decimal, plain)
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


class Journal:
    """Owns one connection. A writer creates or migrates the file; a reader sees it as if migrated."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        if not writable and not path.is_file():
            raise InputError(f"{path.parent} is not a state folder: it has no {path.name}")
        self.path = path
        mode = "mode=rwc" if writable else _reading_mode(path)
        self._unlocked_since_ns = path.stat().st_mtime_ns if mode == "immutable=1" else None
        try:
            address = f"{path.absolute().as_uri()}?{mode}"
            self.db = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
            version = self.db.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise InputError(f"cannot open {path}: {error}") from None
        if version > JOURNAL_FORMAT:
            self.db.close()
            raise NewerFormatError(path, version, JOURNAL_FORMAT)
        if writable:
            self._migrate(version)
        else:
            # One that a crash left without tables reads as empty.
            self.db.executescript(
                f"{''.join(step.disguise for step in STEPS[version:])} PRAGMA query_only = 1;"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.db.close()
        if self._unlocked_since_ns not in (
            None,
            self.path.stat().st_mtime_ns if self.path.exists() else None,
        ):
            raise TickpaperError(f"a daemon started on {self.path.parent} while it was being read; try again")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Writes inside it land together, and reads see one moment."""
        self.db.execute("BEGIN")
        with self.db:
            yield

    def append(self, rows: Iterable[Row]) -> None:
        by_type = defaultdict(list)
        for row in rows:
            by_type[type(row)].append(structs.astuple(row))
        for row_type, values in by_type.items():
            self._insert("INSERT", row_type.table, row_type.__struct_fields__, values)

    def set_accounts(self, accounts: Iterable[AccountSummary]) -> None:
        values = []
        for account in accounts:
            decode_account(account.state)  # what could not be read back must never be written
            values.append(structs.astuple(account))
        self._insert("REPLACE", "accounts", AccountSummary.__struct_fields__, values)

    def set_segment(self, segment: SegmentSum) -> None:
        self._insert("REPLACE", "segments", SegmentSum._fields, [segment])

    def set_facts(self, **facts: object) -> None:
        self._insert("REPLACE", "facts", ("name", "value"), list(facts.items()))

    def facts(self) -> dict[str, Any]:
        return dict(self.db.execute("SELECT name, value FROM facts"))

    def segments(self) -> dict[int, SegmentSum]:
        rows = self.db.execute("SELECT first_record, records, checksum FROM segments ORDER BY 1")
        return {row[0]: SegmentSum(*row) for row in rows}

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
            raise InputError(f"{self.path} has a damaged account: {error}") from None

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

    def rows(self, row_type: type[Row], after: int, until: int) -> Iterator[tuple[Any, ...]]:
        """Rows `after + 1` to `until`, read in pages so that a slow reader does not hold up the writer."""
        columns = ", ".join(row_type.__struct_fields__)
        query = f"SELECT {columns} FROM {row_type.table} WHERE rowid > ? AND rowid <= ? ORDER BY rowid"
        for start in range(after, until, PAGE_ROWS):
            yield from self.db.execute(query, (start, min(start + PAGE_ROWS, until))).fetchall()

    def _migrate(self, version: int) -> None:
        """In one transaction, so that a kill leaves the old version or the new."""
        self.db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
        if steps := "".join(step.upgrade for step in STEPS[version:]):
            self.db.executescript(f"BEGIN; {steps} PRAGMA user_version = {JOURNAL_FORMAT}; COMMIT;")

    def _insert(self, verb: str, table: str, columns: Sequence[str], values: list[tuple[Any, ...]]) -> None:
        slots = ", ".join("?" * len(columns))
        self.db.executemany(f"{verb} INTO {table} ({', '.join(columns)}) VALUES ({slots})", values)
