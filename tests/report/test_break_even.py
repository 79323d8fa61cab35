"""The advice is tested by taking it: a replay with that fee or latency must come out near zero."""

import numpy as np
import pytest
from pytest import approx

from scripted import FREE, along, replayed, report_of, scripted
from support import replay, write_market
from tickpaper.report import wording
from tickpaper.report.verdict import Evidence, judge
from tickpaper.simulator import GeneratedMarket


@pytest.fixture(scope="module")
def with_broker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("levers")
    tape, instruments = write_market(folder, GeneratedMarket(["BTCUSDT"], seed=3, edge_bps=1.5), 200)

    def run(fee_bps, *latencies_ms):
        state = folder / f"state{len(list(folder.iterdir()))}"
        tables = (
            f"[strategies.s{n}]\nkind = 'imbalance'\nbroker.latency_ms = {ms}\n"
            for n, ms in enumerate(latencies_ms)
        )
        replay(tape, f"[broker]\ntaker_fee_bps = {fee_bps}\n{''.join(tables)}", state, instruments)
        return list(report_of(state).strategies.values())

    return run


def test_a_replay_at_the_advised_latency_breaks_even(with_broker):
    quick, slow = with_broker(1.5, 20, 1500)
    assert slow.net_pnl < 0 < quick.net_pnl
    for then in with_broker(1.5, quick.break_even.latency_ms, slow.break_even.latency_ms):
        assert abs(then.net_pnl) < 0.15 * (quick.net_pnl - slow.net_pnl)
    assert "It had 1,500 ms" in slow.break_even.advice["latency"]


def test_where_no_latency_would_do_the_fee_does(with_broker):
    [dear] = with_broker(5.5, 250)
    assert dear.break_even.latency_ms is None and "No latency would do" in dear.break_even.advice["latency"]
    assert with_broker(dear.break_even.fee_bps, 250)[0].net_pnl == approx(0, abs=1e-3)


def advice_on(folder, knows, drift=0.0):
    """Every 12 bars it buys or sells for one. If it knows, the price goes its way 8 bps a bar for 10 bars."""
    random = np.random.default_rng(1)
    sides = np.ones(100) if drift else random.choice([-1, 1], 100)
    script = np.outer(sides, [1] + [0] * 11).ravel()
    moves = np.outer(sides, [0] + [8e-4 * knows] * 10 + [0]).ravel() + random.normal(drift, 5e-4, 1200)
    frame = along(100 * np.cumprod(np.append(1, 1 + moves)), interval="h")
    config = FREE.replace("taker_fee_bps = 0", "taker_fee_bps = 15") + scripted(script.tolist())
    return replayed(folder, frame, config).strategies["test"].break_even


def test_the_horizon_is_where_a_planted_move_covers_the_costs(tmp_path):
    found = advice_on(tmp_path, knows=True)
    assert found.horizon_s == 5 * 3600  # 3 bars give 24 bps, and a round trip costs 30
    assert found.latency_ms is None and "Cannot tell without an order book" in found.advice["latency"]


def test_a_rising_market_is_no_reason_to_hold_longer(tmp_path):
    found = advice_on(tmp_path, knows=False, drift=5e-4)
    assert found.horizon_s is None and "after a fixed time, no time up to" in found.advice["holding time"]


def test_a_few_bets_cannot_tell(mixed_report):
    found = mixed_report.strategies["hold"]
    assert found.break_even.fee_bps is None and "Cannot tell" in str(found.break_even.advice)
    assert {wording.break_even(found, own) for own in found.symbols.values()} == {wording.break_even(found)}


@pytest.mark.parametrize(
    ("net", "beyond", "decided_by", "words"),
    [
        (0, -100, "beyond_market", "on its PnL beyond the market, -130.80 to -69.20, lies below zero"),
        (-100, 0, "interval", "on its net PnL, -130.80 to -69.20, lies below zero"),
        (100, 0, "beyond_market", "on its PnL beyond the market, -30.80 to +30.80, includes zero"),
        (33, 100, "interval", "on its net PnL, +2.20 to +63.80, is not clear of the cost of closing"),
        (100, 90, "both", "Both intervals lie above zero"),
    ],
)
def test_a_verdict_names_the_interval_that_decided(net, beyond, decided_by, words):
    found = judge(Evidence(net, 100, beyond, 100, 100, 86_400, 5), 1)
    assert found.decided_by == decided_by and words in wording.finding(found)
