"""A file of mark prices beside the candles values funding, and decides liquidations."""

import numpy as np
import pandas as pd
import pytest

from price_paths import START_NS
from tickpaper.bars.bar import empty_bars
from tickpaper.data.candles.marks import as_marks, mark_ranges
from tickpaper.units import HOUR

CALM, WICK, DIP = (100, 101, 99, 100), (100, 101, 60, 100), (100, 101, 91, 100)
LEVERED = """notional = 90000
leverage = 10
limits.max_position_leverage = 10
limits.max_gross_leverage = 10
limits.max_drawdown_pct = 100
limits.max_daily_loss_pct = 100
"""


def marks(rows, hours=1):
    frame = pd.DataFrame(rows, columns=["open", "high", "low", "close"])
    return frame.assign(open_ns=START_NS + hours * HOUR * np.arange(len(rows)))


@pytest.mark.parametrize(
    ("traded", "marked", "is_liquidated"),
    [
        (WICK, None, True),
        (WICK, marks([CALM, CALM, DIP, CALM]), False),
        (WICK, marks([CALM, DIP], hours=2), False),
        (WICK, marks([CALM, WICK], hours=2), True),
        (WICK, marks([CALM, CALM]), True),  # the marks end before it
        (DIP, marks([CALM, CALM, (100, 101, 88, 100), CALM]), True),
        (DIP, marks([CALM, WICK], hours=2), False),  # the mark's low came in some other candle
    ],
)
def test_the_mark_liquidates(hourly, traded, marked, is_liquidated):
    # 900 coins on 10,000 USDT: all is lost at 88.9, and the maintenance margin a little above it.
    fills = hourly.run([CALM, CALM, traded, CALM], [{"exposure": 1}], LEVERED, marks=marked)
    assert [purpose for purpose, _ in fills[1:]] == ["liquidation"] * is_liquidated
    assert all(88.9 < price < 90 for _, price in fills[1:] if traded == DIP)


def test_funding_is_paid_on_the_mark_at_the_settlement(hourly):
    rates = [None, None, 0.001, None]
    marked = marks([CALM, (102, 103, 99, 100)], hours=2)
    hourly.run([CALM] * 4, [{"exposure": 1}], "notional = 1000", marks=marked, funding_rate=rates)
    assert float(hourly.account.funding) == pytest.approx(-10 * 102 * 0.001)


def test_ranges_equal_a_plain_search():
    random = np.random.default_rng(0)

    def candles(step, count):
        bars = empty_bars(count)
        bars["open_ns"] = step * np.sort(random.choice(count + 5, count, replace=False))
        bars["low"], bars["high"] = random.uniform(90, 99, count), random.uniform(101, 110, count)
        return bars, bars["open_ns"] + step

    for mark_step in (1, 4, 8):
        (bars, closes), marked = candles(4, 40), as_marks(*candles(mark_step, 120 // mark_step))
        for bar, close, *found in zip(bars, closes, *mark_ranges(marked, bars, closes), strict=True):
            over = marked[(marked["close_ns"] > bar["open_ns"]) & (marked["open_ns"] < close)]
            if len(over) * mark_step < 4:
                assert found == [0, 0]
            elif mark_step <= 4:
                assert found == [over["low"].min(), over["high"].max()]
            else:
                assert found == [max(bar["low"], over["low"][0]), min(bar["high"], over["high"][0])]
