from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

from own_models import OFFLINE, linear_model
from support import export, replay, tickpaper
from tickpaper import FEATURE_NAMES, InputError, notebook
from tickpaper.config.in_memory import config_from
from tickpaper.datasets import CLASSES
from tickpaper.serving import Contract, load_model
from tickpaper.serving.contract import decode_contract
from tickpaper_strategies.onnx_classifier.predictor import Predictor

Z_COLUMNS = [f"z_{name}" for name in FEATURE_NAMES[:12]]
CONTRACT = Contract(kind="mlp", features=FEATURE_NAMES[:12], scaling="running", classes=CLASSES)


def serve(recording, model, instruments=None, **keys):
    config = {"strategies": {"m": {"kind": "onnx", "model": model, **keys}}}
    config["feed"] = {"rest_url": "http://127.0.0.1:9"}
    return notebook.replay(recording, config, instruments=instruments)


def with_rows(signals, table):
    return signals[signals.exposure != 0].merge(table, on=["time_ns", "symbol"], validate="1:1")


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        ({}, {}),
        ({"shape": (None, 13), "dtype": np.float64}, {}),
        ({"last": "Identity"}, {"logits": True}),
        ({"last": "LogSoftmax"}, {"logits": True}),
        ({"contract": CONTRACT}, {}),
    ],
)
def test_signals_are_the_formula_of_the_model(tmp_path, short, model, keys):
    tables = serve(short, linear_model(tmp_path / "m.onnx", **model), **keys)
    found = with_rows(tables.signals, notebook.features(short, normalised=True))
    odds = np.exp(2 * found.z_imbalance.abs())
    assert len(found) > 5 and len(tables.fills) and (found.confidence > 0.65).all()
    np.testing.assert_allclose(found.confidence, odds / (odds + 1 + 1 / odds), rtol=1e-5)
    np.testing.assert_array_equal(found.exposure, np.sign(found.z_imbalance))


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        ({"shape": (1, 11)}, {}, r"expected one input.*\[1,12\].*found 'any name', tensor\(float\) \[1,11\]"),
        ({"shape": (8, 12)}, {}, r"found 'any name', tensor\(float\) \[8,12\]"),
        ({"classes": 2}, {}, r"expected an output of \[1,3\].*\[1, 2\]"),
        ({"last": "Identity"}, {}, "expected probabilities that sum to 1.*logits = true"),
        ({"last": "Sigmoid"}, {}, r"gives \[0.5, 0.5, 0.5\]"),
        ({"last": "Log"}, {}, "expected numbers"),
        ({}, {"logits": True}, "expected logits.*found probabilities"),
        ({}, {"output": "other"}, "expected an output named 'other'; found 'out'"),
        ({"contract": structs.replace(CONTRACT, kind="flow_trader")}, {}, "found a flow_trader model"),
        ({"contract": structs.replace(CONTRACT, feature_version=9)}, {}, "version 1, found 9"),
        ({"contract": structs.replace(CONTRACT, classes=CLASSES[::-1])}, {}, "found BUY, HOLD, SELL"),
        ({"contract": structs.replace(CONTRACT, features=FEATURE_NAMES[1:])}, {}, "a contract for spread"),
        ({"contract": CONTRACT}, {"scaling": "none"}, 'expected scaling = "running"'),
        ({"contract": '{"format": 3}'}, {}, "upgrade tickpaper"),
        ({"contract": '{"kind": '}, {}, "damaged contract"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_at_load(tmp_path, model, keys, message):
    table = {"kind": "onnx", "model": linear_model(tmp_path / "m.onnx", **model), **keys}
    with pytest.raises(InputError, match=message), config_from({"strategies": {"m": table}}):
        pass


@pytest.mark.parametrize(
    ("command", "content", "message"),
    [
        ("check", None, "No such file"),
        ("check", b"", "not an ONNX model"),
        ("run", b"junk", "not an ONNX model"),
    ],
)
def test_a_missing_or_damaged_file_is_refused(tmp_path, command, content, message):
    if content is not None:
        (tmp_path / "m.onnx").write_bytes(content)
    (tmp_path / "config.toml").write_text(f'{OFFLINE}[strategies.m]\nkind = "onnx"\nmodel = "m.onnx"')
    result = tickpaper(command, check=False, cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr and "m.onnx" in result.stderr


def test_a_failed_inference_is_reported_and_does_not_trade(tmp_path, short):
    # The root of a negative z-score is NaN, and nearly every row has one.
    tables = serve(short, linear_model(tmp_path / "m.onnx", before="Sqrt"))
    rows = notebook.features(short, normalised=True).dropna()
    assert (with_rows(tables.signals, rows)[Z_COLUMNS] >= 0).all(axis=None)
    failures = tables.refusals[tables.refusals.cause == "inference_failed"]
    assert 0 < len(failures) < len(rows) / 10 and "nan" in failures.detail.iloc[0]


def test_symbols_share_a_session_until_the_file_changes(tmp_path):
    first = load_model(linear_model(tmp_path / "m.onnx"))
    assert load_model(tmp_path / "m.onnx") is first
    assert load_model(linear_model(tmp_path / "m.onnx", (1, 13))).inputs[0].shape == (1, 13)


def test_replay_warns_of_the_training_span(tmp_path, short):
    start_ns = int(notebook.features(short).time_ns.min())
    for name, offset_ns, warned in (("seen", 0, True), ("earlier", -(10**12), False)):
        span, warnings = (start_ns + offset_ns, start_ns + offset_ns + 10**10), []
        linear_model(tmp_path / "m.onnx", contract=structs.replace(CONTRACT, trained_on=span))
        config = f'{OFFLINE}[strategies.m]\nkind = "onnx"\nmodel = "m.onnx"'
        replay(short, config, tmp_path / name, warn=warnings.append)
        assert any("training span" in warning for warning in warnings) == warned
        assert export(tmp_path / name, "fills")


def test_a_contract_of_the_first_format_still_reads():
    contract = decode_contract(Path(__file__).with_name("contract-1.json").read_text(), "sample")
    assert (contract.kind, contract.classes, contract.horizon_s) == ("mlp", CLASSES, 3)
    assert contract.card.results["test"].baselines["class_prior"]["log_loss"] > 0


def from_sklearn(path, rows, labels, zipmap):
    from skl2onnx import to_onnx
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(class_weight="balanced").fit(rows, labels)
    path.write_bytes(to_onnx(model, rows[:1], options={"zipmap": zipmap}).SerializeToString())
    return model.predict_proba


def from_lightgbm(path, rows, labels, zipmap):
    from lightgbm import LGBMClassifier
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    model = LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1).fit(rows, labels)
    graph = convert_lightgbm(model, initial_types=[("x", FloatTensorType([None, 12]))], zipmap=zipmap)
    path.write_bytes(graph.SerializeToString())
    return model.predict_proba


def from_torch(path, rows, labels, zipmap):
    """With the exporter's defaults, which put the weights in a second file."""
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    nn = torch.nn
    network = nn.Sequential(nn.Linear(12, 64), nn.ReLU(), nn.Linear(64, 3))
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(60):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(torch.tensor(rows)), torch.tensor(labels)).backward()
        optimiser.step()
    network = nn.Sequential(network, nn.Softmax(1)).eval()
    torch.onnx.export(network, (torch.zeros(1, 12),), path, verbose=False)
    assert Path(f"{path}.data").stat().st_size
    return lambda given: network(torch.tensor(given)).detach().numpy()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "zipmap"),
    [
        (from_torch, False),
        *((make, z) for make in (from_sklearn, from_lightgbm) for z in (True, False)),
    ],
)
def test_a_model_from_another_library_trades_a_real_tape(tmp_path, shared_data, make, zipmap):
    earlier, later = (
        shared_data / f"tapes/binance-btcusdt-{day}.tape.gz" for day in ("2023-04-04", "2024-08-08")
    )
    table = notebook.features(earlier, normalised=True, horizons_s=[3]).dropna()
    rows, labels = table[Z_COLUMNS].to_numpy(np.float32), table.label_3s.to_numpy(int)
    predict = make(tmp_path / "m.onnx", rows, labels, zipmap)

    tables = serve(later, tmp_path / "m.onnx", shared_data / "tapes/instruments-other-venues.json")
    found = with_rows(tables.signals, notebook.features(later, normalised=True))
    wanted = predict(found[Z_COLUMNS].to_numpy(np.float32))
    assert len(found) > 10 and len(tables.fills) > 10 and "inference_failed" not in set(tables.refusals.cause)
    np.testing.assert_array_equal(found.exposure, wanted.argmax(axis=1) - 1)
    np.testing.assert_allclose(found.confidence, wanted.max(axis=1), atol=1e-4)


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("names", [("sell", "hold", "buy"), (-1, 0, 1), ("down", "flat", "up")])
def test_named_classes_are_never_read_backwards(tmp_path, names, zipmap):
    rows = np.random.default_rng(0).standard_normal((300, 12)).astype(np.float32)
    from_sklearn(tmp_path / "m.onnx", rows, np.array(names)[np.digitize(rows[:, 0], [-0.5, 0.5])], zipmap)
    if "up" in names:
        with pytest.raises(InputError, match="SELL, HOLD and BUY"):
            Predictor(load_model(tmp_path / "m.onnx"))
        return
    classifier = Predictor(load_model(tmp_path / "m.onnx"))
    row, predict = classifier.bind()
    row[0] = 3
    assert predict()[2] > 0.9
    np.testing.assert_allclose(classifier.predict_rows(np.array([row]))[0], predict(), atol=1e-6)
