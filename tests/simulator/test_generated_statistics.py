import runpy
from collections import deque
from pathlib import Path

import msgspec
import numpy as np
import pytest

from simulator.plain_client import PlainBook
from tickpaper.simulator import GeneratedMarket

CALIBRATION = Path(__file__).parents[2] / "benchmarks" / "simulator_calibration.py"
CALIBRATION_FACTOR = 3
SIGNS_OF_THE_STATE = ["imbalance", "depth_ratio", "trade_flow"]


def observe(market, seconds):
    """Times in seconds, mids, and centred features after each book message."""
    book, recent, rows, previous_mid = PlainBook(float), deque([(1, 0.0)], maxlen=20), [], None
    for received_ns, frame in market.frames(seconds):
        message = msgspec.json.decode(frame)
        if message["topic"].startswith("publicTrade"):
            recent.extend((1 if trade["S"] == "Buy" else -1, float(trade["v"])) for trade in message["data"])
        elif message["topic"].startswith("orderbook"):
            mid = book.apply(message).mid
            bids = [book.bids[price] for price in sorted(book.bids)[:-6:-1]]
            asks = [book.asks[price] for price in sorted(book.asks)[:5]]
            flow = sum(side * size for side, size in recent)
            last_move = mid - (previous_mid or mid)
            time_s = (received_ns - market.start_ns) / 1e9
            rows.append((time_s, mid, bids[0] - asks[0], sum(bids) - sum(asks), flow, last_move))
            previous_mid = mid
    times, mids, *features = np.array(rows).T
    return times, mids, dict(zip([*SIGNS_OF_THE_STATE, "last_move"], features, strict=True))


def gains_bps(times, mids, feature, delay_s=0.0):
    """What following the feature's sign earns in each whole second."""

    def row_at(moments):
        return np.searchsorted(times, moments, side="right") - 1

    starts = np.arange(1, times[-1] - 2)
    moves = mids[row_at(starts + delay_s + 1)] / mids[row_at(starts + delay_s)] - 1
    return np.sign(feature[row_at(starts)]) * moves * 1e4


def t_statistic(values):
    return values.mean() / values.std() * np.sqrt(len(values))


@pytest.mark.parametrize("symbol", ["BTCUSDT", "SOLUSDT"])  # a fine and a coarse tick
def test_without_an_edge_nothing_predicts_the_mid(symbol):
    times, mids, features = observe(GeneratedMarket([symbol]), 1200)
    features["always_long"] = np.ones_like(mids)
    for name, feature in features.items():
        assert abs(t_statistic(gains_bps(times, mids, feature))) < 3, name
        assert abs(t_statistic(np.sign(feature[:-1]) * np.diff(mids))) < 3, name


def test_a_planted_edge_shows_in_each_feature_and_survives_latency():
    times, mids, features = observe(GeneratedMarket(["ETHUSDT"], edge_bps=3), 600)
    for name in SIGNS_OF_THE_STATE:
        assert 1.2 < gains_bps(times, mids, features[name], delay_s=0.25).mean() < 3, name
    # The features are noisy, so the best of them earns a little less than the state itself would.
    assert 2.2 < gains_bps(times, mids, features["depth_ratio"]).mean() < 3.2


def test_generated_figures_are_near_those_of_real_tapes(shared_data):
    script = runpy.run_path(CALIBRATION)
    busy = ["book frames/s", "levels/delta", "trade frames/s", "trades/frame", "1 s volatility, bps"]
    # Bybit's own tape covers 45 seconds in which prices hardly moved: its activity is no target.
    quiet = ["book frames/s", "levels/delta", "trades/frame", "ticker frames/s"]
    for tapes, figures in ((script["BUSY_TAPES"], busy), (script["QUIET_TAPES"], quiet)):
        for name, symbol, depth in tapes:
            real = script["measure"](script["read_tape"](shared_data, name), symbol, depth)
            generated = script["measure_generated"](symbol, depth, seconds=200)
            for figure in figures:
                ratio = generated[figure] / real[figure]
                assert 1 / CALIBRATION_FACTOR < ratio < CALIBRATION_FACTOR, (name, symbol, figure)
