"""Which setting to believe, on results in which one key matters and the others do not."""

from itertools import product

import numpy as np
from pytest import approx

from tickpaper.report.verdict import Evidence
from tickpaper.sweep import findings
from tickpaper.sweep.folder import Piece
from tickpaper.sweep.ranking import rank
from tickpaper.sweep.variants import Failure, Variant


def ranked(results, failures=()):
    """`results` has each variant's settings and its PnL in 192 slices."""
    pairs = []
    for number, (values, pnl) in enumerate(results):
        evidence = Evidence(pnl.sum(), pnl @ pnl, pnl.sum(), pnl @ pnl, np.count_nonzero(pnl), 86_400, 0)
        piece = Piece("run", 0, 10**15, 1.0, pnl.tolist(), 50, evidence, False)
        pairs.append((Variant(f"s-{number}", "s", values, None, {}), [piece]))
    return rank(pairs, list(failures), len(pairs))


def test_only_the_key_that_matters_is_believed():
    random = np.random.default_rng(0)
    market, own = random.normal(0, 20, 192), random.normal(0, 1, (3, 2, 192))
    ranking = ranked(
        ({"real": real, "noise": noise, "unused": unused}, market + own[real, noise] + (real == 1))
        for real, noise, unused in product((2, 1, 0), (0, 1), "ab")
    )
    real, noise, unused = map(findings.effect, ranking.effects)
    assert real == "1 did best on average, by more than luck explains."
    assert noise.startswith("No value is clearly best") and unused.startswith("It makes no difference")
    levels = ranking.effects[0].levels
    assert [level.label for level in levels] == ["0", "1", "2"]
    assert levels[0].net_pnl.estimate == approx(market.sum() + own[0].sum() / 2)
    assert list(findings.standing(ranking)) == [
        "It ties with 1 other, whose results are the same: unused=b.",
        "It is clearly ahead of 8 of the 10 others that ran differently. Luck could explain its lead over 2.",
    ]
    assert findings.belief(ranking.variants[0]).startswith("Do not believe it yet")


def test_drawn_values_are_grouped_and_the_idle_do_not_count():
    ranking = ranked(({"x": x / 7}, np.full(192, -1.0 - x) * (x > 3)) for x in range(20))
    [effect] = ranking.effects
    assert [(level.variants, level.ran) for level in effect.levels] == [(4, 0), *[(4, 4)] * 4]
    assert effect.best == "0.5714 to 1"


def test_one_wrong_value_is_told_once():
    failures = [Failure("s", {"a": a, "b": "wrong"}, "b cannot be that") for a in range(32)]
    told = findings.failures(ranked([({}, np.ones(192))], failures))
    assert list(told) == ["32 variants of s b=wrong failed: b cannot be that"]
