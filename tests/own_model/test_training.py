import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax
from sklearn import metrics

from own_models import linear_model, record
from support import tickpaper, write_market
from tickpaper import InputError
from tickpaper.errors import TickpaperError
from tickpaper.serving import load_model
from tickpaper.simulator import GeneratedMarket
from tickpaper.training import (
    Job,
    Starter,
    TrainParams,
    calibration_error,
    classification_metrics,
    fit_temperature,
    split_by_time,
    workflow,
)
from tickpaper.training.export import check_equal
from tickpaper.training.fitting import fit
from tickpaper_strategies.onnx_classifier.training import MLP

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from tickpaper.cli import main; main()"


@pytest.fixture(scope="module")
def random_walk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk")
    later = GeneratedMarket(["BTCUSDT"], seed=2, start_ns=1_800_000_000 * 10**9)
    return record(folder / "a", GeneratedMarket(["BTCUSDT"], seed=1), 400), record(folder / "b", later, 300)


def train_and_test(kind, days, output, **settings):
    workflow.train(kind, Job([days[0]]), settings, output)
    return workflow.evaluate(str(output), Job([days[1]], warn=pytest.fail)).scores


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("mlp", {"scaling": "in_graph"}), ("mlp", {}), ("lob_cnn", {})],
)
def test_a_planted_edge_is_found(tmp_path, planted, kind, settings):
    scores = train_and_test(kind, planted, tmp_path / "m.onnx", **settings)
    assert scores.model["log_loss"] < 0.85 * scores.baselines["class_prior"]["log_loss"]
    assert scores.model["gross_bps_per_signal"] > 1 and scores.model["calibration_error"] < 0.1
    assert str(tmp_path.anchor + tmp_path.parts[1]).encode() not in (tmp_path / "m.onnx").read_bytes()


@pytest.mark.parametrize("kind", ["mlp", "lob_cnn"])
def test_no_edge_is_found_in_a_random_walk(tmp_path, random_walk, kind):
    scores = train_and_test(kind, random_walk, tmp_path / "m.onnx")
    assert scores.model["log_loss"] == pytest.approx(scores.baselines["class_prior"]["log_loss"], rel=0.02)
    assert scores.model["signal_share"] == 0


def test_a_starter_is_rebuilt_the_same_from_a_data_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(MLP, "starters", [Starter(tmp_path / "m.onnx", ["tapes/*.tape"], {"epochs": 2})])
    with pytest.raises(InputError, match=r"needs .*tapes/\*.tape"):
        list(workflow.rebuild_starters(tmp_path, ["mlp"], "cpu", print, print))
    (tmp_path / "tapes").mkdir()
    write_market(tmp_path / "tapes", GeneratedMarket(["BTCUSDT"], edge_bps=2), 60)
    first, second = (
        path.read_bytes()
        for _ in "12"
        for path, _ in workflow.rebuild_starters(tmp_path, ["mlp"], "cpu", print, print)
    )
    assert first == second

    warnings = []
    workflow.evaluate("onnx", Job([tmp_path / "tapes/market.tape"], warn=warnings.append))
    assert re.search("predictions overlap the model's training span", warnings[0])


def test_no_label_reaches_into_a_later_part():
    time_ns = np.random.default_rng(0).permutation(np.repeat(np.arange(1000), 2))
    split = split_by_time(time_ns, time_ns + 10, TrainParams())
    spans = [(time_ns[part].min(), time_ns[part].max()) for part in split[:3]]
    assert spans == [(0, 688), (699, 838), (849, 999)] and split.trained_on == (0, 848)
    with pytest.raises(InputError, match="too little data"):
        split_by_time(time_ns, time_ns + 200, TrainParams())


def test_metrics_equal_scikit_learns_and_calibration_undoes_a_temperature():
    random = np.random.default_rng(0)
    logits = random.normal(0, 1.5, (20_000, 3))
    labels, honest = (logits + random.gumbel(size=logits.shape)).argmax(axis=1), softmax(logits, axis=1)
    found = classification_metrics(honest, labels)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(labels, honest))
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(labels, honest.argmax(axis=1)))
    assert found["macro_f1"] == pytest.approx(
        metrics.f1_score(labels, honest.argmax(axis=1), average="macro")
    )
    assert found["calibration_error"] < 0.01 and calibration_error(softmax(3 * logits, axis=1), labels) > 0.1
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.03)


def test_fitting_stops_early_and_keeps_the_best_weights():
    # Training pulls the bias up by about 0.1 an epoch, past the 0.5 that validation wants.
    network = torch.nn.Linear(1, 1)
    torch.nn.init.zeros_(network.bias)
    job = Job([], TrainParams(learning_rate=0.1, patience=3))
    result = fit(network, job, lambda: [0], lambda _: -network.bias.sum(), lambda: abs(network.bias - 0.5))
    assert result[:2] == (5, 8) and network.bias.item() == pytest.approx(0.5, abs=0.01)


def test_a_graph_that_differs_from_torch_is_caught(tmp_path):
    model, rows = load_model(linear_model(tmp_path / "m.onnx")), np.ones((4, 12), np.float32)
    with pytest.raises(TickpaperError, match="differs from torch"):
        check_equal(torch.nn.Linear(12, 3), model, [rows], 1e-4)


@pytest.mark.parametrize(
    ("kind", "settings", "job", "message"),
    [
        ("mpl", [], {}, "did you mean mlp"),
        ("mlp", ["horizon=1"], {}, "did you mean horizon_s"),
        ("mlp", ["epochs=many"], {}, "expected a whole number"),
        ("mlp", ["epochs"], {}, "has no value"),
        ("mlp", ["horizon_s=600"], {}, "give a longer recording"),
        ("mlp", ["horizon_s=10"], {}, "too little data"),
        ("mlp", ["threshold_bps=500"], {}, "every training row has the same label"),
        ("mlp", [], {"symbol": "SOLUSDT"}, "no order book of SOLUSDT"),
        ("mlp", [], {"device": "abacus"}, "--device abacus cannot be used"),
    ],
)
def test_bad_training_input_is_refused_and_the_old_model_kept(tmp_path, short, kind, settings, job, message):
    (tmp_path / "m.onnx").write_text("old")
    with pytest.raises(InputError, match=message):
        workflow.train(kind, Job([short], **job), workflow.read_settings(settings), tmp_path / "m.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_without_torch_train_says_what_to_install_and_evaluate_works(tmp_path, short):
    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-c", WITHOUT_TORCH, *arguments], capture_output=True, text=True
        )

    refused = run("train", "mlp", short, "-o", tmp_path / "m.onnx")
    assert refused.returncode == 2 and "pip install '.[train]'" in refused.stderr

    scored = run("evaluate", "onnx", short, "--json", "--symbol", "ETHUSDT", "--rows", tmp_path / "rows.csv")
    found, rows = json.loads(scored.stdout), pd.read_csv(tmp_path / "rows.csv").dropna()
    wanted = metrics.log_loss(
        rows.label, rows[["p_buy", "p_hold", "p_sell"]].astype(np.float32), labels=["BUY", "HOLD", "SELL"]
    )
    assert found["model"]["log_loss"] == pytest.approx(wanted, rel=1e-5) and set(rows.symbol) == {"ETHUSDT"}
    assert found["baselines"]["class_prior"]["log_loss"] > 0


def test_a_model_without_a_contract_is_scored_on_the_labels_asked_for(tmp_path, planted):
    model = linear_model(tmp_path / "m.onnx", last="Identity")
    evaluation = workflow.evaluate(str(model), Job([planted[1]]), {"logits": True, "horizon_s": 2})
    assert evaluation.scores.model["gross_bps_per_signal"] > 1 and "in 2 s" in evaluation.notes[0]


def test_rows_never_replace_the_model(tmp_path, short):
    model = shutil.copy(MLP.starters[0].path, tmp_path)
    result = tickpaper("evaluate", model, short, "--rows", model, check=False)
    assert result.returncode == 2 and "one of the inputs" in result.stderr


def test_json_metrics_are_numbers_and_the_symbol_has_any_case(short):
    found = json.loads(tickpaper("evaluate", "onnx", short, "--json", "--symbol", "ethusdt").stdout)
    # The prior never signals, so it has no gain per signal.
    assert found["baselines"]["class_prior"]["signal_share"] == 0
    for scores in (found["model"], *found["baselines"].values()):
        assert "log_loss" in scores and all(isinstance(value, float) for value in scores.values())
