"""The last signals, fills and notices of each strategy in each symbol, however long ago."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable
from heapq import nlargest
from itertools import chain
from typing import Any

import msgspec

from tickpaper.service.page.follow import rowid_at

SHOWN_ROWS = 50
KEPT_REASONS = 5000
COLUMNS = {
    "signals": "exposure, confidence, substr(reason, 1, 200) AS reason, held_back_by",
    "fills": "order_id, side, qty, price, fee, liquidity, purpose",
    "notices": "level, event, substr(detail, 1, 1000) AS detail",
}

Shown = dict[str, Any]


class Latest:
    """Owns the last rowids of one table, by strategy and symbol."""

    def __init__(self, table: str) -> None:
        self._table = table
        self._rowids: dict[str, dict[str, list[int]]] = defaultdict(dict)

    def read(self, db: sqlite3.Connection, after: int, until: int) -> None:
        query = f"""
            SELECT strategy, symbol, json_group_array(rowid) FROM {self._table}
            WHERE rowid > ? AND rowid <= ? GROUP BY 1, 2
        """
        for strategy, symbol, listed in db.execute(query, (after, until)):
            own = self._rowids[strategy]
            own[symbol] = sorted(own.get(symbol, []) + msgspec.json.decode(listed))[-SHOWN_ROWS:]

    def rows(
        self,
        db: sqlite3.Connection,
        is_strategy: Callable[[str], bool],
        is_symbol: Callable[[str], bool],
        most: int = SHOWN_ROWS,
    ) -> list[Shown]:
        """Newest first."""
        lists = [
            rowids
            for strategy, own in self._rowids.items()
            if is_strategy(strategy)
            for symbol, rowids in own.items()
            if is_symbol(symbol)
        ]
        newest = nlargest(most, chain(*nlargest(most, lists, key=lambda rowids: rowids[-1])))
        query = f"""
            SELECT time_ns, strategy, symbol, {COLUMNS[self._table]} FROM {self._table}
            WHERE rowid IN (SELECT value FROM json_each(?)) ORDER BY rowid DESC
        """
        cursor = db.execute(query, [msgspec.json.encode(newest).decode()])
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor]


class Reasons:
    """Finds the signal that stood when a fill's order was sent. It may lie far back, so each is kept."""

    def __init__(self) -> None:
        self._by_order: dict[str, Shown] = {}

    def explain(self, db: sqlite3.Connection, fills: list[Shown]) -> list[Shown]:
        if len(self._by_order) > KEPT_REASONS:
            self._by_order.clear()
        for fill in fills:
            if fill["purpose"] == "signal" and fill["order_id"] not in self._by_order:
                self._by_order[fill["order_id"]] = _signal_behind(db, fill)
        return [fill | self._by_order.get(fill["order_id"], {}) for fill in fills]


def _signal_behind(db: sqlite3.Connection, fill: Shown) -> Shown:
    query = "SELECT time_ns FROM orders WHERE rowid <= ? AND order_id = ? ORDER BY rowid DESC LIMIT 1"
    order = db.execute(query, (rowid_at(db, "orders", fill["time_ns"]), fill["order_id"])).fetchone()
    query = """
        SELECT substr(reason, 1, 200), exposure FROM signals
        WHERE rowid <= ? AND strategy = ? AND symbol = ? ORDER BY rowid DESC LIMIT 1
    """
    own = fill["strategy"], fill["symbol"]
    signal = order and db.execute(query, (rowid_at(db, "signals", order[0]), *own)).fetchone()
    return {"reason": signal[0], "exposure": signal[1]} if signal else {}
