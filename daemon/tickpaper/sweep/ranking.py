"""Variants in order of their out-of-sample PnL, with what the search itself does to that figure."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from msgspec import Struct, structs

from tickpaper.errors import InputError
from tickpaper.report.doubts import merged
from tickpaper.report.records import Floats
from tickpaper.report.results import Interval, Judgement
from tickpaper.report.verdict import judge, pooled
from tickpaper.sweep.effects import Effect, effects, lead, ran
from tickpaper.sweep.folder import SWEEP_FORMAT, Piece
from tickpaper.sweep.tasks import SLICES_PER_SPAN
from tickpaper.sweep.variants import Failure, Variant


class Ranked(Judgement, kw_only=True):
    """All of it is from after the first span, but for `first_span_pnl` and `stops`."""

    name: str
    strategy: str
    values: dict[str, Any]
    deflated_sharpe: float | None
    round_trips: int
    first_span_pnl: float | None
    span_pnl: list[float]
    curve: list[float]
    runs: list[str]
    behind_first: Interval | None = None  # the first's net PnL less its own, if both ran

    @property
    def in_sample(self) -> bool:
        return any(caveat.kind == "in_sample" for caveat in self.caveats)


class Pick(Struct):
    """The variant that led when a span began, and what it made in that span."""

    span: int
    name: str
    pnl: float


class Ranking(Struct):
    format: int
    start_ns: int
    end_ns: int
    trials: int
    simulated: bool
    approximate_fills: bool
    variants: list[Ranked]
    effects: list[Effect]
    walk_forward: list[Pick]
    failures: list[Failure]

    @property
    def in_sample(self) -> int:
        return sum(variant.in_sample for variant in self.variants)

    @property
    def out_of_sample(self) -> bool:
        kinds = {caveat.kind for variant in self.variants for caveat in variant.caveats}
        return kinds.isdisjoint({"in_sample", "unknown_training"})


def deflated_sharpe(
    sharpe: float, periods: int, skew: float, kurtosis: float, trials: int, variance_of_sharpes: float
) -> float:
    """The probability that a Sharpe ratio is above the best that so many trials would show by luck.

    After Bailey and López de Prado. The ratios are per period, not annual.
    """
    by_luck = 0.0
    if trials > 1:
        nearer, further = (-NormalDist().inv_cdf(1 / (trials * times)) for times in (1, math.e))
        by_luck = math.sqrt(variance_of_sharpes) * ((1 - np.euler_gamma) * nearer + np.euler_gamma * further)
    variance = (1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2) / (periods - 1)
    return NormalDist().cdf((sharpe - by_luck) / math.sqrt(variance))


def _deflated(pnl: Floats, trials: int) -> float | None:
    """Luck's spread is that of a Sharpe ratio with no skill behind it, not the spread seen among variants.

    Variants that are nearly alike would make that too small, and ones with other fees far too large.
    """
    if pnl.std() < 1e-12:
        return None
    sharpe, scores = float(pnl.mean() / pnl.std(ddof=1)), (pnl - pnl.mean()) / pnl.std()
    skew, kurtosis = float(np.mean(scores**3)), float(np.mean(scores**4))
    return deflated_sharpe(sharpe, len(pnl), skew, kurtosis, trials, 1 / (len(pnl) - 1))


def _judge(pieces: list[Piece], trials: int) -> Judgement:
    caveats = merged(caveat for piece in pieces for caveat in piece.caveats)
    stops = [stop for piece in pieces for stop in piece.stops]
    return judge(pooled([piece.evidence for piece in pieces]), trials, caveats, stops)


def _place(stopped: bool, traded: bool, pnl: float) -> tuple[bool, bool, float]:
    """Those that ran come first, since losing nothing by not trading is no result."""
    return not (stopped or traded), stopped, -pnl


def rank(results: list[tuple[Variant, list[Piece]]], failures: list[Failure], trials: int) -> Ranking:
    spans = {(pieces[0].start_ns, pieces[-1].end_ns) for _, pieces in results}
    if len(spans) > 1:
        raise InputError("the input changed during the sweep; sweep a copy of it, into a new folder")
    slices = np.array([[pnl for piece in pieces for pnl in piece.slices] for _, pieces in results])
    ranked = [
        Ranked(
            **structs.asdict(_judge(pieces, trials)),
            name=variant.name,
            strategy=variant.strategy,
            values=variant.values,
            deflated_sharpe=_deflated(pnl, trials),
            round_trips=sum(piece.round_trips for piece in pieces),
            first_span_pnl=pieces[0].first_span_pnl,
            span_pnl=pnl.reshape(-1, SLICES_PER_SPAN).sum(axis=1).tolist(),
            curve=np.append(0, pnl.cumsum()).round(4).tolist(),
            runs=[f"runs/{piece.run}" for piece in pieces],
        )
        for (variant, pieces), pnl in zip(results, slices, strict=True)
    ]
    # Picked in the order given, so that a tie is not settled by how the variants did later.
    start_ns, end_ns = spans.pop()
    picks = _walk_forward(ranked, start_ns, end_ns)
    ranked.sort(key=lambda one: _place(bool(one.stops), one.independent_bets > 0, one.net_pnl))
    for other in filter(ran, ranked[1:]):
        other.behind_first = lead(ranked[:1], [other], len(ranked))
    simulated = any(piece.simulated for _, pieces in results for piece in pieces)
    approximate = results[0][1][0].approximate_fills
    return Ranking(
        SWEEP_FORMAT,
        start_ns,
        end_ns,
        trials,
        simulated,
        approximate,
        ranked,
        effects(ranked),
        picks,
        failures,
    )


def _walk_forward(variants: list[Ranked], start_ns: int, end_ns: int) -> list[Pick]:
    """A trained variant does not trade in the first span, so there is no leader until the second ends."""
    picks, folds = [], len(variants[0].span_pnl)
    for fold in range(variants[0].first_span_pnl is None, folds):
        now_ns, places = start_ns + (end_ns - start_ns) * fold // folds, []
        for variant in variants:
            so_far = [variant.first_span_pnl or 0, *variant.span_pnl[:fold]]
            stopped = any(stop.time_ns <= now_ns for stop in variant.stops)
            places.append(_place(stopped, any(so_far), sum(so_far)))
        leader = variants[places.index(min(places))]
        picks.append(Pick(fold + 2, leader.name, leader.span_pnl[fold]))
    return picks
