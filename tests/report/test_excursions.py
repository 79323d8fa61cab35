"""The risk inside a candle, or between two moments of the grid, reaches the drawdown and the interval."""

import numpy as np
import pytest
from pytest import approx

from scripted import FREE, along, candles, replayed, scripted
from support import Bench
from tickpaper.report.verdict import standard_errors
from tickpaper.settings import BrokerSettings

FLAT = (100, 100, 100, 100)


def deviation(found):
    return (found.interval.high - found.net_pnl) / standard_errors(found.independent_bets, 1)


@pytest.mark.parametrize(
    ("signal", "rows", "drawdown"),
    [
        (1, [(100, 101, 90, 101)], 100),
        (-1, [(100, 107, 99, 99)], 70),
        (1, [(100, 110, 100, 100), (100, 100, 95, 100)], 150),
        # The low may have come before the target, whichever way the candle closed.
        ({"exposure": 1, "take_profit_price": 100.5}, [(100, 130, 90, 120)], 100),
        ({"exposure": 1, "take_profit_price": 100.5}, [(100, 130, 90, 95)], 100),
        ({"exposure": -1, "take_profit_price": 99.5}, [(100, 104, 70, 80)], 40),
    ],
)
def test_the_drawdown_meets_highs_and_lows(tmp_path, signal, rows, drawdown):
    found = replayed(tmp_path, candles([FLAT, *rows]), FREE + scripted([signal])).strategies["test"]
    assert found.performance.max_drawdown == approx(drawdown)
    assert min(found.curves.drawdown) == approx(-drawdown)


def test_a_position_meets_no_price_beyond_its_stop(tmp_path):
    config = FREE + scripted([{"exposure": 1, "stop_price": 98}])
    found = replayed(tmp_path, candles([FLAT, (100, 100, 80, 85), (85, 85, 60, 70)]), config).strategies[
        "test"
    ]
    assert -100 < found.net_pnl <= -20
    assert found.performance.max_drawdown == approx(-found.net_pnl)


def test_a_resting_entry_meets_the_low_that_filled_it(tmp_path):
    config = scripted([1], more="execution = { style = 'post_only' }")
    found = replayed(tmp_path, candles([FLAT, (100, 100, 90, 99)]), config).strategies["test"]
    assert found.resting_orders.fill_rate == 1
    assert found.performance.max_drawdown == approx(100, abs=0.5)


def test_one_leg_of_a_hedge_offsets_the_other(tmp_path):
    frames = {
        "SOLUSDT": candles([FLAT, (100, 110, 90, 100)]),
        "XRPUSDT": candles([FLAT, (100, 110, 92, 100)]),
    }
    config = FREE + scripted({"SOLUSDT": [1], "XRPUSDT": [-1]})
    assert replayed(tmp_path, frames, config).strategies["test"].performance.max_drawdown == approx(20)


def test_highs_and_lows_cost_a_random_walk_no_power_and_wider_ones_widen_the_interval(tmp_path):
    path = 1000 + np.append(0, np.random.default_rng(0).normal(0, 0.2, 800 * 100).cumsum())
    frame, config = along(path, 100), FREE + scripted([1, -1] * 400)
    found = replayed(tmp_path / "true", frame, config).strategies["test"]
    size = found.performance.mean_gross_exposure / frame.close.mean()
    assert deviation(found) == approx(size * 0.2 * np.sqrt(800 * 100), rel=0.1)

    wider = replayed(tmp_path / "wide", frame.assign(low=frame.low - 6), config).strategies["test"]
    assert wider.net_pnl == found.net_pnl and deviation(wider) > 2 * deviation(found)
    assert wider.markouts == found.markouts


def test_a_tiny_target_that_is_always_met_is_no_edge(tmp_path):
    """Every candle falls by 6%, rises by 1% and closes where it opened."""
    script = [{"exposure": 1, "take_profit_price": 100.5 + turn / 1e4} for turn in range(60)]
    frame = candles([(100, 101, 94, 100)] * 61)
    found = replayed(tmp_path, frame, FREE + scripted(script)).strategies["test"]
    assert (found.trading.round_trips, found.trading.win_rate) == (60, 1)
    assert found.verdict == "too_little_data"
    assert deviation(found) == approx(np.sqrt(60 * 60 * 65), rel=0.01)


def test_a_coarse_grid_steps_over_no_tick(report_on, monkeypatch):
    bench = Bench(broker=BrokerSettings(latency_ms=0, taker_fee_bps=0))
    bench.quote(100)
    bench.signal(1)
    for price in [100, 100, 97, 100, 100] * 3:
        bench.quote(price)
        bench.wait(100)
    monkeypatch.setattr("tickpaper.grid.MAX_STEPS", 1)
    found = report_on(bench).strategies["test"]
    assert len(found.curves.time_ns) == 2
    assert found.performance.max_drawdown == approx(float(bench.position()) * 3.05)
