"""Many rows into SQLite. Binding a value costs more than storing it, so each is bound as seldom as can be."""

import sqlite3
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from typing import Any

from tickpaper.units import plain

ROWS_A_STATEMENT = 50

# Text keeps money exact. SQLite would round it to a float.
sqlite3.register_adapter(Decimal, plain)
# These change nothing. They end a search for an adapter, which is slow when it fails.
sqlite3.register_adapter(bytes, bytes)
sqlite3.register_adapter(type(None), dict[None, None]().get)


def insert(
    db: sqlite3.Connection, verb: str, table: str, columns: Sequence[str], rows: list[tuple[Any, ...]]
) -> None:
    """`verb` is INSERT or REPLACE."""
    into, in_bulk = f"{verb} INTO {table} ({', '.join(columns)})", len(rows) - len(rows) % ROWS_A_STATEMENT
    if in_bulk:
        _insert_in_bulk(db, into, list(zip(*rows[:in_bulk], strict=True)))
    db.executemany(f"{into} VALUES ({', '.join('?' * len(columns))})", rows[in_bulk:])


def _insert_in_bulk(db: sqlite3.Connection, into: str, columns: list[tuple[Any, ...]]) -> None:
    # The first column always counts as varying, since the statement needs one that does.
    varies = (True, *(each[0] != each[-1] or each.count(each[0]) < len(each) for each in columns[1:]))
    constants = tuple(each[0] for each, varying in zip(columns, varies, strict=True) if not varying)
    values = tuple(
        chain.from_iterable(
            zip(*(each for each, varying in zip(columns, varies, strict=True) if varying), strict=True)
        )
    )
    width = sum(varies) * ROWS_A_STATEMENT
    db.executemany(
        _statement(into, varies), (constants + values[at : at + width] for at in range(0, len(values), width))
    )


@lru_cache(maxsize=256)
def _statement(into: str, varies: tuple[bool, ...]) -> str:
    sources = [
        f"column{sum(varies[: place + 1])}" if varying else "?" for place, varying in enumerate(varies)
    ]
    row = f"({', '.join('?' * sum(varies))})"
    return f"{into} SELECT {', '.join(sources)} FROM (VALUES {', '.join([row] * ROWS_A_STATEMENT)})"
