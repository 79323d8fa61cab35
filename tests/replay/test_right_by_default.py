"""Seen data, controls, re-entry, bar columns and the default config, as a user meets them in a replay."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support import export, replay
from tickpaper import InputError
from tickpaper.config.load import load_config
from tickpaper.conformance import check
from tickpaper.simulator import GeneratedMarket

ROOT = Path(__file__).parents[2]
HEAD = "import tickpaper\nfrom pathlib import Path\nfrom tickpaper import Signal\n"
MINE = "class Mine(tickpaper.Strategy):\n    bars = tickpaper.BarNeed('1h', 1{columns})\n"


@pytest.fixture
def run(tmp_path):
    """Replays hourly closes from 2025-01-01, and returns the state folder."""

    def replayed(closes, table="", body="    pass", columns="", kind="mine.py:Mine", head=""):
        closes = np.array(closes, float)
        opens = np.append(closes[0], closes[:-1])
        candles = {"time": pd.date_range("2025-01-01", periods=len(closes), freq="h"), "open": opens}
        candles |= {"high": np.maximum(opens, closes), "low": np.minimum(opens, closes), "close": closes}
        pd.DataFrame(candles | {"volume": 1, "open_interest": 7}).to_csv(
            tmp_path / "BTCUSDT.csv", index=False
        )
        (tmp_path / "contracts.json").write_text(json.dumps(GeneratedMarket(["BTCUSDT"]).instruments_reply()))
        (tmp_path / "mine.py").write_text(HEAD + head + MINE.format(columns=columns) + body)
        state = tmp_path / f"state{len(list(tmp_path.glob('state*.toml')))}"
        config = f'[strategies.m]\nkind = "{kind}"\n{table}'
        replay(tmp_path / "BTCUSDT.csv", config, state, tmp_path / "contracts.json")
        return state

    return replayed


def caveats(state):
    return [
        row["event"] for row in export(state, "notices") if row["event"] in ("in_sample", "unknown_training")
    ]


PARAMETER = "    class Params(tickpaper.Params, frozen=True):\n        weights: Path"


@pytest.mark.parametrize(
    ("until", "found"),
    [
        ("", ["unknown_training"]),
        ("trained_until = 2025-01-01", []),
        ('trained_until = "2024-06-30"', []),
        ("trained_until = 2025-01-01T02:00:00", ["in_sample"]),
        ("trained_until = 2025-01-01T02:00:00+02:00", []),
    ],
)
def test_a_model_file_needs_a_training_span_that_ends_before_the_input(run, tmp_path, until, found):
    (tmp_path / "weights.txt").write_text("1")
    assert caveats(run([100, 101, 102], f'weights = "weights.txt"\n{until}', PARAMETER)) == found


@pytest.mark.parametrize(
    ("head", "body", "found"),
    [
        ("", "    def setup(self):\n        self.size = len('a.b')", []),
        ("W = open({folder!r} + '/wei' + 'ghts.txt').read()\n", "    pass", ["unknown_training"]),
        (
            "",
            "    def setup(self):\n        (Path({folder!r}) / 'weights.txt').read_text()",
            ["unknown_training"],
        ),
        (
            "FILE = '{folder}/weights.txt'\n",
            "    def on_bar(self, m, b):\n        FILE",
            ["unknown_training"],
        ),
    ],
    ids=["no file", "on import", "in setup", "named for a hook"],
)
def test_a_plug_in_that_loads_a_file_counts_as_a_model(run, tmp_path, head, body, found):
    (tmp_path / "weights.txt").write_text("1")
    head, body = (text.format(folder=str(tmp_path)) for text in (head, body))
    assert caveats(run([100, 101, 102], head=head, body=body)) == found


def test_a_trained_until_that_is_no_date_is_refused(run):
    with pytest.raises(InputError, match="trained_until cannot be 2025; write a date"):
        run([100, 101, 102], "trained_until = 2025")


def test_loss_halts_spare_a_control_unless_its_own_table_sets_one(run):
    def standing(table):
        state = run([100, 100, 60, 60, 60], f"notional = 10000\n{table}", kind="hold")
        return export(state, "accounts")[0]["standing"]

    assert standing("") == standing("[limits]\nmax_drawdown_pct = 5") == "trading"
    assert standing("limits.max_drawdown_pct = 30") == "halted"


DIPS = [100, 100, 104, 101, 103, 100, 100, 104, 101, 103]


def test_the_same_signal_enters_again_after_an_exit_once_the_hook_has_returned_none(run):
    body = "    def on_bar(self, m, b):\n        if m.mid == 100: return Signal(1, trailing_distance=2.5)"
    fills = export(run(DIPS, body=body), "fills")
    assert [fill["purpose"] for fill in fills] == ["signal", "trailing_stop"] * 2


def test_a_signal_that_is_only_repeated_stays_out_and_the_journal_says_why(run):
    state = run(DIPS, body="    def on_bar(self, m, bars):\n        return Signal(1, trailing_distance=2.5)")
    assert [fill["purpose"] for fill in export(state, "fills")] == ["signal", "trailing_stop"]
    assert [row["held_back_by"] for row in export(state, "signals")] == [""] * 3 + ["repeat"] * 7
    (refusal,) = export(state, "refusals")
    assert refusal["cause"] == "repeat" and "its trailing stop closed this trade" in refusal["detail"]


@pytest.mark.parametrize(("columns", "seen"), [("", "nan"), (", ('open_interest',)", "7.0")])
def test_a_bar_column_is_shown_only_if_declared_and_conform_knows(run, tmp_path, columns, seen):
    body = "    def on_bar(self, m, bars):\n        return Signal(1, reason=str(bars['open_interest'][-1]))"
    assert {row["reason"] for row in export(run([100, 101, 102], body=body, columns=columns), "signals")} == {
        seen
    }
    assert list(check(f"{tmp_path}/mine.py:Mine").failures) == ([] if columns else ["declares"])


def test_no_account_of_the_default_config_would_halt_within_a_week_of_the_real_tapes(shared_data, tmp_path):
    tapes = sorted((shared_data / "tapes").glob("binance-*-2024-08-08.tape.gz"))
    text = (ROOT / "config.toml").read_text()
    outcome = replay(tapes, text, tmp_path / "state", shared_data / "tapes/instruments-other-venues.json")
    days = (outcome.last_ns - outcome.first_ns) / 86_400e9
    settings = load_config(ROOT / "config.toml").settings.strategies
    traders = [account for account in outcome.accounts if account.fills > 2]
    assert {account.strategy for account in traders} == {"online", "online_gated", "onnx", "coin"}
    for account in traders:
        limits, loss = settings[account.strategy].limits, max(-account.net_pnl, account.fees)
        daily_pct = 100 * float(loss / account.starting_balance) / days
        assert daily_pct < limits.max_daily_loss_pct and 7 * daily_pct < limits.max_drawdown_pct / 2
