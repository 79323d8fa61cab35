"""The journal's long tables as arrays, one for each strategy in each symbol.

Each table is read once, and spooled. So memory grows with the busiest symbol, and not with their number.
"""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpaper.kernels import kernel
from tickpaper.report.reading import Key, Query, read_mids, read_rows
from tickpaper.report.spool import Spool
from tickpaper.report.stops import Stops
from tickpaper.rows import WARMING_UP
from tickpaper.units import NEVER

Rows = NDArray[Any]
Floats = NDArray[np.float64]
Times = NDArray[np.int64]

ROWS_AT_ONCE = 50_000

Owner = tuple[str, str]  # a strategy and a symbol

SIGNALS = Query(
    "signals",
    {
        "exposure": ("f8", "exposure"),
        "confidence": ("f8", "confidence"),
        "mid": ("f8", "coalesce(mid, 0)"),
        "expires_s": ("f8", "coalesce(expires_after_s, 0)"),
        "gate_scale": ("f4", "gate_scale"),
        "target": ("f8", "target_qty + 0.0"),
        "ready": ("?", f"reason != '{WARMING_UP}' AND held_back_by != 'sizing'"),
        "blocker": ("i4", "iif(held_back_by = '', -1, blocker(held_back_by))"),
    },
)
# An order's id is its strategy's name, a dash and its number.
_ORDER_NUMBER = ("i8", "CAST(substr(order_id, length(strategy) + 2) AS INTEGER)")
FILLS = Query(
    "fills",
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
    "orders",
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
# The rest of the ledger is in the fills.
LEDGER = Query(
    "ledger",
    {"amount": ("f8", "amount + 0.0"), "epoch": ("i4", "epoch")},
    key=("strategy", "symbol", "kind"),
    where="kind != 'fee' AND kind != 'pnl'",
)
# The amount is what one coin that is held long receives.
SETTLEMENTS = Query("settlements", {"amount": ("f8", "-rate * mark")}, key=("''", "symbol"))
EQUITY = Query("equity", {"equity": ("f8", "equity + 0.0")}, key=("strategy", "''"))
REFUSALS = Query("refusals", {"blocker": ("i4", "blocker(cause)")}, where="cause != 'gate'")
_LIQUIDATED = (
    "SELECT strategy, time_ns, total(qty * price) FROM fills WHERE purpose = 'liquidation' GROUP BY 1, 2"
)
_GATE_NAMES = re.compile(r"(?:^|; )(gate .+?): ")


class Table:
    """Rows by strategy and symbol, oldest first. What concerns a whole account has the symbol ""."""

    def __init__(self, piles: Spool[Key], *kind: str) -> None:
        self._piles, self._kind = piles, kind
        self.owners = {(key[0], key[1]) for key in piles.keys if key[2:] == kind}

    def of(self, strategy: str, symbol: str = "") -> Rows:
        return self._piles.read((strategy, symbol, *self._kind))

    def pieces(self, strategy: str, symbol: str) -> Iterator[Rows]:
        return self._piles.pieces((strategy, symbol, *self._kind))

    def count(self, strategy: str, symbol: str) -> int:
        return self._piles.count((strategy, symbol, *self._kind))


class Records:
    """A long table is read when it is first asked for."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        ledger = read_rows(db, LEDGER)
        self.funding, self.liquidations, self.resets = (
            Table(ledger, kind) for kind in ("funding", "liquidation", "reset")
        )
        self.liquidated_values = {
            (name, at): value
            for name, at, value in (db.execute(_LIQUIDATED) if self.liquidations.owners else ())
        }
        self.settlements = Table(read_rows(db, SETTLEMENTS))
        self.stops = Stops(db)
        self.blockers: dict[str, int] = defaultdict(count().__next__)  # numbered as they are read

    def _read(self, query: Query) -> Table:
        blockers = self.blockers
        number = lru_cache(lambda why: blockers[" and ".join(_GATE_NAMES.findall(why)) or why])
        self._db.create_function("blocker", 1, number)
        return Table(read_rows(self._db, query))

    @cached_property
    def signals(self) -> Table:
        return self._read(SIGNALS)

    @cached_property
    def fills(self) -> Table:
        return self._read(FILLS)

    @cached_property
    def _orders(self) -> Table:
        return self._read(ORDERS)

    @cached_property
    def refusals(self) -> Table:
        return self._read(REFUSALS)

    @cached_property
    def equity(self) -> Table:
        return self._read(EQUITY)

    @cached_property
    def portfolios(self) -> dict[str, set[str]]:
        """The symbols that each portfolio could choose from."""
        found: dict[str, set[str]] = {}
        query = (
            "SELECT strategy, settings FROM epochs WHERE json_extract(settings, '$.strategy.is_portfolio')"
        )
        for name, settings in self._db.execute(query).fetchall():
            found.setdefault(name, set()).update(
                json.loads(settings)["strategy"].get("symbols") or self.mids.keys
            )
        return found

    @cached_property
    def traders(self) -> set[Owner]:
        """Each strategy and symbol in which something happened, or which a portfolio passed over."""
        offered = ((name, symbol) for name, symbols in self.portfolios.items() for symbol in symbols)
        every = {*self.signals.owners, *self.fills.owners, *self.refusals.owners, *offered}
        return {(name, symbol) for name, symbol in every if symbol}

    def symbols(self) -> list[str]:
        return sorted({*self.mids.keys, *(symbol for _, symbol in self.traders)})

    def executions(self, strategy: str, symbol: str) -> tuple[Rows, Rows]:
        """The fills, each with what its order knew; and the orders that rested, each with what it got."""
        fills = np.empty(self.fills.count(strategy, symbol), [*FILLS.fields, *_FROM_ORDERS.items()])
        orders, at = self._orders.of(strategy, symbol), 0
        for piece in self.fills.pieces(strategy, symbol):
            fills[at : at + len(piece)][[name for name, _ in FILLS.fields]] = piece
            at += len(piece)
        resting = np.zeros(len(orders), RESTING)
        by_number = np.argsort(orders["number"], kind="stable")
        rows = np.searchsorted(orders["number"][by_number], fills["order"])
        _join(fills, orders, np.append(by_number, -1)[rows], resting)
        return fills, resting.compress(resting["value"] > 0)

    @cached_property
    def mids(self) -> Spool[str]:
        return read_mids(self._db)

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


@kernel
def _join(fills: Rows, orders: Rows, order_rows: Times, resting: Rows) -> None:
    """`order_rows` has where each fill's order is, if it has one. `resting` gets a row for each order."""
    for row in range(len(orders)):
        if orders[row]["resting_value"]:
            rested = resting[row]
            rested["time"], rested["value"] = orders[row]["time"], orders[row]["resting_value"]
            rested["wait_ns"] = -1
    for row in range(len(fills)):
        fill, own = fills[row], order_rows[row]
        fill["sent"], fill["decision_mid"], fill["quote"] = fill["time"], 0, False
        if own >= 0 and orders[own]["number"] == fill["order"]:
            order, rested = orders[own], resting[own]
            fill["sent"], fill["decision_mid"], fill["quote"] = (
                order["time"],
                order["decision_mid"],
                order["quote"],
            )
            if fill["maker"]:
                rested["filled_value"] += abs(fill["qty"]) * order["limit"]
                if rested["wait_ns"] < 0:
                    rested["wait_ns"] = fill["time"] - order["time"]
        # A split's fills meet no book, and its two prices are in different shares.
        if fill["split"]:
            fill["decision_mid"] = 0
        if fill["split"] or not (fill["bid"] > 0 and fill["ask"] > 0):
            fill["bid"] = fill["ask"] = fill["price"]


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
