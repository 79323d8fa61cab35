import json
import os
import signal
from functools import partial
from pathlib import Path

import psutil
import pytest

from retraining.markets import TRAINERS
from service import sabotage
from service.rig import BTC, ETH, Rig, until
from tickpaper.serving import load_model

SECOND_DAYS = 1 / 86_400


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("FITS", str(tmp_path))
    with Rig(tmp_path) as made:
        yield made.serve(speed=10).configure(feed={"symbols": [BTC]})


def always_long(**retrain):
    days = {"every_days": SECOND_DAYS, "window_days": 2 * SECOND_DAYS}
    retrain = {"trainer": f"{TRAINERS}:long_unless_told", "horizon_s": 0.2, **days, **retrain}
    return {"kind": "onnx", "inputs": ["mid"], "predicts": "return_bps", "retrain": retrain}


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def hung_fit(rig):
    (rig.folder / "hang").touch()
    note = rig.folder / "hanging"
    return json.loads(rig.until(lambda: note.exists() and note.read_text()))


@pytest.mark.slow
def test_a_kill_during_a_fit_or_a_swap_loses_nothing(rig):
    rig.configure({"m": always_long()}).start()
    worker = hung_fit(rig)
    assert worker["nice"] == min(os.nice(0) + 10, 19)
    rig.kill()
    until(partial(has_ended, worker["pid"]))
    (rig.folder / "hang").unlink()

    for moment in ("pinned", "taped"):
        served = rig.rows("models")
        rig.launch(sabotage=partial(sabotage.die_in_a_swap, moment))
        assert rig.daemon.wait().status == -signal.SIGKILL
        assert rig.rows("models") == served
    (rig.folder / "hang").touch()
    rig.start(trading=False)
    assert rig.rows("models")[:-1] == served  # the one on the tape is found, and the one only pinned is not
    rig.until(lambda: rig.metric("tickpaper_retrain_running"))
    rig.finish()
    rig.check_books()
    assert {fill["side"] for fill in rig.rows("fills")} == {"buy"} and len(rig.rows("epochs")) == 1


@pytest.mark.slow
def test_a_failed_fit_raises_an_alert_until_one_succeeds(rig):
    (rig.folder / "fail").touch()
    rig.configure({"m": always_long()}).start(trading=False)
    assert "told to fail" in rig.await_log("retrain_failed", level="error", strategy="m")["detail"]
    rig.until(lambda: rig.metric("tickpaper_retrain_failing", strategy="m") == 1)
    (rig.folder / "fail").unlink()
    rig.await_log("new_model")
    rig.until(lambda: rig.metric("tickpaper_retrain_failing") == 0)
    assert rig.metric("tickpaper_retrain_failures_total") >= 1
    assert rig.metric("tickpaper_retrain_model_age_seconds") >= 0

    worker = hung_fit(rig)
    rig.configure({"m": {"kind": "hold"}}).tell("reload")
    until(partial(has_ended, worker["pid"]))
    rig.finish()


def test_a_bar_model_is_fitted_at_once_on_the_downloaded_history_of_the_universe(rig):
    retrain = {"trainer": "gbm", "every_days": 1, "window_days": 3, "horizon_s": 1800}
    strategy = {"kind": "onnx", "inputs": ["rsi", "return_1"], "interval": "15m", "retrain": retrain}
    rig.configure({"m": strategy}, feed={"symbols": [BTC, ETH], "universe": {"top": 1, "days": 1}})
    rig.start(trading=False).await_log("new_model")
    libraries = Path(f"/proc/{rig.daemon.process.pid}/maps").read_text()
    assert "onnxruntime" in libraries and "lightgbm" not in libraries and "torch" not in libraries
    rig.finish()
    (model,) = rig.rows("models")
    assert model["trained_until_ns"] - model["trained_from_ns"] == pytest.approx(3 * 86_400e9, abs=900e9)
    assert 0 < model["time_ns"] - model["trained_until_ns"] < 1000e9
    (joined,) = rig.rows("notices", event="universe_joined")
    contract = load_model(rig.state / "models" / model["sha256"] / "model.onnx").contract
    assert contract.symbols == (joined["detail"],)
