import numpy as np
import pandas as pd
import pytest

from tickpaper.bars import empty_bars
from tickpaper.bars.aggregate import aggregate
from tickpaper.units import HOUR

RULES = {
    "open": "first",
    "high": "max",
    "low": "min",
    "close": "last",
    "volume": "sum",
    "taker_buy_volume": "sum",
    "open_interest": "last",
}


@pytest.mark.parametrize(("interval", "rule"), [("4h", "4h"), ("1d", "D"), ("1w", "W-MON"), ("1M", "MS")])
def test_complete_bars_equal_those_of_pandas(interval, rule):
    times = pd.date_range("2024-01-10 03:00", "2024-06-12", freq="h", unit="ns").delete([1500, 1501])
    frame = pd.DataFrame(np.random.default_rng(0).random((len(times), len(RULES))), times, list(RULES))
    bars = empty_bars(len(frame))
    bars["open_ns"] = times.asi8
    for name in RULES:
        bars[name] = frame[name]
    groups = frame.resample(rule, closed="left", label="left")
    closes = groups.size().index.shift(1)
    complete = (groups.size() * pd.Timedelta("1h") == closes - groups.size().index).to_numpy()
    expected = groups.agg(RULES)[complete]

    coarse, close_ns = aggregate(bars, bars["open_ns"] + HOUR, interval)

    assert 0 < len(coarse) < len(complete) - 2
    assert list(coarse["open_ns"]) == list(expected.index.asi8)
    assert list(close_ns) == list(closes[complete].asi8)
    for name in RULES:
        np.testing.assert_allclose(coarse[name], expected[name])
    assert np.isnan(coarse["long_liquidations"]).all()
