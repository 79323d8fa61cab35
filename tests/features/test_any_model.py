"""Each library's own prediction on the dataset's rows is the reference."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from features.libraries import depending_on_all, in_windows, lightgbm, sklearn, torch_gru, xgboost
from own_models import OFFLINE, linear_model
from scripted import write_inputs
from support import export, replay
from tabular import OFFLINE_FEED, random_candles
from tickpaper import InputError, notebook
from tickpaper.commands.features import features
from tickpaper.commands.models import card
from tickpaper.config.in_memory import config_from
from tickpaper.config.load import load_config, load_features
from tickpaper.serving import load_model
from tickpaper.training import Job, stamp, workflow
from tickpaper_strategies.onnx_classifier.layout import ModelKeys
from tickpaper_strategies.onnx_classifier.predictor import Predictor

pytestmark = pytest.mark.filterwarnings("ignore")
OWN = Path(__file__).with_name("own_features.py")
ON_BARS, ON_BOOKS = ["mine.stretch", "return_5", "mine.range"], ["flow.move", "imbalance", "z_rsi"]
FEATURES = "[features.mine]\nkind = 'mine.py:Shape'\n[features.flow]\nkind = 'mine.py:Flow'\n"


class Project:
    """From a dataset to a replay, on one symbol's candles or books."""

    def __init__(self, folder, books=None):
        self.folder, self.config, self.model = folder, folder / "config.toml", folder / "m.onnx"
        self.files, self.instruments = ([books], None) if books else write_inputs(folder, random_candles(300))
        self.names, self.horizon_s = (ON_BOOKS, 1) if books else (ON_BARS, 3600)
        self.symbol = "BTCUSDT" if books else "SOLUSDT"
        shutil.copy(OWN, folder / "mine.py")
        self.config.write_text(OFFLINE + FEATURES)
        options = {"horizon_s": [self.horizon_s], "symbol": [self.symbol], "named": self.names}
        features(self.files, folder / "data.parquet", config=self.config, **options)
        self.table = pd.read_parquet(folder / "data.parquet").dropna(subset=self.names)

    def fit(self, library, predicts, window=1):
        rows = in_windows(self.table[self.names].to_numpy(np.float32), window)
        self.table = self.table[window - 1 :]
        self.moves = self.table[f"return_bps_{self.horizon_s}s"].to_numpy()
        return library(self.model, rows, depending_on_all(rows), predicts)(rows)

    def configure(self, keys):
        text = f"{OFFLINE}{FEATURES}[strategies.m]\nkind = 'onnx'\nmodel = 'm.onnx'\n"
        text += f"symbols = ['{self.symbol}']\n{keys}"
        self.config.write_text(text)
        return text

    def signals(self, keys):
        replay(self.files, self.configure(keys), self.folder / "state", self.instruments)
        return notebook.read(self.folder / "state").signals

    def evaluate(self):
        return workflow.evaluate(str(self.model), Job(self.files, symbol=self.symbol, config=self.config))


@pytest.mark.parametrize(
    ("library", "predicts", "on_books"),
    [
        (xgboost, "up_probability", True),
        (xgboost, "classes", False),
        (lightgbm, "up_probability", False),
        (lightgbm, "classes", True),
        (sklearn, "return_bps", False),
        (sklearn, "up_probability", True),
        (torch_gru, "up_probability", True),
    ],
)
def test_a_model_on_own_features_is_served_what_its_dataset_holds(
    tmp_path, two_books, library, predicts, on_books
):
    project, window = Project(tmp_path, two_books if on_books else None), 6 if library is torch_gru else 1
    wanted = project.fit(library, predicts, window)
    keys = f"inputs = {project.names}\nwindow = {window}\npredicts = '{predicts}'\n"
    keys += "" if on_books else "interval = '1h'\n"
    signals = project.signals(
        keys + ("entry_bps = 0.5" if predicts == "return_bps" else "min_confidence = 0.55")
    )
    signals = signals[~signals.reason.isin(["warming up", "expired"])]
    rows = project.table.time_ns.searchsorted(signals.time_ns)
    assert list(project.table.time_ns.iloc[rows]) == list(signals.time_ns) and signals.exposure.nunique() > 1
    assert on_books or len(signals) == len(wanted)
    evaluation, known = project.evaluate(), ~np.isnan(project.moves)
    if predicts == "return_bps":
        np.testing.assert_allclose(signals.reason.str.split().str[1].astype(float), wanted[rows], atol=1e-4)
        assert list(signals.exposure) == list(np.sign(wanted[rows]) * (abs(wanted[rows]) > 0.5))
        np.testing.assert_allclose(evaluation.rows["predicted_bps"], wanted, atol=1e-4)
        errors = {"model": (wanted - project.moves)[known], "zero": project.moves[known]}
        for name, scores in (
            ("model", evaluation.scores.model),
            ("zero", evaluation.scores.baselines["zero"]),
        ):
            assert scores["rmse_bps"] == pytest.approx(np.sqrt(np.mean(errors[name] ** 2)), 1e-4)
        return
    sure = np.maximum(wanted[:, 0], wanted[:, -1])
    assert list(signals.exposure) == list((np.sign(wanted[:, -1] - wanted[:, 0]) * (sure > 0.55))[rows])
    np.testing.assert_allclose(
        signals.confidence[signals.exposure != 0], sure[rows][signals.exposure != 0], atol=1e-4
    )
    np.testing.assert_allclose(evaluation.rows["p_buy"], wanted[:, -1], atol=1e-4)
    if predicts == "up_probability":
        from sklearn.metrics import log_loss

        loss = log_loss(project.moves[known] > 1e-9, wanted[known])
        assert evaluation.scores.model["log_loss"] == pytest.approx(loss, 1e-3)


def test_a_stamped_model_needs_no_keys_and_refuses_a_changed_feature(tmp_path, capsys):
    project = Project(tmp_path)
    project.fit(sklearn, "return_bps")
    stamp(project.model, tmp_path / "data.parquet", ON_BARS, predicts="return_bps", horizon_s=3600)
    card(str(project.model))
    assert "Trained on SOLUSDT from 20" in capsys.readouterr().out
    assert project.signals("entry_bps = 0.5").exposure.nunique() == 3
    assert "in_sample" in {row["event"] for row in export(tmp_path / "state", "notices")}
    project.configure(f"inputs = {ON_BARS[::-1]}")
    with pytest.raises(InputError, match="as in its contract"):
        load_config(project.config)
    project.configure("")
    (tmp_path / "mine.py").write_text(OWN.read_text().replace("* 100,", "* 10,"))
    for use in (lambda: load_config(project.config), project.evaluate):
        with pytest.raises(InputError, match=r"features\.mine has changed"):
            use()


def test_a_definition_covers_what_its_file_imports_from_beside_it(tmp_path):
    files = {
        "mine.py": OWN.read_text() + "def later():\n    from helpers.scales import factor\n",
        "helpers/__init__.py": "",
        "helpers/scales.py": "from . import units\nimport pandas, constants",
        "helpers/units.py": "from .scales import factor",
        "constants.py": "",
        "helpers/unused.py": "",
        "unused.py": "",
    }
    (tmp_path / "helpers").mkdir()
    for name, text in (files | {"config.toml": "[features.flow]\nkind = 'mine.py:Flow'"}).items():
        (tmp_path / name).write_text(text)
    hashes = [load_features(tmp_path / "config.toml")["flow"].sha256]
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\nEDITED = True")
        hashes.append(load_features(tmp_path / "config.toml")["flow"].sha256)
        assert (hashes[-1] == hashes[-2]) == ("unused" in name), name


def test_deeplobs_shape_is_fed_oldest_first(tmp_path, two_books):
    table = notebook.features(two_books, levels=10, symbols="BTCUSDT").dropna()
    names = list(table.filter(regex="price|size"))
    names[:2] = names[1::-1]  # the model reads its first value: here, the oldest size at the best ask
    model = linear_model(tmp_path / "m.onnx", (1, 1, 100, 40), classes=1, last="Identity")
    keys = {"inputs": names, "window": 100, "predicts": "return_bps", "symbols": ["BTCUSDT"]}
    keys["entry_bps"] = 2 * float(table.ask_size_1.median())
    config = {"feed": OFFLINE_FEED, "strategies": {"m": {"kind": "onnx", "model": model, **keys}}}
    found = notebook.replay(two_books, config).signals.merge(
        table.assign(then=table.ask_size_1.shift(99)), on="time_ns"
    )
    assert len(found) > 3
    np.testing.assert_allclose(found.reason.str.split().str[1].astype(float), 2 * found.then, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        ({"shape": (1, 3)}, {}, r"shaped \[1,2\] or.*found 'any name', tensor\(float\) \[1,3\]"),
        ({"shape": (1, 8, 2)}, {"window": 5}, r"shaped \[1,5,2\] or \[1,1,5,2\].*\[1,8,2\]"),
        ({"shape": (1, 2)}, {"predicts": "return_bps"}, r"output of \[1,1\].*\[1, 3\]"),
        (
            {"shape": (1, 2), "classes": 1, "last": "Identity"},
            {"predicts": "up_probability"},
            "a probability",
        ),
        ({"shape": (1, 2)}, {"entry_bps": 5}, "entry_bps needs"),
    ],
)
def test_shape_errors_name_what_was_expected_and_found(tmp_path, model, keys, message):
    table = {
        "kind": "onnx",
        "model": linear_model(tmp_path / "m.onnx", **model),
        "inputs": ["rsi", "mid"],
        **keys,
    }
    with pytest.raises(InputError, match=message), config_from({"strategies": {"m": table}}):
        pass


@pytest.mark.parametrize(
    "names", [("sell", "hold", "buy"), ("sell", "buy"), ("short", "long"), ("down", "up")]
)
def test_classes_are_read_by_name_without_a_label_output(tmp_path, names):
    from skl2onnx import to_onnx
    from sklearn.ensemble import RandomForestClassifier

    rows = np.random.default_rng(0).standard_normal((300, 12)).astype(np.float32)
    labels = np.array(names)[np.digitize(rows[:, 0], [-0.5, 0.5] if len(names) == 3 else [0])]
    forest = RandomForestClassifier(5, max_features=None, random_state=0).fit(rows, labels)
    graph = to_onnx(forest, rows[:1], options={"zipmap": False})
    del graph.graph.output[0]
    (tmp_path / "m.onnx").write_bytes(graph.SerializeToString())
    keys = ModelKeys(predicts="classes" if len(names) == 3 else "up_probability")
    predictor = Predictor(load_model(tmp_path / "m.onnx"), keys)
    row, predict = predictor.bind()
    row[0] = 3
    assert predict()[2] > 0.9 and predictor.predict_rows(np.array([row]))[0, 2] > 0.9


def test_weights_are_pinned_under_whatever_name_the_graph_gives(tmp_path, two_books):
    import onnx

    graph = onnx.load(linear_model(tmp_path / "m.onnx"))
    onnx.save(
        graph, tmp_path / "m.onnx", save_as_external_data=True, location="m.onnx_data", size_threshold=0
    )
    replay(two_books, f"{OFFLINE}[strategies.m]\nkind = 'onnx'\nmodel = 'm.onnx'", tmp_path / "state")
    assert export(tmp_path / "state", "fills") and list((tmp_path / "state").glob("models/*/m.onnx_data"))
