import math

import numpy as np
import pytest

from support import export, instrument, replay, write_market
from tickpaper import InputError
from tickpaper.arrays import pack_state, unpack_state
from tickpaper.data.candles import read_candles
from tickpaper.simulator import GeneratedMarket
from tickpaper.training import Job, workflow
from tickpaper_strategies.flow import FlowLikelihood
from tickpaper_strategies.flow.gate import STARTERS, phase_ns
from tickpaper_strategies.flow.thresholds import Memory, Rule, Thresholds, scales_of
from tickpaper_strategies.flow.trader import STARTER

SECOND = 10**9
VALIDATION = np.sort(np.random.default_rng(0).normal(size=999)).tolist()
NORMAL = np.random.default_rng(1).normal(size=20_000)


class Book:
    warm = True

    def __init__(self, seconds, normalised=0.0):
        self.time_ns, self.normalised = round(seconds * SECOND), np.zeros(13) + normalised


def new_gate(state=None, **params):
    return FlowLikelihood(FlowLikelihood.Params(**params), instrument(), state)


def calm_books(count, start_s=0):
    return [
        Book(start_s + at, z) for at, z in enumerate(np.random.default_rng(2).normal(0, 0.5, (count, 13)))
    ]


@pytest.mark.parametrize("block_pct", [1, 5, 20])
def test_it_blocks_its_share(block_pct):
    assert 100 * np.mean(scales_of(NORMAL, VALIDATION, Rule(block_pct)) == 0) == pytest.approx(
        block_pct, abs=0.3
    )


def test_thresholds_start_at_the_validation_quantile_and_end_at_the_trailing_one():
    thresholds = Thresholds(Rule(window_scores=200), VALIDATION, memory := Memory())
    thresholds.judge(0.0)
    assert memory.threshold == pytest.approx(np.quantile(VALIDATION, 0.05, method="weibull"))
    for score in NORMAL[:501] + 30:
        thresholds.judge(score)
    assert memory.threshold == pytest.approx(np.quantile(NORMAL[300:500] + 30, 0.05, method="weibull"))


def test_a_calm_market_unlike_the_training_data_is_soon_let_through():
    scales = scales_of(NORMAL[:120] - 50, VALIDATION, Rule())
    assert scales[0] == 0
    assert np.mean(scales == 0) < 0.15


def test_a_break_blocks_and_then_halves_but_a_dip_only_blocks():
    scores = np.concatenate([NORMAL[:1000], np.zeros(20), [-1.9, 0, -9, 0, 0, 0, 0]])
    assert scales_of(scores, VALIDATION, Rule(halve_for_scores=3))[-7:].tolist() == [
        0,
        1,
        0,
        0.5,
        0.5,
        0.5,
        1,
    ]


@pytest.mark.parametrize("broken", [math.nan, math.inf, -math.inf])
def test_a_score_that_is_not_finite_blocks_and_is_forgotten(broken):
    assert scales_of(np.array([0, broken, 0]), VALIDATION, Rule()).tolist() == [1, 0, 1]


def test_it_is_shut_before_a_score_after_a_gap_and_on_a_shock():
    gate = new_gate()
    assert gate.verdict() == (0, "no score yet: it needs an order book that has warmed up")
    for book in [*calm_books(200), *(Book(200 + at) for at in range(12))]:
        gate.on_book(book)
    assert gate.verdict() == (1, "")
    gate.on_gap()
    assert gate.verdict() == (0, "no score since a gap in its input")
    gate.on_book(Book(211.001))
    assert gate.verdict() == (1, "")
    gate.on_book(Book(213, 5.0))
    assert gate.verdict()[1].startswith("regime break: log-likelihood")
    assert gate.health()["log_likelihood"] < gate.health()["threshold"]
    gate.on_book(Book(214, math.nan))
    assert gate.verdict() == (0, "no usable score: imbalance is unknown")


def test_it_scores_once_a_period_and_symbols_take_turns():
    gate = new_gate(every_s=2)
    for step in range(2000):
        gate.on_book(Book(step / 100))
    assert gate.health()["scores"] == 11
    tenths = [phase_ns(f"COIN{number}USDT", SECOND) * 10 // SECOND for number in range(200)]
    assert np.bincount(tenths).max() < 40


def test_a_restored_gate_goes_on_as_the_first():
    first, books = new_gate(window_scores=100), calm_books(300)
    for book in books[:150]:
        first.on_book(book)
    second = new_gate(unpack_state(pack_state(first.state), FlowLikelihood.State), window_scores=100)
    for book in books[150:]:
        assert (second.verdict(), second.health()) == (first.verdict(), first.health())
        first.on_book(book)
        second.on_book(book)


def test_a_bar_is_scored_once_and_outlasts_a_gap_in_the_book(write_candles):
    gate, bars = new_gate(features="bars"), read_candles([write_candles()[0]], print)[0].bars
    gate.on_bar(None, bars)
    verdict = gate.verdict()
    gate.on_bar(None, bars)
    gate.on_gap()
    assert gate.verdict()[0] == 0
    gate.on_book(Book(1))
    assert (gate.verdict(), gate.health()["scores"]) == (verdict, 1)


def test_the_wrong_model_is_refused():
    with pytest.raises(InputError, match="expected a flow_likelihood model, found a flow_trader"):
        new_gate(model=STARTER)
    with pytest.raises(InputError, match='set features = "bars"'):
        new_gate(model=STARTERS["bars"], features="book")
    assert new_gate(model=STARTERS["bars"]).bars.interval == "1h"


@pytest.fixture
def scores_served(monkeypatch):
    served, score = [], FlowLikelihood._score

    def spy(gate, features):
        score(gate, features)
        served.append((gate.state.score, gate.verdict()[0]))

    monkeypatch.setattr(FlowLikelihood, "_score", spy)
    return served


def gated_config(symbol, gate_keys, every_s):
    coin = f'kind = "random"\nevery_s = {every_s}\nseed = 1\n'
    return (
        f'[feed]\nsymbols = ["{symbol}"]\n[gates.familiar]\nkind = "flow_likelihood"\n{gate_keys}\n'
        f'[strategies.a]\n{coin}gates = ["familiar"]\n[strategies.b]\n{coin}gates = ["familiar"]\n'
    )


def evaluated(path):
    rows = workflow.evaluate("flow_likelihood", Job([path]), {}).rows
    return np.column_stack([rows["log_density"], rows["scale"]])


def test_a_book_replay_scores_what_evaluate_does_once_for_all_strategies(tmp_path, scores_served):
    tape, instruments = write_market(tmp_path, GeneratedMarket(["BTCUSDT"], seed=3), 60)
    replay(tape, gated_config("BTCUSDT", "", 1), tmp_path / "state", instruments)
    assert 50 < len(scores_served) < 62
    assert np.array(scores_served) == pytest.approx(evaluated(tape), abs=1e-3)
    assert list((tmp_path / "state/models").glob("*/gate_book.onnx"))


def test_a_candle_replay_journals_the_shock(tmp_path, write_candles, instruments, scores_served):
    path, table = write_candles(shock_at=350)
    replay(path, gated_config("SOLUSDT", 'features = "bars"', 3600), tmp_path / "state", instruments)
    assert np.array(scores_served) == pytest.approx(evaluated(path), abs=1e-3)
    start_ns, end_ns = (table["time"][at].value for at in (352, 358))
    during = [
        row
        for row in export(tmp_path / "state", "signals")
        if start_ns <= int(row["time_ns"]) <= end_ns and float(row["exposure"])
    ]
    assert during
    assert all(float(row["gate_scale"]) == 0 and "gate familiar: " in row["held_back_by"] for row in during)
