"""How often the interval of `compare`, and of a sweep's lead, misses the true difference of two strategies.

    python benchmarks/verdict_calibration/pairs.py [--markets 120] [--seed 1]

Each market is replayed by the engine, and each pair counts as the only trial. It also counts how often the
report names a holding time at which a strategy with no skill would break even. Exits with 1 if an interval
misses more than 5% of the time.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
from cases import DAILY_VOLATILITY, FREE, daily, days, player, tosses
from markets import NOISES, write_instruments

from tickpaper.config.load import build_config
from tickpaper.data.inputs import Inputs
from tickpaper.replay.replay import replay
from tickpaper.report.build import build_report
from tickpaper.report.compare.build import compare
from tickpaper.storage.journal import Journal
from tickpaper.sweep.effects import lead

DAYS, NOTIONAL, FEE_BPS, SLICES = 192, 1000, 10, 64
DRIFT = 0.3 * DAILY_VOLATILITY
MOST_MISSED = 0.05


def families(random, good_days):
    """By title: A, B and the expected difference. Nothing but `good_days` can be foreseen."""

    def planned(plan, turns=1, **more):
        return player("Planned", plan=list(map(float, plan)), turns=turns, **more)

    def coins():
        return np.array(tosses(random, (-1, 1), DAYS))

    def drift_earned(plan):
        """A signal at one day's close is held through the next."""
        return NOTIONAL * DRIFT * float(plan[:-1] @ good_days[1:])

    base, other, rare = coins(), coins(), np.ones(DAYS)
    rare[random.choice(DAYS - 1, 3, replace=False)] = -1
    informed, slow = np.roll(good_days, -1), np.repeat(coins()[:6], 32)
    one = planned(base)
    # A coin toss changes side every other day, and then trades twice its notional.
    fees = -NOTIONAL * DAYS * FEE_BPS / 1e4
    return {
        "Unrelated coin tosses": (one, planned(other), drift_earned(other - base)),
        "The same but for three days": (one, planned(base * rare), drift_earned(base * rare - base)),
        "The same at twice the size": (one, planned(base, notional=2 * NOTIONAL), drift_earned(base)),
        "The same with a fee": (one, planned(base, broker=FREE | {"taker_fee_bps": FEE_BPS}), fees),
        "A few long bets against holding": (planned([1]), planned(slow), drift_earned(slow - 1)),
        "A planted edge against coin tosses": (one, planned(informed), drift_earned(informed - base)),
    }


def hidden_risk(random):
    tiny = player("TinyTarget", plan=tosses(random, (-1, 1)), step=0.005)
    return {
        "Tiny targets against coin tosses": (player("Planned", plan=tosses(random)), tiny, 0.0),
        "Tiny targets with and without a far stop": (tiny | {"stop": 0.15}, tiny, 0.0),
    }


def measure(folder, returns, pairs):
    """Yields each pair's title, its two intervals, the truth, and the report on its A."""
    tables = {f"{side}{n}": pair[at] for n, pair in enumerate(pairs.values()) for at, side in enumerate("ab")}
    config = build_config({"strategies": tables}, folder / "config.toml")
    inputs, path = Inputs(daily(folder, returns), ignore), folder / "state" / "journal.sqlite"
    replay(inputs, config, path.parent, ignore, write_instruments(folder))
    with Journal(path) as a, Journal(path) as b:
        first = build_report(a, ["a0"]).strategies["a0"]
        for n, (title, (*_, truth)) in enumerate(pairs.items()):
            shared = compare(a, b, f"a{n}", f"b{n}").pairs[0].shared
            yield title, shared.difference, as_in_a_sweep(shared), truth, first


def as_in_a_sweep(shared):
    curves, edges = shared.curves, np.linspace(shared.start_ns, shared.end_ns, 3 * SLICES + 1)
    a, b = (
        SimpleNamespace(curve=np.interp(edges, curves.time_ns, path), independent_bets=outcome.fills)
        for path, outcome in ((curves.a, shared.a), (curves.b, shared.b))
    )
    return lead([b], [a], 2)


def ignore(warning):
    pass


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--markets", type=int, default=120)
    parser.add_argument("--seed", type=int, default=1)
    options, found, holds = parser.parse_args(), defaultdict(list), []
    for number in range(options.markets):
        random, noise = np.random.default_rng([options.seed, number]), list(NOISES.values())[number % 4]
        good_days = np.array(tosses(random, (-1, 1), DAYS))
        for drift, pairs in ((DRIFT * good_days, families(random, good_days)), (0.0, hidden_risk(random))):
            with TemporaryDirectory() as scratch:
                results = list(measure(Path(scratch), days(noise, random, DAYS, drift=drift), pairs))
            for title, *intervals, truth, _ in results:
                found[title].append((*intervals, truth))
            holds.append(results[0][-1].break_even.horizon_s is not None)
    print("| Pairs | Missed | Not zero | Median half-width | Missed in a sweep |\n|---|---|---|---|---|")
    worst = 0
    for title, runs in found.items():
        missed = [sum(not run[kind].low <= run[2] <= run[kind].high for run in runs) for kind in (0, 1)]
        apart = sum(not one.low <= 0 <= one.high for one, *_ in runs)
        width = median(one.high - one.estimate for one, *_ in runs)
        print(f"| {title} | {missed[0]} | {apart} | {width:,.0f} | {missed[1]} |")
        worst = max(worst, *missed)
    print(f"{options.markets} markets each. Coin tosses got a holding time in {sum(holds)} of {len(holds)}.")
    sys.exit(worst > MOST_MISSED * options.markets)


if __name__ == "__main__":
    main()
