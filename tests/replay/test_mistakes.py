"""A replay names a mistake that would otherwise pass for a strategy that chose to stay out."""

import subprocess
import sys

import pytest

from scripted import candles, report_of, write_inputs
from support import replay
from tickpaper.errors import InputError

STRATEGY = "class Mine(tickpaper.Strategy):\n    bars = tickpaper.BarNeed('1d', 1)\n"
PORTFOLIO = STRATEGY.replace("Strategy", "Portfolio")
BUYS = "    def on_bar(self, market, bars): return tickpaper.Signal(1)\n"
ALL_BUY = "    def on_bars(self, bars): return dict.fromkeys(bars, 1)\n"


def warnings_of(folder, table):
    files, instruments = write_inputs(folder, candles([(100, 101, 99, 100)] * 4))
    found = []
    replay(files, f"[strategies.mine]\n{table}", folder / "state", instruments, warn=found.append)
    return [warning for warning in found if "mine" in warning]


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (STRATEGY + BUYS, None),
        (STRATEGY + "    def on_bar(self, market, bars): return 1", "4 invalid answer(s)"),
        (STRATEGY + BUYS + "    def on_fill(self, fill): return tickpaper.Signal(0)", "1 invalid answer(s)"),
        (PORTFOLIO + ALL_BUY + "    def on_fill(self, fill): return {}", "1 invalid answer(s)"),
        (PORTFOLIO + BUYS, "on_bar is not one of its hooks"),
    ],
)
def test_in_a_plug_in(tmp_path, source, named):
    (tmp_path / "mine.py").write_text(f"import tickpaper\n{source}")
    found = warnings_of(tmp_path, "kind = 'mine.py:Mine'")
    assert [named in warning for warning in found] == [True] * bool(named)


def test_in_an_interval_that_depends_on_the_symbol(tmp_path):
    choice = "self.bars = tickpaper.BarNeed('1w' if self.instrument.symbol == 'SOLUSDT' else '1d', 1)"
    (tmp_path / "mine.py").write_text(f"import tickpaper\n{STRATEGY}{BUYS}    def setup(self): {choice}\n")
    [warning] = warnings_of(tmp_path, "kind = 'mine.py:Mine'")
    assert "never finished warming up on SOLUSDT" in warning


def test_in_the_times_of_a_signals_file(tmp_path):
    (tmp_path / "later.csv").write_text("time,symbol,exposure\n2026-01-01,SOLUSDT,1\n")
    found = warnings_of(tmp_path, "kind = 'outside'\nfile = 'later.csv'")
    assert any("times fall inside the input" in warning for warning in found)


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_a_replay_that_is_killed_is_not_taken_for_a_run_without_trades(tmp_path, name):
    [file], instruments = write_inputs(tmp_path, candles([(100,) * 4] * 3))
    (tmp_path / "fatal.py").write_text(
        "import os, signal, tickpaper\nclass Fatal(tickpaper.Strategy):\n    price_only = True\n"
        f"    def on_book(self, market):\n        os.kill(os.getpid(), signal.{name})\n"
    )
    (config := tmp_path / "config.toml").write_text(
        "[feed]\nrest_url = 'http://127.0.0.1:9'\n[strategies.s]\nkind = 'fatal.py:Fatal'\n"
    )
    state = tmp_path / "state"
    command = ["replay", file, "-c", config, "--instruments", instruments, "--state-dir", state]
    assert subprocess.run([sys.executable, "-m", "tickpaper", *command], capture_output=True).returncode
    if name == "SIGTERM":
        assert not state.exists()
    else:
        with pytest.raises(InputError, match="has not finished"):
            report_of(state)
