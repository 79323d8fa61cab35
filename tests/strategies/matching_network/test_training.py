import numpy as np
import pandas as pd
import pytest

from tickpaper import InputError
from tickpaper.serving import load_model
from tickpaper.training import Job, workflow
from tickpaper_strategies.matching_network import MatchingNetwork
from tickpaper_strategies.matching_network.command import supports
from tickpaper_strategies.matching_network.design import STARTER, read_design
from tickpaper_strategies.matching_network.patterns import CLASSES

QUICK = {"epochs": 1, "episodes": 5, "shots": 5}


def predictions(model, candles):
    return pd.DataFrame(workflow.evaluate(str(model), Job([candles])).rows)


@pytest.mark.parametrize(
    "settings",
    [
        {"context": False, "ways": 4},
        {"embedding": "conv_lstm", "head": "prototype"},
    ],
)
def test_a_trained_model_is_served_as_it_was_scored(bars, candles, tmp_path, settings):
    model = tmp_path / "model.onnx"
    contract = workflow.train("matching_network", Job([candles]), QUICK | settings, model)
    rows, test = predictions(model, candles), contract.card.results["test"]
    later = rows[rows.time_ns > contract.trained_on[1]]
    assert len(later) == test.rows
    assert (later.label == later.predicted).mean() == pytest.approx(test.model["accuracy"])
    validation_starts = pd.Timestamp(rows.time_ns.quantile(0.7)).strftime("BTCUSDT %Y-%m-%dT%H:%MZ")
    assert max(support.name for support in read_design(load_model(model))[1].supports) < validation_starts

    strategy = MatchingNetwork(MatchingNetwork.Params(model=model), None)
    size = strategy.bars.warm_up
    for at, row in rows[rows.setup == "break"].head(20).iterrows():
        assert f"{row.predicted} {row.confidence:.0%}" in strategy.on_bar(None, bars[at : at + size]).reason


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"shots": 200}, "fewer shots"),
        ({"features": ["atr", "funding_rate"]}, "needs funding_rate"),
        ({"features": ["rsi"]}, "must include atr"),
        ({"features": ["atr", "moon"]}, "not a bar feature"),
        ({"interval": "5m"}, "cannot be made"),
    ],
)
def test_training_that_cannot_work_is_refused(candles, tmp_path, settings, problem):
    with pytest.raises(InputError, match=problem):
        workflow.train("matching_network", Job([candles]), settings, tmp_path / "model.onnx")


def test_own_examples_change_the_vote_without_training(candles, tmp_path):
    before = predictions(STARTER, candles)
    breaks = before[before.setup == "break"].sort_values("p_breakout")
    # The opposite of what the starter believes, in unequal numbers.
    own = pd.concat([breaks.head(8).assign(label="Breakout"), breaks.tail(5).assign(label="false breakout")])
    own[["time_ns", "label"]].to_csv(tmp_path / "own.csv", index=False, sep=";")
    supports("matching_network", tmp_path / "own.csv", [candles], tmp_path / "own.onnx")

    contract, design, _ = read_design(load_model(tmp_path / "own.onnx"))
    after = predictions(tmp_path / "own.onnx", candles).loc[breaks.index]
    opens = pd.to_datetime(own.time_ns) - pd.Timedelta("15min")
    assert np.corrcoef(breaks.p_breakout, after.p_breakout)[0, 1] < -0.7
    assert set(after.nearest) <= set(opens.dt.strftime("BTCUSDT %Y-%m-%dT%H:%MZ"))
    counts = np.bincount([support.label for support in design.supports])
    assert dict(zip(CLASSES, counts, strict=True)) == dict.fromkeys(CLASSES, 64) | {
        "breakout": 8,
        "false_breakout": 5,
    }
    assert contract.trained_on[1] == own.time_ns.max() + 8 * 900 * 10**9
    assert not contract.card.results


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("when,what\n2026-01-10 10:00,breakout", "needs a header with time and label"),
        ("time,label\n", "no examples"),
        ("time,label\n\n2026-01-10 10:00,cup", "line 3: 'cup' is not a pattern"),
        ("time,label\n2026-01-10 10:00,", "line 2: '' is not a pattern"),
        ("time,label\n10/01/2026 10:00,breakout\n11/01/2026 10:00,breakout", "day or the month first"),
        ("time,label\nsoon,breakout", "line 2: 'soon' is not a time"),
        ("time,label\n2026-01-01 10:00,breakout", "line 2: .* 127 before it"),
        ("time,label,symbol\n2026-01-10 10:00,breakout,ETHUSDT", "no candles of ETHUSDT"),
        ("time,label,direction\n2026-01-10 10:00,breakout,left", "not a direction"),
        ("time,label\n2026-01-10 10:00,breakout\n2026-01-10 10:05,reversal", "line 3: .* line 2; delete one"),
    ],
)
def test_bad_examples_are_refused_by_line(candles, tmp_path, text, problem):
    (tmp_path / "own.csv").write_text(text)
    with pytest.raises(InputError, match=problem):
        supports("matching_network", tmp_path / "own.csv", [candles], tmp_path / "own.onnx")
    assert not (tmp_path / "own.onnx").exists()
