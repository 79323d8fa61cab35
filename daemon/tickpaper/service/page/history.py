"""What the page shows of the journal. Every query goes by rowid, so none slows as the journal ages."""

from bisect import bisect_left
from collections import defaultdict
from typing import Any

import msgspec

from tickpaper.storage.journal import Journal

SHOWN_ROWS = 50
LOOK_BACK_ROWS = 20_000
CURVE_POINTS = 300
MAX_CURVE_ROWS = 15_000

_MATCHING = (
    "rowid > (SELECT max(rowid) FROM {table}) - :look_back"
    " AND :strategy IN ('', strategy) AND instr(symbol, :symbol) ORDER BY rowid DESC LIMIT :shown"
)
_SIGNALS = f"""
    SELECT time_ns, strategy, symbol, exposure, confidence, substr(reason, 1, 200) AS reason, held_back_by
    FROM signals WHERE {_MATCHING.format(table="signals")}
"""
# A fill's reason is that of the signal which stood when its order was sent.
_FILLS = f"""
    WITH shown AS MATERIALIZED (
        SELECT *, (
            SELECT time_ns FROM orders WHERE rowid > (SELECT max(rowid) FROM orders) - :look_back
            AND order_id = fills.order_id ORDER BY rowid DESC LIMIT 1
        ) AS sent_ns FROM fills WHERE {_MATCHING.format(table="fills")}
    )
    SELECT time_ns, strategy, symbol, side, qty, price, fee, liquidity, purpose, iif(purpose = 'signal', (
        SELECT substr(reason, 1, 200) FROM signals WHERE rowid > (SELECT max(rowid) FROM signals) - :look_back
        AND time_ns <= sent_ns AND strategy = shown.strategy AND symbol = shown.symbol
        ORDER BY rowid DESC LIMIT 1
    ), NULL) AS reason FROM shown
"""
_NOTICES = f"SELECT * FROM notices WHERE {_MATCHING.format(table='notices')}"

Point = tuple[int, float, int]  # time, equity, epoch


def recent_rows(journal: Journal, strategy: str, symbol: str) -> dict[str, list[dict[str, Any]]]:
    """Newest first. An empty strategy stands for all, and `symbol` is any part of a name."""
    values = {"strategy": strategy, "symbol": symbol, "look_back": LOOK_BACK_ROWS, "shown": SHOWN_ROWS}
    found = {}
    for name, query in {"signals": _SIGNALS, "fills": _FILLS, "notices": _NOTICES}.items():
        cursor = journal.db.execute(query, values)
        columns = [column[0] for column in cursor.description]
        found[name] = [dict(zip(columns, row, strict=True)) for row in cursor]
    return found


def equity_curves(journal: Journal, accounts: int, since_ns: int) -> dict[str, list[Point]]:
    """Evenly spaced runs of rows, each long enough to hold one sample of every account."""

    def time_of(rowid: int) -> int:
        return int(journal.db.execute("SELECT time_ns FROM equity WHERE rowid = ?", (rowid,)).fetchone()[0])

    rowids = range(1, journal.row_counts()["equity"] + 1)
    rowids = rowids[bisect_left(rowids, since_ns, key=time_of) :]
    run = max(accounts, 1)
    stride = max(run, -(-len(rowids) // min(CURVE_POINTS, MAX_CURVE_ROWS // run + 1)))
    chosen = [rowid for start in range(0, len(rowids), stride) for rowid in rowids[start : start + run]]
    query = """
        SELECT strategy, time_ns, equity, epoch FROM equity
        WHERE rowid IN (SELECT value FROM json_each(?)) ORDER BY rowid
    """
    curves = defaultdict(list)
    for strategy, time_ns, equity, epoch in journal.db.execute(
        query, (msgspec.json.encode(chosen).decode(),)
    ):
        curves[strategy].append((time_ns, float(equity), epoch))
    return curves
