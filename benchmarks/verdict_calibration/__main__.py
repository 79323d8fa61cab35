"""How often the verdict says "edge" when there is none, and when there is one.

    python benchmarks/verdict_calibration [--markets 60] [--planted 200] [--shapes 32] [--seed 1]

Every market is replayed by the engine and judged as the report or a sweep judges it. Exits with 1 if a
target is missed.
"""

import argparse
import math
import sys
import zlib
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import NormalDist, fmean, median
from tempfile import TemporaryDirectory

import cases
import numpy as np
import shape_cases
from markets import NOISES, write_instruments

from tickpaper.config.load import build_config
from tickpaper.data.inputs import Inputs
from tickpaper.replay.replay import replay
from tickpaper.report.activity import Window
from tickpaper.report.caveats import Caveats
from tickpaper.report.records import Records
from tickpaper.report.study import tally_windows
from tickpaper.report.verdict import judge
from tickpaper.storage.journal import Journal
from tickpaper.sweep.folder import SweepFolder
from tickpaper.sweep.ranking import rank
from tickpaper.sweep.tasks import Batch, Plan
from tickpaper.sweep.variants import Variant

LOOKS = (0.25, 0.5, 0.75, 1)
YEARS_LOOKED_AT = (2, 3, 5)
MOST_FALSE = 0.025
LEAST_FOUND = {2: 0.6, 2.5: 0.8}
ONE_LOOK_BAR = NormalDist().inv_cdf(1 - MOST_FALSE)


@contextmanager
def market(case, name, seed, number):
    """Yields a scratch folder, the files and the config. The kinds of noise take turns."""
    random = np.random.default_rng([seed, zlib.crc32(name.encode()), number])
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files, tables = case(folder, list(NOISES.values())[number % len(NOISES)], random)
        yield folder, files, {f"s{index}": table for index, table in enumerate(tables)}


def judged(folder, files, tables, looks):
    """For each strategy, its judgement at each look. Each counts as the only trial, which is the hardest."""
    config = build_config({"strategies": tables}, folder / "config.toml")
    run = replay(Inputs(files, ignore), config, folder / "state", ignore, write_instruments(folder))
    ends = [run.last_ns - round((run.last_ns - run.first_ns) * (1 - look)) for look in looks]
    windows = [Window(name, run.first_ns - 1, end_ns, 1000) for name in tables for end_ns in ends]
    with Journal(folder / "state" / "journal.sqlite") as journal:
        records, caveats = Records(journal.db), Caveats(journal.db)
        assert not any(map(records.stops.of, tables)), "a strategy was stopped, so it tested nothing"
        tallies = tally_windows(records, windows, run.last_ns)
        found = [judge(tally.evidence(), 1, caveats.of(tally.window)) for tally in tallies]
    return [found[start : start + len(ends)] for start in range(0, len(found), len(ends))]


def runs_of(case, name, markets, seed, looks):
    runs = []
    for number in range(markets):
        with market(case, name, seed, number) as made:
            runs += judged(*made, looks)
    return runs


def winner(folder, files, tables):
    """The variant that a sweep ranks first."""
    variants = [
        Variant(name, name, {}, build_config({"strategies": {name: table}}, folder / "config.toml"))
        for name, table in tables.items()
    ]
    SweepFolder(folder).unfinished.mkdir()
    plan = Plan(files, write_instruments(folder), None, 3, None, folder)
    pieces = Batch(plan, variants, 0, None, len(variants)).run().pieces
    return [rank([(one, [pieces[one.name]]) for one in variants], [], len(variants)).variants[:1]]


def ignore(warning):
    pass


def show_false_edges(title, runs):
    """`runs` has a list of judgements, one for each look, for each strategy in each market."""
    last = sum(looks[-1].verdict == "edge" for looks in runs)
    ever = sum(any(look.verdict == "edge" for look in looks) for looks in runs)
    bets = median(looks[-1].independent_bets for looks in runs)
    print(f"| {title} | {len(runs):,} | {bets:.0f} | {last} | {ever} ({ever / len(runs):.1%}) |", flush=True)
    return ever <= MOST_FALSE * len(runs)


def false_edges(markets, seed):
    print("| With no edge | Runs | Median bets | `edge` at the end | At any look |\n|---|---|---|---|---|")
    met, by_noise = [], defaultdict(list)
    families = [(name, case, partial(judged, looks=LOOKS)) for name, case in cases.NO_EDGE.items()]
    for name, case, verdicts in [*families, ("A sweep's winner, of 20", cases.many_variants, winner)]:
        runs, number = [], 0
        # A family with one verdict in each market gets more markets.
        while number < markets or len(runs) < 3 * markets:
            with market(case, name, seed, number) as made:
                found = verdicts(*made)
            runs += found
            by_noise[list(NOISES)[number % len(NOISES)]] += found
            number += 1
        met.append(show_false_edges(name, runs))
    return met + [show_false_edges(f"All of these with {noise}", runs) for noise, runs in by_noise.items()]


def power(markets, seed):
    """In brackets is the most that any test can find, if it is made once and knows the variance."""
    years = " | ".join(f"Found in {year} years" for year in YEARS_LOOKED_AT)
    print(f"\n| Planted | Sharpe | {years} | Sharpe inside its interval |\n{'|---' * 6}|")
    met, looks = [], [year / cases.YEARS for year in YEARS_LOOKED_AT]
    for shape in cases.SHAPES:
        for sharpe, least in LEAST_FOUND.items():
            case = partial(cases.planted, shape=shape, sharpe=sharpe)
            runs = runs_of(case, f"{shape} {sharpe}", markets, seed, looks)
            found = [fmean(look.verdict == "edge" for look in own) for own in zip(*runs, strict=True)]
            # With no fall to avoid, holding would have made half of the profit, and that half is no edge.
            own_sharpe = sharpe / math.sqrt(2) if cases.SHAPES[shape] == (0, 0) else sharpe
            best = [NormalDist().cdf(own_sharpe * math.sqrt(n) - ONE_LOOK_BAR) for n in YEARS_LOOKED_AT]
            cells = " | ".join(f"{ours:.0%} ({most:.0%})" for ours, most in zip(found, best, strict=True))
            inside = fmean(
                run[-1].sharpe_interval.low < sharpe < run[-1].sharpe_interval.high for run in runs
            )
            print(f"| {shape.capitalize()} | {sharpe} | {cells} | {inside:.0%} |", flush=True)
            met.append(found[-1] >= least or own_sharpe != sharpe)
    return met


def shapes(markets, seed):
    """Quotes and portfolios, which cost more to replay."""
    print(f"\n| With no edge | Runs | Median bets | `edge` at the end | At any look |\n{'|---' * 5}|")
    met = []
    for name, case in shape_cases.NO_EDGE.items():
        met.append(show_false_edges(name, runs_of(case, name, markets, seed, LOOKS)))
    years, sharpe = shape_cases.PLANTED_WEEKS // 52, shape_cases.PLANTED_SHARPE
    runs = runs_of(shape_cases.planted, "a planted portfolio", markets, seed, (1,))
    found = sum(last.verdict == "edge" for (last,) in runs)
    inside = sum(last.sharpe_interval.low < sharpe < last.sharpe_interval.high for (last,) in runs)
    print(f"\nA portfolio with a Sharpe ratio of {sharpe} was found in {years} years in {found} of", end=" ")
    print(f"{len(runs)} markets, and its Sharpe ratio was inside its interval in {inside}.")
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--markets", type=int, default=60, help="for each family that has no edge")
    parser.add_argument("--planted", type=int, default=200, help="markets for each planted edge")
    parser.add_argument(
        "--shapes", type=int, default=32, help="markets for each family of quotes or portfolios"
    )
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    met = false_edges(options.markets, options.seed) if options.markets else []
    met += power(options.planted, options.seed) if options.planted else []
    met += shapes(options.shapes, options.seed) if options.shapes else []
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
