"""The journal: what the engine decided, in SQLite. It is the authority on money."""

import sqlite3
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, Self

from msgspec import Struct, structs

from tickpaper.errors import InputError
from tickpaper.rows import ROW_TYPES, AccountSummary, Row
from tickpaper.storage.folder import NewerFormatError
from tickpaper.units import plain

JOURNAL_FORMAT = 1
PAGE_ROWS = 5000

# Text keeps money exact. SQLite would round it to a float.
sqlite3.register_adapter(Decimal, plain)


class SegmentSum(NamedTuple):
    """How much of one tape file the journal covers, and the CRC-32 of those lines."""

    first_record: int
    records: int
    checksum: int


def _create_table(name: str, row_type: type[Struct], key: str = "") -> str:
    def sql_type(annotation: Any) -> str:
        kinds = (annotation, *typing.get_args(annotation))
        return (
            "BLOB" if bytes in kinds else "INTEGER" if int in kinds else "REAL" if float in kinds else "TEXT"
        )

    columns = [f"{field.name} {sql_type(field.type)}" for field in structs.fields(row_type)]
    return f"CREATE TABLE {name} ({', '.join(columns)}{f', PRIMARY KEY ({key})' if key else ''});"


def _schema() -> str:
    return "\n".join(
        [
            *(_create_table(row_type.table, row_type) for row_type in ROW_TYPES),
            _create_table("accounts", AccountSummary, "strategy"),
            "CREATE TABLE segments (first_record INTEGER PRIMARY KEY, records INTEGER, checksum INTEGER);",
            "CREATE TABLE facts (name TEXT PRIMARY KEY, value);",
            f"PRAGMA user_version = {JOURNAL_FORMAT};",
        ]
    )


def stored_form(row: Row) -> tuple[object, ...]:
    """The row as it reads back."""
    return tuple(plain(value) if type(value) is Decimal else value for value in structs.astuple(row))


class Journal:
    def __init__(self, path: Path, *, writable: bool = False) -> None:
        """A writable journal is created if it is not there."""
        if not writable and not path.is_file():
            raise InputError(f"{path.parent} is not a state folder: it has no {path.name}")
        self.path = path
        try:
            address = f"{path.absolute().as_uri()}?mode={'rwc' if writable else 'ro'}"
            self.db = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
            version = self.db.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise InputError(f"cannot open {path}: {error}") from None
        if version > JOURNAL_FORMAT or not (version or writable):
            self.db.close()
            if version:
                raise NewerFormatError(path, version, JOURNAL_FORMAT)
            raise InputError(f"{path} holds no journal yet")
        if writable:
            self.db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            if not version:
                self.db.executescript(f"BEGIN; {_schema()} COMMIT;")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Writes inside it land together, and reads see one moment."""
        self.db.execute("BEGIN")
        with self.db:
            yield

    def append(self, rows: Iterable[Row]) -> None:
        by_table = defaultdict(list)
        for row in rows:
            by_table[row.table].append(structs.astuple(row))
        for table, values in by_table.items():
            self._insert("INSERT", table, values)

    def set_accounts(self, accounts: Iterable[AccountSummary]) -> None:
        self._insert("REPLACE", "accounts", [structs.astuple(account) for account in accounts])

    def set_segment(self, segment: SegmentSum) -> None:
        self._insert("REPLACE", "segments", [segment])

    def set_facts(self, **facts: object) -> None:
        self._insert("REPLACE", "facts", list(facts.items()))

    def facts(self) -> dict[str, Any]:
        return dict(self.db.execute("SELECT name, value FROM facts"))

    def segments(self) -> dict[int, SegmentSum]:
        return {row[0]: SegmentSum(*row) for row in self.db.execute("SELECT * FROM segments ORDER BY 1")}

    def records(self) -> int:
        """How many of the tape's records the journal has taken in."""
        last = self.db.execute("SELECT * FROM segments ORDER BY 1 DESC LIMIT 1").fetchone()
        return last[0] + last[1] if last else 0

    def account_states(self) -> dict[str, str]:
        return dict(self.db.execute("SELECT strategy, state FROM accounts"))

    def row_counts(self) -> dict[str, int]:
        query = "SELECT coalesce(max(rowid), 0) FROM {}"
        return {row.table: self.db.execute(query.format(row.table)).fetchone()[0] for row in ROW_TYPES}

    def rows(self, table: str, after: int, until: int) -> Iterator[tuple[Any, ...]]:
        """Rows `after + 1` to `until`, read in pages so that a slow reader does not hold up the writer."""
        for start in range(after, until, PAGE_ROWS):
            query = f"SELECT * FROM {table} WHERE rowid > ? AND rowid <= ? ORDER BY rowid"
            yield from self.db.execute(query, (start, min(start + PAGE_ROWS, until))).fetchall()

    def _insert(self, verb: str, table: str, values: list[tuple[Any, ...]]) -> None:
        if values:
            self.db.executemany(f"{verb} INTO {table} VALUES ({','.join('?' * len(values[0]))})", values)
