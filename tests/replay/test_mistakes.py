"""A replay names a mistake that would otherwise pass for a strategy that chose to stay out."""

import pytest

from scripted import candles, write_inputs
from support import replay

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


def test_in_the_times_of_a_signals_file(tmp_path):
    (tmp_path / "later.csv").write_text("time,symbol,exposure\n2026-01-01,SOLUSDT,1\n")
    found = warnings_of(tmp_path, "kind = 'outside'\nfile = 'later.csv'")
    assert any("times fall inside the input" in warning for warning in found)
