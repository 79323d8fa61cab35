"""Many rows into SQLite. Binding a value costs more than storing it, so each is bound as seldom as can be."""

import sqlite3
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import Any

from msgspec.structs import astuple

from tickpaper.rows import Row, SignalBlock, SignalRow
from tickpaper.units import plain

ROWS_A_STATEMENT = 50

Column = Sequence[Any]  # a value for each row, or one for them all

# Text keeps money exact. SQLite would round it to a float.
sqlite3.register_adapter(Decimal, plain)
# These change nothing. They end a search for an adapter, which is slow when it fails.
sqlite3.register_adapter(bytes, bytes)
sqlite3.register_adapter(type(None), dict[None, None]().get)


def write(
    db: sqlite3.Connection, verb: str, table: str, names: Sequence[str], rows: Sequence[tuple[Any, ...]]
) -> None:
    """A few rows. `verb` is INSERT or REPLACE."""
    db.executemany(f"{verb} INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})", rows)


def insert(db: sqlite3.Connection, kind: type[Row], rows: list[Any]) -> None:
    if kind is SignalRow and SignalBlock in map(type, rows):
        _insert_columns(db, kind, _signal_columns(rows))
    elif len(rows) >= ROWS_A_STATEMENT:
        times, *others = _columns(kind, rows)
        _insert_columns(db, kind, [times, *map(_as_stored, map(_shortened, others))])
    else:
        write(db, "INSERT", kind.table, kind.__struct_fields__, list(map(astuple, rows)))


def _columns(kind: type[Row], rows: Sequence[Row]) -> list[Column]:
    return [list(map(attrgetter(name), rows)) for name in kind.__struct_fields__]


def _shortened(column: Column) -> Column:
    return column[:1] if column[0] == column[-1] and column.count(column[0]) == len(column) else column


def _as_stored(column: Column) -> Column:
    """Quicker than by the adapter."""
    return (
        list(map(plain, column))
        if type(column[0]) is Decimal and set(map(type, column)) == {Decimal}
        else column
    )


def _signal_columns(given: list[SignalRow | SignalBlock]) -> list[Column]:
    """Only the distinct signals are taken apart."""
    distinct, numbers, times, mids = list[SignalRow](), list[int](), list[int](), list[float]()
    for each in given:
        if isinstance(each, SignalRow):
            each = SignalBlock(each.time_ns, [each], [0], [each.time_ns], [each.mid])
        numbers += map(len(distinct).__add__, each.numbers)
        distinct += each.signals
        times += each.times
        mids += each.mids
    columns = dict(zip(SignalRow.__struct_fields__, _columns(SignalRow, distinct), strict=True))

    def spread(column: Column) -> Column:
        return (
            column
            if len(column := _as_stored(_shortened(column))) == 1
            else list(map(column.__getitem__, numbers))
        )

    own: dict[str, Column] = {"time_ns": times, "mid": mids}
    return [own.get(name) or spread(column) for name, column in columns.items()]


def _insert_columns(db: sqlite3.Connection, kind: type[Row], columns: list[Column]) -> None:
    count = len(columns[0])
    varies = tuple(len(column) == count for column in columns)
    constants, width = [column[0] for column in columns if len(column) < count], sum(varies)
    values: list[Any] = [None] * (width * count)
    for place, column in enumerate(column for column in columns if len(column) == count):
        values[place::width] = column
    in_bulk = count - count % ROWS_A_STATEMENT
    for size, first, end in ((ROWS_A_STATEMENT, 0, in_bulk), (1, in_bulk, count)):
        starts = range(first * width, end * width, size * width)
        db.executemany(
            _statement(kind, varies, size), (constants + values[at : at + size * width] for at in starts)
        )


@lru_cache(maxsize=256)
def _statement(kind: type[Row], varies: tuple[bool, ...], rows: int) -> str:
    """Its parameters are the constants, and then the other values row by row."""
    constants, width = varies.count(False), sum(varies)

    def parameter(row: int, place: int) -> str:
        before = varies[:place].count(varies[place])
        return f"?{1 + before + (constants + row * width if varies[place] else 0)}"

    listed = (", ".join(parameter(row, place) for place in range(len(varies))) for row in range(rows))
    return f"INSERT INTO {kind.table} ({', '.join(kind.__struct_fields__)}) VALUES ({'), ('.join(listed)})"
