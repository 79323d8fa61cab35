"""A table of real orders: in our own columns, or as Bybit's order history has them."""

from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tickpaper.data.symbols import as_symbol
from tickpaper.data.tables import Layout, Table, read_numbers, read_table, read_time_column
from tickpaper.input_limits import ROW_FILE
from tickpaper.units import NEVER

_WHEN = "(?:ns|us|ms|at|time)"
ORDERS = Layout(
    {
        "placed_ns": f"placed{_WHEN} created{_WHEN}",
        "cancel_ns": f"cancelns cancel(?:l?ed)?{_WHEN}",
        "first_fill_ns": f"firstfill{_WHEN}",
        "updated_ns": "updatedtime",
        "side": "side direction",
        "price": "price orderprice",
        "qty": "qty orderqty quantity",
        "symbol": "symbol contracts",
        "status": "orderstatus",
        "kind": "ordertype",
        "time_in_force": "timeinforce",
    },
    ("placed_ns", "side", "price", "qty"),
    "placed_ns, side, price and qty, and may have cancel_ns. A list of fills or transactions lacks the time "
    "when each order was placed: use Bybit's order history, which has createdTime",
    ROW_FILE,
    never_ignored={
        "cancel_ns": "cancel(?:l?ed|lation)?(?:ts|timestamp|timens)?",
        "first_fill_ns": "firstfill.*",
    },
)
_NEVER_RESTED = {"kind": "market", "time_in_force": "ioc|fok", "status": "rejected|untriggered|deactivated"}
_SIDES: dict[str, Literal["buy", "sell"]] = {"buy": "buy", "sell": "sell"}


class RealOrder(Struct):
    placed_ns: int
    side: Literal["buy", "sell"]
    price: Decimal
    qty: Decimal
    cancel_ns: int = NEVER
    symbol: str | None = None
    first_fill_ns: int | None = None  # to score it and to take it out of the book; never for the model
    line: int = 0


class OrderFile(Struct):
    header: list[str]
    rows: list[list[str]]  # as they stand, one for each order
    orders: list[RealOrder]
    has_fills: bool


def read_orders(path: Path, warn: Callable[[str], None]) -> OrderFile:
    saved = read_table(path, ORDERS)
    table = saved.select(ORDERS)
    for name, pattern in _NEVER_RESTED.items():
        if (others := table.text(name).str.lower().str.fullmatch(pattern)).any():
            warn(f"{table.place(others.idxmax())}: left out {others.sum():,} order(s) that never rested")
            table.frame = table.frame[~others]
    rows = saved.frame.loc[table.frame.index].astype("string").fillna("").to_numpy().tolist()
    return OrderFile(list(saved.frame.columns), rows, _orders(table), "first_fill_ns" in table.frame)


def _orders(table: Table) -> list[RealOrder]:
    placed, cancels, fills = (
        read_time_column(table, f"{name}_ns") for name in ("placed", "cancel", "first_fill")
    )
    if "cancel_ns" not in table.frame:  # in Bybit's history, a cancelled order's last update is its cancel
        cancelled = table.text("status").str.lower().str.contains("cancel")
        cancels = {row: ns for row, ns in read_time_column(table, "updated_ns").items() if cancelled[row]}
    amounts = (values.tolist() for values in read_numbers(table, ["price", "qty"]).values())
    columns = (table.frame.index, table.text("side").str.lower(), table.text("symbol"), *amounts)
    orders = []
    for row, side, symbol, price, qty in zip(*columns, strict=True):
        if row not in placed:
            raise table.fault(row, "the time when it was placed is missing")
        if side not in _SIDES:
            raise table.fault(row, f"the side is {side[:40]!r}; write buy or sell")
        if not (0 < price < 1e15 and 0 < qty < 1e15):
            raise table.fault(row, "price and qty must be above zero, and below 1e15")
        if (cancel_ns := cancels.get(row, NEVER)) < placed[row]:
            raise table.fault(row, "it is cancelled before it is placed")
        terms = (_SIDES[side], Decimal(repr(price)), Decimal(repr(qty)))
        orders.append(
            RealOrder(placed[row], *terms, cancel_ns, as_symbol(symbol) or None, fills.get(row), row)
        )
    return orders
