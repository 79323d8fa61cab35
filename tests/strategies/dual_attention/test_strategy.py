import json
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from support import export, instrument, replay
from tickpaper.conformance import check
from tickpaper.simulator import GeneratedMarket
from tickpaper.training import Job, workflow
from tickpaper_strategies.dual_attention import DualAttention
from tickpaper_strategies.dual_attention.policies import follow_forecast

HOUR_NS = 3600 * 10**9
CONFIG = """
[strategies.forecast]
kind = "dual_attention"
cost_multiple = 0.1

[strategies.actor]
kind = "dual_attention"
policy = "actor_critic"
cost_multiple = 0.5
"""


def signals(strategy, candles, stops):
    return [
        strategy.on_bar(
            SimpleNamespace(time_ns=int(candles.close_ns[stop - 1])), candles.bars[stop - 128 : stop]
        )
        for stop in stops
    ]


def make(state=None, fee="0.00055", **params):
    return DualAttention(DualAttention.Params(**params), instrument(taker_fee_rate=fee), state)


@pytest.fixture(scope="module")
def replays(walk_file, tmp_path_factory):
    """The state folders of the whole walk, and of its first 400 bars."""
    folder = tmp_path_factory.mktemp("replays")
    instruments, start = folder / "instruments.json", folder / walk_file.name
    instruments.write_text(json.dumps(GeneratedMarket(["BTCUSDT"]).instruments_reply()))
    start.write_text("".join(walk_file.read_text().splitlines(keepends=True)[:401]))
    for name, candles in (("whole", walk_file), ("start", start)):
        replay(candles, CONFIG, folder / name, instruments)
    return folder / "whole", folder / "start"


@pytest.mark.parametrize(
    ("move_bps", "held", "side"),
    [(15, 0, 1), (-15, 1, -1), (14, 0, 0), (3, 1, 1), (-3, -1, -1), (-3, 1, 0), (0, 1, 0)],
)
def test_only_a_move_beyond_costs_opens_a_position(move_bps, held, side):
    assert follow_forecast(move_bps, 14, held) == side


def test_appending_bars_changes_no_earlier_signal(replays):
    whole, start = (export(folder, "signals") for folder in replays)
    assert (len(whole), len(start)) == (2 * 700, 2 * 400)
    assert whole[: len(start)] == start
    for name in ("forecast", "actor"):
        assert {float(row["exposure"]) for row in start if row["strategy"] == name} >= {-1, 1}
        assert any(fill["strategy"] == name for fill in export(replays[1], "fills"))


def test_a_signal_carries_the_forecast_and_attention_that_evaluate_gives(replays, walk_file):
    rows = workflow.evaluate("dual_attention", Job([walk_file])).rows
    reasons = {int(row["time_ns"]): row["reason"] for row in export(replays[0], "signals")}
    for row, time_ns in enumerate(rows["time_ns"]):
        move, name = re.fullmatch(
            r"forecast (\S+) bps in 8 bars.* attention on (\w+) .*", reasons[time_ns]
        ).groups()
        assert float(move) == pytest.approx(rows["forecast_bps"][row], abs=0.051)
        shares = [values[row] for column, values in rows.items() if column.startswith("attention_")]
        assert rows[f"attention_{name}"][row] == pytest.approx(max(shares), abs=1e-5)
        assert sum(shares) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("policy", ["forecast", "actor_critic"])
def test_a_higher_fee_trades_less(walk, policy):
    def turnover(**terms):
        given = signals(make(policy=policy, slippage_bps=0, **terms), walk, range(128, 500))
        return np.abs(np.diff([0] + [signal.exposure for signal in given])).sum()

    assert turnover(fee="0") > turnover(fee="0.0003") > turnover(fee="0.05") == 0


def test_below_its_costs_it_keeps_only_a_position_that_it_really_has(walk):
    stop = next(
        stop for stop in range(128, 700) if signals(make(cost_multiple=0), walk, [stop])[0].exposure > 0
    )
    for qty, exposure in ((2.0, 1), (0.0, 0), (-2.0, 0)):
        strategy = make(cost_multiple=100)
        strategy.position = SimpleNamespace(qty=qty)
        assert signals(strategy, walk, [stop])[0].exposure == exposure


def test_an_unknown_value_is_reported_and_not_traded(walk):
    strategy, heard, bars = make(), [], walk.bars[:128].copy()
    strategy.report = lambda cause, detail: heard.append(cause)
    bars["volume"][-1] = np.nan
    assert strategy.on_bar(SimpleNamespace(time_ns=0), bars) is None
    assert heard == ["inference_failed"]


@pytest.mark.parametrize("policy", ["forecast", "actor_critic"])
def test_it_conforms(policy):
    assert check("dual_attention", policy=policy, cost_multiple=0.3)


def test_trading_and_evaluating_need_no_torch():
    code = "import sys, tickpaper_strategies.dual_attention.training; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
