import json
import re

import numpy as np
import pandas as pd
import pytest

import tickpaper
from own_models import OFFLINE
from scripted import write_inputs
from support import tickpaper as command
from tabular import OFFLINE_FEED, by_open, random_candles, replay_frames
from tickpaper import BarNeed, InputError, Signal, notebook
from tickpaper.bars import empty_bars
from tickpaper.config.in_memory import config_from
from tickpaper.config.load import TRIAL_INSTRUMENT
from tickpaper.plugins.agreement import CHECKED_ROWS, _Pass, checked_tables

pytestmark = pytest.mark.filterwarnings("ignore:fills are approximate")


def rule(formula, warm_up=30, interval="1h"):
    class Rule(tickpaper.TableStrategy):
        bars = BarNeed(interval, warm_up)

        def signals(self, frame):
            return formula(frame)

    return Rule


def cross(frame):
    return np.sign(frame.close.rolling(5).mean() - frame.close.rolling(30).mean())


def as_bars(frame):
    bars = empty_bars(len(frame))
    bars["open_ns"] = frame.index.as_unit("ns").asi8
    for name in ("open", "high", "low", "close", "volume"):
        bars[name] = frame[name]
    return bars


def maker(formula, warm_up=30):
    return lambda: rule(formula, warm_up)(None, TRIAL_INSTRUMENT)


def check(formula, frame, warm_up=30):
    return checked_tables({"X": maker(formula, warm_up)}, {"X": as_bars(frame)})["X"]


def test_it_trades_as_the_same_rule_does_bar_by_bar_and_journals_only_changes(tmp_path):
    class ByBar(tickpaper.Strategy):
        bars = BarNeed("1h", 30)

        def on_bar(self, market, bars):
            return Signal(np.sign(bars["close"][-5:].mean() - bars["close"].mean()))

    frames = {"SOLUSDT": random_candles(300), "XRPUSDT": random_candles(300, 1)[40:]}
    frames["SOLUSDT"] = frames["SOLUSDT"].drop(frames["SOLUSDT"].index[100:103])
    with pytest.warns():
        tables = replay_frames(tmp_path, frames, {"table": {"kind": rule(cross)}, "bar": {"kind": ByBar}})
    columns = ["time_ns", "symbol", "side", "price", "qty"]
    ours, theirs = (tables.fills.query("strategy == @name")[columns] for name in ("table", "bar"))
    assert len(ours) > 20 and ours.values.tolist() == theirs.values.tolist()
    for symbol, frame in frames.items():
        wanted = cross(frame).dropna()
        found = by_open(tables.signals.query(f"strategy == 'table' and symbol == {symbol!r}")).exposure
        assert found.to_dict() == wanted[wanted != wanted.shift()].to_dict()


def test_a_frame_gives_a_signals_fields_and_nan_leaves_it_standing(tmp_path):
    def now_and_then(frame):
        exposure = pd.Series(frame.index.hour, frame.index).map({6: 0.5, 18: -1.0})
        stop = frame.close.where(exposure > 0) * 0.8
        return pd.DataFrame({"reason": "by the clock", "exposure": exposure, "stop_price": stop})

    frame = random_candles(72)
    tables = replay_frames(tmp_path, frame, {"t": {"kind": rule(now_and_then, 1)}})
    found = by_open(tables.signals)
    assert list(found.exposure) == [0.5, -1] * 3 and set(found.reason) == {"by the clock"}
    assert (
        list(found.stop_price[::2]) == list(frame.close[6::24] * 0.8) and found.stop_price[1::2].isna().all()
    )
    assert len(tables.fills) == 6


def test_a_first_answer_of_flat_is_journalled_once(tmp_path):
    tables = replay_frames(tmp_path, random_candles(40), {"t": {"kind": rule(lambda frame: 0 * frame.close)}})
    assert list(by_open(tables.signals).index.hour) == [29 % 24]


def test_a_tape_gives_what_its_bars_give_as_candles(tmp_path, planted_minutes):
    strategies = {"t": {"kind": rule(lambda frame: frame.close.pct_change(2).clip(-1, 1), 3, "1m")}}
    found = notebook.replay(planted_minutes, {"feed": OFFLINE_FEED, "strategies": strategies}).signals
    for symbol, bars in notebook.features(planted_minutes, interval="1m").groupby("symbol"):
        wanted = bars.close.pct_change(2).dropna()
        assert len(wanted) > 3 and list(found[found.symbol == symbol].exposure) == list(wanted)


def peeks_rarely(frame):
    """It changes at every other bar anyway, and peeks at one in 300, after no special move."""
    honest = np.sign(frame.close.diff())
    return honest.mask((frame.volume % 150 == 0) & (frame.close.shift(-1) > frame.close), -honest)


@pytest.mark.parametrize(
    "formula",
    [
        peeks_rarely,
        lambda frame: cross(frame).mask(frame.close.pct_change().shift(-1) < -0.012, -0.5),
        lambda frame: np.sign(frame.close - frame.close.mean()),
        lambda frame: np.sign(frame.close.rolling(5, center=True).mean() - frame.close).fillna(0),
        lambda frame: np.sign(frame.close.resample("4h").last().reindex(frame.index).ffill() - frame.close),
    ],
)
def test_a_look_ahead_is_refused(formula):
    with pytest.raises(InputError, match="looks ahead"):
        check(formula, random_candles(20_000))


def leaks_at(times, leak):
    return lambda frame: frame.close.pct_change() + frame.index.isin(times) * leak(frame.close) * 1e-4


def test_a_statistic_of_the_column_is_found_in_a_row_that_the_sample_lacks():
    frame = random_candles(20_000)
    leaking = leaks_at(frame.index[[12_346]], lambda close: close.std())
    assert 12_346 not in _Pass("X", maker(leaking, 200), as_bars(frame)).sample(CHECKED_ROWS)
    with pytest.raises(InputError, match="looks ahead"):
        check(leaking, frame, 200)


def test_too_long_a_window_is_found_in_rows_that_the_sample_lacks(monkeypatch):
    monkeypatch.setattr("tickpaper.plugins.agreement.CHECKED_ROWS", count := 300)
    frame = random_candles(20_000)
    honest = maker(lambda frame: frame.close.pct_change(), 10)
    rows = np.setdiff1d(np.arange(100, 20_000), _Pass("X", honest, as_bars(frame)).sample(count))[::200]
    leaking = leaks_at(frame.index[rows], lambda close: close.shift(20).fillna(0))
    assert not np.isin(rows, _Pass("X", maker(leaking, 10), as_bars(frame)).sample(count)).any()
    with pytest.raises(InputError, match="warm-up, of 21 bars"):
        check(leaking, frame, 10)


def test_a_rule_that_sees_past_blank_bars_is_asked_for_each_sampled_row_alone(monkeypatch):
    def peeks_past_blanks(frame):
        known = frame.close.dropna()
        sees_a_future = known.shift(-1).notna().reindex(frame.index, fill_value=False)
        is_unbroken = frame.close.shift(-1).notna() | ~sees_a_future
        return 1.0 * np.where(frame.index == peeks_at, 2 * sees_a_future, is_unbroken)

    frame = random_candles(20_000)
    monkeypatch.setattr("tickpaper.plugins.agreement.CHECKED_ROWS", 600)
    peeks_at = frame.index[12_345]  # the table's only change, and so in the sample
    with pytest.raises(InputError, match="looks ahead"):
        check(peeks_past_blanks, frame)


def test_rounding_that_a_long_table_gathers_is_not_taken_for_a_short_warm_up():
    def z_score(frame):
        return (frame.close - frame.close.rolling(20).mean()) / frame.close.rolling(20).std()

    frame = random_candles(400)
    frame["close"] = 1e5 + np.random.default_rng(0).normal(0, 1, 400) * np.geomspace(300, 30, 400)
    frame.loc[frame.index[-25:], "close"] = 1e5 + 0.01 * (np.arange(25) % 7 == 0)
    assert abs(z_score(frame).iloc[-1] - z_score(frame[-20:]).iloc[-1]) > 1e-4
    check(z_score, frame, 20)


@pytest.mark.parametrize(
    ("formula", "exactly"),
    [
        (lambda frame: np.sign(frame.close - frame.close.rolling(77).mean()), 77),
        (lambda frame: frame.close.pct_change().rolling(30).sum(), 31),
        (lambda frame: np.sign(frame.close - frame.close.ewm(span=30).mean()), None),
        (lambda frame: frame.close.pct_change().ewm(span=10).mean(), None),
    ],
)
def test_a_short_warm_up_is_refused_with_one_that_is_enough(formula, exactly):
    frame = random_candles(400)
    with pytest.raises(InputError, match="longer warm-up, of") as refusal:
        check(formula, frame)
    needed = int(re.search(r"of (\d+) bars", str(refusal.value))[1])
    assert needed == (exactly or needed)
    check(formula, frame, needed)
    with pytest.raises(InputError, match="longer warm-up"):
        check(formula, frame, needed - 1)


def test_a_rule_that_reads_all_history_is_told_so():
    with pytest.raises(InputError, match="than can be had"):
        check(lambda frame: frame.close / frame.close.expanding().sum(), random_candles(200))


def test_what_is_fitted_once_on_all_the_bars_is_a_look_ahead(tmp_path):
    class Remembers(tickpaper.TableStrategy):
        bars, moves = BarNeed("1h", 3), None

        def signals(self, frame):
            if self.moves is None:
                self.moves = np.sign(frame.close.diff().shift(-1))
            return self.moves.reindex(frame.index).fillna(0)

    with pytest.raises(InputError, match="fitted once"):
        replay_frames(tmp_path, random_candles(200), {"mine": {"kind": Remembers}})


def test_equal_averages_are_not_taken_for_a_fault():
    def short_cross(frame):
        return np.sign(frame.close.rolling(3).mean() - frame.close.rolling(6).mean())

    frame = (random_candles(500) / 7).round(2)
    whole = short_cross(frame)
    assert any(short_cross(frame[end - 6 : end]).iloc[-1] != whole.iloc[end - 1] for end in range(6, 500))
    check(short_cross, frame, 6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda frame: np.sign(frame.close.shift(-1) - frame.close), "looks ahead"),
        (lambda frame: frame.close.pct_change(40), "warm-up, of 41 bars"),
        (lambda frame: 1, "a row for each of its"),
        (lambda frame: pd.DataFrame({"exposure": frame.close, "stop": 1}), "did you mean stop_price"),
        (lambda frame: ["long"] * len(frame), "must return numbers"),
    ],
)
def test_what_could_never_work_live_is_refused_at_load(formula, message):
    with (
        pytest.raises(InputError, match=message),
        config_from({"strategies": {"t": {"kind": rule(formula)}}}),
    ):
        pass


def test_one_that_raises_fails_alone_at_that_bar(tmp_path):
    def until_the_third_day(frame):
        assert frame.index[-1] < pd.Timestamp("2025-01-03", tz="UTC")
        return frame.close > 0

    strategies = {"t": {"kind": rule(until_the_third_day)}, "hold": {"kind": "hold"}}
    with pytest.warns():
        tables = replay_frames(tmp_path, random_candles(72), strategies)
    assert dict(zip(tables.accounts.strategy, tables.accounts.standing, strict=True)) == {
        "t": "failed",
        "hold": "trading",
    }
    assert list(tables.fills.query("strategy == 't'").time.dt.day) == [2, 3]


SMOOTHED = """
import numpy as np, tickpaper
class Smoothed(tickpaper.TableStrategy):
    bars = tickpaper.BarNeed("1h", 40)
    class Params(tickpaper.Params, frozen=True):
        span: int = 60
    def signals(self, frame):
        return np.sign(frame.close - frame.close.ewm(span=self.params.span).mean())
"""


def test_a_replay_exits_with_2_and_a_sweep_drops_only_that_variant(tmp_path):
    files, instruments = write_inputs(tmp_path, random_candles(300))
    (tmp_path / "rule.py").write_text(SMOOTHED)
    (tmp_path / "config.toml").write_text(f"{OFFLINE}[strategies.t]\nkind = 'rule.py:Smoothed'")
    inputs = [*files, "--instruments", instruments]
    refused = command("replay", *inputs, "--state-dir", "state", check=False, cwd=tmp_path)
    assert refused.returncode == 2 and "strategies.t: it needs a longer warm-up" in refused.stderr
    assert not (tmp_path / "state").exists()
    swept = command("sweep", *inputs, "--vary=span=3,60", "-o", "out", "--jobs=1", "--json", cwd=tmp_path)
    assert len(json.loads(swept.stdout)["variants"]) == 1 and "longer warm-up" in swept.stdout
    [run] = (tmp_path / "out").glob("runs/*")
    assert "Verified" in command("verify", run).stdout
