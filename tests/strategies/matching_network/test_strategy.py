import json
import re
import sys
from subprocess import run

import numpy as np
import pandas as pd
import pytest

from support import export, instrument, replay
from tickpaper import InputError
from tickpaper.arrays import pack_state, unpack_state
from tickpaper.simulator import GeneratedMarket
from tickpaper.training import Job, workflow
from tickpaper_strategies.matching_network import MatchingNetwork

CONFIG = '[strategies.patterns]\nkind = "matching_network"\n'


def detector(state=None, **params):
    return MatchingNetwork(MatchingNetwork.Params(**params), instrument(), state)


def signals_of(strategy, bars):
    size = strategy.bars.warm_up
    return [strategy.on_bar(None, bars[end - size : end]) for end in range(size, len(bars) + 1)]


def evaluate(*paths):
    return workflow.evaluate("matching_network", Job(paths))


@pytest.fixture(scope="module")
def rows(candles):
    return pd.DataFrame(evaluate(candles).rows)


@pytest.fixture(scope="module")
def state_dir(candles, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    instruments = folder / "instruments.json"
    instruments.write_text(json.dumps(GeneratedMarket(["BTCUSDT"]).instruments_reply()))
    replay(candles, CONFIG, folder / "state", instruments)
    return folder / "state"


def test_the_engine_journals_what_evaluate_predicts(state_dir, rows):
    reasons = {int(row["time_ns"]): row["reason"] for row in export(state_dir, "signals")}
    for row in rows.itertuples():
        named = re.findall(r"\w+USDT \d{4}-\d\d-\d\dT\d\d:\d\dZ", reasons[row.time_ns])
        assert f"{row.predicted} {row.confidence:.0%}" in reasons[row.time_ns]
        assert len(set(named)) == 3
        assert row.nearest in named


def test_a_trade_that_met_an_exit_stays_closed_until_a_new_call(state_dir):
    signals = pd.DataFrame(export(state_dir, "signals")).astype({"time_ns": int, "exposure": float})
    exits = [fill for fill in export(state_dir, "fills") if fill["purpose"] in ("stop", "take_profit")]
    assert {fill["purpose"] for fill in exits} == {"stop", "take_profit"}
    for fill in exits:
        following = signals[signals.time_ns >= int(fill["time_ns"])].head(1)
        assert not following.reason.str.startswith("holding").any()


def test_only_calls_that_stand_out_open_trades_and_on_the_side_of_their_pattern(bars, rows):
    shares = workflow.find_model("matching_network").contract.extras["shares"]
    usual = dict(zip(rows.filter(regex="^p_").columns.str[2:], shares, strict=True))
    signals = signals_of(detector(hold_bars=1, min_lift=0.02), bars)
    traded = set()
    for row, signal, close in zip(rows.itertuples(), signals, bars["close"][-len(signals) :], strict=False):
        side = row.direction * (1 if row.predicted in ("breakout", "trend_continuation") else -1)
        assert np.sign(signal.exposure) == side * (row.confidence > usual[row.predicted] + 0.02)
        if signal.exposure:
            traded.add(row.predicted)
            risk, reward = side * (close - signal.stop_price), side * (signal.take_profit_price - close)
            assert reward / risk > (3 if row.predicted == "trend_reversal" else 2) - 1e-9
            assert risk > 0
    assert {"breakout", "false_breakout"} <= traded


def test_a_trade_is_held_for_the_horizon_and_halved_by_consolidation(bars):
    call, age, share, seen = None, 8, 1, set()
    for signal in signals_of(detector(), bars):
        age += 1
        if signal.exposure and not signal.reason.startswith("holding"):
            call, age, share = signal, 0, 1
        if "consolidation 100%" in signal.reason:
            share = 0.5
        assert signal.exposure == (call.exposure * share if age < 8 else 0)
        if signal.exposure:
            assert (signal.stop_price, signal.expires_after_s) == (call.stop_price, (8.5 - age) * 900)
            seen.add(share)
    assert seen == {1, 0.5}


def test_a_restored_strategy_carries_on_with_its_trade(bars):
    whole, first = signals_of(detector(), bars[:800]), detector()
    cut = next(at for at, signal in enumerate(whole) if signal.reason.startswith("holding"))
    signals_of(first, bars[: cut + first.bars.warm_up - 1])
    restored = detector(unpack_state(pack_state(first.state), MatchingNetwork.State))
    assert signals_of(restored, bars[cut:800]) == whole[cut:]


def test_a_dead_market_is_consolidation_and_a_missing_value_is_reported(bars):
    strategy, reports = detector(), []
    strategy.report = lambda cause, detail: reports.append(cause)
    window = bars[: strategy.bars.warm_up].copy()
    window[["open", "high", "low", "close", "volume"]] = (5, 5, 5, 5, 0)
    assert strategy.on_bar(None, window).reason.startswith("consolidation 100%")
    window["volume"][-1] = np.nan
    assert (strategy.on_bar(None, window).exposure, reports) == (0, ["inference_failed"])


def test_predictions_ignore_later_bars_earlier_history_and_units(bars, rows, save):
    part = bars[300:900].copy()
    for name in ("open", "high", "low", "close", "volume"):
        part[name] /= 4096
    found = pd.DataFrame(evaluate(save(part)).rows).set_index("time_ns").filter(regex="^p_")
    np.testing.assert_allclose(found, rows.set_index("time_ns").loc[found.index, found.columns], atol=1e-5)


def test_scores_equal_those_of_scikit_learn(candles, rows):
    from sklearn import metrics

    scores, given = evaluate(candles).scores.model, rows.filter(regex="^p_").sort_index(axis=1)
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(rows.label, given), abs=1e-5)
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(rows.label, rows.predicted, average="macro"))
    assert scores["top_2_accuracy"] == metrics.top_k_accuracy_score(rows.label, given)


def test_candles_that_the_model_cannot_use_are_refused(bars, save):
    for path, problem in {
        save(bars, without=["volume"]): "needs volume",
        save(bars[:100]): "needs 128 to warm up",
        save(bars[:130]): "no bar can be scored",
        save(bars[::4]): "15m bars cannot be made",
    }.items():
        with pytest.raises(InputError, match=problem):
            evaluate(path)


def test_serving_and_evaluating_need_no_torch():
    code = "import sys, tickpaper_strategies.matching_network.training; sys.exit('torch' in sys.modules)"
    assert run([sys.executable, "-c", code]).returncode == 0


def test_the_starter_is_calibrated_on_later_real_months(shared_data, save):
    from tickpaper.data.candles import read_candles

    real = read_candles([shared_data / "candles" / "SOLUSDT-15m.parquet"], print)[0].bars
    scores = evaluate(save(real[real["open_ns"] > detector().trained_on[1]])).scores
    assert scores.model["calibration_error"] < 0.05
    assert scores.model["log_loss"] < 1.02 * scores.baselines["setup"]["log_loss"]
