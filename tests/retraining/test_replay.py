import json
import shutil
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest

from retraining.markets import START, TRAINERS, strategy, write_candles
from retraining.trainers import linear
from support import export, replay, tickpaper
from tickpaper import BookFeatures, notebook
from tickpaper.commands.conform import conform
from tickpaper.errors import InputError, TickpaperError
from tickpaper.replay.verify import verify
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.folder import StateFolder
from tickpaper.units import DAY, HOUR

HALF = 60 * 24
HOLD = '[strategies.hold]\nkind = "hold"\n[strategies.coin]\nkind = "random"\nevery_s = 7000'


def table(state, name, strategy):
    rows = pd.DataFrame([row for row in export(state, name) if row["strategy"] == strategy])
    return rows.astype({column: "int64" for column in rows if column.endswith("_ns")})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A replay of momentum that turns into reversal half-way."""
    folder = tmp_path_factory.mktemp("turning")
    candles, contracts = write_candles(folder, [0.4] * HALF + [-0.4] * HALF)
    (folder / "frozen.onnx").write_bytes(linear([4000]))
    frozen = 'model = "frozen.onnx"\ntrained_until = 2023-01-01'
    config = [
        strategy("frozen", own=frozen),
        strategy("own", "keeping_its_tables", retrain="horizon_s = 7200"),
        strategy("started", "least_squares", every_days=30, own=frozen),
        strategy("trees", "gbm"),
        HOLD,
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FITS", str(folder))
        replay(candles, "\n".join(config), folder / "state", contracts)
    return folder


def test_a_retrained_model_recovers_when_the_edge_changes_sign(folder):
    def pnl(name, first_day, last_day):
        equity = table(folder / "state", "equity", name).set_index("time_ns").equity.astype(float)
        return equity.asof(START.value + last_day * DAY) - equity.asof(START.value + first_day * DAY)

    assert pnl("frozen", 20, 60) > 1000 and pnl("frozen", 80, 120) < -1000
    for name in ("own", "trees"):
        assert pnl(name, 20, 60) > 1000 and pnl(name, 60, 70) < 0 and pnl(name, 80, 120) > 1000


def test_on_a_random_walk_neither_is_called_an_edge(tmp_path):
    candles, contracts = write_candles(tmp_path, [0] * 2 * HALF)
    (tmp_path / "frozen.onnx").write_bytes(linear([4000]))
    config = strategy("frozen", own='model = "frozen.onnx"\ntrained_until = 2023-01-01')
    config += strategy("trees", "gbm", retrain="validation_share = 0\ntrees = 50")  # free to learn the noise
    replay(candles, config, tmp_path / "state", contracts)
    report = json.loads(tickpaper("report", tmp_path / "state", "--json").stdout)
    assert len(export(tmp_path / "state", "fills")) > 2000
    assert [each["verdict"] == "edge" for each in report["strategies"].values()] == [False, False]


def test_a_fit_sees_a_full_window_and_only_labels_that_were_known(folder):
    close = pd.read_csv(folder / "SOLUSDT.csv").close.to_numpy()
    models = table(folder / "state", "models", "own")
    assert len(models) == 10
    for number, model in enumerate(models.itertuples(), 1):
        seen, cutoff_ns = (
            pd.read_pickle(folder / f"table-{number}.pickle"),
            START.value + (number + 1) * 10 * DAY,
        )
        assert list(seen) == ["time_ns", "symbol", "return_1", "return_bps"]
        assert (
            model.trained_from_ns == seen.time_ns.min() == max(cutoff_ns - 20 * DAY, START.value + 2 * HOUR)
        )
        assert model.trained_until_ns == seen.time_ns.max() + 2 * HOUR == cutoff_ns == model.time_ns - HOUR
        rows = ((seen.time_ns - START.value) // HOUR - 1).to_numpy()
        np.testing.assert_allclose(seen.return_1, np.log(close[rows] / close[rows - 1]))
        np.testing.assert_allclose(seen.return_bps, (close[rows + 2] / close[rows] - 1) * 1e4)


def test_each_signal_is_that_of_the_model_then_serving(folder):
    close = pd.read_csv(folder / "SOLUSDT.csv").close.to_numpy()
    models, signals = (table(folder / "state", name, "own") for name in ("models", "signals"))
    signals = signals[signals.reason.str.startswith("expects")]
    assert signals.time_ns.min() == models.time_ns[0]
    tables = [pd.read_pickle(folder / f"table-{number + 1}.pickle") for number in models.index]
    slopes = np.array([each.return_1 @ each.return_bps / (each.return_1 @ each.return_1) for each in tables])
    rows = ((signals.time_ns - START.value) // HOUR - 1).to_numpy()
    wanted = slopes[models.time_ns.searchsorted(signals.time_ns, "right") - 1] * np.log(
        close[rows] / close[rows - 1]
    )
    np.testing.assert_allclose(signals.reason.str.split().str[1].astype(float), wanted, rtol=1e-4)


def test_the_whole_schedule_is_one_trial_and_out_of_sample(folder):
    state = folder / "state"
    assert {row["cause"] for row in export(state, "epochs")} == {"started"}
    assert not {row["purpose"] for row in export(state, "orders")} & {"model_changed", "removed"}
    assert not {row["event"] for row in export(state, "notices")} & {"in_sample", "unknown_training"}
    for sha in table(state, "models", "trees").sha256:
        assert sha256((state / "models" / sha / "model.onnx").read_bytes()).hexdigest() == sha


def test_the_configs_own_model_serves_for_the_first_period(folder):
    frozen, started = (table(folder / "state", "fills", name) for name in ("frozen", "started"))
    first_ns = table(folder / "state", "models", "started").time_ns[0]
    assert first_ns == START.value + 30 * DAY + HOUR
    early = [fills[fills.time_ns < first_ns][["time_ns", "qty", "price"]] for fills in (frozen, started)]
    assert len(early[0]) > 100 and early[0].equals(early[1])


def test_other_strategies_get_what_they_would_alone(folder, tmp_path):
    replay(folder / "SOLUSDT.csv", HOLD, tmp_path / "alone", folder / "contracts.json")
    for name in ("equity", "fills", "ledger"):
        beside = [row for row in export(folder / "state", name) if row["strategy"] in ("hold", "coin")]
        assert beside == export(tmp_path / "alone", name) != []


def test_verify_never_trains_and_checks_each_pinned_model(folder, tmp_path, monkeypatch):
    state = shutil.copytree(folder / "state", tmp_path / "state")
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: pytest.fail("it trained"))
    assert verify(StateFolder(state)).rows["models"] == 23
    (state / "models" / table(state, "models", "own").sha256[3] / "model.onnx").write_bytes(linear([1]))
    with pytest.raises(TickpaperError, match=r"model\.onnx was altered"):
        verify(StateFolder(state))


def test_a_fit_that_goes_wrong_leaves_the_old_model_serving(tmp_path, monkeypatch):
    monkeypatch.setenv("FITS", str(tmp_path))
    candles, contracts = write_candles(tmp_path, [0.4] * 24 * 46)
    config = strategy("m", "going_wrong", 5, 5, retrain="max_memory_mb = 3000")
    replay(candles, config, tmp_path / "state", contracts)
    failures = [row for row in export(tmp_path / "state", "notices") if row["event"] == "retrain_failed"]
    reasons = [
        "ValueError: no good (trainers.py, line",
        "returned str, and must return an ONNX model as bytes",
        "is not an ONNX model that can be run",
        "the new model: expected one input",
        "is not a number",
        "more than max_memory_mb = 3000",
        "the training process died (Killed",
    ]
    for failure, reason in zip(failures, reasons, strict=True):
        assert reason in failure["detail"] and failure["level"] == "error"
    first, last = table(tmp_path / "state", "models", "m").time_ns
    assert table(tmp_path / "state", "fills", "m").time_ns.between(last - 4 * DAY, last).sum() > 20
    assert (first, last) == (START.value + 5 * DAY + HOUR, START.value + 45 * DAY + HOUR)


def test_a_fit_that_hangs_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setenv("FITS", str(tmp_path))
    (tmp_path / "hang").touch()
    candles, contracts, warnings = *write_candles(tmp_path, [0] * 24 * 6), []
    config = strategy("m", "long_unless_told", 5, 5, retrain="max_fit_s = 1")
    replay(candles, config, tmp_path / "state", contracts, warn=warnings.append)
    assert "stopped after max_fit_s = 1" in "".join(warnings) and "every fit failed" in "".join(warnings)


@pytest.mark.slow
def test_with_a_universe_a_model_learns_from_its_members_and_serves_those_who_join(tmp_path, monkeypatch):
    monkeypatch.setenv("FITS", str(tmp_path))
    frames = []
    for seed, (symbol, days, volume) in enumerate(
        [("AUSDT", (0, 13), 2), ("BUSDT", (0, 22), 3), ("NEWUSDT", (11, 22), 9), ("IDLEUSDT", (0, 22), 1)]
    ):
        frame = pd.read_csv(write_candles(tmp_path, [0.4] * 22 * 24, seed)[0])
        frames.append(
            frame.assign(symbol=symbol, volume=volume * 1e9 / frame.close)[days[0] * 24 : days[1] * 24]
        )
    pd.concat(frames).to_csv(tmp_path / "all.csv", index=False)
    (tmp_path / "all.json").write_text(
        json.dumps(GeneratedMarket([frame.symbol.iloc[0] for frame in frames]).instruments_reply())
    )
    config = "[feed.universe]\ntop = 2\ndays = 1\n[features.shape]\nkind = 'mine.py:Shape'\n"
    monkeypatch.syspath_prepend(TRAINERS.parents[1] / "features")  # as in a notebook, and unknown to a child
    (tmp_path / "mine.py").write_text("from own_features import Shape")
    config += strategy("m", "keeping_its_tables", 10, 10, "balance = 1e6\nnotional = 1e5").replace(
        '1"]', '1", "shape.range", "IDLEUSDT.rsi"]'
    )
    replay(tmp_path / "all.csv", config, tmp_path / "state", tmp_path / "all.json")
    seen = [set(pd.read_pickle(tmp_path / f"table-{number}.pickle").symbol) for number in (1, 2)]
    assert seen == [{"AUSDT", "BUSDT"}, {"BUSDT", "NEWUSDT"}]
    first_ns = table(tmp_path / "state", "fills", "m").groupby("symbol").time_ns.min()
    assert ((first_ns - START.value) // DAY).to_dict() == {"AUSDT": 10, "BUSDT": 10, "NEWUSDT": 12}
    assert verify(StateFolder(tmp_path / "state")).rows["models"] == 2


def test_a_notebooks_class_is_refused_before_the_replay_and_not_at_each_fit():
    class Mine(BookFeatures):
        names = ("mid",)

        def on_book(self, market):
            return (market.mid,)

    retrain = {"trainer": "gbm", "every_days": 1, "window_days": 1}
    strategies = {"m": {"kind": "onnx", "inputs": ["mine.mid"], "retrain": retrain}}
    with pytest.raises(InputError, match=r"strategies\.m is retrained in another process.*mine\.py:"):
        notebook.replay("never read", {"features": {"mine": {"kind": Mine}}, "strategies": strategies})


def test_conform_passes_over_a_strategy_with_no_model_yet(tmp_path, capsys):
    (tmp_path / "config.toml").write_text(strategy("m", "gbm"))
    with pytest.raises(InputError, match="no strategy or gate to check"):
        conform(config=tmp_path / "config.toml")
    assert "strategies.m is not checked" in capsys.readouterr().out


def test_an_input_shorter_than_the_window_is_explained(tmp_path):
    candles, contracts, warnings = *write_candles(tmp_path, [0] * 100), []
    replay(candles, strategy("m", "gbm"), tmp_path / "state", contracts, warn=warnings.append)
    assert [text for text in warnings if "strategies.m never had a model" in text and "window_days" in text]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (strategy("m", "least_square"), "has no function 'least_square'; did you mean least_squares"),
        (strategy("m", "gbm").replace('"gbm"', '"gmb"'), "unknown trainer 'gmb'"),
        (strategy("m", "gbm").replace('"gbm"', '"no.py:fit"'), "cannot read .*no.py"),
        (strategy("m", "gbm").replace('"gbm"', '"mlp"'), "mlp has its own inputs"),
        (strategy("m", "gbm").replace("every_days = 10", ""), "retrain.every_days is missing"),
        (strategy("m", "gbm", every_days=0), "every_days cannot be 0"),
        (strategy("m", "gbm", retrain="leafs = 3"), "retrain.leafs; did you mean leaves"),
        (strategy("m", "gbm", retrain="horizon_s = 5000"), "whole number of 1h bars"),
        (strategy("m", "gbm", retrain="horizon_s = 3600000"), "shorter than window_days"),
        (strategy("m", "gbm", retrain="interval = '4h'"), "reads 1h bars"),
        (strategy("m", "gbm", own="window = 4"), "`window` must be 1"),
        ("[strategies.m]\nkind = 'hold'\nretrain = {}", "nothing to retrain"),
        (
            f"[strategies.m]\nkind = 'onnx'\nretrain = {{trainer = '{TRAINERS}:linear', every_days = 1, "
            "window_days = 1}",
            "needs the strategy's `inputs`",
        ),
    ],
    ids=lambda value: value[:30] if "\n" not in value else "",
)
def test_a_bad_table_is_refused_at_load(config, message, tmp_path):
    with pytest.raises(InputError, match=message):
        replay(write_candles(tmp_path, [0] * 10)[0], config, tmp_path / "state")
