"""Rows that an engine gives now, beside those that its journal holds."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import zip_longest
from typing import Any

import msgspec

from tickpaper.engine.engine import Engine
from tickpaper.engine.summary import summarise_accounts
from tickpaper.errors import TickpaperError
from tickpaper.rows import ROW_TYPES, AccountSummary, Notice, Row
from tickpaper.settings import Terms
from tickpaper.storage.journal import Journal, decode_account, stored_form
from tickpaper.units import iso_time

COMPARED = [row_type for row_type in ROW_TYPES if row_type is not Notice]  # notices are prose, not decisions
# These columns hold records, which are equal if their values are, however they were written.
DECODERS: dict[str, Callable[[Any], object]] = {
    "settings": msgspec.json.Decoder(Terms).decode,
    "state": decode_account,
}

Values = tuple[object, ...] | None


class DiffersError(TickpaperError):
    pass


class Comparison:
    """Walks the journal's tables in step with an engine, and raises at the first row that differs."""

    def __init__(self, journal: Journal, after: dict[str, int]) -> None:
        until, columns = journal.row_counts(), ", ".join(AccountSummary.__struct_fields__)
        self._stored = {
            kind: journal.rows(kind, after.get(kind.table, 0), until[kind.table]) for kind in COMPARED
        }
        self._accounts = journal.db.execute(f"SELECT {columns} FROM accounts ORDER BY strategy").fetchall()
        self.rows: Counter[str] = Counter()

    def check(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if type(row) in self._stored:
                _compare(type(row), next(self._stored[type(row)], None), stored_form(row))
                self.rows[row.table] += 1

    def finish(self, engine: Engine) -> None:
        for kind, stored_rows in self._stored.items():
            _compare(kind, next(stored_rows, None), None)
        accounts = sorted(summarise_accounts(engine), key=lambda account: account.strategy)
        for stored, replayed in zip_longest(self._accounts, map(stored_form, accounts)):
            _compare(AccountSummary, stored, replayed)


def _compare(kind: type[Row | AccountSummary], stored: Values, replayed: Values) -> None:
    if stored == replayed:
        return
    names = kind.__struct_fields__
    row = dict(zip(names, stored or replayed or (), strict=True))
    subject = " ".join(str(row[name]) for name in ("strategy", "symbol", "order_id") if row.get(name))
    where = f"the account of {subject}"
    if issubclass(kind, Row):
        time_ns = int(str(row["time_ns"]))
        where = f"{kind.table} of {subject} at {iso_time(time_ns)} (time_ns {time_ns})"
    if stored is None or replayed is None:
        raise DiffersError(f"{where}: only the {'replay' if stored is None else 'journal'} has this row")
    changes = [
        f"{name} is {old} in the journal and {new} in the replay"
        for name, old, new in zip(names, stored, replayed, strict=True)
        if not _is_same(name, old, new)
    ]
    if changes:
        raise DiffersError(f"{where}: {'; '.join(changes)}")


def _is_same(column: str, old: object, new: object) -> bool:
    try:
        return old == new or (column in DECODERS and DECODERS[column](old) == DECODERS[column](new))
    except msgspec.DecodeError:
        return False
