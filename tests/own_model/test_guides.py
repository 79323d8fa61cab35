"""The guides' blocks, run in order and as written. Each page's blocks share one folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from own_models import OFFLINE
from retraining.markets import write_candles
from support import export
from tickpaper.serving import load_model

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def no_rest(monkeypatch):
    """The notebook's config names no feed. Its tape carries the instruments, so Bybit must not be asked."""
    monkeypatch.setattr("tickpaper.bybit.rest.BybitRest", lambda url: pytest.fail(f"it asked {url}"))


def follow(page, folder, planted):
    """Shell blocks run, TOML blocks join config.toml, and Python runs unless it names a file to be."""
    for day in planted:
        shutil.copytree(day, folder / day.name)
    config, scope = folder / "config.toml", {"__name__": "guide"}
    config.write_text(OFFLINE)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    text = (ROOT / "docs" / page).read_text()
    for language, name, block in re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', text, re.M | re.S):
        if name:
            (folder / name).write_text(block)
        elif language == "toml":
            config.write_text(config.read_text() + block)
        elif language == "python":
            exec(block, scope)
        elif language == "sh":
            result = subprocess.run(
                ["sh", "-ec", block], env=os.environ | {"PATH": path}, capture_output=True
            )
            assert result.returncode == 0, result.stderr.decode()
    return scope


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_from_a_recording_to_a_model_that_trades(tmp_path, planted, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("own-model.md", tmp_path, planted)
    assert {fill["strategy"] for fill in export(tmp_path / "trial", "fills")} == {"mine"}
    assert "trees" in {fill["strategy"] for fill in export(tmp_path / "trial-2", "fills")}
    assert "warm" in {fill["strategy"] for fill in export(tmp_path / "trial-3", "fills")}


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_each_example_is_short_and_is_what_a_guide_prints(example):
    printed = f'```python title="{example.name}"\n{example.read_text()}```'
    assert any(printed in page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert len(example.read_text().splitlines()) < 30


def test_quotes_portfolios_timeframes_and_messages(tmp_path, planted, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, times = np.random.default_rng(0), pd.date_range("2025-01-01", periods=600, freq="h")
    tables = []
    for symbol in ("BTCUSDT", "ETHUSDT", "SOLUSDT", "XRPUSDT"):
        path = (1000 * np.exp(np.cumsum(random.normal(0, 0.005, len(times) + 1)))).round(2)
        ends = {"open": path[:-1], "close": path[1:]}
        ends |= {"high": np.maximum(path[:-1], path[1:]), "low": np.minimum(path[:-1], path[1:])}
        tables.append(pd.DataFrame({"time": times, "symbol": symbol, "volume": 1} | ends))
    pd.concat(tables).to_csv("candles.csv", index=False)
    follow("strategy-shapes.md", tmp_path, planted)
    assert {fill["liquidity"] for fill in export(tmp_path / "quoted", "fills")} == {"maker"}
    assert {fill["strategy"] for fill in export(tmp_path / "held", "fills")} == {
        "pullback",
        "winners",
        "pair",
    }


def test_writing_a_strategy_and_a_gate(tmp_path, planted, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = follow("strategies.md", tmp_path, planted)
    assert export(tmp_path / "trial", "fills")
    tables = scope["tables"]
    assert tables.fills.fee.sum() == pytest.approx(tables.accounts.fees.sum()) and len(tables.fills)


def test_writing_features(tmp_path, planted, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("features.md", tmp_path, planted)
    assert pd.read_parquet("book.parquet")["pressure.move_bps"].std() > 0
    assert pd.read_parquet("bars.parquet")["stretch.from_mean"].count() > 5


def test_from_candles_to_a_retraining_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.read_csv(write_candles(tmp_path, [0.4] * 125 * 24)[0]).to_parquet("BTCUSDT-1h.parquet")
    follow("retraining.md", tmp_path, [])
    assert sorted(row["strategy"] for row in export(tmp_path / "walk", "models")) == 2 * ["ridge"] + 2 * [
        "trees"
    ]
    assert {fill["strategy"] for fill in export(tmp_path / "walk", "fills")} == {"ridge", "trees"}
    assert "swing.day" in load_model(tmp_path / "once.onnx").contract.features
