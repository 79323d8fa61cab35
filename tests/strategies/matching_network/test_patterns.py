import numpy as np
import pandas as pd
import pytest

from tickpaper.data.candles import read_candles
from tickpaper.training import Job
from tickpaper_strategies.matching_network import patterns
from tickpaper_strategies.matching_network.design import View
from tickpaper_strategies.matching_network.examples import make_examples
from tickpaper_strategies.matching_network.patterns import CLASSES, Setup, label_bars
from tickpaper_strategies.matching_network.trades import exits, size


def test_labels_follow_the_rule_as_pandas_computes_it(bars):
    frame = pd.DataFrame(bars)
    close, later, before = frame.close, frame.close.shift(-8), frame.close.shift()
    top, bottom = frame.high.rolling(20).max().shift(), frame.low.rolling(20).min().shift()
    true_range = (np.maximum(frame.high, before) - np.minimum(frame.low, before)).rolling(14).mean()
    move = close.diff(20)
    rules = {
        "breakout": ((close > top) & (later > top)) | ((close < bottom) & (later < bottom)),
        "false_breakout": (close > top) | (close < bottom),
        "trend_continuation": (move.abs() >= 2 * true_range) & (move * (later - close) > 0),
        "trend_reversal": move.abs() >= 2 * true_range,
    }
    wanted = np.select(list(rules.values()), list(rules), "consolidation")
    labels = label_bars(bars, 8)[2]
    assert set(wanted) == set(CLASSES)
    assert list(np.array(CLASSES)[labels[20:-8]]) == list(wanted[20:-8])
    assert set(labels[:20]) == set(labels[-8:]) == {-1}


def test_a_chart_turned_upside_down_gives_the_same_examples(bars, candles, save):
    flipped = bars.copy()
    for name, source in {"open": "open", "close": "close", "high": "low", "low": "high"}.items():
        flipped[name] = 200_000 - bars[source]
    view = View(("resistance_distance", "support_distance", "rsi", "bar_body"), 3, 8)
    upright, upside_down = (
        make_examples(read_candles([path], print), view, Job([])) for path in (candles, save(flipped))
    )
    moving = upright.rows["setup"] != patterns.QUIET
    assert (upright.rows["label"] == upside_down.rows["label"]).all()
    assert (upright.rows["direction"] == -upside_down.rows["direction"])[moving].all()
    np.testing.assert_allclose(upright.windows()[moving], upside_down.windows()[moving], atol=1e-8)


@pytest.mark.parametrize(
    ("confidence", "entropy", "exposure"),
    [(0.81, 0, 1), (0.8, 0, 0.7), (0.6, 0, 0.4), (0.4, 0, 0), (0.9, 0.25, 0.75), (0.7, 0.95, 0.35)],
)
def test_size(confidence, entropy, exposure):
    assert size(confidence, entropy) == pytest.approx(exposure)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    ("pattern", "close", "stop", "target"),
    [
        (patterns.CONTINUATION, 8, 5, 14),  # below the swing low of 6; twice the risk
        (patterns.REVERSAL, 8, 11, -10),  # above the range; its other side
        (patterns.REVERSAL, 4, 11, -17),  # which is now too near for three times the risk
        (patterns.BREAKOUT, 12, 9, 30),  # back inside the range; its height again
        (patterns.FALSE_BREAKOUT, 12, 14, -10),  # above the bar's high of 13; the other side
    ],
)
def test_exits_around_a_range_from_90_to_110(bars, direction, pattern, close, stop, target):
    window = bars[:21].copy()
    window["close"] = 100 + direction * close
    window["high"], window["low"] = window["close"] + 1, window["close"] - 1
    window["low" if direction > 0 else "high"][-3] -= direction
    found = exits(pattern, Setup(0, direction, 110, 90, 2), window, 0.5)
    assert found[:2] == (100 + direction * stop, 100 + direction * target)
    assert found.trailing_distance == (6 if pattern == patterns.CONTINUATION else None)
