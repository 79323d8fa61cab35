"""A halt, a liquidation or a failure shows wherever the result does."""

import numpy as np
import pytest
from pytest import approx

from scripted import FREE, along, candles, replayed, scripted, write_inputs
from support import tickpaper
from tickpaper.report import summary
from tickpaper.report.page import report_page
from tickpaper.report.stops import time_outside
from tickpaper.units import DAY

CRASH = candles([(100, 100, 100, 100)] * 2 + [(100, 100, 70, 70)] + [(70, 71, 70, 70)] * 3)
GAP_DOWN = candles([(100, 100, 100, 100)] * 2 + [(85, 85, 85, 85)] + [(85, 86, 85, 85)] * 3)
LEVERED = "max_position_leverage = 10, max_gross_leverage = 10"
CASES = {
    "daily_loss": (CRASH, [1], "notional = 5000", "halted for daily loss"),
    "drawdown": (CRASH, [1], "notional = 10000\nlimits = { max_daily_loss_pct = 90 }", "halted for drawdown"),
    "liquidation": (GAP_DOWN, [1], f"notional = 90000\nlimits = {{ {LEVERED} }}", "liquidated"),
    "failure": (CRASH, [1, None, {"no_such_field": 1}], "", "failed"),
}


@pytest.mark.parametrize("cause", CASES)
def test_a_stop_shows_beside_the_verdict(tmp_path, cause):
    frame, script, terms, words = CASES[cause]
    report = replayed(tmp_path, frame, scripted(script, more=terms) + scripted([0.1], "calm"))
    found = report.strategies["test"]
    (stop,) = found.stops
    assert stop.cause == cause and 0 <= stop.time_ns - frame.index[2].value <= DAY + 10**9
    assert (stop.lifted_ns is None) == (cause != "daily_loss")
    assert (found.verdict == "no_edge") == (cause == "liquidation")
    assert report.strategies["calm"].stops == []

    calm_row, row = summary.verdicts(report)[1]
    assert words in row[1] and words not in calm_row[1]
    assert f"<small>{words}" in report_page(report)
    for text in ("\n".join(summary.explanations(report)), report_page(report)):
        assert f"Stopped: {words} at 2025-01-0" in text


def test_the_table_of_a_replay_names_each_stop(tmp_path):
    """Its standing alone would be "trading", since the halt has lifted."""
    frame, script, terms, words = CASES["daily_loss"]
    files, instruments = write_inputs(tmp_path, frame)
    (tmp_path / "config.toml").write_text(scripted(script, more=terms))
    options = [
        "-c",
        tmp_path / "config.toml",
        "--instruments",
        instruments,
        "--state-dir",
        tmp_path / "state",
    ]
    lines = tickpaper("replay", *files, *options).stdout.splitlines()
    assert words in next(line for line in lines if line.startswith("test"))


def test_time_spent_halted_rules_out_no_edge(tmp_path):
    random = np.random.default_rng(0)
    path = np.concatenate([100 + random.normal(0, 1, 61).cumsum(), [60], 60 + random.normal(0, 0.5, 600)])
    script = [*random.choice([-0.1, 0.1], 59).tolist(), 1]
    config = FREE + scripted(script, more="notional = 10000\nlimits = { max_daily_loss_pct = 90 }")
    short, long = (
        replayed(tmp_path / str(days), along(path[:days]), config).strategies["test"] for days in (64, 662)
    )
    assert [stop.cause for stop in long.stops] == ["drawdown"]
    assert long.sharpe_interval.high == approx(short.sharpe_interval.high, rel=0.01)
    assert long.detectable_sharpe == approx(short.detectable_sharpe, rel=0.01)


def test_the_forecast_is_in_time_spent_trading(tmp_path):
    random = np.random.default_rng(0)
    frame = along(100 + random.normal(0, 1, 601).cumsum())
    script = [*random.choice([-1, 1], 60).tolist(), 0, {"no_such_field": 1}]
    found = replayed(tmp_path, frame, scripted(script)).strategies["test"]
    growth = found.data_needed.more_bets / found.independent_bets
    assert found.data_needed.more_seconds == approx(growth * 61 * 86_400, rel=0.02)


def test_stretches_that_overlap_are_left_out_once():
    assert time_outside([(50, 70), (-5, 10), (20, 60), (25, 30), (95, 200), (300, 400)], 0, 100) == 35
