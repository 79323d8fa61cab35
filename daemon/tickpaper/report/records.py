"""The journal's long tables as arrays, one for each strategy in each symbol.

Each table is read once, and spooled. So memory grows with the busiest symbol, and not with their number.
"""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpaper.report.spool import Spool
from tickpaper.report.stops import Stops
from tickpaper.rows import WARMING_UP
from tickpaper.units import NEVER

Rows = NDArray[Any]
Floats = NDArray[np.float64]
Times = NDArray[np.int64]

MID = np.dtype([("time", "<i8"), ("mid", "<f8")])
ROWS_AT_ONCE, MIDS_ROWS_AT_ONCE = 50_000, 5000

Owner = tuple[str, str]  # a strategy and a symbol


@dataclass(frozen=True)
class Query:
    """`columns` gives each field's type and the SQL that fills it."""

    source: str
    columns: dict[str, tuple[str, str]]

    @property
    def fields(self) -> list[tuple[str, str]]:
        return [("time", "i8"), *((name, kind) for name, (kind, _) in self.columns.items())]


SIGNALS = Query(
    "signals t",
    {
        "exposure": ("f8", "exposure"),
        "confidence": ("f8", "confidence"),
        "mid": ("f8", "mid"),
        "expires_s": ("f4", "coalesce(expires_after_s, 0)"),
        "gate_scale": ("f4", "gate_scale"),
        "target": ("f8", "target_qty + 0.0"),
        "ready": ("?", f"reason != '{WARMING_UP}' AND held_back_by != 'sizing'"),
        "blocker": ("i4", "iif(held_back_by = '', -1, blocker(held_back_by))"),
    },
)
# An order's id is its strategy's name, a dash and its number.
_ORDER_NUMBER = ("i8", "CAST(substr(order_id, length(strategy) + 2) AS INTEGER)")
FILLS = Query(
    "fills t",
    {
        "order": _ORDER_NUMBER,
        "qty": ("f8", "iif(side = 'buy', 1.0, -1.0) * qty"),
        "price": ("f8", "price + 0.0"),
        "fee": ("f8", "fee + 0.0"),
        "realised": ("f8", "realised_pnl + 0.0"),
        "position": ("f8", "position + 0.0"),
        "bid": ("f8", "coalesce(bid, 0)"),
        "ask": ("f8", "coalesce(ask, 0)"),
        "maker": ("?", "liquidity = 'maker'"),
        "split": ("?", "purpose = 'split'"),
        "liquidated": ("?", "purpose = 'liquidation'"),
    },
)
ORDERS = Query(
    "orders t",
    {
        "number": _ORDER_NUMBER,
        # A stop is decided when it triggers, not when it is placed, so it has no decision mid.
        "decision_mid": ("f8", "iif(trigger_price IS NULL, coalesce(mid, 0), 0)"),
        "resting_value": ("f8", "iif(trigger_price IS NULL, coalesce(1.0 * qty * price, 0), 0)"),
        "limit": ("f8", "coalesce(price + 0.0, 0)"),
        "quote": ("?", "purpose = 'quote'"),
    },
)
_FROM_ORDERS = {"sent": "i8", "decision_mid": "f8", "quote": "?"}
RESTING = np.dtype([("time", "i8"), ("value", "f8"), ("filled_value", "f8"), ("wait_ns", "i8")])
_AMOUNT = {"amount": ("f8", "amount + 0.0")}
FUNDING = Query("ledger t WHERE kind = 'funding'", _AMOUNT)
LIQUIDATIONS = Query("ledger t WHERE kind = 'liquidation'", _AMOUNT)
RESETS = Query("ledger t WHERE kind = 'reset'", _AMOUNT)
# The amount is what one coin that is held long receives.
SETTLEMENTS = Query("(SELECT *, '' AS strategy FROM settlements) t", {"amount": ("f8", "-rate * mark")})
EQUITY = Query("(SELECT *, '' AS symbol FROM equity) t", {"equity": ("f8", "equity + 0.0")})
REFUSALS = Query("refusals t WHERE cause != 'gate'", {"blocker": ("i4", "blocker(cause)")})
_LIQUIDATED = (
    "SELECT strategy, time_ns, total(qty * price) FROM fills WHERE purpose = 'liquidation' GROUP BY 1, 2"
)

# SQLite's sort is stable, so each symbol's rows are joined in their order.
_MIDS = """
    SELECT symbol, CAST(group_concat(points, '') AS BLOB) FROM mids WHERE rowid > ? AND rowid <= ? GROUP BY 1
"""
_GATE_NAMES = re.compile(r"(?:^|; )(gate .+?): ")


class Table:
    """Rows by strategy and symbol, oldest first. What concerns a whole account has the symbol ""."""

    def __init__(self, db: sqlite3.Connection, query: Query) -> None:
        self._spool: Spool[str] = Spool(np.dtype(query.fields))
        columns = ", ".join(sql for _, sql in query.columns.values())
        # A symbol holds no space, though a strategy's name may.
        cursor = db.execute(f"SELECT t.symbol || ' ' || t.strategy, t.time_ns, {columns} FROM {query.source}")
        owners: dict[str, int] = defaultdict(count().__next__)
        while len(read := np.fromiter(islice(cursor, ROWS_AT_ONCE), [("owner", "O"), *query.fields])):
            piles = np.fromiter(map(owners.__getitem__, read["owner"].tolist()), np.int32)
            rows = read[[name for name, _ in query.fields]].astype(query.fields)
            self._spool.share_out(rows, piles, list(owners))
        self.owners = {(name, symbol) for symbol, name in (owner.split(" ", 1) for owner in owners)}

    def of(self, strategy: str, symbol: str = "") -> Rows:
        return self._spool.read(f"{symbol} {strategy}")


class Records:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        blockers: dict[str, int] = defaultdict(count().__next__)
        db.create_function("blocker", 1, lambda why: blockers[" and ".join(_GATE_NAMES.findall(why)) or why])
        self.signals = Table(db, SIGNALS)
        self.fills = Table(db, FILLS)
        self._orders = Table(db, ORDERS)
        self.funding = Table(db, FUNDING)
        self.settlements = Table(db, SETTLEMENTS)
        self.liquidations = Table(db, LIQUIDATIONS)
        self.liquidated_values = {
            (name, at): value
            for name, at, value in (db.execute(_LIQUIDATED) if self.liquidations.owners else ())
        }
        self.refusals = Table(db, REFUSALS)
        self.blockers = list(blockers)
        self.stops = Stops(db)

    @cached_property
    def equity(self) -> Table:
        return Table(self._db, EQUITY)

    @cached_property
    def resets(self) -> Table:
        return Table(self._db, RESETS)

    @cached_property
    def portfolios(self) -> dict[str, set[str]]:
        """The symbols that each portfolio could choose from."""
        found: dict[str, set[str]] = {}
        query = (
            "SELECT strategy, settings FROM epochs WHERE json_extract(settings, '$.strategy.is_portfolio')"
        )
        for name, settings in self._db.execute(query).fetchall():
            found.setdefault(name, set()).update(
                json.loads(settings)["strategy"].get("symbols") or self._mids.keys
            )
        return found

    @cached_property
    def traders(self) -> set[Owner]:
        """Each strategy and symbol in which something happened, or which a portfolio passed over."""
        offered = ((name, symbol) for name, symbols in self.portfolios.items() for symbol in symbols)
        every = {*self.signals.owners, *self.fills.owners, *self.refusals.owners, *offered}
        return {(name, symbol) for name, symbol in every if symbol}

    def symbols(self) -> list[str]:
        return sorted({*self._mids.keys, *(symbol for _, symbol in self.traders)})

    def mids(self, symbol: str) -> Rows:
        return self._mids.read(symbol)

    def executions(self, strategy: str, symbol: str) -> tuple[Rows, Rows]:
        """The fills, each with what its order knew; and the orders that rested, each with what it got."""
        stored, orders = self.fills.of(strategy, symbol), self._orders.of(strategy, symbol)
        fills = np.zeros(len(stored), [*FILLS.fields, *_FROM_ORDERS.items()])
        fills[[name for name, _ in FILLS.fields]] = stored
        del stored
        by_number = np.argsort(orders["number"])
        has_order = np.isin(fills["order"], orders["number"])
        own = by_number[np.searchsorted(orders["number"][by_number], fills["order"][has_order])]
        fills["sent"] = fills["time"]
        for field, source in (("sent", "time"), ("decision_mid", "decision_mid"), ("quote", "quote")):
            fills[field][has_order] = orders[source][own]
        # A split's fills meet no book, and its two prices are in different shares.
        fills["decision_mid"][fills["split"]] = 0
        bookless = fills["split"] | ~has_quotes(fills)
        fills["bid"][bookless] = fills["ask"][bookless] = fills["price"][bookless]
        return fills, _resting(orders, own[fills["maker"][has_order]], fills[has_order & fills["maker"]])

    @cached_property
    def _mids(self) -> Spool[str]:
        """SQLite joins each symbol's rows, since a live run has millions of short ones."""
        spool: Spool[str] = Spool(MID)
        query = "SELECT (SELECT min(rowid) FROM mids), (SELECT max(rowid) FROM mids)"
        first, last = self._db.execute(query).fetchone()
        for start in range(first - 1, last, MIDS_ROWS_AT_ONCE) if last else ():
            for symbol, points in self._db.execute(_MIDS, [start, start + MIDS_ROWS_AT_ONCE]):
                spool.add(symbol, points or b"")
        return spool

    @cached_property
    def portfolios_began_ns(self) -> dict[str, int]:
        """A portfolio decides on all its symbols at once."""
        return {
            name: min(
                (first_act_ns(self.signals.of(name, one), self.fills.of(name, one)) for one in symbols),
                default=NEVER,
            )
            for name, symbols in self.portfolios.items()
        }


def first_act_ns(signals: Rows, fills: Rows) -> int:
    """When it was first able to trade."""
    return int(min([*signals["time"][signals["ready"]][:1], *fills["time"][:1]], default=NEVER))


def has_quotes(fills: Rows) -> NDArray[np.bool_]:
    quoted: NDArray[np.bool_] = (fills["bid"] > 0) & (fills["ask"] > 0)
    return quoted


def _resting(orders: Rows, filled: Times, fills: Rows) -> Rows:
    """`filled` has the row in `orders` of each of these makers' fills."""
    resting = np.zeros(len(orders), RESTING)
    resting["time"], resting["value"], resting["wait_ns"] = orders["time"], orders["resting_value"], -1
    resting["filled_value"] = np.bincount(filled, np.abs(fills["qty"]), len(orders)) * orders["limit"]
    rows, firsts = np.unique(filled, return_index=True)
    resting["wait_ns"][rows] = fills["time"][firsts] - orders["time"][rows]
    return resting[resting["value"] > 0]


def blocks(rows: Rows) -> Iterator[Rows]:
    """For sums that would otherwise copy all the rows at once."""
    return (rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE))


def during(times: Times, start_ns: int, end_ns: int) -> slice:
    """After the start, up to and including the end."""
    return slice(*np.searchsorted(times, [start_ns, end_ns], "right"))


def level_at(times: Times, levels: Floats, when: Times) -> Floats:
    """The latest level at each moment, and zero before the first."""
    return np.concatenate([[0.0], levels])[np.searchsorted(times, when, "right")]


def total_at(rows: Rows, when: Times) -> Floats:
    """The sum of a ledger's amounts up to each moment."""
    return level_at(rows["time"], np.cumsum(rows["amount"]), when)
