"""The CPU time of a sweep of twenty variants, against twenty replays of the same variants.

    python benchmarks/sweep_cost.py [--seconds 3600]

Both are run as users run them, so the times include start-up, and the sweep's statistics and page.
"""

import argparse
import json
import resource
import subprocess
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from tickpaper.simulator import GeneratedMarket

LATENCIES_MS = (50, 100, 250, 500)
CASES = {
    "online_softmax": ("min_confidence", (0.5, 0.55, 0.6, 0.65, 0.7)),
    "imbalance": ("threshold", (0.75, 0.8, 0.85, 0.9, 0.95)),
}
MOST = 0.5


def cpu_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "tickpaper", *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(folder, kind):
    key, values = CASES[kind]
    config = folder / "config.toml"
    common = [folder / "market.tape", "-c", config, "--instruments", folder / "instruments.json"]
    # A large balance, so that no variant is halted and left idle.
    table = f'[strategies.one]\nkind = "{kind}"\nbalance = 1000000\n'
    config.write_text(table)
    cpu_seconds("replay", *common, "--state-dir", folder / f"{kind}-warm-up")
    axes = {key: values, "broker.latency_ms": LATENCIES_MS}
    options = [f"--vary={name}={','.join(map(str, own))}" for name, own in axes.items()]
    swept, apart = cpu_seconds("sweep", *common, *options, "-o", folder / kind), 0
    for value, latency_ms in product(values, LATENCIES_MS):
        config.write_text(f"{table}{key} = {value}\nbroker.latency_ms = {latency_ms}\n")
        apart += cpu_seconds("replay", *common, "--state-dir", folder / f"{kind}-{value}-{latency_ms}")
    print(f"{kind}: sweep {swept:.1f} s, twenty replays {apart:.1f} s, ratio {swept / apart:.2f}", flush=True)
    return swept / apart


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3600, help="of a generated market in two symbols")
    market = GeneratedMarket(["BTCUSDT", "ETHUSDT"], seed=1, edge_bps=1)
    with (folder / "market.tape").open("wb") as tape:
        tape.writelines(b"%d %s\n" % row for row in market.frames(parser.parse_args().seconds))
    (folder / "instruments.json").write_text(json.dumps(market.instruments_reply()))
    sys.exit(1 if max([compare(folder, kind) for kind in CASES]) > MOST else 0)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
