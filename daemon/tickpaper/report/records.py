"""The journal's long tables as arrays, one for each strategy in each symbol."""

import json
import re
import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpaper.report.stops import Stops
from tickpaper.rows import WARMING_UP
from tickpaper.units import NEVER

Rows = NDArray[Any]
Floats = NDArray[np.float64]
Times = NDArray[np.int64]

MID = np.dtype([("time", "<i8"), ("mid", "<f8")])


@dataclass(frozen=True)
class Query:
    """`columns` gives each field's type and the SQL that fills it."""

    source: str
    columns: dict[str, tuple[str, str]]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(
            [("owner", "i4"), ("time", "i8"), *((name, kind) for name, (kind, _) in self.columns.items())]
        )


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
# A stop is decided when it triggers, not when it is placed, so it has no decision mid.
FILLS = Query(
    "fills t LEFT JOIN orders o USING (order_id) ORDER BY t.rowid",
    {
        "qty": ("f8", "iif(t.side = 'buy', 1.0, -1.0) * t.qty"),
        "price": ("f8", "t.price + 0.0"),
        "fee": ("f8", "fee + 0.0"),
        "realised": ("f8", "realised_pnl + 0.0"),
        "position": ("f8", "position + 0.0"),
        # A split's fills meet no book, and its two prices are in different shares.
        "bid": ("f8", "iif(bid > 0 AND ask > 0 AND t.purpose != 'split', bid, t.price + 0.0)"),
        "ask": ("f8", "iif(bid > 0 AND ask > 0 AND t.purpose != 'split', ask, t.price + 0.0)"),
        "decision_mid": (
            "f8",
            "iif(o.trigger_price IS NULL AND t.purpose != 'split', coalesce(o.mid, 0), 0)",
        ),
        "sent": ("i8", "coalesce(o.time_ns, t.time_ns)"),
        "liquidated": ("?", "t.purpose = 'liquidation'"),
        "maker": ("?", "liquidity = 'maker'"),
        "quote": ("?", "o.purpose IS 'quote'"),
    },
)
RESTING = Query(
    """orders t LEFT JOIN (
        SELECT order_id, sum(qty) AS filled, min(time_ns) AS first_ns
        FROM fills WHERE liquidity = 'maker' GROUP BY order_id
    ) USING (order_id) WHERE t.price IS NOT NULL AND t.trigger_price IS NULL ORDER BY t.rowid""",
    {
        "value": ("f8", "1.0 * qty * price"),
        "filled_value": ("f8", "coalesce(filled, 0.0) * price"),
        "wait_ns": ("i8", "coalesce(first_ns - time_ns, -1)"),
    },
)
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

_GATE_NAMES = re.compile(r"(?:^|; )(gate .+?): ")


class Table:
    """Rows by strategy and symbol, oldest first. What concerns a whole account has the symbol ""."""

    def __init__(self, db: sqlite3.Connection, query: Query) -> None:
        owners: dict[tuple[str, str], int] = defaultdict(count().__next__)
        db.create_function("owner", 2, lambda *owner: owners[owner])
        columns = ", ".join(sql for _, sql in query.columns.values())
        cursor = db.execute(f"SELECT owner(t.strategy, t.symbol), t.time_ns, {columns} FROM {query.source}")
        rows = np.fromiter(cursor, query.dtype)
        rows = rows[np.argsort(rows["owner"], kind="stable")]
        edges = np.searchsorted(rows["owner"], np.arange(len(owners) + 1))
        self.groups = {owner: rows[edges[code] : edges[code + 1]] for owner, code in owners.items()}
        self.empty: Rows = np.zeros(0, query.dtype)

    def of(self, strategy: str, symbol: str = "") -> Rows:
        return self.groups.get((strategy, symbol), self.empty)


class Records:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        blockers: dict[str, int] = defaultdict(count().__next__)
        db.create_function("blocker", 1, lambda why: blockers[" and ".join(_GATE_NAMES.findall(why)) or why])
        self.signals = Table(db, SIGNALS)
        self.fills = Table(db, FILLS)
        self.resting = Table(db, RESTING)
        self.funding = Table(db, FUNDING)
        self.settlements = Table(db, SETTLEMENTS)
        self.liquidations = Table(db, LIQUIDATIONS)
        self.liquidated_values = {(name, at): value for name, at, value in db.execute(_LIQUIDATED)}
        self.resets = Table(db, RESETS)
        self.equity = Table(db, EQUITY)
        self.refusals = Table(db, REFUSALS)
        self.blockers = list(blockers)
        self.stops = Stops(db)
        self.portfolios = _portfolios(db)
        self._portfolios_began_ns = {
            name: min((self._first_act_ns(name, symbol) for symbol in symbols), default=NEVER)
            for name, symbols in self.portfolios.items()
        }

    def traders(self) -> set[tuple[str, str]]:
        """Each strategy and symbol in which something happened, or which a portfolio passed over."""
        offered = ((name, symbol) for name, symbols in self.portfolios.items() for symbol in symbols)
        every = {*self.signals.groups, *self.fills.groups, *self.refusals.groups, *offered}
        return {(name, symbol) for name, symbol in every if symbol}

    def began_ns(self, strategy: str, symbol: str) -> int:
        """When it was first able to trade there. A portfolio decides on all its symbols at once."""
        return self._portfolios_began_ns.get(strategy) or self._first_act_ns(strategy, symbol)

    def _first_act_ns(self, strategy: str, symbol: str) -> int:
        signals, fills = self.signals.of(strategy, symbol), self.fills.of(strategy, symbol)
        return int(min([*signals["time"][signals["ready"]][:1], *fills["time"][:1]], default=NEVER))

    def symbols(self) -> list[str]:
        priced = {symbol for (symbol,) in self._db.execute("SELECT DISTINCT symbol FROM mids")}
        return sorted(priced | {symbol for _, symbol in self.traders()})

    def mids(self, symbol: str) -> Rows:
        cursor = self._db.execute("SELECT points FROM mids WHERE symbol = ? ORDER BY rowid", [symbol])
        return np.frombuffer(b"".join(points for (points,) in cursor), MID)


def _portfolios(db: sqlite3.Connection) -> dict[str, set[str]]:
    """The symbols that each portfolio could choose from."""
    found: dict[str, set[str]] = {}
    query = "SELECT strategy, settings FROM epochs WHERE json_extract(settings, '$.strategy.is_portfolio')"
    if epochs := db.execute(query).fetchall():
        every = [symbol for (symbol,) in db.execute("SELECT DISTINCT symbol FROM mids")]
        for name, settings in epochs:
            found.setdefault(name, set()).update(json.loads(settings)["strategy"].get("symbols") or every)
    return found


def during(times: Times, start_ns: int, end_ns: int) -> slice:
    """After the start, up to and including the end."""
    return slice(*np.searchsorted(times, [start_ns, end_ns], "right"))


def level_at(times: Times, levels: Floats, when: Times) -> Floats:
    """The latest level at each moment, and zero before the first."""
    return np.concatenate([[0.0], levels])[np.searchsorted(times, when, "right")]


def total_at(rows: Rows, when: Times) -> Floats:
    """The sum of a ledger's amounts up to each moment."""
    return level_at(rows["time"], np.cumsum(rows["amount"]), when)
