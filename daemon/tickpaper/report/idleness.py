"""Why a strategy never traded."""

import sqlite3

from tickpaper.report.wording import plural
from tickpaper.rows import QUOTES, WARMING_UP

_SIGNALS = """
    SELECT count(*), total(reason = :warming_up), total(exposure != 0 OR reason = :quotes),
        max(iif(exposure != 0, held_back_by, ''))
    FROM signals WHERE strategy = :strategy
"""
_REFUSAL = """
    SELECT cause, detail FROM refusals WHERE strategy = ? GROUP BY cause ORDER BY count(*) DESC LIMIT 1
"""
_LAST_UPDATE = "SELECT status, reason FROM order_updates WHERE strategy = ? ORDER BY rowid DESC LIMIT 1"
MOST_REASONS = 3


def why_idle(db: sqlite3.Connection, strategy: str) -> list[str]:
    """What the replay noted, or else how far the strategy got on the way from a signal to a fill."""
    query = "SELECT detail FROM notices WHERE event = 'idle' AND strategy = ? ORDER BY rowid"
    noted = [detail for (detail,) in db.execute(query, [strategy])]
    if len(noted) > MOST_REASONS:
        return [*noted[:MOST_REASONS], f"there are {plural(len(noted), 'such reason')} in all"]
    return noted or [_how_far_it_got(db, strategy)]


def _how_far_it_got(db: sqlite3.Connection, strategy: str) -> str:
    [(orders,)] = db.execute("SELECT count(*) FROM orders WHERE strategy = ?", [strategy])
    if orders:
        status, reason = db.execute(_LAST_UPDATE, [strategy]).fetchone() or ("pending", "")
        last = f"{status} ({reason})" if reason else status
        return f"it placed {plural(orders, 'order')}, and none filled; the last was {last}"
    if refusal := db.execute(_REFUSAL, [strategy]).fetchone():
        return "it was refused, most often for {}: {}".format(*refusal)
    names = {"warming_up": WARMING_UP, "quotes": QUOTES, "strategy": strategy}
    [(signals, warming_up, wishes, held_back_by)] = db.execute(_SIGNALS, names)
    if held_back_by:
        return f"its signals were held back by {held_back_by}"
    if wishes:
        return f"it gave {plural(wishes, 'signal')} for a position, but no order came of that"
    if warming_up == signals > 0:
        return "it is still warming up, and lacks the bars that it needs"
    return "it only ever asked to be flat" if signals else "it gave no signal"
