"""The CPU time and peak memory of a report on many symbols for many days.

    python benchmarks/report_scale.py [candles | ticks | busy] [--symbols 50] [--days 90] [--keep STATE_DIR]

| Run | Prices of each symbol | Strategies, beside one that holds |
| candles | 1-minute candles | A signal every bar, and a trade every two hours |
| ticks | A live run's 1.5 changes a second | A trade every ten minutes, and a model's health each minute |
| busy | The same | That one, and another that trades every five seconds |

The journal is written directly, since the engine would take days. It has the tables that a report reads, in
the engine's order. At full size `ticks` takes 15 GB of disk and `busy` 48, and the report nearly as much
again in temporary files.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec
import numpy as np

from tickpaper.engine.runner import fresh_state
from tickpaper.grid import MID
from tickpaper.settings import StrategySettings, Terms
from tickpaper.storage.journal import Journal
from tickpaper.units import DAY, HOUR, MILLISECOND, MINUTE, NEVER, SECOND

START_NS = 1_767_225_600 * 10**9
BALANCE, QTY, FEE_RATE, HALF_SPREAD, LATENCY_NS = 10**8, 10, 0.00055, 0.005, 250 * MILLISECOND
STRETCH_NS = 2 * HOUR  # written at a time
HEALTH = json.dumps(
    {"confidence": 2 / 7, "updates": 1e5, "log_loss": 22 / 21, "prior_log_loss": 12 / 11, "edge_bps": 1 / 15},
    separators=(",", ":"),
)


class Shape(NamedTuple):
    offsets_ns: np.ndarray  # of the mids in each of their rows
    row_ns: int
    strategies: dict[str, tuple[int, int]]  # the time between signals, and between trades


CLOSES = np.arange(1, 16)[:, None] * MINUTE
TICKS = np.arange(1, 9) * 625 * MILLISECOND
SLOW = {"hold": (NEVER, NEVER), "slow": (10 * MINUTE, 10 * MINUTE)}
SHAPES = {
    "candles": Shape(
        (CLOSES + np.array([1 - MINUTE, -2, -1, 0])).ravel(),
        15 * MINUTE,
        {"hold": (NEVER, NEVER), "bars": (MINUTE, 2 * HOUR)},
    ),
    "ticks": Shape(TICKS, 5 * SECOND, SLOW),
    "busy": Shape(TICKS, 5 * SECOND, SLOW | {"busy": (5 * SECOND, 5 * SECOND)}),
}


def insert(journal, table, *columns):
    """Arrays are moments by symbols, or broadcast to that. Anything else is the same in every row."""
    shape = np.broadcast_shapes(*(column.shape for column in columns if isinstance(column, np.ndarray)))
    cells = (
        np.broadcast_to(column, shape).ravel().tolist() if isinstance(column, np.ndarray) else repeat(column)
        for column in columns
    )
    slots = ", ".join("?" * len(columns))
    journal.db.executemany(f"INSERT INTO {table} VALUES ({slots})", zip(*cells, strict=False))


def insert_mids(journal, ends_ns, points):
    """SQLite cuts the points into rows, several times as fast as they could be bound one by one."""
    first_ns, row_ns, symbols = int(ends_ns[0]), int(ends_ns[1] - ends_ns[0]), points.shape[1]
    size = points[0, 0].nbytes
    journal.db.execute(
        f"""INSERT INTO mids SELECT {first_ns} + n / {symbols} * {row_ns}, symbol,
            substr(?, 1 + n * {size}, {size}) FROM slots""",
        [points.tobytes()],
    )


class Flipper:
    """An account that is long and short in turn, in every symbol at once."""

    def __init__(self, name, every_ns, symbols):
        self.name, (self.signal_ns, self.trade_ns), self.symbols = name, every_ns, symbols
        self.orders, self.balance, self.position = 0, float(BALANCE), 0
        self.entry = np.zeros(len(symbols))

    def write(self, journal, start_ns, mid_at, samples_ns):
        since_ns = np.arange(0, STRETCH_NS, min(self.signal_ns, STRETCH_NS)) + start_ns - START_NS
        since_ns = since_ns[since_ns % self.signal_ns == 0]
        times, side = since_ns + START_NS + SECOND, 1 - since_ns // self.trade_ns % 2 * 2
        position, entry, balance = self.position, self.entry, self.balance
        wish = (side[:, None] * 1.0, 1.0, "a toss", None, None, None, None, mid_at(times), 1.0)
        insert(journal, "signals", times[:, None], self.name, self.symbols, *wish, side[:, None] * QTY, "", 1)
        if (trades := since_ns % self.trade_ns == 0).any():
            filled_ns, *after = self._trade(journal, times[trades], side[trades] * QTY, mid_at)
            latest = np.searchsorted(filled_ns, samples_ns, "right") - 1
            position, entry, balance = (column[latest] for column in after)
        mids = mid_at(samples_ns)
        unrealised, value = position * (mids - entry).sum(axis=1), position * mids.sum(axis=1)
        self.equity = float((balance + unrealised)[-1])
        equity = (balance + unrealised).round(6)
        insert(journal, "equity", samples_ns, self.name, balance, unrealised, equity, abs(value), value, 1)

    def _trade(self, journal, sent_ns, position, mid_at):
        before = np.append(self.position, position[:-1])[:, None]
        change, mids = position[:, None] - before, mid_at(sent_ns + LATENCY_NS)
        price = (mids + np.sign(change) * HALF_SPREAD).round(3)
        realised = (before * (price - np.vstack([self.entry, price[:-1]]))).round(3)
        fee, side = (abs(change) * price * FEE_RATE).round(8), np.where(change > 0, "buy", "sell")
        numbers = self.orders + 1 + np.arange(price.size).reshape(price.shape)
        ids, filled_ns = np.char.add(f"{self.name}-", numbers.astype(str)), sent_ns[:, None] + LATENCY_NS
        who, balance = (self.name, self.symbols), self.balance + (realised - fee).sum(axis=1).cumsum()
        terms = (side, "market", abs(change), None, None, "IOC", 0, "signal", mid_at(sent_ns), 1)
        insert(journal, "orders", sent_ns[:, None], self.name, ids, self.symbols, *terms)
        fill = (side, price, abs(change), fee, "taker", realised, position[:, None], "signal")
        insert(journal, "fills", filled_ns, *who, ids, *fill, mids - HALF_SPREAD, mids + HALF_SPREAD, 1)
        for kind, amount in (("pnl", realised), ("fee", -fee)):
            insert(journal, "ledger", filled_ns, *who, kind, amount, balance[:, None].round(6), ids, 1)
        self.orders, self.balance = self.orders + price.size, balance[-1]
        self.position, self.entry = position[-1], price[-1]
        return filled_ns[:, 0], position, price, balance

    def close(self, journal):
        terms = Terms(StrategySettings("random", balance=BALANCE), {}, 50, 10)
        state, settings = (
            msgspec.json.encode(one).decode() for one in (fresh_state(terms, 0).account, terms)
        )
        insert(journal, "epochs", np.array([START_NS]), self.name, 1, "started", BALANCE, settings)
        money = (BALANCE, self.balance, self.equity, self.equity - BALANCE, 0, 0, 0, 0)
        insert(
            journal, "accounts", np.array([self.name]), "random", "trading", *money, 0, "mid", "", 1, state
        )


def make_journal(path, kind, symbol_count, days):
    shape, random = SHAPES[kind], np.random.default_rng(0)
    symbols, last = np.array([f"COIN{n}USDT" for n in range(symbol_count)]), np.full(symbol_count, 100.0)
    accounts = [Flipper(name, every_ns, symbols) for name, every_ns in shape.strategies.items()]
    with Journal(path, writable=True) as journal:
        journal.db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
        journal.db.execute("CREATE TEMP TABLE slots (n, symbol)")
        slots = np.arange(STRETCH_NS // shape.row_ns * symbol_count)
        insert(journal, "slots", slots.reshape(-1, symbol_count), symbols)
        for start_ns in range(START_NS, START_NS + days * DAY, STRETCH_NS):
            rows_ns = start_ns + np.arange(0, STRETCH_NS, shape.row_ns)
            times = (rows_ns[:, None] + shape.offsets_ns).ravel()
            moves = random.standard_normal((len(times), symbol_count), np.float32)
            mids = last * np.exp(moves.cumsum(axis=0) * (0.03 * (STRETCH_NS / DAY / len(times)) ** 0.5))
            mids, last = mids.round(3), mids[-1]
            points = np.empty((len(rows_ns), symbol_count, len(shape.offsets_ns)), MID)
            points["time"] = times.reshape(len(rows_ns), 1, -1)
            points["mid"] = mids.reshape(len(rows_ns), -1, symbol_count).transpose(0, 2, 1)
            insert_mids(journal, rows_ns + shape.row_ns, points)
            if kind != "candles":
                minutes_ns = start_ns + np.arange(0, STRETCH_NS, MINUTE)
                insert(journal, "health", minutes_ns[:, None], "slow", symbols, HEALTH, 1)

            def mid_at(when, times=times, mids=mids):
                return mids[np.searchsorted(times, when, "right") - 1]

            for account in accounts:
                account.write(journal, start_ns, mid_at, rows_ns + shape.row_ns)
        for account in accounts:
            account.close(journal)
        on_candles = {"candle_interval": "1m", "approximate_fills": 1} if kind == "candles" else {}
        journal.set_facts(
            source="replay" if on_candles else "live", time_ns=START_NS + days * DAY, **on_candles
        )
        journal.db.execute("COMMIT")


def main(scratch):
    parser = argparse.ArgumentParser()
    parser.add_argument("kind", nargs="?", choices=SHAPES, default="candles")
    parser.add_argument("--symbols", type=int, default=50)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--keep", type=Path, default=scratch / "state")
    options = parser.parse_args()
    if not (path := options.keep / "journal.sqlite").exists():
        options.keep.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(1) as apart:  # the report would inherit this process's peak of memory
            apart.submit(make_journal, path, options.kind, options.symbols, options.days).result()
    with Journal(path) as journal:
        counts = ", ".join(f"{count:,} {table}" for table, count in journal.row_counts().items() if count)
    print(f"{path.stat().st_size / 1e9:.1f} GB: {counts}", flush=True)

    command = [sys.executable, "-m", "tickpaper", "report", options.keep, "--json", "-o", scratch / "r.html"]
    began = time.monotonic()
    with (scratch / "r.json").open("w") as out:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=out).pid, 0)
    if status:
        sys.exit("the report failed")
    elapsed, cpu = time.monotonic() - began, usage.ru_utime + usage.ru_stime
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"HTML and JSON: {cpu:.1f} s of CPU, {elapsed:.1f} s elapsed, {peak_bytes / 1e6:.0f} MB at the peak"
    )
    print(f"The page is {(scratch / 'r.html').stat().st_size / 1e6:.2f} MB.")
    for name, found in json.loads((scratch / "r.json").read_text())["strategies"].items():
        # The report's sums from fills and prices must come to the account's own figure.
        print(f"{name}: {found['verdict']}, with {found['breakdown']['mark_to_mid']:.2f} USDT unexplained")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
