"""Rows that an engine gives now, beside those that its journal holds."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any

import msgspec

from tickpaper.engine.engine import Engine
from tickpaper.engine.summary import summarise_accounts
from tickpaper.rows import ROW_TYPES, AccountSummary, Notice, Row, SignalBlock
from tickpaper.settings import Terms
from tickpaper.storage.journal import Journal, decode_account, stored_form
from tickpaper.units import iso_time

COMPARED = [row_type for row_type in ROW_TYPES if row_type is not Notice]  # notices are prose, not decisions
# These columns hold records, which are equal if their values are, however they were written.
DECODERS: dict[str, Callable[[Any], object]] = {
    "settings": msgspec.json.Decoder(Terms).decode,
    "state": decode_account,
}

MARKET = ""  # the owner of rows that belong to no strategy

Values = tuple[Any, ...]


class _StoredRows:
    """One table, read in step with the engine and handed out by strategy."""

    def __init__(self, kind: type[Row], rows: Iterator[Values], differing: Container[str]) -> None:
        fields = kind.__struct_fields__
        self._owner_at = fields.index("strategy") if "strategy" in fields else None
        self._rows, self._differing = rows, differing
        self._waiting: dict[str, deque[Values]] = defaultdict(deque)
        self._read_until_ns = 0

    def take(self, owner: str, time_ns: int) -> Values | None:
        """Its next row. No more is read than reaches this time, or a missing row would load the table."""
        waiting = self._waiting[owner]
        while not waiting and self._read_until_ns <= time_ns and self._read():
            pass
        return waiting.popleft() if waiting else None

    def left_over(self) -> Iterator[tuple[str, Values]]:
        while True:
            yield from [(owner, rows[0]) for owner, rows in self._waiting.items() if rows]
            self._waiting.clear()
            if not self._read():
                return

    def _read(self) -> bool:
        if (row := next(self._rows, None)) is None:
            return False
        owner = MARKET if self._owner_at is None else row[self._owner_at]
        self._read_until_ns = row[0] if type(row[0]) is int else 0
        if owner not in self._differing:
            self._waiting[owner].append(row)
        return True


class Comparison:
    """Walks the journal's tables in step with an engine. It owns each strategy's first difference."""

    def __init__(self, journal: Journal, after: dict[str, int], until: dict[str, int] | None = None) -> None:
        """With `until`, a stretch that ends before the journal does, and so before its accounts."""
        columns = ", ".join(AccountSummary.__struct_fields__)
        self._accounts = (
            None if until else {row[0]: row for row in journal.db.execute(f"SELECT {columns} FROM accounts")}
        )
        self.differing: dict[str, str] = {}
        self.rows: Counter[str] = Counter()
        ends = until or journal.row_counts()
        self._stored = {
            kind: _StoredRows(
                kind, journal.rows(kind, after.get(kind.table, 0), ends.get(kind.table, 0)), self.differing
            )
            for kind in COMPARED
        }

    def check(self, rows: Iterable[Row]) -> None:
        for row in rows:
            owner = getattr(row, "strategy", MARKET)
            if type(row) is SignalBlock:
                self.check(row.rows())
            elif type(row) in self._stored and owner not in self.differing:
                self._note(
                    owner, type(row), self._stored[type(row)].take(owner, row.time_ns), stored_form(row)
                )
                self.rows[row.table] += 1

    def finish(self, engine: Engine) -> None:
        for kind, stored in self._stored.items():
            for owner, row in stored.left_over():
                self._note(owner, kind, row, None)
        if self._accounts is not None:
            replayed = {account.strategy: stored_form(account) for account in summarise_accounts(engine)}
            for name in sorted(self._accounts.keys() | replayed.keys()):
                self._note(name, AccountSummary, self._accounts.get(name), replayed.get(name))

    def _note(
        self, owner: str, kind: type[Row | AccountSummary], stored: Values | None, replayed: Values | None
    ) -> None:
        if stored != replayed and (difference := _difference(kind, stored, replayed)):
            self.differing.setdefault(owner, difference)


def _difference(kind: type[Row | AccountSummary], stored: Values | None, replayed: Values | None) -> str:
    names = kind.__struct_fields__
    row = dict(zip(names, stored or replayed or (), strict=True))
    subject = " ".join(str(row[name]) for name in ("strategy", "symbol", "order_id") if row.get(name))
    where = f"the account of {subject}"
    if issubclass(kind, Row):
        time_ns = int(str(row["time_ns"]))
        where = f"{kind.table} of {subject} at {iso_time(time_ns)} (time_ns {time_ns})"
    if stored is None or replayed is None:
        return f"{where}: only the {'replay' if stored is None else 'journal'} has this row"
    changes = [
        f"{name} is {old} in the journal and {new} in the replay"
        for name, old, new in zip(names, stored, replayed, strict=True)
        if not _is_same(name, old, new)
    ]
    return f"{where}: {'; '.join(changes)}" if changes else ""


def _is_same(column: str, old: object, new: object) -> bool:
    try:
        return old == new or (column in DECODERS and DECODERS[column](old) == DECODERS[column](new))
    except msgspec.DecodeError:
        return False
