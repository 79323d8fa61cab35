"""Time a call of the `onnx` strategy beside a bare onnxruntime run of the same model, in CPU time.

Usage: python benchmarks/onnx_overhead.py DATA_FOLDER
"""

import argparse
import time
import timeit
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

from tickpaper.config.load import TRIAL_INSTRUMENT
from tickpaper.data.inputs import Inputs
from tickpaper.events import BookUpdate
from tickpaper.market.market import Market
from tickpaper.serving import load_model
from tickpaper.settings import Settings
from tickpaper.training import Job, workflow
from tickpaper_strategies.onnx_classifier import OnnxClassifier
from tickpaper_strategies.onnx_classifier.strategy import STARTER

CALLS, ROUNDS = 2000, 25


def warm_market(tape: Path) -> Market:
    market = Market("BTCUSDT", Settings())
    books = (event for event in Inputs([tape], print).events() if isinstance(event, BookUpdate))
    for update in islice(books, 1000):
        market.apply_book(update)
    assert market.warm
    return market


def models(tape: Path, folder: Path) -> dict[str, Path]:
    workflow.train("lob_cnn", Job([tape]), {}, folder / "cnn.onnx")
    rows = np.random.default_rng(0).standard_normal((300, 12)).astype(np.float32)
    linear = LogisticRegression().fit(rows, np.digitize(rows[:, 0], [-0.1, 0.1]))
    (folder / "maps.onnx").write_bytes(to_onnx(linear, rows[:1]).SerializeToString())
    return {"mlp": STARTER, "lob_cnn": folder / "cnn.onnx", "scikit-learn, with maps": folder / "maps.onnx"}


def microseconds(*calls: object) -> list[float]:
    """The least of many rounds, taken in turn so that a busy machine slows them alike."""
    timers = [timeit.Timer(call, timer=time.process_time) for call in calls]
    rounds = [[timer.timeit(CALLS) for timer in timers] for _ in range(ROUNDS)]
    return list(np.min(rounds, axis=0) / CALLS * 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    tape = parser.parse_args().data / "tapes" / "binance-btcusdt-2024-08-08.tape.gz"
    market = warm_market(tape)
    print("| model | `session.run`, µs | bound run, µs | strategy, µs | added to `session.run`, µs |")
    print("|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        for name, path in models(tape, Path(folder)).items():
            strategy = OnnxClassifier(
                OnnxClassifier.Params(model=path, min_confidence=0.334), TRIAL_INSTRUMENT
            )
            strategy.on_book(market)
            model = load_model(path)
            port, output = model.inputs[0], model.outputs[-1]
            feed = {port.name: strategy.row.reshape(1, *port.shape[1:])}
            calls = [partial(model.session.run, [output.name], feed), partial(strategy.on_book, market)]
            if output.dtype:
                calls.append(model.bind(feed[port.name]).run)
            bare, whole, *bound = microseconds(*calls)
            bound_text = f"{bound[0]:.1f}" if bound else "-"
            print(f"| {name} | {bare:.1f} | {bound_text} | {whole:.1f} | {whole - bare:+.1f} |")


if __name__ == "__main__":
    main()
