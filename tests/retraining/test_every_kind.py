"""Each kind that is trained in torch, retrained in a replay. Exporting takes seconds for every fit."""

import json

import numpy as np
import pandas as pd
import pytest

from support import export, replay, write_market
from tickpaper.replay.verify import verify
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.folder import StateFolder
from tickpaper.units import DAY

pytestmark = pytest.mark.slow

ON_BARS = {
    "dual_attention": "epochs = 1",
    "flow_trader": "epochs = 1\nhidden = 8",
    "hopfield_patterns": "walks = 2000",
    "matching_network": "epochs = 1\nepisodes = 5\nshots = 5\ninterval = '1h'",
}


@pytest.fixture
def candles(tmp_path):
    path = 100 * np.exp(np.random.default_rng(0).normal(0, 0.003, 4 * 24 * 200).cumsum()).reshape(-1, 4)
    opens, times = np.append(100, path[:-1, -1]), pd.date_range("2024-01-01", periods=len(path), freq="h")
    table = {"time": times, "open": opens, "close": path[:, -1], "volume": np.ptp(path, axis=1) + 1}
    table |= {"high": np.maximum(path.max(1), opens), "low": np.minimum(path.min(1), opens)}
    pd.DataFrame(table).to_csv(tmp_path / "SOLUSDT.csv", index=False)
    (tmp_path / "contracts.json").write_text(json.dumps(GeneratedMarket(["SOLUSDT"]).instruments_reply()))
    return tmp_path / "SOLUSDT.csv", tmp_path / "contracts.json"


def check(state, name, window_ns):
    models = export(state, "models")
    notices = export(state, "notices")
    assert [row["strategy"] for row in models] == [name, name], notices
    assert not [row for row in notices if row["level"] == "error" or row["event"] == "in_sample"]
    for row in models:
        start, end, served = (int(row[key]) for key in ("trained_from_ns", "trained_until_ns", "time_ns"))
        assert end < served and window_ns / 2 < end - start <= window_ns
    assert min(int(row["time_ns"]) for row in export(state, "orders") or models) >= int(models[0]["time_ns"])
    assert len(export(state, "epochs")) == 1
    assert verify(StateFolder(state)).rows["models"] == 2


@pytest.mark.parametrize("kind", ON_BARS)
def test_a_bar_strategy(kind, candles, tmp_path):
    retrain = f"trainer = '{kind}'\nevery_days = 30\nwindow_days = 150\n{ON_BARS[kind]}"
    config = f"[strategies.m]\nkind = '{kind}'\n[strategies.m.retrain]\n{retrain}"
    replay(candles[0], config, tmp_path / "state", candles[1])
    check(tmp_path / "state", "m", 150 * DAY)
    assert export(tmp_path / "state", "signals")


def test_a_gate_is_shut_until_its_first_model(candles, tmp_path):
    config = """
        [strategies.coin]
        kind = "random"
        every_s = 86400
        gates = ["usual"]
        [gates.usual]
        kind = "flow_likelihood"
        features = "bars"
        [gates.usual.retrain]
        trainer = "flow_likelihood"
        every_days = 30
        window_days = 150
        interval = "1h"
        epochs = 1
    """
    replay(candles[0], config, tmp_path / "state", candles[1])
    check(tmp_path / "state", "gates.usual", 150 * DAY)
    assert export(tmp_path / "state", "fills")


@pytest.mark.parametrize("trainer", ["mlp", "lob_cnn"])
def test_a_book_classifier(trainer, tmp_path):
    tape, instruments = write_market(tmp_path, GeneratedMarket(["BTCUSDT"], seed=4, edge_bps=2), 700)
    retrain = f"trainer = '{trainer}'\nevery_days = 0.003\nwindow_days = 0.004\nhorizon_s = 1\nepochs = 3"
    config = f"[strategies.m]\nkind = 'onnx'\nmin_confidence = 0.4\n[strategies.m.retrain]\n{retrain}"
    replay(tape, config, tmp_path / "state", instruments)
    check(tmp_path / "state", "m", 0.004 * DAY)
    assert export(tmp_path / "state", "fills")
