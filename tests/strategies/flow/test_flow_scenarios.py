import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from support import replay, tickpaper
from tickpaper import InputError
from tickpaper.data.candles import read_candles
from tickpaper.serving import load_model
from tickpaper.training import Job, workflow
from tickpaper_strategies.flow.command import scenarios
from tickpaper_strategies.flow.scenarios import simulate, tail_of
from tickpaper_strategies.flow.trader import STARTER


def simulated(paths, held, count=2000, bars=4, seed=0):
    return simulate(load_model(STARTER), read_candles(paths, print), held, count, bars, [95], seed)


def at_risk(found):
    return found.summary.levels[0].model.value_at_risk


def test_tails_of_a_normal_are_the_known_ones():
    tail = tail_of(stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000), 99)
    assert (tail.value_at_risk, tail.expected_shortfall) == pytest.approx((2.326, 2.665), abs=2e-3)


def test_the_first_bar_is_drawn_from_the_density_that_evaluate_scores(write_candles):
    rows = workflow.evaluate("flow_trader", Job([write_candles(300)[0]]), {}).rows
    first = simulated([write_candles(300, edit=lambda table: table[:-1])[0]], 1.0, 20_000, 1).returns
    below = [np.mean(first < rows[name][-1]) for name in ("quantile_05", "quantile_95")]
    assert below == pytest.approx([0.05, 0.95], abs=0.005)


def test_paths_are_seeded_and_their_volatility_clusters(write_candles):
    path = [write_candles()[0]]
    returns = simulated(path, 1.0, 5000, 2).returns[0]
    assert np.array_equal(returns, simulated(path, 1.0, 5000, 2).returns[0])
    assert not np.array_equal(returns, simulated(path, 1.0, 5000, 2, seed=1).returns[0])
    assert stats.spearmanr(np.abs(returns)).statistic > 0.05


def test_a_recent_shock_raises_the_risk(write_candles):
    calm = at_risk(simulated([write_candles()[0]], 1000.0))
    assert at_risk(simulated([write_candles(shock_at=395)[0]], 1000.0)) > 2 * calm


def test_a_hedge_works_only_between_symbols_that_move_together(write_candles):
    def hedged(seed):
        (one, first), (other, second) = write_candles(), write_candles(symbol="ETHUSDT", seed=seed)
        held = {"SOLUSDT": 1000 / first["close"].iloc[-1], "ETHUSDT": -1000 / second["close"].iloc[-1]}
        return at_risk(simulated([one, other], held))

    assert hedged(seed=0) < hedged(seed=1) / 10


def test_the_command_values_an_accounts_position(tmp_path, write_candles, instruments):
    (path, table), state = write_candles(), tmp_path / "state"
    replay(path, '[feed]\nsymbols = ["SOLUSDT"]\n[strategies.hold]\nkind = "hold"\n', state, instruments)
    chart, rows = tmp_path / "risk.svg", tmp_path / "paths.csv"
    options = ("--state-dir", state, "--paths", 500, "--bars", 3, "-o", chart, "--rows", rows, "--json")
    found = json.loads(tickpaper("scenarios", path, *options).stdout)
    position, close = found["positions"]["SOLUSDT"], table["close"]
    assert position["notional"] == pytest.approx(1000 * close.iloc[-1] / close[0], rel=0.03)
    ends = pd.read_csv(rows).query("bar == 3")["price"]
    for source, returns in (
        ("model", ends / position["price"] - 1),
        ("history", close.pct_change(3).dropna()),
    ):
        worst = np.sort(position["notional"] * returns)[: len(returns) // 20]
        assert list(found["levels"][0][source].values()) == pytest.approx([-worst[-1], -worst.mean()])
    assert "Real, 397 past runs" in chart.read_text()
    with pytest.raises(InputError, match="did you mean hold"):
        scenarios([path], state_dir=state, strategy="hodl")
    with pytest.raises(InputError, match="holds SOLUSDT"):
        scenarios([write_candles(symbol="ETHUSDT")[0]], state_dir=state)


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (100, {}, "scenarios need 170"),
        (200, {"paths": 10**9}, "ask for fewer"),
        (200, {"paths": 100}, "raise --paths"),
        (200, {"confidence": [0.99]}, "is a percentage"),
        (200, {"notional": float("nan")}, "--notional must be"),
        (200, {"strategy": "hold"}, "needs --state-dir"),
    ],
)
def test_bad_requests_are_refused(write_candles, count, options, message):
    with pytest.raises(InputError, match=message):
        scenarios([write_candles(count)[0]], **options)
