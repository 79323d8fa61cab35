"""Edge, no edge, or too little data. docs/report.md gives the reasoning."""

import math
from collections.abc import Sequence

import numpy as np
from arch.bootstrap import StationaryBootstrap, optimal_block_length
from msgspec import Struct, structs

from tickpaper.report.records import Floats
from tickpaper.report.results import Caveat, DataNeeded, Interval, Judgement, Verdict

ERROR_RATE = 0.05  # both sides together, over all looks and all trials
MIN_BETS_FOR_EDGE = 30
MIN_BETS_FOR_NO_EDGE = 10
MIN_BETS_TO_FORECAST = 3  # fewer say nothing about the pace or the direction
MIXTURE_BETS = 10  # makes the interval tightest from about 50 to 500 bets
SLICES = 256
MIN_SLICES = 16
RESAMPLES = 400
FURTHEST_FORECAST = 1000  # times the data so far
WITHHOLDS_EDGE = {
    "in_sample": "It was trained on this data, so only other data can show an edge.",
    "owed_funding": "No edge is declared until its funding is booked.",
}


class Evidence(Struct, frozen=True):
    """All that a verdict rests on. Evidence from separate spans adds up."""

    net_pnl: float
    variance: float
    beyond_market: float
    beyond_market_variance: float
    bets: float
    seconds: float
    closing_cost: float  # of what is still open


def pooled(parts: Sequence[Evidence]) -> Evidence:
    return Evidence(*map(math.fsum, zip(*map(structs.astuple, parts), strict=True)))


def variance_of_total(steps: Floats, price_steps: Floats) -> float:
    """How much the sum of the PnL's steps would vary from one run to the next.

    The bootstrap sees streaks. It cannot see a loss that has not come yet, as with many small gains taken
    while losers are left open, so the price risk that was carried along the way is the floor.
    """
    floor = float(np.sum(price_steps**2))
    moves = steps[np.abs(steps) > 1e-9]
    if len(moves) < MIN_SLICES:
        return max(floor, float(np.sum(moves**2)))
    slices = np.add.reduceat(moves, np.linspace(0, len(moves), min(SLICES, len(moves)), False).astype(int))
    with np.errstate(all="ignore"):
        block = float(optimal_block_length(slices)["stationary"].iloc[0])
    bootstrap = StationaryBootstrap(math.ceil(block) if block > 1 else 1, slices, seed=0)
    return max(floor, float(bootstrap.var(np.sum, reps=RESAMPLES).item()))


def standard_errors(bets: float, trials: int) -> float:
    """Half the interval's width: Robbins' normal-mixture boundary, which holds at every look at once."""
    growth = max(bets, 1) / MIXTURE_BETS
    return math.sqrt((1 + 1 / growth) * math.log((1 + growth) / (ERROR_RATE / trials) ** 2))


def judge(evidence: Evidence, trials: int, caveats: Sequence[Caveat] = ()) -> Judgement:
    net, beyond_market = _intervals(evidence, trials)
    verdict, reason = _decide(evidence, trials)
    needed = _data_needed(evidence, trials) if verdict == "too_little_data" else None
    if withheld := why_withheld(caveats):
        if verdict == "edge":
            verdict, reason = "too_little_data", withheld
        if needed and needed.toward == "edge":
            needed = None
    return Judgement(
        verdict=verdict,
        reason=reason,
        caveats=list(caveats),
        net_pnl=evidence.net_pnl,
        interval=net,
        beyond_market=beyond_market,
        independent_bets=evidence.bets,
        data_needed=needed,
    )


def why_withheld(caveats: Sequence[Caveat]) -> str | None:
    return next((WITHHOLDS_EDGE[caveat.kind] for caveat in caveats if caveat.kind in WITHHOLDS_EDGE), None)


def _intervals(evidence: Evidence, trials: int) -> tuple[Interval, Interval]:
    def around(estimate: float, variance: float) -> Interval:
        margin = standard_errors(evidence.bets, trials) * math.sqrt(variance)
        return Interval(estimate, estimate - margin, estimate + margin)

    return (
        around(evidence.net_pnl, evidence.variance),
        around(evidence.beyond_market, evidence.beyond_market_variance),
    )


def _decide(evidence: Evidence, trials: int) -> tuple[Verdict, str]:
    net, beyond_market = _intervals(evidence, trials)
    if not evidence.bets:
        return "too_little_data", "It opened no position."
    if evidence.bets >= MIN_BETS_FOR_NO_EDGE:
        if net.high < 0:
            return "no_edge", "It loses more than bad luck explains."
        if beyond_market.high < 0:
            return "no_edge", "Its trading clearly earns less than holding its average position would."
    if evidence.bets < MIN_BETS_FOR_EDGE:
        needs = f"an edge takes {MIN_BETS_FOR_EDGE} to show, and a clear loss {MIN_BETS_FOR_NO_EDGE}"
        return "too_little_data", f"It made too few independent bets: {needs}."
    if net.low <= evidence.closing_cost:
        return "too_little_data", f"Luck could explain its {'profit' if net.estimate > 0 else 'loss'}."
    if beyond_market.low <= evidence.closing_cost:
        return "too_little_data", "The market's own move could explain its profit."
    return "edge", "It earns more after costs than luck or the market's own move explains."


def _data_needed(evidence: Evidence, trials: int) -> DataNeeded | None:
    if evidence.bets < MIN_BETS_TO_FORECAST:
        return None
    for factor in np.geomspace(1.05, FURTHEST_FORECAST, 150).tolist():
        grown = Evidence(*(factor * part for part in structs.astuple(evidence)))
        verdict, _ = _decide(structs.replace(grown, closing_cost=evidence.closing_cost), trials)
        if verdict != "too_little_data":
            return DataNeeded(
                grown.seconds - evidence.seconds, math.ceil(grown.bets - evidence.bets), verdict
            )
    return None
