import json

import numpy as np
import pandas
import pytest

from support import tickpaper
from tickpaper import InputError
from tickpaper.training import Job, workflow
from tickpaper_strategies.dual_attention.planted import write_candles

KIND = "dual_attention"


def trained_and_scored(folder, drift, **settings):
    pytest.importorskip("torch")
    model = folder / "model.onnx"
    workflow.train(KIND, Job([write_candles(folder / "seen.csv", 5000, drift, seed=1)]), settings, model)
    return workflow.evaluate(
        str(model), Job([write_candles(folder / "unseen.csv", 12_000, drift, seed=2)])
    ).scores


def assert_no_better_than_chance(scores):
    for metrics in (scores.model, *scores.baselines.values()):
        assert metrics["direction_accuracy"] == pytest.approx(0.5, abs=0.03)
        assert metrics["slope_direction_accuracy"] == pytest.approx(0.5, abs=0.03)
    assert scores.model["rmse_bps"] > 0.995 * scores.baselines["zero"]["rmse_bps"]


def edited(source, folder, edit):
    path = folder / source.name
    edit(pandas.read_csv(source)).to_csv(path, index=False)
    return path


def test_a_planted_trend_is_learned(tmp_path):
    scores = trained_and_scored(tmp_path, 0.4, window=16, segments=2, epochs=6)
    assert scores.model["direction_accuracy"] > 0.65
    for baseline in scores.baselines.values():
        for metric in ("rmse_bps", "slope_rmse_bps"):
            assert scores.model[metric] < 0.95 * baseline[metric]


@pytest.mark.parametrize("attention", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_nothing_is_learned_from_a_random_walk(tmp_path, attention):
    assert_no_better_than_chance(trained_and_scored(tmp_path, 0, attention=attention))


def test_the_starter_cannot_call_a_random_walk(tmp_path):
    walk = write_candles(tmp_path / "walk.csv", 12_000, 0, seed=2)
    assert_no_better_than_chance(workflow.evaluate(KIND, Job([walk])).scores)


def test_the_scores_follow_from_the_rows(walk_file, tmp_path):
    found = json.loads(
        tickpaper("evaluate", KIND, walk_file, "--json", "--rows", tmp_path / "rows.csv").stdout
    )
    rows = pandas.read_csv(tmp_path / "rows.csv")
    assert len(rows) == found["rows"] == 700 - 127 - 32
    assert found["model"]["rmse_bps"] == pytest.approx(
        ((rows.forecast_bps - rows.actual_bps) ** 2).mean() ** 0.5
    )
    assert found["model"]["direction_accuracy"] == pytest.approx(
        (rows.forecast_bps * rows.actual_bps > 0).mean()
    )
    assert found["baselines"]["zero"]["mae_bps"] == pytest.approx(rows.actual_bps.abs().mean())
    assert set(found["baselines"]) == {"zero", "alternating_slope", "last_slope"}


def test_windows_with_an_unknown_volume_are_left_out(walk_file, tmp_path):
    holed = edited(walk_file, tmp_path, lambda rows: rows.assign(volume=rows.volume.mask(rows.index == 300)))
    warnings = []
    evaluation = workflow.evaluate(KIND, Job([holed], warn=warnings.append))
    assert evaluation.scores.rows == 700 - 127 - 32 - 128
    assert np.isfinite(evaluation.rows["forecast_bps"]).all()
    assert any("128 windows hold an unknown value" in warning for warning in warnings)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: rows[:150], "150 bars of 1h.*needs 128"),
        (lambda rows: rows.drop(columns="volume"), "volume"),
    ],
)
def test_unfit_candles_are_refused(walk_file, tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        workflow.evaluate(KIND, Job([edited(walk_file, tmp_path, edit)]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": 30}, "window"),
        ({"features": ["rsi", "rsi"]}, "twice"),
        ({"features": ["rsy"]}, "not a bar feature"),
        ({"features": ["funding_rate"]}, "no funding_rate"),
        ({"interval": "1d"}, "too little data"),
    ],
)
def test_bad_settings_are_refused_and_write_nothing(walk_file, tmp_path, settings, message):
    pytest.importorskip("torch")
    with pytest.raises(InputError, match=message):
        workflow.train(KIND, Job([walk_file]), settings, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
