"""Tables, features and named inputs in the daemon, across kill -9."""

import json
from pathlib import Path

import numpy as np
import pytest

from features.libraries import depending_on_all, in_windows, lightgbm, sklearn, torch_gru, xgboost
from service.rig import BTC
from service.test_live_bars import BarRig
from tickpaper import notebook
from tickpaper.units import MINUTE

pytestmark = pytest.mark.filterwarnings("ignore")
OWN = Path(__file__).parents[1] / "features" / "own_features.py"
FEATURES = {"shape": {"kind": f"{OWN}:Shape", "interval": "1m"}, "flow": {"kind": f"{OWN}:Flow"}}
# By interval, each input and its usual size.
INPUTS = {
    "1m": {"shape.stretch": 0.5, "return_5": 0.005, "shape.range": 0.002},
    None: {"flow.move": 0.5, "imbalance": 0.5, "flow.count": 1000},
}
ECHOED = ["flow.move", "flow.count", "shape.range"]


class OwnModel:
    """One library's regressor, on bars or on the book."""

    def __init__(self, folder, library, interval):
        self.name, self.interval = f"{library.__name__}-{interval or 'book'}", interval
        self.names, self.window = list(INPUTS[interval]), 3 if library is torch_gru else 1
        sizes = list(INPUTS[interval].values())
        rows = in_windows(np.random.default_rng(0).normal(0, sizes, (2000, 3)).astype("float32"), self.window)
        self.predict = library(folder / f"{self.name}.onnx", rows, depending_on_all(rows), "return_bps")
        self.keys = {"kind": "onnx", "model": f"{self.name}.onnx", "predicts": "return_bps", "entry_bps": 0}
        self.keys |= {"inputs": self.names, "window": self.window}
        self.keys |= {"interval": interval} if interval else {}

    def served(self, rig):
        rows = (row for row in rig.rows("signals", strategy=self.name) if row["reason"].startswith("expects"))
        return {row["time_ns"]: float(row["reason"].split()[1]) for row in rows}

    def check(self, rig, dataset):
        """Each forecast is the library's own, from the dataset's latest rows."""
        served = self.served(rig)
        ends = dataset.time_ns.searchsorted(list(served), "right") - self.window
        rows = in_windows(dataset[self.names].to_numpy("float32"), self.window)
        np.testing.assert_allclose(
            list(served.values()), self.predict(rows[ends]), 2e-5, 2e-6, err_msg=self.name
        )


def test_each_librarys_model_is_fed_live_what_the_dataset_of_its_tape_holds(bare_rig):
    bars, rig = BarRig(bare_rig), bare_rig
    libraries = (xgboost, lightgbm, sklearn, torch_gru)
    models = [OwnModel(rig.folder, library, interval) for library in libraries for interval in INPUTS]
    strategies = {model.name: model.keys for model in models}
    strategies |= {"table": {"kind": f"{OWN}:Momentum"}, "echo": {"kind": f"{OWN}:Echo", "inputs": ECHOED}}
    rig.configure(strategies, features=FEATURES, storage={"checkpoint_every_s": 0.3})
    closes_ns = []
    for stop in (rig.kill, rig.finish):
        bars.start()
        closes_ns.append(bars.close_a_bar() + MINUTE)
        rig.until(lambda: all(len(model.served(rig)) >= len(closes_ns) for model in models))
        stop()
        bars.close_a_bar()  # while it is down
    assert not rig.rows("notices", event="restated")

    of_bars = notebook.features(rig.state, config=rig.config, interval="1m")
    of_books = notebook.features(rig.state, config=rig.config, symbols=BTC)
    for model in models:
        model.check(rig, of_bars if model.interval else of_books)
    moves = of_bars.set_index("time_ns").close.pct_change(2)[closes_ns]
    exposures = [row["exposure"] for row in rig.rows("signals", strategy="table")]
    assert exposures == pytest.approx(list(0.5 + moves))
    # A model's signals are journalled only when they change, and this one's always do.
    fed = [json.loads(row["reason"])[0] for row in rig.rows("signals", strategy="echo")]
    assert len(fed) > 10 and fed == of_books[ECHOED].dropna().values.tolist()
