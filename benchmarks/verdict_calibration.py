"""How often the verdict says "edge" when there is none, and when there is one.

    python benchmarks/verdict_calibration.py [--runs 200]

Every run is a real replay of its own generated market. Exits with 1 if a target is missed.
"""

import argparse
import json
import math
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

from tickpaper.config.load import build_config
from tickpaper.data.inputs import Inputs
from tickpaper.replay.replay import replay
from tickpaper.report.records import Records
from tickpaper.report.study import tally_windows
from tickpaper.report.tally import Window
from tickpaper.report.verdict import judge
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.journal import Journal

VARIANTS = LOOKS = 20
NULL_SECONDS, PLANTED_SECONDS, EDGE_BPS = 400, 1000, 1.0
FIRST_PILOT_SEED = 1_000_000
MOST_FALSE, LEAST_FOUND = 0.08, 0.9
PLAIN_Z = 1.645  # what a one-sided 5% test would ask, with no allowance for anything

FOLLOWERS = [
    {"kind": "imbalance", "threshold": threshold, "expires_after_s": expiry}
    for threshold in (0.8, 0.7, 0.6, 0.85, 0.9)
    for expiry in (0.5, 0.3, 0.75, 1.0)
]


def charged(table, fee_bps):
    return table | {"broker": {"taker_fee_bps": fee_bps}}


def looks_at(tables, seed, edge_bps, seconds):
    """Replays the strategies. Returns, for each look, each one's tally from the start until then."""
    market = GeneratedMarket(["BTCUSDT"], seed=seed, edge_bps=edge_bps)
    with TemporaryDirectory() as scratch:
        tape, instruments, state = (Path(scratch, name) for name in ("run.tape", "instruments.json", "state"))
        tape.write_bytes(b"".join(b"%d %s\n" % row for row in market.frames(seconds)))
        instruments.write_text(json.dumps(market.instruments_reply()))
        config = build_config({"strategies": {str(n): table for n, table in enumerate(tables)}}, tape)
        run = replay(Inputs([tape], print), config, state, print, instruments)
        ends = [run.first_ns + (run.last_ns - run.first_ns) * look // LOOKS for look in range(1, LOOKS + 1)]
        windows = [Window(str(n), run.first_ns, end_ns, 1000) for end_ns in ends for n in range(len(tables))]
        with Journal(state / "journal.sqlite") as journal:
            tallies = tally_windows(Records(journal.db), windows, run.last_ns)
    return [tallies[start : start + len(tables)] for start in range(0, len(tallies), len(tables))]


def pilot(seed):
    """Each follower's PnL with no fee, and the value that it traded."""
    last = looks_at([charged(table, 0) for table in FOLLOWERS], seed, EDGE_BPS, NULL_SECONDS)[-1]
    return [(tally.net_pnl, tally.trading().traded) for tally in last]


def claims(tally, trials):
    """Whether the verdict, and whether a plain test, would call it an edge."""
    if tally.net_pnl <= 0:
        return False, False
    evidence = tally.evidence()
    return judge(evidence, trials).verdict == "edge", evidence.net_pnl > PLAIN_Z * math.sqrt(
        evidence.variance
    )


def break_even_run(fees_bps, seed):
    if fees_bps:
        looks = looks_at(list(map(charged, FOLLOWERS, fees_bps)), seed, EDGE_BPS, NULL_SECONDS)
    else:
        coins = [{"kind": "random", "every_s": 2, "seed": seed * VARIANTS + n} for n in range(VARIANTS)]
        looks = looks_at([charged(coin, 0) for coin in coins], seed, 0, NULL_SECONDS)
    first = [claims(look[0], 1) for look in looks]
    best = [claims(max(look, key=lambda tally: tally.net_pnl), VARIANTS) for look in looks]
    found = {
        "one look": first[-1],
        f"{LOOKS} looks": tuple(map(any, zip(*first, strict=True))),
        f"best of {VARIANTS}": best[-1],
        f"best of {VARIANTS}, {LOOKS} looks": tuple(map(any, zip(*best, strict=True))),
    }
    return found, looks[-1][0].evidence()


def planted_run(fee_bps, seed):
    looks = looks_at([charged(FOLLOWERS[0], fee_bps)], seed, EDGE_BPS, PLANTED_SECONDS)[1::2]
    return [(tally.trading().round_trips, claims(tally, 1)[0]) for (tally,) in looks]


def show_break_even(title, results):
    runs, evidence = len(results), [evidence for _, evidence in results]
    scores = [one.net_pnl / math.sqrt(one.variance) for one in evidence]
    print(
        f"\n{title}: a median of {median(one.bets for one in evidence):.0f} bets; net PnL in standard errors"
        f" has mean {fmean(scores):+.2f} and root mean square {math.sqrt(fmean(z * z for z in scores)):.2f}"
    )
    verdicts, plain = Counter(), Counter()
    for found, _ in results:
        for way, (by_verdict, by_plain_test) in found.items():
            verdicts[way] += by_verdict
            plain[way] += by_plain_test
    for way, count in verdicts.items():
        print(f"  {way}: edge in {count} of {runs}; a plain 5% test says so in {plain[way]}", flush=True)
    return max(verdicts.values()) <= MOST_FALSE * runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    seeds = range(options.runs)
    with ProcessPoolExecutor(options.jobs) as pool:
        pilots = pool.map(pilot, range(FIRST_PILOT_SEED, FIRST_PILOT_SEED + max(10, options.runs // 4)))
        fees_bps = [
            1e4 * sum(pnl for pnl, _ in own) / sum(v for _, v in own) for own in zip(*pilots, strict=True)
        ]
        print(f"Fees at which the followers break even: {min(fees_bps):.2f} to {max(fees_bps):.2f} bps")
        met = [
            show_break_even(title, list(pool.map(partial(break_even_run, fees), seeds)))
            for title, fees in (("No edge and no fees", None), ("An edge equal to the costs", fees_bps))
        ]
        planted = list(pool.map(partial(planted_run, fees_bps[0] / 2), seeds))
    print(f"\nAn edge of twice the costs, at a fee of {fees_bps[0] / 2:.2f} bps")
    for look in zip(*planted, strict=True):
        found = sum(edge for _, edge in look)
        print(f"  after a median of {median(trips for trips, _ in look):.0f} round trips: edge in {found}")
    sys.exit(0 if all(met) and found >= LEAST_FOUND * options.runs else 1)


if __name__ == "__main__":
    main()
