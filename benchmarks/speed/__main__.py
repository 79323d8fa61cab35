"""tickpaper beside its peers, in one run. `make benchmarks` starts it; docs/benchmarks.md has the method."""

import argparse
import atexit
import os
import tempfile
from pathlib import Path

import commands
import goals
import live
import long_runs
import offline

PARTS = {
    "candles": offline.candles_beside_peers,
    "replay": offline.replay_beside_peers,
    "learner": offline.learner_beside_river,
    "resting": offline.resting_orders,
    "report": long_runs.report,
    "verify": long_runs.verify,
    "rate": live.highest_rate,
    "scale": live.five_hundred_symbols,
    "latency": live.latency,
    "fit": live.during_a_fit,
    "memory": live.memory,
    "start": live.start_up,
    "compiling": long_runs.first_start,
    "commands": commands.usual_and_tenfold,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="a folder with tapes/ and candles/")
parser.add_argument("peers_python", help="the interpreter of the peers' environment")
parser.add_argument("candle_peers_python", help="that of the candle peers, which need another numpy")
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
parser.add_argument("--seed", type=int, default=20_270_102)
parser.add_argument("--frames", type=int, default=1_000_000, help="for the replay and memory parts")
options = parser.parse_args()
atexit.register(goals.print_table)  # even if a late part fails
for part in options.parts or PARTS:
    with tempfile.TemporaryDirectory(prefix="tickpaper-speed-") as scratch:
        print(f"\n## {part}", flush=True)
        os.environ["TICKPAPER_CACHE_DIR"] = f"{scratch}/cache"
        PARTS[part](options, Path(scratch))
