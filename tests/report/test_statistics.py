"""Against empyrical and statsmodels, on a replay of generated candles."""

import json

import empyrical
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

from scripted import along, replayed, scripted
from support import export, replay
from tickpaper.grid import MID
from tickpaper.report.activity import Window
from tickpaper.report.build import build_report
from tickpaper.report.page import report_page
from tickpaper.report.price_response import CLUSTERS, Markouts
from tickpaper.report.prices import Prices
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.journal import Journal

FOLLOWER = """
import tickpaper

class Follower(tickpaper.Strategy):
    bars = tickpaper.BarNeed("1h", 1)

    def on_bar(self, market, bars):
        return tickpaper.Signal(1.0 if bars["close"][-1] > bars["open"][-1] else -1.0, expires_after_s=EXPIRY)
"""


def run_on_candles(folder, days, expires_after_s=None):
    closes = 60_000 * np.exp(np.random.default_rng(0).normal(0, 0.004, 24 * days + 1).cumsum()).round(5)
    candles = pd.DataFrame({"open": closes[:-1], "close": closes[1:]}).round(1)
    candles = candles.assign(high=candles.max(axis=1), low=candles.min(axis=1), volume=1)
    candles.index = pd.date_range("2025-01-01", periods=len(candles), freq="h", name="time")
    candles.to_csv(folder / "BTCUSDT.csv")
    (folder / "follower.py").write_text(FOLLOWER.replace("EXPIRY", str(expires_after_s)))
    (folder / "instruments.json").write_text(json.dumps(GeneratedMarket(["BTCUSDT"]).instruments_reply()))
    config = "[strategies.bars]\nkind = 'follower.py:Follower'\nbalance = 100000"
    replay(folder / "BTCUSDT.csv", config, folder / "state", folder / "instruments.json")
    with Journal(folder / "state" / "journal.sqlite") as journal:
        return candles, build_report(journal)


@pytest.mark.parametrize(("days", "period", "periods_a_year"), [(20, "1h", 8760), (120, "24h", 365)])
def test_ratios_and_drawdown(tmp_path, days, period, periods_a_year):
    candles, report = run_on_candles(tmp_path, days)
    fills = pd.DataFrame(export(tmp_path / "state", "fills"))
    fills = fills.set_index(pd.to_datetime(fills.time_ns.astype("int64")).dt.floor("h"))
    bought = fills.qty.astype(float) * np.where(fills.side == "buy", 1, -1)
    paid = bought * fills.price.astype(float) + fills.fee.astype(float)
    held, paid = (own.reindex(candles.index, fill_value=0).cumsum() for own in (bought, paid))
    pnl = (held * candles.close - paid).diff().fillna(0)
    returns = pnl.resample(period).sum() / 100_000

    found = report.strategies["bars"].performance
    assert found.sharpe == approx(empyrical.sharpe_ratio(returns, annualization=periods_a_year), rel=1e-6)
    assert found.sortino == approx(empyrical.sortino_ratio(returns, annualization=periods_a_year), rel=1e-6)
    drawdown = -100 * empyrical.max_drawdown((100_000 + pnl.cumsum()).pct_change().fillna(0))
    assert found.max_drawdown_pct == approx(drawdown, rel=0.01)  # the report also sees each fill's costs


def test_months_are_the_calendars_and_add_up(tmp_path):
    frame = along(100 + np.random.default_rng(0).normal(0, 1, 401).cumsum(), funding_rate=0.0)
    report = replayed(tmp_path, frame, scripted([1]))
    found = report.strategies["test"]
    (fill,) = export(tmp_path / "state", "fills")
    pnl = (float(fill["qty"]) * (frame.close - float(fill["price"])) - float(fill["fee"])).iloc[1:]
    at_ends = pnl.groupby(pnl.index.strftime("%Y-%m")).last()
    assert found.months == approx(at_ends.diff().fillna(at_ends).to_dict())
    assert sum(found.months.values()) == approx(found.net_pnl, abs=1e-9)
    assert f">{found.months['2026-01']:+.2f}</td>" in report_page(report)


def test_a_short_run_has_no_ratios_and_bar_markouts_are_in_bars(tmp_path):
    candles, report = run_on_candles(tmp_path, 3)
    found = report.strategies["bars"]
    assert found.performance.sharpe is found.performance.sortino is None
    assert report.approximate_fills
    moves = np.sign(candles.close - candles.open) * (candles.close.shift(-2) / candles.close - 1) * 1e4
    two_bars = found.markouts["signals"][1]
    assert (two_bars.horizon, two_bars.mean_bps) == ("2 bars", approx(moves.mean()))


def test_a_markouts_error_is_the_cluster_robust_one():
    random = np.random.default_rng(0)
    mids, weights = 100 + random.normal(0, 0.01, 2010).cumsum(), random.uniform(1, 2, 1999)
    times = np.arange(1, 2000)
    markouts = Markouts(Window("", 0, 1999, 1), {"ten": 10})
    markouts.add(Prices([np.array(list(enumerate(mids)), MID)], len(mids), 3000), times, mids[times], weights)

    moves = (mids[times + 10] / mids[times] - 1) * 1e4
    groups = {"groups": times // (2000 // CLUSTERS)}
    fit = sm.WLS(moves, np.ones(len(moves)), weights).fit(cov_type="cluster", cov_kwds=groups)
    (found,) = markouts.results()
    assert (found.mean_bps, found.standard_error_bps) == approx((fit.params[0], fit.bse[0]))


def test_a_signal_that_expires_as_a_candle_closes_is_scored_at_that_close(tmp_path):
    """Each is replaced at that very moment too, so it scores what it would with no expiry."""
    bands = []
    for expires_after_s in (None, 3600):
        (folder := tmp_path / str(expires_after_s)).mkdir()
        _, report = run_on_candles(folder, 2, expires_after_s)
        bands += report.strategies["bars"].confidence
    lasting, expiring = (band.mean_return_bps * band.signals for band in bands)
    assert expiring == approx(lasting) and abs(lasting) > 1
