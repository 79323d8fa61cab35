import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
from scipy.special import softmax

from own_models import OFFLINE
from support import export, instrument, replay, tickpaper
from tickpaper import FEATURE_NAMES, InputError, notebook
from tickpaper.replay.learned import read_learned
from tickpaper_strategies.online_softmax import OnlineSoftmax

CONFIG = f'{OFFLINE}[strategies.online]\nkind = "online_softmax"\n'
WEIGHTS = {"updates": 100, "bias": [0.1, 0.0, -0.2], "weights": np.linspace(-1, 1, 36).tolist()}


def learner(symbol="BTCUSDT", **params):
    return OnlineSoftmax(OnlineSoftmax.Params(**params), instrument(symbol))


def test_imported_weights_are_class_major_and_export_unchanged(tmp_path, short):
    (tmp_path / "w.json").write_text(
        json.dumps(WEIGHTS | {"updates": 100.0}, indent=2), "utf-8-sig", newline="\r\n"
    )
    replay(short, CONFIG + 'model = "w.json"\nlearning_rate = 0', tmp_path / "state")
    signals = notebook.read(tmp_path / "state").signals.query("exposure != 0")
    found = signals.merge(notebook.features(short, normalised=True), on=["time_ns", "symbol"])
    rows = found[[f"z_{name}" for name in FEATURE_NAMES[:12]]].to_numpy()
    wanted = softmax(rows @ np.reshape(WEIGHTS["weights"], (3, 12)).T + WEIGHTS["bias"], axis=1)
    assert len(found) > 5
    np.testing.assert_allclose(found.confidence, wanted.max(axis=1))
    np.testing.assert_array_equal(found.exposure, wanted.argmax(axis=1) - 1)

    exported = json.loads(tickpaper("weights", tmp_path / "state", "--symbol", "ETHUSDT").stdout)
    assert exported["updates"] > 100 and exported | {"updates": 100} == WEIGHTS
    unchosen = tickpaper("weights", tmp_path / "state", check=False)
    assert unchosen.returncode == 2 and "--symbol: BTCUSDT, ETHUSDT" in unchosen.stderr


def test_a_warm_start_carries_the_whole_model_and_predicts_better(tmp_path, planted):
    replay(planted[0], CONFIG, tmp_path / "monday")
    tickpaper("weights", tmp_path / "monday", "--warm-start", "-o", tmp_path / "warm.json")
    before = read_learned(tmp_path / "monday", None).by_symbol["BTCUSDT"].state.learner["model"]
    assert learner(warm_start=tmp_path / "warm.json").state.learner["model"].tobytes() == before.tobytes()
    assert learner("ETHUSDT", warm_start=tmp_path / "warm.json").health()["updates"] == 0

    both = CONFIG + '[strategies.warm]\nkind = "online_softmax"\nwarm_start = "warm.json"'
    warnings = []
    replay(planted[1], both, tmp_path / "tuesday", warn=warnings.append)
    cold, warm = (
        read_learned(tmp_path / "tuesday", name).by_symbol["BTCUSDT"] for name in ("online", "warm")
    )
    assert warm.health()["log_loss"] < cold.health()["log_loss"] and export(tmp_path / "tuesday", "fills")
    assert not any("training span" in warning for warning in warnings)
    replay(planted[0], both, tmp_path / "again", warn=warnings.append)
    assert any("training span of strategies.warm" in warning for warning in warnings)


def test_a_warm_start_of_the_first_format_reads_unless_its_labels_differ():
    sample = Path(__file__).with_name("warm-start-1.json")
    stored = json.loads(sample.read_text())["symbols"]["BTCUSDT"]
    assert msgspec.to_builtins(learner(warm_start=sample).export_weights())["weights"] == stored["weights"]
    with pytest.raises(InputError, match="expected labels by horizon_s = 5, found horizon_s = 1"):
        learner(warm_start=sample, horizon_s=5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(WEIGHTS | {"weights": [0] * 39}), "expected 36 numbers in `weights`, found 39"),
        (json.dumps(WEIGHTS | {"bias": [0]}), "expected 3 numbers in `bias`"),
        (json.dumps(WEIGHTS | {"bias": [0, 0, float("nan")]}), "malformed"),
        (json.dumps(WEIGHTS | {"updates": -1}), "updates"),
        (json.dumps(WEIGHTS | {"bias": [0, 0, "nan"]}), r"bias\[2\]"),
        ("{}", "missing required field"),
    ],
)
def test_bad_weights_are_refused(tmp_path, text, message):
    (tmp_path / "w.json").write_text(text)
    with pytest.raises(InputError, match=message):
        learner(model=tmp_path / "w.json")
