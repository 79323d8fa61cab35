"""The time and memory of a report on a month of two symbols, with a million signals.

    python benchmarks/report_scale.py [STATE_DIR]

The engine makes the journal, from a random walk. That takes some minutes, so name a folder to keep it in.
"""

import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from msgspec import structs

from tickpaper.config.load import TRIAL_INSTRUMENT, build_config
from tickpaper.engine.summary import summarise_accounts
from tickpaper.events import book_update
from tickpaper.replay.run import Recipe, Run
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.units import DAY, MILLISECOND

SYMBOLS = ("BTCUSDT", "ETHUSDT")
START_NS = 1_767_225_600 * 10**9
STEP_NS = 667 * MILLISECOND  # as often as the mid changes on a busy real tape
MOST_SECONDS, MOST_BYTES = 30, 10**9
STRATEGIES = {
    "busy": {"kind": "random", "every_s": 3.3, "balance": 10_000_000},
    "slow": {"kind": "random", "every_s": 600, "balance": 100_000},
    "hold": {"kind": "hold"},
}


def books():
    random, prices = Random(0), dict.fromkeys(SYMBOLS, 60_000.0)
    for update, time_ns in enumerate(range(START_NS, START_NS + 30 * DAY, STEP_NS), 2):
        for symbol in SYMBOLS:
            prices[symbol] *= math.exp(random.gauss(0, 0.6e-4))
            ticks = round(prices[symbol] * 10)
            bids, asks = [(ticks / 10, 50.0)], [((ticks + 1) / 10, 50.0)]
            yield book_update(time_ns, symbol, bids, asks, True, 1, update, time_ns // MILLISECOND, update)


def make_run(folder):
    folder.path.mkdir(parents=True, exist_ok=True)
    settings = build_config({"strategies": STRATEGIES}, folder.path / "config.toml").settings
    instruments = [structs.replace(TRIAL_INSTRUMENT, symbol=symbol) for symbol in SYMBOLS]
    run = Run(Recipe([], settings, instruments, {}), folder)
    with Journal(folder.journal, writable=True) as journal, journal.transaction():
        for rows in run.batches(books()):
            journal.append(rows)
        journal.set_accounts(summarise_accounts(run.engine))
        journal.set_facts(source="replay", time_ns=run.engine.clock.now_ns)


def main(scratch):
    folder = StateFolder(Path(sys.argv[1]) if sys.argv[1:] else scratch / "state")
    if not folder.journal.exists():
        make_run(folder)
    with Journal(folder.journal) as journal:
        print(", ".join(f"{count:,} {table}" for table, count in journal.row_counts().items() if count))
    command = [sys.executable, "-m", "tickpaper", "report", folder.path, "--json", "-o", scratch / "r.html"]
    began = time.monotonic()
    with (scratch / "r.json").open("w") as out:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=out).pid, 0)
    elapsed, cpu = time.monotonic() - began, usage.ru_utime + usage.ru_stime
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"HTML and JSON: {cpu:.1f} s of CPU, {elapsed:.1f} s elapsed, {peak_bytes / 1e6:.0f} MB at the peak"
    )
    print(
        {
            name: own["verdict"]
            for name, own in json.loads((scratch / "r.json").read_text())["strategies"].items()
        }
    )
    sys.exit(1 if status or cpu > MOST_SECONDS or peak_bytes > MOST_BYTES else 0)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
