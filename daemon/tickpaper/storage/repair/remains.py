"""Whatever can still be read from a damaged journal."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any, TypeVar

from tickpaper.rows import Row
from tickpaper.storage.export import MONEY_COLUMNS
from tickpaper.storage.folder import StateFolder

PAGE_ROWS = 500
MAX_MISSES = 100_000  # in a row, where the table's length is unknown

Kind = TypeVar("Kind", bound=Row)


class Remains:
    """Owns a connection to a copy, since SQLite changes a file that it finds fault with."""

    def __init__(self, folder: StateFolder | None, scratch: Path) -> None:
        """Without a folder, nothing remains."""
        scratch.mkdir()
        for path in folder.journal_files[:2] if folder else ():
            if path.is_file():
                shutil.copyfile(path, scratch / path.name)
        self._scratch = scratch
        self._db = sqlite3.connect(StateFolder(scratch).journal)
        self.select("PRAGMA writable_schema = ON")  # or a file that was cut short is refused whole

    def close(self) -> None:
        self._db.close()
        shutil.rmtree(self._scratch)

    def select(self, query: str, *values: object) -> list[tuple[Any, ...]] | None:
        """None if it meets damage."""
        try:
            return self._db.execute(query, values).fetchall()
        except (sqlite3.DatabaseError, UnicodeDecodeError):
            return None

    def rows(self, kind: type[Kind], after: int, until: int | None) -> Iterator[Kind]:
        """Those of the rowids `after + 1` to `until` that can be read, or to the end without `until`."""
        if self.select(f"SELECT 1 FROM {kind.table} LIMIT 0") is None:
            return
        if last := self.select(f"SELECT coalesce(max(rowid), 0) FROM {kind.table}"):
            until = last[0][0] if until is None else min(until, last[0][0])
        query = f"SELECT {', '.join(kind.__struct_fields__)} FROM {kind.table} WHERE rowid"
        misses = 0
        while misses < MAX_MISSES if until is None else after < until:
            end = after + PAGE_ROWS if until is None else min(after + PAGE_ROWS, until)
            page = self.select(f"{query} > ? AND rowid <= ?", after, end)
            if page is None:
                each = (self.select(f"{query} = ?", rowid) for rowid in range(after + 1, end + 1))
                page = [found[0] for found in each if found]
            after, misses = end, 0 if page else misses + PAGE_ROWS
            for values in page:
                with suppress(InvalidOperation, TypeError, ValueError):
                    yield _as_row(kind, values)


def _as_row(kind: type[Kind], values: tuple[Any, ...]) -> Kind:
    fields: dict[str, Any] = {
        name: Decimal(value) if name in MONEY_COLUMNS and isinstance(value, str) else value
        for name, value in zip(kind.__struct_fields__, values, strict=True)
    }
    fields["time_ns"] = int(fields["time_ns"])
    return kind(**fields)
