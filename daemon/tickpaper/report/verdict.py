"""Edge, no edge, or too little data. docs/report.md gives the reasoning."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from tickpaper.report.doubts import is_negligible, swing
from tickpaper.report.records import Floats
from tickpaper.report.results import Caveat, DataNeeded, DecidedBy, Interval, Judgement, Stop, Verdict
from tickpaper.units import DAY, SECOND

ERROR_RATE = 0.05  # both sides together, over all looks and all trials
MIN_BETS_TO_FORECAST = 3  # fewer say nothing about the pace or the direction
MIXTURE_BETS = 5  # makes the interval tightest from about 20 to 200 bets
SLICES = 256
MIN_SLICES = 16
QUIET_LAGS = 5  # so many in a row with no clear correlation, and a streak is over
FURTHEST_FORECAST = 1000  # times the data so far
RISK_ERROR = 0.2  # how far off the standard deviation may be, which matters to a Sharpe ratio far from zero
FOUR_IN_FIVE = 0.84  # standard errors by which a true mean must clear a bar, to pass it that often
ROUNDING_USDT = 1e-6
YEAR = 365 * DAY  # the market never closes
WITHHOLDS_EDGE = {
    "in_sample": "It was trained on this data, so only other data can show an edge.",
    "unknown_training": "Its model may have seen this data: give the strategy a trained_until date.",
    "owed_funding": "No edge is declared until its funding is booked.",
}


class Evidence(Struct, frozen=True):
    """All that a verdict rests on. Evidence from separate spans adds up."""

    net_pnl: float
    variance: float
    beyond_market: float
    beyond_market_variance: float
    bets: float
    seconds: float  # in which it could trade
    closing_cost: float  # of what is still open


def pooled(parts: Sequence[Evidence]) -> Evidence:
    return Evidence(*map(math.fsum, zip(*map(structs.astuple, parts), strict=True)))


def variance_of_total(steps: Floats, price_steps: Floats, range_ratio: float = 0.0) -> float:
    """How much the sum of the PnL's steps would vary from one run to the next.

    The bootstrap sees streaks. It cannot see a loss that has not come yet, as with many small gains taken
    while losers are left open, so the price risk that was carried along the way is the floor. That risk
    may lie inside the steps: `range_ratio` is the variance that their highs and lows show, over their own.
    """
    floor = max(float(np.sum(price_steps**2)), range_ratio * float(np.sum(steps**2)))
    moves = steps[np.abs(steps) > 1e-9]
    if len(moves) < MIN_SLICES:
        return max(floor, float(np.sum(moves**2)))
    slices = np.add.reduceat(moves, np.linspace(0, len(moves), min(SLICES, len(moves)), False).astype(int))
    block = block_length(slices)
    return max(floor, bootstrap_variance(slices, math.ceil(block) if block > 1 else 1))


def block_length(values: Floats) -> float:
    """Politis and White's choice for the stationary bootstrap, as corrected with Patton. NaN if none vary."""
    count, centred = len(values), values - values.mean()
    lags = np.arange(math.ceil(math.sqrt(count)) + QUIET_LAGS + 1)
    products = np.correlate(centred, centred, "full")[count - 1 + lags]
    # Each lag is scaled by the values that are left when one more than that many go from either end.
    heads, tails = (np.cumsum(own**2)[count - 2 - lags] for own in (centred, centred[::-1]))
    with np.errstate(all="ignore"):
        is_quiet = np.abs(products) / np.sqrt(heads * tails) < 2 * math.sqrt(math.log10(count) / count)
        quiet_from = np.flatnonzero(sliding_window_view(is_quiet[:-1], QUIET_LAGS).all(axis=1))
        reach = min(2 * max(quiet_from[0], 1), lags[-1]) if len(quiet_from) else lags[-1]
        tapered = products * np.clip(2 * (1 - lags / reach), 0, 1)
        ratio = 2 * np.sum(lags * tapered) / (2 * tapered.sum() - tapered[0])
    return float(np.minimum(np.cbrt(count * ratio**2), math.ceil(min(3 * math.sqrt(count), count / 3))))


def bootstrap_variance(values: Floats, block: int) -> float:
    """The variance of their sum under Politis and Romano's stationary bootstrap, worked out and not drawn.

    Two values of a resample either share a block, and so keep their circular covariance, or are independent.
    """
    count, lags = len(values), np.arange(1, len(values))
    covariances = fft.irfft(np.abs(fft.rfft(values - values.mean())) ** 2, count) / count
    return float(
        count * covariances[0] + 2 * np.sum((count - lags) * (1 - 1 / block) ** lags * covariances[1:])
    )


def standard_errors(bets: float, trials: int) -> float:
    """Half the interval's width: Robbins' normal-mixture boundary, which holds at every look at once."""
    growth = max(bets, 1) / MIXTURE_BETS
    return math.sqrt((1 + 1 / growth) * math.log((1 + growth) / (ERROR_RATE / trials) ** 2))


def judge(
    evidence: Evidence, trials: int, caveats: Sequence[Caveat] = (), stops: Sequence[Stop] = ()
) -> Judgement:
    net, beyond_market = _intervals(evidence, trials)
    worse, better = swing(caveats)
    verdict, reason, decided_by = _decide(evidence, trials, worse, better)
    if verdict == "too_little_data" and (otherwise := _undecided(evidence, trials, caveats, stops)):
        (verdict, reason), decided_by = otherwise, None
    needed = _data_needed(evidence, trials, worse, better) if verdict == "too_little_data" else None
    if withheld := why_withheld(caveats):
        if verdict == "edge":
            verdict, reason, decided_by = "too_little_data", withheld, None
        if needed and needed.toward == "edge":
            needed = None
    sharpe, detectable = _sharpe(evidence, trials, worse, better)
    return Judgement(
        verdict=verdict,
        reason=reason,
        decided_by=decided_by,
        caveats=[caveat for caveat in caveats if not is_negligible(caveat)],
        stops=list(stops),
        net_pnl=evidence.net_pnl,
        interval=net,
        beyond_market=beyond_market,
        sharpe_interval=sharpe,
        detectable_sharpe=detectable,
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


def _decide(
    evidence: Evidence, trials: int, worse: float, better: float
) -> tuple[Verdict, str, DecidedBy | None]:
    """A verdict must stand even if the net PnL were lower by `worse`, or higher by `better`."""
    net, beyond_market = _intervals(evidence, trials)
    if not evidence.bets:
        return "too_little_data", "It opened no position.", None
    if net.high + better < -ROUNDING_USDT:
        return "no_edge", "It loses more than bad luck explains.", "interval"
    if beyond_market.high + better < -ROUNDING_USDT:
        return (
            "no_edge",
            "Its trading clearly earns less than holding its average position would.",
            "beyond_market",
        )
    least = evidence.closing_cost + worse + ROUNDING_USDT
    if net.low <= least:
        return (
            "too_little_data",
            f"Luck could explain its {'profit' if net.estimate > 0 else 'loss'}.",
            "interval",
        )
    if beyond_market.low <= least:
        return "too_little_data", "The market's own move could explain its profit.", "beyond_market"
    return "edge", "It earns more after costs than luck or the market's own move explains.", "both"


def _undecided(
    evidence: Evidence, trials: int, caveats: Sequence[Caveat], stops: Sequence[Stop]
) -> tuple[Verdict, str] | None:
    """What there is to say, beyond luck, where the intervals do not decide."""
    worse, better = swing(caveats)
    if any(stop.cause == "liquidation" for stop in stops) and evidence.net_pnl + better <= 0:
        return "no_edge", "It lost its whole balance, so at this size it has no edge."
    if not evidence.bets and any(caveat.kind == "lost_history" for caveat in caveats):
        return "too_little_data", "The record of its trades was lost."
    if stops and not evidence.bets:
        return "too_little_data", "It was stopped, and held no position in this time."
    at_face_value, *_ = _decide(evidence, trials, 0, 0)
    if at_face_value == "too_little_data":
        return None
    looks, by = ("an edge", f"{worse:,.2f} USDT lower")
    if at_face_value == "no_edge":
        looks, by = "no edge", f"{better:,.2f} USDT higher"
    return "too_little_data", f"It looks like {looks}, but would not if it were {by}, as the data allows."


def _sharpe(
    evidence: Evidence, trials: int, worse: float, better: float
) -> tuple[Interval | None, float | None]:
    """The annual Sharpe ratios that are not ruled out, and the least that would be found 4 times in 5."""
    if not (evidence.bets and evidence.variance and evidence.seconds):
        return None, None
    deviation, root_years = math.sqrt(evidence.variance), math.sqrt(evidence.seconds * SECOND / YEAR)
    bar = standard_errors(evidence.bets, trials)

    def end(pnl: float, side: int) -> float:
        """The true score t at which (score - t)² = bar² + (RISK_ERROR t)²."""
        score, rest = pnl / deviation, 1 - RISK_ERROR**2
        return (score + side * math.sqrt((RISK_ERROR * score) ** 2 + rest * bar**2)) / rest / root_years

    estimate = evidence.net_pnl / deviation / root_years
    interval = Interval(estimate, end(evidence.net_pnl - worse, -1), end(evidence.net_pnl + better, 1))
    return interval, (bar + FOUR_IN_FIVE + worse / deviation) / root_years


def _data_needed(evidence: Evidence, trials: int, worse: float, better: float) -> DataNeeded | None:
    """The swings grow with the data, as the PnL does."""
    if evidence.bets < MIN_BETS_TO_FORECAST:
        return None
    for factor in np.geomspace(1.05, FURTHEST_FORECAST, 150).tolist():
        grown = Evidence(*(factor * part for part in structs.astuple(evidence)))
        grown = structs.replace(grown, closing_cost=evidence.closing_cost)
        verdict, *_ = _decide(grown, trials, factor * worse, factor * better)
        if verdict != "too_little_data":
            return DataNeeded(
                grown.seconds - evidence.seconds, math.ceil(grown.bets - evidence.bets), verdict
            )
    return None
