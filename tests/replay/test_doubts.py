"""Where the input cannot tell, the journal says how far the PnL could be out."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from price_paths import START_NS, bars_of, bouncing, walk
from scripted import FREE, candles, scripted, write_inputs
from support import Bench, export, replay
from tickpaper.simulator import GeneratedMarket
from tickpaper.units import HOUR

FLAT = (100, 100, 100, 100)
LONG, SHORT = {"exposure": 1}, {"exposure": -1}  # of 10 coins
BRACKET = LONG | {"stop_price": 98, "take_profit_price": 104}


@pytest.mark.parametrize(
    ("signal", "candle", "settings", "swing"),
    [
        (BRACKET, (100, 105, 98, 101), "", (0, 60)),
        (SHORT | {"stop_price": 102, "take_profit_price": 97}, (100, 102, 96, 99), "", (0, 50)),
        (BRACKET, (100, 105, 99, 101), "", None),
        (BRACKET, (100, 103, 97, 101), "", None),
        (LONG | {"take_profit_price": 104}, (100, 105, 99, 101), "execution.style = 'post_only'", (0, 30)),
        (LONG | {"take_profit_price": 104}, (100, 106, 99, 106), "execution.style = 'post_only'", (20, 0)),
        (LONG | {"take_profit_price": 104, "trailing_distance": 3}, (100, 105, 99, 104), "", (50, 0)),
    ],
)
def test_a_candle_that_reaches_both_exits(hourly, signal, candle, settings, swing):
    hourly.run([FLAT, candle], [signal], settings)
    assert hourly.doubts() == ({"both_exits": swing} if swing else {})


def test_a_halt_and_a_target_in_one_candle(hourly):
    fills = hourly.run([FLAT, (100, 105, 85, 100)], [LONG | {"take_profit_price": 104}], "notional = 10000")
    assert hourly.doubts() == {"both_exits": (0, 100 * (104 - fills[-1][1]))}


@pytest.mark.parametrize("spread_bps", [0, 50])
def test_fading_bounce_earns_less_than_its_doubt(hourly, spread_bps):
    bars = bars_of((3000 * bouncing(walk("Gaussian", 6_000, 2), spread_bps)).round(2), 10)
    plan = [{"exposure": -1 if bar["close"] > bar["open"] else 1} for bar in bars]
    hourly.run(bars[["open", "high", "low", "close"]].tolist(), plan)
    doubts, fills = hourly.table("doubts"), hourly.table("fills")
    whole_spread = (fills["qty"].astype(float) * fills["price"].astype(float)).sum() * spread_bps / 10_000
    assert doubts["worse_usdt"].sum() == approx(whole_spread, rel=0.15)
    if spread_bps:
        assert 0 < hourly.account.net_pnl < doubts.query("kind == 'bounce'")["worse_usdt"].sum()


@pytest.mark.parametrize(("signal", "swing"), [(LONG, (0.45, 0.15)), (SHORT, (0.15, 0.45))])
def test_each_settlement_without_a_rate(hourly, signal, swing):
    hourly.run([FLAT] * 26, [signal], funding_rate=None)
    assert hourly.doubts() == {"missing_funding": swing}
    assert list(hourly.table("doubts")["time_ns"]) == [START_NS + hour * HOUR for hour in (8, 16, 24)]
    assert any("no funding rate" in warning for warning in hourly.warnings)
    hourly.run([FLAT] * 26, [signal], funding_rate=[1e-4] * 20 + [None] * 6)
    assert list(hourly.table("doubts")["time_ns"]) == [START_NS + 24 * HOUR]


def test_a_rate_on_every_row_is_paid_at_the_contracts_interval(hourly):
    reply = GeneratedMarket(["ETHUSDT"], funding_interval_s=4 * 3600).instruments_reply()
    (hourly.folder / "instruments.json").write_text(json.dumps(reply))
    hourly.run([FLAT] * 26, [LONG], funding_rate=1e-4)
    assert float(hourly.account.funding) == approx(-6 * 0.1)


def test_missing_funding_may_be_as_high_as_the_latest_rate(hourly):
    hourly.run([FLAT] * 34, [LONG], funding_rate=[0.001] * 10 + [None] * 24)
    assert hourly.doubts() == {"missing_funding": (3 * 1.0, 3 * 0.05)}


@pytest.mark.parametrize("has_tickers", [False, True])
def test_a_tape_without_tickers_past_a_settlement(has_tickers):
    bench = Bench(stale_after_s=1e6)
    bench.quote(99.9)
    if has_tickers:
        bench.ticker(fundingRate="0.0001", nextFundingTime=bench.now_ns // 10**6 + 7 * 3_600_000)
    bench.signal(1)
    for _ in range(8):
        bench.wait(3_600_000)
    found = [(row.kind, row.worse_usdt) for row in bench.table("doubts")]
    assert found == ([] if has_tickers else [("missing_funding", approx(0.15, rel=0.001))])


@pytest.mark.parametrize(
    ("after", "hours", "doubts"),
    [
        ((110,) * 4, [0, 1, 5], {"hole": (100, 0)}),
        ((100_000,) * 4, [0, 1, 2], {"jump": (999_000, 0)}),
        ((25,) * 4, [0, 1, 2], {"jump": (0, 750)}),
        ((100, 1000, 100, 1000), [0, 1, 2], {"jump": (9_000, 0)}),
        ((100, 100, 40, 40), [0, 1, 2], {}),  # a crash
    ],
)
def test_holes_and_jumps_are_booked_and_doubted(hourly, after, hours, doubts):
    hourly.run([FLAT, FLAT, after], [LONG], hours=hours)
    assert hourly.account.net_pnl == 10 * (after[-1] - 100)
    assert hourly.doubts() == doubts
    assert all(
        any(f"s held a position through a {kind}" in each for each in hourly.warnings) for kind in doubts
    )


def test_a_hole_is_a_gap_in_the_mids_even_if_nothing_was_held(hourly):
    hourly.run([FLAT] * 3, [], hours=[0, 1, 5])
    points = np.frombuffer(b"".join(hourly.table("mids").iloc[:, -1]), "<i8, <f8")
    [gap] = np.flatnonzero(np.isnan(points["f1"]))
    assert list(points["f0"][gap : gap + 2] - START_NS) == [2 * HOUR + 1, 5 * HOUR]


def test_a_symbol_that_ends_early(hourly):
    candle = (100, 101, 99, 100)
    hourly.run({"ETHUSDT": [candle] * 3, "SOLUSDT": [candle] * 7}, {"ETHUSDT": [LONG], "SOLUSDT": [LONG]})
    [doubt] = hourly.table("doubts").itertuples()
    assert (doubt.symbol, doubt.kind, doubt.time_ns) == ("ETHUSDT", "ended_early", START_NS + 3 * HOUR)
    # A range of 2% is a deviation of 1.2% an hour. Two deviations over the four hours left:
    assert doubt.worse_usdt == doubt.better_usdt == approx(1000 * 2 * 0.012 * 2, rel=0.01)
    assert any("ends early" in warning for warning in hourly.warnings)


def test_real_funding_lies_within_the_doubt_of_a_file_without_it(shared_data, tmp_path):
    frame = pd.read_parquet(shared_data / "candles/BTCUSDT-1h.parquet")[-24 * 365 :]
    config = "[strategies.hold]\nkind = 'hold'\nlimits = { max_drawdown_pct = 100 }"
    funding = {}
    for name, table in {"with": frame, "without": frame.drop(columns="funding_rate")}.items():
        table.to_parquet(file := tmp_path / f"BTCUSDT-{name}.parquet")
        outcome = replay(file, config, tmp_path / name, shared_data / "tapes/instruments-bybit.json")
        funding[name] = float(outcome.accounts[0].funding)
    with closing(sqlite3.connect(tmp_path / "without/journal.sqlite")) as journal:
        [(worse,)] = journal.execute("select sum(worse_usdt) from doubts")
    assert funding["without"] == 0 < worse / 3 < -funding["with"] < worse


@pytest.mark.parametrize(
    ("signal", "settings", "swing"),
    [
        (LONG | {"stop_price": 95}, "", (1000 * (0.002 + 0.003), 0)),
        (SHORT | {"take_profit_price": 95}, "", (0, 1000 * (0.002 + 0.003))),
        (LONG, "execution.style = 'post_only'", (0, 1000 * (0.002 + 0.003))),
        (LONG, "", None),
    ],
)
def test_funding_inside_a_candle_in_which_the_position_changed(tmp_path, signal, settings, swing):
    files, instruments = write_inputs(tmp_path, candles([FLAT, (100, 100, 90, 100)]))
    times = pd.date_range("2025-01-01", periods=7, freq="8h")
    rates = pd.DataFrame({"funding_time": times, "funding_rate": [1e-4] * 4 + [0.002, 0.003, 0.001]})
    rates.to_csv(rate_file := tmp_path / "SOLUSDT-rates.csv", index=False)
    replay([*files, rate_file], FREE + scripted([signal], more=settings), tmp_path / "state", instruments)
    found = [
        (float(row["worse_usdt"]), float(row["better_usdt"])) for row in export(tmp_path / "state", "doubts")
    ]
    assert found == ([approx(swing, rel=1e-3)] if swing else [])


def test_a_stop_in_a_daily_candle_without_rates_doubts_the_two_settlements_inside_it(hourly):
    hourly.run([FLAT, (100, 100, 90, 100)], [LONG | {"stop_price": 95}], funding_rate=None)
    assert hourly.doubts() == {}  # an hourly candle has none inside it
    files, instruments = write_inputs(hourly.folder, candles([FLAT, (100, 100, 90, 100)], funding_rate=None))
    replay(files, FREE + scripted([LONG | {"stop_price": 95}]), hourly.folder / "daily", instruments)
    [doubt] = export(hourly.folder / "daily", "doubts")
    assert (float(doubt["worse_usdt"]), float(doubt["better_usdt"])) == approx((2 * 0.15, 2 * 0.05))


@pytest.mark.parametrize(("lasts_h", "closed_at"), [(2.5, 110), (4.5, 120)])
def test_a_signal_that_expires_in_a_hole_is_closed_at_the_next_open(hourly, lasts_h, closed_at):
    rows = [FLAT, FLAT, (110, 120, 110, 120), (120,) * 4]
    fills = hourly.run(rows, [LONG | {"expires_after_s": lasts_h * 3600}], hours=[0, 1, 5, 6])
    assert fills == [("signal", 100), ("expiry", closed_at)]


@pytest.mark.parametrize(("script", "paid"), [([1, 0], 1000 * (0.002 + 0.003)), ([0, 1], 0)])
def test_funding_in_a_hole_is_paid_by_the_position_held_through_it(tmp_path, script, paid):
    hourly = candles([FLAT] * 20, "h")
    files, instruments = write_inputs(tmp_path, hourly.drop(hourly.index[2:16]))
    times = pd.date_range("2025-01-01", periods=3, freq="8h")
    rates = pd.DataFrame({"funding_time": times, "funding_rate": [1e-4, 0.002, 0.003]})
    rates.to_csv(rate_file := tmp_path / "SOLUSDT-rates.csv", index=False)
    [account] = replay([*files, rate_file], FREE + scripted(script), tmp_path / "state", instruments).accounts
    assert (account.fills, float(account.funding)) == (1 + script[0], approx(-paid))
