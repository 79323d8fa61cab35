"""What is worked out from a candle file itself: overshoot, bounce, the tick and breaks."""

from decimal import Decimal as D

import numpy as np
import pytest

from price_paths import bars_of, bouncing, walk
from tickpaper.bars.aggregate import aggregate
from tickpaper.data.candles import read_candles
from tickpaper.data.candles.bounce import bounce_spreads
from tickpaper.data.candles.breaks import breaks
from tickpaper.data.candles.overshoot import overshoot_shares
from tickpaper.data.candles.ticks import tick_changes
from tickpaper.units import HOUR, MINUTE


def true_share(log_prices, steps_each):
    """Over all levels, a step that takes the high d further overshoots them by d² / 2 in all."""
    steps = np.diff(log_prices, prepend=0).reshape(-1, steps_each).cumsum(axis=1)
    highs = np.maximum.accumulate(np.concatenate([steps, -steps]).clip(0), axis=1)
    return (np.diff(highs, prepend=0) ** 2).sum() / (highs[:, -1] ** 2).sum()


@pytest.mark.parametrize("kind", ["Gaussian", "fat tails", "jumps", "clustered"])
@pytest.mark.parametrize("steps_each", [6, 60])
def test_the_overshoot_is_that_of_the_path_inside_the_candles(kind, steps_each):
    path = walk(kind, 10_000 * steps_each, 3)
    stop, target = overshoot_shares(bars_of(np.exp(path), steps_each), HOUR)
    assert stop[-1] == pytest.approx(true_share(path, steps_each), rel=0.15)
    assert 0.7 * stop[-1] < target[-1] <= stop[-1]


def test_without_evidence_a_stop_pays_and_a_target_gains_nothing():
    stop, target = overshoot_shares(bars_of(np.exp(walk("jumps", 40, 3)), 2), MINUTE)
    assert (set(stop), set(target)) == ({0.2}, {0})


def test_bounce_gives_a_target_no_overshoot():
    bars = bars_of(bouncing(walk("Gaussian", 50_000, 0.1), 50).round(4), 10)
    assert np.mean(bars["high"] == bars["close"]) > 0.2
    assert overshoot_shares(bars, MINUTE)[1][-1] < 0.05


def test_a_longer_file_changes_nothing_that_was_worked_out_for_earlier_candles():
    bars = bars_of((100 * bouncing(walk("jumps", 6_000, 10), 20)).round(2), 4)
    bars["high"][900:] += 0.001

    def worked_out(count):
        ticks = {row: tick for row, tick in tick_changes(bars[:count], D("0.1")).items() if row < 700}
        series = (*overshoot_shares(bars[:count], MINUTE), bounce_spreads(bars[:count]))
        return ticks, [each[:700].tolist() for each in series]

    assert worked_out(700) == worked_out(1500)


@pytest.mark.parametrize("trades_each", [1, 3, 60])
@pytest.mark.parametrize(("spread_bps", "move_bps"), [(50, 7), (20, 15)])
def test_bounce_shows_its_spread(trades_each, spread_bps, move_bps):
    mids = walk("Gaussian", 2_000 * trades_each, move_bps / trades_each**0.5)
    found = bounce_spreads(bars_of(bouncing(mids, spread_bps), trades_each))
    assert found[500:] * 10_000 == pytest.approx(spread_bps, rel=0.2)


def test_a_price_that_really_turns_back_is_not_bounce():
    moves = np.diff(walk("Gaussian", 3_000 * 60, 5), prepend=0).reshape(-1, 60)
    for row in range(1, len(moves)):
        moves[row] -= 0.3 * moves[row - 1].mean()
    bars = bars_of(np.exp(moves.cumsum()), 60)
    returns = np.diff(np.log(bars["close"]))
    assert np.corrcoef(returns[1:], returns[:-1])[0, 1] < -0.25
    assert not bounce_spreads(bars).any()


def test_liquid_coins_show_neither_bounce_nor_breaks(shared_data):
    files = [shared_data / f"candles/{coin}USDT-1h.parquet" for coin in ("BTC", "ETH", "SOL", "BNB")]
    for candles in read_candles(files, print):
        for interval in ("1h", "4h", "1d"):
            bars, close_ns = aggregate(candles.bars, candles.close_ns, interval)
            assert not bounce_spreads(bars).any()
            assert not list(breaks(candles.symbol, bars, close_ns, int(close_ns[-1])))


def test_the_tick_is_the_grid_of_recent_prices():
    prices = 3 * np.exp(walk("Gaussian", 4 * 2_400, 10))
    prices = np.r_[prices[:2400].round(4), prices[2400:6000].round(3), (prices[6000:] * 200).round() / 200]
    changes = tick_changes(bars_of(prices, 4), D("0.001"))
    assert list(changes.values()) == [D("0.0001"), D("0.001"), D("0.005")]
    assert list(changes) == pytest.approx([0, 600 + 500, 1500 + 500], abs=2)


@pytest.mark.parametrize(
    "prices", [np.exp(walk("Gaussian", 4_000, 10)), np.arange(100.0, 180), np.arange(100.0, 4_100) * 10]
)
def test_prices_that_were_never_rounded_or_are_few_or_very_round_show_no_tick(prices):
    assert tick_changes(bars_of(prices, 4), D("0.1")) == {}
