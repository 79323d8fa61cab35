"""The journal's tables as CSV."""

import csv
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain
from typing import TextIO

from msgspec import Struct, structs

from tickpaper.rows import ROW_TYPES, AccountSummary, MidsRow, OrderRow
from tickpaper.storage.journal import Journal
from tickpaper.units import iso_time

ROWS_AT_ONCE = 1000
THINNED = ("signals", "orders", "order_updates", "equity", "health", "refusals")

_ORDER_COLUMNS = ", ".join(f"o.{name} AS {name}" for name in OrderRow.__struct_fields__)
# An order's row never changes. What became of it is in its latest update or, once thinned, in its fills.
_ORDERS = f"""
    SELECT {_ORDER_COLUMNS}, coalesce(u.status, iif(f.time_ns, 'filled', 'pending')) AS status,
        coalesce(u.filled_qty, iif(f.time_ns, o.qty, '0')) AS filled_qty,
        coalesce(u.time_ns, f.time_ns) AS updated_ns, coalesce(u.reason, iif(f.time_ns, '', NULL)) AS reason
    FROM orders o LEFT JOIN (
        SELECT order_id, status, filled_qty, time_ns, reason, max(rowid) FROM order_updates GROUP BY order_id
    ) u USING (order_id) LEFT JOIN (
        SELECT order_id, max(time_ns) AS time_ns FROM fills GROUP BY order_id
    ) f USING (order_id) ORDER BY o.rowid
"""
_ACCOUNT_COLUMNS = ", ".join(name for name in AccountSummary.__struct_fields__ if name != "state")

QUERIES = {
    row.table: f"SELECT {', '.join(row.__struct_fields__)} FROM {row.table} ORDER BY rowid"
    for row in ROW_TYPES
    if row is not MidsRow
} | {
    "orders": _ORDERS,
    "accounts": f"SELECT {_ACCOUNT_COLUMNS} FROM accounts ORDER BY strategy",
}

_EXPORTED: tuple[type[Struct], ...] = (*ROW_TYPES, AccountSummary)
MONEY_COLUMNS = {
    field.name
    for row_type in _EXPORTED
    for field in structs.fields(row_type)
    if field.type in (Decimal, Decimal | None)
}


def as_text(cell: object) -> object:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def write_csv(out: TextIO, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)


def omissions(journal: Journal, table: str) -> list[str]:
    """What someone who reads this table must know that it lacks."""
    found = []
    if table in THINNED and (until_ns := journal.facts().get("thinned_until_ns")):
        found.append(f"up to {iso_time(until_ns)}, retention has kept only some of the {table}")
    (lost_ns,) = journal.db.execute("SELECT max(time_ns) FROM doubts WHERE kind = 'lost_history'").fetchone()
    if lost_ns and table != "accounts":
        stand_ins = 'fills with the purpose "recovered" and sums in the ledger stand in for them'
        found.append(f"rows from before {iso_time(lost_ns)} were lost; {stand_ins}")
    for (span,) in journal.db.execute("SELECT DISTINCT detail FROM doubts WHERE kind = 'lost_ending'"):
        found.append(f"the run's rows {span} were lost, and nothing stands in for them")
    return found


def export_table(journal: Journal, table: str, out: TextIO) -> None:
    cursor = journal.db.execute(QUERIES[table])
    header = [column[0] for column in cursor.description]
    is_money = [name in MONEY_COLUMNS for name in header]
    batches = iter(lambda: cursor.fetchmany(ROWS_AT_ONCE), [])
    write_csv(out, header, chain.from_iterable(_guarded(rows, is_money) for rows in batches))


def _guarded(rows: list[tuple[object, ...]], is_money: list[bool]) -> Iterable[Iterable[object]]:
    """By columns, since most hold few distinct values and none that needs a change."""
    columns = [
        cells if money or all(as_text(cell) is cell for cell in set(cells)) else map(as_text, cells)
        for cells, money in zip(zip(*rows, strict=True), is_money, strict=True)
    ]
    return zip(*columns, strict=True)
