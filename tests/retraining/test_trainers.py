"""`train` and `sweep --train`, with `gbm` and with a user's function."""

import json

import lightgbm
import numpy as np
import pytest

from retraining.markets import TRAINERS, strategy, write_candles
from support import export, replay, tickpaper
from tickpaper.data.inputs import Inputs
from tickpaper.errors import InputError
from tickpaper.serving import load_model
from tickpaper.training import Job, workflow
from tickpaper.training.past import time_range
from tickpaper.units import HOUR

FEATURES = """
import tickpaper
class Mine(tickpaper.BarFeatures):
    bars = tickpaper.BarNeed("1h", 2)
    def table(self, frame):
        return frame[["close"]].pct_change().rename(columns={"close": "move"})
"""


@pytest.fixture
def market(tmp_path):
    return write_candles(tmp_path, [0.4] * 2000)


@pytest.mark.parametrize(
    ("predicts", "loss", "baseline"),
    [
        ("return_bps", "rmse_bps", "mean"),
        ("up_probability", "log_loss", "class_prior"),
        ("classes", "log_loss", "class_prior"),
    ],
)
def test_gbm_finds_a_planted_edge_on_later_rows(predicts, loss, baseline, market, tmp_path):
    contract = workflow.train("gbm", Job([market[0]]), {"predicts": predicts}, tmp_path / "m.onnx")
    scores = contract.card.results["test"]
    assert scores.model[loss] < scores.baselines[baseline][loss] and scores.model["gross_bps_per_signal"] > 15
    end_ns = time_range(Inputs([market[0]], print))[1]
    assert scores.rows == (end_ns - contract.trained_on[1]) // HOUR - 1 > 250


def test_gbm_serves_what_lightgbm_would(market, tmp_path, monkeypatch):
    boosters, train = [], lightgbm.train
    monkeypatch.setattr(lightgbm, "train", lambda *a, **k: boosters.append(train(*a, **k)) or boosters[-1])
    workflow.train("gbm", Job([market[0]]), {"inputs": ["return_1", "rsi"]}, tmp_path / "m.onnx")
    rows = np.random.default_rng(0).normal(0, [0.01, 0.3], (500, 2)).astype(np.float32)
    served = load_model(tmp_path / "m.onnx").run_rows(rows)[0][:, 0]
    np.testing.assert_allclose(served, boosters[-1].predict(rows), atol=1e-3)
    assert served.std() > 10


def test_a_function_is_trained_on_the_inputs_of_the_strategy_that_will_serve_it(market, tmp_path):
    (tmp_path / "mine.py").write_text(FEATURES)
    config = '[features.mine]\nkind = "mine.py:Mine"\n' + strategy("m", own='model = "m.onnx"')
    (tmp_path / "state.toml").write_text(config := config.replace('"return_1"', '"mine.move"'))
    job = Job([market[0]], config=tmp_path / "state.toml")
    contract = workflow.train(f"{TRAINERS}:least_squares", job, {}, tmp_path / "m.onnx")
    assert (contract.features, list(contract.definitions)) == (("mine.move",), ["mine"])
    assert load_model(tmp_path / "m.onnx").run_rows(np.ones((1, 1)))[0].item() == pytest.approx(
        4000, rel=0.15
    )
    replay(market[0], config, tmp_path / "state", market[1])
    assert "in_sample" in [row["event"] for row in export(tmp_path / "state", "notices")]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def fit(table): return 1 / 0", r"fit.py:fit failed: ZeroDivisionError.*line 1"),
        ("def fit(table): pass", "returned NoneType"),
        ("def fit(table:", "not valid Python"),
        ("import nothing_of_the_kind\nfit = 1", "No module named"),
    ],
)
def test_a_bad_function_is_explained(source, message, market, tmp_path):
    (tmp_path / "fit.py").write_text(source)
    with pytest.raises(InputError, match=message):
        workflow.train(f"{tmp_path / 'fit.py'}:fit", Job([market[0]]), {}, tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()


def test_a_function_may_not_return_a_model_that_knows_later_data(market, tmp_path):
    workflow.train("gbm", Job([market[0]]), {"trees": 2, "test_share": 0.1}, kept := tmp_path / "kept.onnx")
    (tmp_path / "fit.py").write_text(
        f"import pathlib\ndef fit(table): return pathlib.Path('{kept}').read_bytes()"
    )
    with pytest.raises(InputError, match="later than its table"):
        workflow.train(
            f"{tmp_path / 'fit.py'}:fit", Job([market[0]]), {"test_share": 0.5}, tmp_path / "m.onnx"
        )


def test_a_sweep_trains_a_function_on_the_past_of_each_span(market, tmp_path):
    (tmp_path / "config.toml").write_text(strategy("m"))
    options = ["--train", "trainers.py:least_squares", "--folds=2", "--vary=entry_bps=15,1000", "--jobs=1"]
    files = [market[0], "-c", tmp_path / "config.toml", "--instruments", market[1], "-o", tmp_path / "out"]
    result = tickpaper("sweep", *files, *options, "--json", cwd=TRAINERS.parent)
    best, idle = json.loads(result.stdout)["variants"]
    assert best["net_pnl"] > 1000 and idle["net_pnl"] == 0 and not best["caveats"]
    assert len(list(tmp_path.glob("out/trained/*.onnx"))) == 2  # the variants share them
    for run in best["runs"]:
        (model,) = (tmp_path / "out" / run).glob("models/*/*.onnx")
        first_ns = min(int(row["time_ns"]) for row in export(tmp_path / "out" / run, "signals"))
        assert load_model(model).contract.trained_on[1] < first_ns
