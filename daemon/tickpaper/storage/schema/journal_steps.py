"""The journal's tables, as the steps that make them. A released step is never edited."""

from typing import NamedTuple


class Step(NamedTuple):
    """`upgrade` changes the file. `disguise` gives a reader the same, in temporary tables and views."""

    upgrade: str
    disguise: str


def new_tables(**columns: str) -> Step:
    def script(kind: str) -> str:
        return "".join(f"CREATE {kind} {table} ({listed});" for table, listed in columns.items())

    return Step(script("TABLE"), script("TEMP TABLE"))


STEPS = [
    new_tables(
        signals="""time_ns INTEGER, strategy TEXT, symbol TEXT, exposure REAL, confidence REAL, reason TEXT,
            stop_price REAL, take_profit_price REAL, trailing_distance REAL, expires_after_s REAL, mid REAL,
            gate_scale REAL, target_qty TEXT, held_back_by TEXT, epoch INTEGER""",
        orders="""time_ns INTEGER, strategy TEXT, order_id TEXT, symbol TEXT, side TEXT, type TEXT, qty TEXT,
            price TEXT, trigger_price TEXT, time_in_force TEXT, reduce_only INTEGER, purpose TEXT, mid REAL,
            epoch INTEGER""",
        order_updates="""time_ns INTEGER, strategy TEXT, order_id TEXT, status TEXT, qty TEXT, price TEXT,
            trigger_price TEXT, filled_qty TEXT, reason TEXT""",
        fills="""time_ns INTEGER, strategy TEXT, symbol TEXT, order_id TEXT, side TEXT, price TEXT, qty TEXT,
            fee TEXT, liquidity TEXT, realised_pnl TEXT, position TEXT, purpose TEXT, bid REAL, ask REAL,
            epoch INTEGER""",
        ledger="""time_ns INTEGER, strategy TEXT, symbol TEXT, kind TEXT, amount TEXT, balance TEXT,
            reference TEXT, epoch INTEGER""",
        equity="""time_ns INTEGER, strategy TEXT, balance TEXT, unrealised_pnl TEXT, equity TEXT,
            gross_exposure TEXT, net_exposure TEXT, epoch INTEGER""",
        refusals="time_ns INTEGER, strategy TEXT, symbol TEXT, cause TEXT, detail TEXT, epoch INTEGER",
        epochs="time_ns INTEGER, strategy TEXT, epoch INTEGER, cause TEXT, equity TEXT, settings TEXT",
        mids="time_ns INTEGER, symbol TEXT, points BLOB",
        health="time_ns INTEGER, strategy TEXT, symbol TEXT, figures TEXT, epoch INTEGER",
        notices="time_ns INTEGER, level TEXT, event TEXT, strategy TEXT, symbol TEXT, detail TEXT",
        accounts="""strategy TEXT, kind TEXT, standing TEXT, starting_balance TEXT, balance TEXT, equity TEXT,
            net_pnl TEXT, realised_pnl TEXT, unrealised_pnl TEXT, fees TEXT, funding TEXT, fills INTEGER,
            valued_at TEXT, bar_interval TEXT, epoch INTEGER, state TEXT, PRIMARY KEY (strategy)""",
        segments="first_record INTEGER PRIMARY KEY, records INTEGER, checksum INTEGER",
        facts="name TEXT PRIMARY KEY, value",
    ),
    new_tables(
        doubts="""time_ns INTEGER, strategy TEXT, symbol TEXT, kind TEXT, worse_usdt REAL, better_usdt REAL,
            detail TEXT, epoch INTEGER""",
        models="""time_ns INTEGER, strategy TEXT, sha256 TEXT, trained_from_ns INTEGER,
            trained_until_ns INTEGER""",
        settlements="time_ns INTEGER, symbol TEXT, rate REAL, mark REAL",
    ),
]
