"""Trips, drawdowns and thinned curves: when the money was made and lost."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from scripted import FREE, along, replayed, scripted
from support import export
from tickpaper import notebook
from tickpaper.commands.export import export as export_command
from tickpaper.report import summary, trip_log
from tickpaper.report.page import report_page


def day(number):
    return pd.Timestamp("2025-01-01").value + number * 86_400 * 10**9


def test_trips_by_hand_with_a_flip_funding_and_an_open_position(tmp_path, capsys):
    frame = along([100, 100, 110, 125, 100, 100, 80, 90], funding_rate=0.001)
    config = FREE.replace("taker_fee_bps = 0", "taker_fee_bps = 10") + scripted([1, 1, -1, 0, 1], "'=x'")
    found = replayed(tmp_path, frame, config).strategies["=x"]
    paid = [
        (int(row["time_ns"]), float(row["amount"]))
        for row in export(tmp_path / "state", "ledger")
        if row["kind"] == "funding"
    ]

    def funding(first, last):
        return sum(amount for time_ns, amount in paid if day(first) + 10**9 < time_ns <= day(last) + 10**9)

    export_command(tmp_path / "state", "trips")
    long, short = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert funding(1, 3) < 0 < funding(3, 4)
    assert float(long["net_pnl"]) == approx(10 * 25 - 1 - 1.25 + funding(1, 3))
    assert float(short["net_pnl"]) == approx(8 * 25 - 1 - 0.8 + funding(3, 4))
    assert (long["strategy"], long["symbol"], long["closed_ns"]) == ("'=x", "SOLUSDT", short["opened_ns"])
    assert int(long["opened_ns"]) == approx(day(1), abs=10**9)
    assert notebook.read(tmp_path / "state").trips.net_pnl.sum() == approx(found.trips.closed_pnl)

    best, [held] = found.trips.best[0], found.trips.open
    assert (best.side, best.entry_price, best.exit_price) == ("long", approx(100), approx(125))
    assert held.closed_ns is None and held.net_pnl == approx(10 * -10 - 1 + funding(5, 7))
    assert found.trips.closed_pnl + held.net_pnl == approx(found.net_pnl) == sum(found.months.values())
    chart = found.price_charts["SOLUSDT"]
    marks = [chart.long_entries.price, chart.short_entries.price, chart.exits.price]
    assert marks == [approx([100, 100]), approx([125]), approx([100])]


def test_months_and_trips_add_up_to_the_net_pnl(mixed_run, mixed_report):
    trips = notebook.read(mixed_run).trips
    for name, found in mixed_report.strategies.items():
        own = trips[trips.strategy == name]
        still_open = sum(trip.net_pnl for trip in found.trips.open) + found.breakdown.mark_to_mid
        assert own.net_pnl.sum() + still_open == approx(found.net_pnl, abs=1e-5) == sum(found.months.values())
        assert len(own) == found.trading.round_trips
        losses = own.net_pnl[own.net_pnl <= 0].nsmallest(5).tolist()
        assert [trip.net_pnl for trip in found.trips.worst] == approx(losses, abs=1e-7)
    held = mixed_report.strategies["hold"]
    assert held.breakdown.funding and len(held.trips.open) == 2


def test_drawdowns_have_their_dates(tmp_path):
    frame = along([100, 100, 110, 105, 90, 100, 112, 108, 109])
    found = replayed(tmp_path, frame, FREE + scripted([1])).strategies["test"].performance
    assert [fall.depth for fall in found.drawdowns] == approx([200, 40], abs=0.01)
    assert found.drawdowns[0].depth == found.max_drawdown
    dates = [(fall.peak_ns, fall.trough_ns, fall.recovered_ns) for fall in found.drawdowns]
    within_a_day = [[at and round((at - day(0)) / (day(1) - day(0))) for at in own] for own in dates]
    assert within_a_day == [[2, 4, 6], [6, 7, None]]


def test_a_long_run_is_thinned_and_keeps_its_extremes(tmp_path):
    prices = 1000 + np.random.default_rng(0).normal(0, 0.1, 12_001).cumsum()
    prices[[4321, 8765]] += (90, -80)
    report = replayed(tmp_path, along(prices, interval="min"), FREE + scripted([1]))
    found = report.strategies["test"]
    mids, coins = found.price_charts["SOLUSDT"].mid.price, found.trips.open[0].largest_value / prices[1]
    assert (max(mids), min(mids)) == approx((prices.max(), prices.min()))
    pnl = found.curves.net_pnl
    assert (max(pnl), min(pnl)) == approx(coins * (prices[[4321, 8765]] - prices[1]), abs=0.01)
    assert len(mids) <= 2 * trip_log.STRETCHES + 2 and len(report_page(report)) < 300_000


def test_of_many_fills_those_of_the_worst_trip_are_marked(tmp_path, monkeypatch):
    monkeypatch.setattr(trip_log, "MARKED_FILLS", 2)
    frame = along([100, 100, 101, 102, 50, 51, 52, 53])
    found = replayed(tmp_path, frame, FREE + scripted([1, 0, 1, 0, 1, 0])).strategies["test"]
    chart = found.price_charts["SOLUSDT"]
    assert (chart.fills, chart.long_entries.price, chart.exits.price) == (6, approx([102]), approx([50]))


@pytest.mark.parametrize(
    ("config", "why"),
    [
        ("[strategies.test]\nkind = 'momentum'", "never finished warming up on SOLUSDT: the input has 3 of"),
        (scripted([]), "it gave no signal"),
        (scripted([1], more="notional = 1"), "under the contract"),
    ],
)
def test_a_run_with_no_trades_says_why(tmp_path, config, why):
    report = replayed(tmp_path, along([100, 101, 102, 103]), config)
    assert why in " ".join(summary.explanations(report)) and why in report_page(report)
