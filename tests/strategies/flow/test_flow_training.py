import numpy as np
import pytest

from support import write_market
from tickpaper import InputError
from tickpaper.bars import FLOW_FEATURES
from tickpaper.serving import Model, load_model
from tickpaper.simulator import GeneratedMarket
from tickpaper.training import Job, split_by_time, workflow
from tickpaper_strategies.flow.gate import STARTERS
from tickpaper_strategies.flow.gate_training import GateParams, bar_vectors
from tickpaper_strategies.flow.gaussian import Gaussian, volatility_divisors
from tickpaper_strategies.flow.trader import STARTER

torch = pytest.importorskip("torch")


def test_served_log_p_is_deterministic_and_agrees_with_dopri5(write_candles):
    from tickpaper.training.export import export_onnx
    from tickpaper.training.fitting import prepare_torch
    from tickpaper_strategies.flow.fitting import fit_density
    from tickpaper_strategies.flow.flow import Solver
    from tickpaper_strategies.flow.networks import JointDensity

    job = Job([write_candles(3000)[0]], GateParams(epochs=8, hidden=32, steps=2, learning_rate=0.02))
    prepare_torch(job)
    vectors = bar_vectors(job, FLOW_FEATURES, None)
    split = split_by_time(vectors.time_ns, vectors.time_ns, job.params)
    start = Gaussian.fit(vectors.features[split.train], volatility_divisors(FLOW_FEATURES))
    fit_density(network := JointDensity(start, job.params), job, [vectors.features], split)
    later = vectors.features[split.test]
    model = Model(export_onnx(network, {"features": later}, ["log_likelihood"], tolerance=1e-3))
    (served,) = model.run(later)
    assert np.array_equal(served, model.run(later)[0])
    network.double().flow.how = Solver(tolerance=1e-8)
    assert np.abs(served - network(torch.tensor(later)).detach().numpy()).mean() < 0.01
    assert served.mean() > start.log_density(later).mean() + 0.2


@pytest.mark.parametrize("kind", ["flow_likelihood", "flow_trader"])
@pytest.mark.parametrize(
    "settings",
    [
        {"field": "residual", "blocks": 1, "jacobian_weight": 0.01},
        {"solver": "dopri5", "adjoint": True, "base": "normal"},
        {"solver": "euler", "steps": 8, "trace": "hutchinson"},
    ],
)
@pytest.mark.slow
def test_each_option_trains_a_model_that_can_be_served(tmp_path, write_candles, kind, settings):
    path, output = write_candles(1500)[0], tmp_path / "model.onnx"
    contract = workflow.train(kind, Job([path]), settings | {"epochs": 3, "hidden": 8}, output)
    scores = workflow.evaluate(str(output), Job([path]), {}).scores
    assert scores.model["nll"] < scores.baselines["gaussian"]["nll"]
    assert contract.interval == "1h"


def test_a_book_model_trains_on_a_recording(tmp_path):
    tape, _ = write_market(tmp_path, GeneratedMarket(["BTCUSDT"], seed=1), 300)
    contract = workflow.train(
        "flow_likelihood", Job([tape]), {"epochs": 8, "hidden": 16}, tmp_path / "m.onnx"
    )
    scores = contract.card.results["test"]
    assert (contract.interval, contract.scaling) == (None, "running")
    assert scores.model["nll"] < scores.baselines["gaussian"]["nll"]


def test_the_wrong_sort_of_input_is_refused(tmp_path, write_candles):
    candles, tape = write_candles()[0], write_market(tmp_path, GeneratedMarket(["BTCUSDT"]), 1)[0]
    for model, inputs, message in [
        (STARTERS["book"], [candles], "scores order books"),
        (STARTERS["bars"], [tape], "scores candles of 1h or finer"),
        ("flow_likelihood", [tape, candles], "give one sort of input"),
        ("flow_likelihood", [tape], "too short"),
    ]:
        with pytest.raises(InputError, match=message):
            workflow.evaluate(str(model), Job(inputs), {})


@pytest.mark.parametrize("symbol", ["BTCUSDT", "ETHUSDT", "SOLUSDT", "BNBUSDT"])
def test_the_starters_beat_their_baselines_on_later_real_candles(tmp_path, shared_data, symbol):
    import pandas as pd

    table, later = pd.read_parquet(shared_data / f"candles/{symbol}-1h.parquet"), tmp_path / "later.parquet"
    seen_until_ns = max(load_model(path).contract.trained_on[1] for path in (STARTER, STARTERS["bars"]))
    table[table["time"] > pd.Timestamp(seen_until_ns, tz="UTC")].to_parquet(later)
    joint, conditional = (
        workflow.evaluate(kind, Job([later]), {}).scores for kind in ("flow_likelihood", "flow_trader")
    )
    assert joint.model["nll"] <= joint.baselines["gaussian"]["nll"] - 2
    assert all(joint.model["nll"] < baseline["nll"] for baseline in joint.baselines.values())
    assert joint.model["blocked_share"] == pytest.approx(0.05, abs=0.02)
    assert conditional.model["nll"] <= conditional.baselines["student_t"]["nll"]
    assert 0.87 <= conditional.model["coverage_90"] <= 0.93


def test_the_gate_is_not_trained_on_a_still_market(tmp_path, write_candles):
    still = dict.fromkeys(("open", "high", "low", "close", "volume"), 100.0)
    path, _ = write_candles(edit=lambda table: table.assign(**still))
    with pytest.raises(InputError, match="never change"):
        workflow.train("flow_likelihood", Job([path]), {}, tmp_path / "gate.onnx")
