import subprocess
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest
from arch.bootstrap import StationaryBootstrap, optimal_block_length
from msgspec import structs
from pytest import approx
from scipy.signal import lfilter

from scripted import along, replayed, scripted
from support import Bench, replay
from tickpaper.report import wording
from tickpaper.report.build import build_report
from tickpaper.report.trades import BET, Bets
from tickpaper.report.verdict import (
    Evidence,
    block_length,
    bootstrap_variance,
    judge,
    standard_errors,
    variance_of_total,
)
from tickpaper.settings import BrokerSettings, Limits
from tickpaper.storage.journal import Journal

FREE = {"broker": BrokerSettings(latency_ms=0, taker_fee_bps=0), "limits": Limits(max_drawdown_pct=100)}


def play(bench, steps, decide, drift=0.0, seed=0):
    """A random walk, a step a second. `decide` is told the step, the price and the coming move."""
    random, price = Random(seed), 10_000.0
    for step in range(steps):
        move = round(random.gauss(drift, 5), 1)
        bench.quote(round(price, 1))
        bench.signal(decide(step, price, move))
        bench.wait(1000)
        price += move
    bench.quote(round(price, 1))
    return bench


def test_a_planted_edge_is_found_and_a_costly_coin_is_not(mixed_report):
    verdicts = {own.kind: own.verdict for own in mixed_report.strategies.values()}
    assert (
        verdicts.items() >= {"online_softmax": "edge", "random": "no_edge", "hold": "too_little_data"}.items()
    )
    online = mixed_report.strategies["online"]
    assert online.comparisons.random_timing.high < online.net_pnl
    assert online.health[-1].log_loss < online.health[-1].prior_log_loss


def test_rising_with_the_market_is_no_edge(report_on):
    coin = Random(1)
    found = report_on(play(Bench(**FREE), 600, lambda *_: coin.choice([0, 1]), drift=3)).strategies["test"]
    assert found.interval.low > 0 and found.independent_bets > 30
    assert found.verdict != "edge"
    assert found.comparisons.random_timing.low < found.net_pnl < found.comparisons.random_timing.high


def test_real_timing_in_a_rising_market_is_an_edge_even_if_never_flat(report_on):
    bench = play(Bench(**FREE), 600, lambda step, price, move: 1 if move > 3 else 0.3, drift=3)
    found = report_on(bench).strategies["test"]
    assert (found.verdict, found.trading.round_trips) == ("edge", 0)


def test_a_few_perfect_bets_are_too_few(report_on):
    bench = play(Bench(**FREE), 12, lambda step, price, move: 1 if move > 0 else -1)
    found = report_on(bench).strategies["test"]
    assert found.trading.win_rate == 1
    assert (found.verdict, found.data_needed.toward) == ("too_little_data", "edge")


def test_fewer_bets_raise_the_bar_smoothly():
    def least_edge(bets):
        scores = np.arange(2, 8, 0.01)
        return next(z for z in scores if judge(Evidence(z, 1, z, 1, bets, 1, 0), 1).verdict == "edge")

    bars = np.array([least_edge(bets) for bets in range(1, 36)])
    assert bars[0] > 6 and bars[4] > 3.5 and bars[-1] < 3.1
    assert np.all(np.diff(bars) <= 0) and np.all(np.diff(bars[4:]) > -0.15)


def test_a_slow_edge_that_is_long_or_flat_is_found(tmp_path):
    """Five years of 30-day holds, with a Sharpe ratio of 2.5."""
    random = np.random.default_rng(0)
    good = np.repeat(random.random(61) < 0.5, 30)
    returns = 0.03 * (random.normal(size=1830) + np.where(good, 1, -1) * 2.5 / np.sqrt(365 / 2))
    frame = along(1000 * np.cumprod(np.append(1, 1 + returns)))
    config = scripted(good[1:].astype(int).tolist(), more="balance = 100000")
    found = replayed(tmp_path, frame, config).strategies["test"]
    assert found.verdict == "edge" and found.independent_bets < 20
    assert 0 < found.sharpe_interval.low < 2.5 < found.sharpe_interval.high
    assert found.sharpe_interval.estimate == approx(found.performance.sharpe, rel=0.15)


def judged_days(random, sharpe, days=730):
    pnl = random.normal(sharpe / np.sqrt(365), 1, days)
    variance = variance_of_total(pnl, pnl - pnl.mean())
    return judge(Evidence(pnl.sum(), variance, pnl.sum(), variance, 50, days * 86_400, 0), 1)


@pytest.mark.parametrize("sharpe", [-60, 0, 2])
def test_the_sharpe_interval_holds_the_true_ratio_and_agrees_with_the_verdict(sharpe):
    random = np.random.default_rng(0)
    found = [judged_days(random, sharpe) for _ in range(200)]
    assert np.mean([one.sharpe_interval.low < sharpe < one.sharpe_interval.high for one in found]) > 0.95
    for one in found:
        assert (one.sharpe_interval.low > 0, one.sharpe_interval.high < 0) == (
            one.verdict == "edge",
            one.verdict == "no_edge",
        )


def test_too_little_data_says_what_is_ruled_out_and_what_could_be_detected():
    random = np.random.default_rng(0)
    idle = judged_days(random, 0)
    ratios, said = idle.sharpe_interval, wording.finding(idle)
    assert f"above {ratios.high:.1f} or below {ratios.low:.1f}" in said
    assert f"detect one of {idle.detectable_sharpe:.1f}" in said
    found = [judged_days(random, idle.detectable_sharpe).verdict == "edge" for _ in range(300)]
    assert np.mean(found) == approx(0.8, abs=0.08)


@pytest.mark.parametrize("block", [1, 4, 30])
def test_the_bootstrap_variance_is_what_resampling_gives(block):
    values = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=100))
    drawn = StationaryBootstrap(block, values, seed=0).var(np.sum, reps=4000).item()
    assert bootstrap_variance(values, block) == approx(drawn, rel=0.06)


@pytest.mark.parametrize("count", [16, 17, 40, 100, 256])
def test_the_block_length_is_archs(count):
    noise = np.random.default_rng(count).standard_t(3, (40, count))
    for streakiness, own in zip(np.linspace(-0.9, 1, len(noise)), noise, strict=True):
        values = lfilter([1], [1, -streakiness], own)
        assert block_length(values) == approx(optimal_block_length(values)["stationary"].item())
    assert np.isnan(block_length(np.ones(count)))


def test_many_small_wins_with_losers_left_open_are_no_edge():
    """Each path takes every gain of one unit, waits out every loss, and is judged at its 40th win."""
    walks = np.random.default_rng(0).choice([-1.0, 1.0], (100, 20_000))
    lucky = [walk[: np.argmax(walk.cumsum() == 40) + 1] for walk in walks if walk.cumsum().max() >= 40]
    verdicts = [
        judge(Evidence(40, variance := variance_of_total(steps, steps), 40, variance, 40, 1, 0), 1).verdict
        for steps in lucky
    ]
    assert len(lucky) > 50 and verdicts.count("edge") <= 2


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_the_variance_follows_the_autocorrelation(correlation):
    noise = np.random.default_rng(0).normal(size=(10, 20_000))
    found = [variance_of_total(steps, np.zeros(1)) for steps in lfilter([1], [1, -correlation], noise)]
    assert np.mean(found) == approx(20_000 / (1 - correlation) ** 2, rel=0.15)


@pytest.mark.parametrize("trials", [1, 20])
def test_the_boundary_holds_at_every_look(trials):
    bets = np.arange(1, 1001)
    boundary = np.sqrt(bets) * [standard_errors(count, trials) for count in bets]
    random = np.random.default_rng(0)
    crossed = [np.any(random.normal(size=(trials, 1000)).cumsum(axis=1) > boundary) for _ in range(1500)]
    assert 0.003 < np.mean(crossed) <= 0.025


def test_the_forecast_is_when_the_verdict_would_come():
    now = Evidence(20, 100, 20, 100, 50, 3600, 0)
    needed = judge(now, 1).data_needed

    def verdict_after(seconds):
        return judge(Evidence(*(part * (1 + seconds / 3600) for part in structs.astuple(now))), 1).verdict

    assert verdict_after(needed.more_seconds) == "edge" != verdict_after(0.85 * needed.more_seconds)
    assert judge(now, 100).data_needed.more_seconds > needed.more_seconds


def count_independent(rows):
    bets = Bets(0, int(rows["closed"].max()))
    bets.add(rows)
    return bets.count_independent()


def test_bets_that_overlap_or_are_dwarfed_count_for_little():
    apart = [(10 * n, 10 * n + 5, 1) for n in range(100)]
    assert count_independent(np.array(apart, BET)) == approx(100)
    assert count_independent(np.array(apart[:2] * 50, BET)) == 2
    assert count_independent(np.array([*apart, (1000, 2000, 3)], BET)) < 2


def test_a_second_leg_adds_no_bets_even_if_it_fills_a_little_later():
    leg = [(100 * n, 100 * n + length, 1) for n, length in enumerate([9, 9, 9, 89] * 5)]
    hedge = [(opened + 1, closed + 1, size) for opened, closed, size in leg]
    kish = (5 * (3 * 10 + 90)) ** 2 / (5 * (3 * 10**2 + 90**2))
    assert count_independent(np.array(leg + hedge, BET)) == approx(kish)


def test_controls_on_a_real_tape(shared_data, tmp_path):
    tapes = shared_data / "tapes"
    config = "[strategies.coin]\nkind = 'random'\nevery_s = 2\n[strategies.hold]\nkind = 'hold'"
    instruments = tapes / "instruments-other-venues.json"
    replay(tapes / "binance-ethusdt-2024-08-08.tape.gz", config, tmp_path / "state", instruments)
    with Journal(tmp_path / "state" / "journal.sqlite") as journal:
        found = build_report(journal).strategies
    assert (found["coin"].verdict, found["hold"].verdict) == ("no_edge", "too_little_data")


def test_a_short_calibration():
    script = Path(__file__).parents[2] / "benchmarks" / "verdict_calibration"
    options = ["--markets", "1", "--planted", "0", "--shapes", "0", "--seed", "0"]
    result = subprocess.run([sys.executable, script, *options], capture_output=True, text=True)
    assert result.returncode == 0 and "A sweep's winner" in result.stdout, result.stdout + result.stderr
