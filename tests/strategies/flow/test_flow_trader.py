from types import SimpleNamespace

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

from support import export, instrument, replay
from tickpaper import InputError
from tickpaper.data.candles import read_candles
from tickpaper.serving import load_model
from tickpaper.training import Job, workflow
from tickpaper_strategies.flow import FlowTrader, forecast, trader
from tickpaper_strategies.flow.conditions import CONDITION_NAMES, WARM_UP_BARS
from tickpaper_strategies.flow.trader_training import read_examples

BOOK = SimpleNamespace(bid=99.99, ask=100.01, mid=100.0, valid=True)


def evaluate(path, model="flow_trader"):
    return workflow.evaluate(str(model), Job([path]), {})


def test_the_served_density_is_whole_and_agrees_with_the_served_quantiles_and_moments(write_candles):
    path, _ = write_candles(180)
    rows, conditions = evaluate(path).rows, read_examples(Job([path]), "1h")[0].conditions
    returns = np.sinh(np.linspace(-6, 6, 3001)) / 500
    for row in (0, 10):
        repeated = np.tile(conditions[row], (len(returns), 1))
        density = np.exp(forecast.log_density(load_model(trader.STARTER), repeated, returns))
        below = cumulative_trapezoid(density, returns, initial=0)
        assert below[-1] == pytest.approx(1, abs=1e-3)
        ends = [rows["quantile_05"][row], rows["quantile_95"][row]]
        assert np.interp(ends, returns, below) == pytest.approx([0.05, 0.95], abs=1e-3)
        mean, square = (np.trapezoid(density * np.expm1(returns) ** power, returns) for power in (1, 2))
        assert rows["mean"][row] == pytest.approx(mean, abs=3e-5)
        assert rows["deviation"][row] == pytest.approx(np.sqrt(square - mean**2), rel=0.03)


def test_rows_score_the_next_unclipped_return_without_seeing_it(write_candles):
    path, table = write_candles(260)
    before = evaluate(path)
    assert before.scores.model["nll"] == pytest.approx(-before.rows["log_density"].mean())
    assert before.rows["time_ns"][-1] == table["time"].iloc[-1].value
    assert before.rows["log_return"] == pytest.approx(np.diff(np.log(table["close"]))[WARM_UP_BARS - 1 :])
    table.loc[259, ["high", "close"]] *= 1.5
    table.to_csv(path, index=False)
    after = evaluate(path).rows
    assert np.array_equal(after["mean"], before.rows["mean"])
    assert np.array_equal(after["log_density"][:-1], before.rows["log_density"][:-1])
    assert -30 < after["log_density"][-1] < -5


def test_the_clock_is_that_of_the_bar_to_come(write_candles):
    path, table = write_candles()
    conditions = dict(zip(CONDITION_NAMES, read_examples(Job([path]), "1h")[0].conditions.T, strict=True))
    coming = table["time"][WARM_UP_BARS:].dt
    assert np.array_equal(conditions["saturday"], coming.day_name() == "Saturday")
    assert conditions["day_sin_1"] == pytest.approx(np.sin(coming.hour / 24 * 2 * np.pi), abs=1e-9)


def test_too_few_candles_are_refused(write_candles):
    with pytest.raises(InputError, match="SOLUSDT has 169 bars of 1h, and one prediction needs 170"):
        evaluate(write_candles(169)[0])


def test_a_still_market_gets_finite_scores(write_candles):
    path, _ = write_candles(220, edit=lambda table: table.assign(open=1.0, high=1.0, low=1.0, close=1.0))
    assert np.isfinite(evaluate(path).scores.model["nll"])


def test_it_opens_above_costs_stays_while_the_mean_agrees_and_sizes_by_variance(write_candles, monkeypatch):
    strategy = FlowTrader(FlowTrader.Params(risk_aversion=10, max_exposure=0.8), instrument())
    bars = read_candles([write_candles()[0]], print)[0].bars[:WARM_UP_BARS]

    def exposure(mean_bps, deviation_bps, filled=True):
        strategy.position = SimpleNamespace(qty=strategy.state.exposure if filled else 0.0)
        monkeypatch.setattr(trader, "moments", lambda *_: (mean_bps / 1e4, (deviation_bps / 1e4) ** 2))
        return strategy.on_bar(BOOK, bars).exposure

    # Two fees of 5.5 bps and a spread of 2.
    script = [(12.9, 200), (16, 200), (1, 200), (-1, 200), (-16, 400), (-50, 50), (np.nan, np.nan)]
    assert [exposure(*step) for step in script] == pytest.approx([0, 0.4, 0.4, 0, -0.1, -0.8, 0])
    assert [exposure(16, 200), exposure(1, 200, filled=False)] == pytest.approx([0.4, 0])


def test_a_replay_trades_on_the_forecasts_that_evaluate_scores(tmp_path, write_candles, instruments):
    path, _ = write_candles(300)
    config = '[feed]\nsymbols = ["SOLUSDT"]\n[strategies.flow]\nkind = "flow_trader"\nmin_edge_bps = 0\n'
    replay(path, config, tmp_path / "state", instruments)
    signals = {int(row["time_ns"]): float(row["exposure"]) for row in export(tmp_path / "state", "signals")}
    rows = evaluate(path).rows
    wanted = np.clip(rows["mean"] / rows["deviation"] ** 2 / 5, -1, 1)
    assert len(signals) == 300
    assert [signals[time_ns] for time_ns in rows["time_ns"]] == pytest.approx(wanted, abs=1e-3)
    assert export(tmp_path / "state", "fills")
