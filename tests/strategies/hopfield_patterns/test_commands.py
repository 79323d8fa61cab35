import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from support import tickpaper
from tickpaper import InputError
from tickpaper.serving import load_model
from tickpaper.training import Job, workflow
from tickpaper_strategies.hopfield_patterns.command import patterns
from tickpaper_strategies.hopfield_patterns.scanner import Scanner
from tickpaper_strategies.hopfield_patterns.templates import BUILT_IN, Template

OWN = """
[strategies.charts]
kind = "hopfield_patterns"
templates.v = { points = [1, 0, 1], direction = "long" }
"""


@pytest.fixture(autouse=True)
def away_from_any_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def walk(count, seed=0):
    return 100 * np.exp(np.random.default_rng(seed).normal(0, 0.005, count).cumsum())


def test_patterns_gives_returns_from_the_bar_that_saw_the_formation(tmp_path, planted, candle_file):
    closes = planted(Template((1, 0, 1), "long"), [0.02] * 30)
    (tmp_path / "config.toml").write_text(OWN)
    found = json.loads(
        tickpaper("patterns", candle_file(closes), "--json", "--horizon", 10, "--rows", "rows.csv").stdout
    )
    seen = next(each for each in found["formations"] if each["pattern"] == "v")
    bar = (seen["time_ns"] - pd.Timestamp("2026-01-01", tz="UTC").value) // (3600 * 10**9) - 1
    assert seen["return_10_bps"] == pytest.approx((closes[bar + 10] / closes[bar] - 1) * 1e4, abs=0.01)
    every_bar = found["forward_returns"]["every bar"]["10"]
    assert every_bar["mean_bps"] == pytest.approx((closes[106:] / closes[96:-10] - 1).mean() * 1e4)
    assert pd.read_csv("rows.csv")["time_ns"].tolist() == [each["time_ns"] for each in found["formations"]]
    assert (tmp_path / "patterns.png").read_bytes().startswith(b"\x89PNG")


def test_a_pdf_has_a_page_of_close_ups(tmp_path, planted, candle_file, capsys):
    patterns([candle_file(planted(BUILT_IN["double_top"]))], tmp_path / "all.pdf")
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "all.pdf").read_bytes())) == 2
    assert "every bar" in capsys.readouterr().out


def test_candles_without_a_match_still_give_a_chart(tmp_path, candle_file, capsys):
    patterns([candle_file(np.full(100, 5.0))], tmp_path / "none.svg", rows=tmp_path / "none.csv")
    assert "0 of 4 scans matched" in capsys.readouterr().out
    assert pd.read_csv("none.csv").empty and (tmp_path / "none.svg").exists()


def test_bad_requests_write_nothing(tmp_path, candle_file):
    short, daily = candle_file(walk(50)), candle_file(walk(200), "ETHUSDT.csv", "1D")
    for inputs, options, message in [
        ([short], {}, "needs 97"),
        ([short, daily], {}, "--interval"),
        ([daily], {"output": tmp_path / "chart.doc"}, ".png"),
        ([daily], {"rows": daily}, "one of the inputs"),
        ([daily], {"config": tmp_path / "absent.toml"}, "absent.toml"),
    ]:
        with pytest.raises(InputError, match=message):
            patterns(inputs, **options)
    assert set(tmp_path.iterdir()) == {short, daily}


def test_serving_and_evaluating_need_no_training_library(tmp_path, candle_file):
    (tmp_path / "config.toml").write_text(OWN)
    blocked = "import sys; sys.modules.update(torch=None, onnx=None); from tickpaper.cli import main; main()"
    for arguments in (["check"], ["evaluate", "hopfield_patterns", candle_file(walk(300))]):
        result = subprocess.run([sys.executable, "-c", blocked, *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_patterns_foretell_nothing_on_a_random_walk(candle_file):
    found = workflow.evaluate("hopfield_patterns", Job([candle_file(walk(100_000))]))
    model, rows = found.scores.model, found.rows
    assert model["formations"] > 300 and abs(model["return_bps"]) < 1.5 * model["margin_bps"]
    assert model["match_share"] < 0.02
    assert np.nanmean((rows["side"] * rows["return_bps"])[rows["side"] != 0]) == pytest.approx(
        model["return_bps"]
    )


@pytest.mark.parametrize(
    ("variant", "least", "most"), [("softmax", 0.93, 1), ("unrolled", 0.8, 1), ("published", 0.2, 0.7)]
)
@pytest.mark.slow
def test_each_variant_trains_and_is_served(tmp_path, candle_file, variant, least, most):
    settings = {"variant": variant, "walks": 10_000, "windows": [30, 49]}
    contract = workflow.train(
        "hopfield_patterns", Job([candle_file(walk(4000), step="15min")]), settings, tmp_path / "m.onnx"
    )
    assert contract.interval == "15m"
    assert least < contract.card.results["noisy synthetic patterns"].model["accuracy"] < most
    walks = 1000 + np.random.default_rng(1).normal(size=(10_000, 49)).cumsum(axis=1)
    assert 0.004 < len(Scanner(load_model(tmp_path / "m.onnx")).scan(walks)) / len(walks) < 0.02
