"""Figures from Bybit's documentation and help pages, through the paper exchange."""

from decimal import Decimal as D

import pytest

from support import SYMBOL, Bench, instrument
from tickpaper.account.margin import maintenance_margin, order_cost
from tickpaper.broker.rules import band_edge
from tickpaper.bybit.instruments import parse_tiers, read_catalogue
from tickpaper.instruments import RiskTier
from tickpaper.settings import Limits

NO_HALTS = Limits(max_daily_loss_pct=100, max_drawdown_pct=100)


def account(balance=1e6, **terms):
    return Bench(instrument(tick_size="0.0001", min_notional="0", **terms), balance=balance, limits=NO_HALTS)


def trade(bench, side, qty, price):
    bench.quote(*((price - 1e-4, price) if side == "buy" else (price, price + 1e-4)))
    bench.order(side, qty)
    bench.quote(price / 2, price * 2)  # so that the next trade meets a fresh level
    bench.ticker(markPrice=0)
    return bench.table("fills")[-1]


def fund(bench, rate, mark):
    bench.ticker(markPrice=mark, fundingRate=rate, nextFundingTime=bench.now_ns // 10**6 + 500)
    bench.wait(600)
    bench.delta()
    return bench.table("ledger")[-1].amount


def test_v1_taker_fee():
    fill = trade(account(), "sell", 0.5, 95900.1)
    assert (fill.price * fill.qty, fill.fee) == (D("47950.05"), D("26.3725275"))


def test_v2_v3_fees_and_funding_move_the_balance():
    bench = account(5086.58361602, taker_fee_rate="0.0006")
    assert (trade(bench, "buy", 12, 0.3615).fee, bench.account.balance) == (
        D("0.0026028"),
        D("5086.58101322"),
    )
    assert (trade(bench, "buy", 88, 0.3615).fee, bench.account.balance) == (
        D("0.0190872"),
        D("5086.56192602"),
    )
    assert (fund(bench, "0.0001", 0.3676), bench.account.balance) == (D("-0.003676"), D("5086.55825002"))


def test_v4_a_short_pays_a_negative_rate_to_eight_places():
    bench = account()
    trade(bench, "sell", 0.011, 28400)
    assert fund(bench, "-0.00203714", "28399.90") == D("-0.6364003")


def test_v5_taker_fee():
    assert trade(account(taker_fee_rate="0.0006"), "buy", 0.1, 1190.15).fee == D("0.071409")


def test_v6_closed_pnl_is_net_of_both_fees():
    bench = account(taker_fee_rate="0.0006")
    trade(bench, "buy", 2, 1195), trade(bench, "buy", 1, 1194.9255)
    assert round(bench.account.positions[SYMBOL].entry_price, 8) == D("1194.97516667")
    trade(bench, "sell", 1, 1181.795), trade(bench, "sell", 2, 1180)
    assert bench.account.balance - 10**6 == D("-47.4065323")


def test_v7_a_market_sell_is_limited_at_the_band():
    mark = D("95901.48")
    assert band_edge(instrument(band_ratio="0.01"), -1, mark, mark, D(0)) == D("94942.5")


def test_v8_average_entry():
    bench = account()
    trade(bench, "buy", 0.5, 5000), trade(bench, "buy", 0.3, 6000)
    assert bench.account.positions[SYMBOL].entry_price == 5375


@pytest.mark.parametrize(
    ("side", "qty", "entry", "mark", "pnl"), [("buy", 0.2, 7000, 7500, 100), ("sell", 0.4, 6000, 5000, 400)]
)
def test_v9_unrealised_pnl_at_the_mark(side, qty, entry, mark, pnl):
    bench = account()
    trade(bench, side, qty, entry)
    bench.ticker(markPrice=mark)
    assert bench.runner.broker.margin.total().unrealised_pnl == pnl


def test_v10_closed_pnl_is_net_of_funding():
    bench = account()
    assert trade(bench, "sell", 0.4, 6000).fee == D("1.32")
    assert fund(bench, "-0.00105", 5000) == D("-2.10")
    assert trade(bench, "buy", 0.4, 5000).fee == D("1.10")
    assert bench.account.balance - 10**6 == D("395.48")


def test_v11_taker_maker_and_funding():
    bench = account()
    assert trade(bench, "buy", 10, 8000).fee == 44
    assert fund(bench, "0.0001", 8000) == -8
    bench.quote(7999, 8001)
    bench.order("sell", 10, 8000)
    bench.trade("Buy", 8001, 10)
    assert bench.table("fills")[-1].fee == 16


def test_v13_order_cost():
    assert order_cost(D(50_000), D(10), D("0.00055")) == D("5052.25")


def test_v14_maintenance_margin_across_tiers():
    rows = [
        {"symbol": "X", "riskLimitValue": str(1000 * n), "maintenanceMargin": rate, "initialMargin": "0.05"}
        | {"maxLeverage": "20", "mmDeduction": deduction}
        for n, rate, deduction in [(1, "0.02", ""), (2, "0.025", "5"), (3, "0.03", "15"), (4, "0.035", "30")]
    ]
    assert maintenance_margin(instrument(tiers=parse_tiers(rows)["X"]), D(3500)) == D("92.5")


def test_tiers_sent_as_percentages_are_read_as_such():
    row = {
        "symbol": "X",
        "riskLimitValue": "9",
        "maintenanceMargin": 0.5,
        "initialMargin": 1,
        "maxLeverage": "100",
    }
    assert parse_tiers([row])["X"][0].maintenance_rate == D("0.005")


@pytest.mark.parametrize(
    ("side", "survives", "liquidated"), [("buy", 44170.52, 44170.51), ("sell", 55785.65, 55785.66)]
)
def test_v15_liquidation_price(side, survives, liquidated):
    bench = account(6027.5, tiers=(RiskTier(D(300_000), D("0.0033"), D(0), D(150)),))
    bench.ticker(markPrice=50_000)
    trade(bench, side, 1, 50_000)
    assert bench.account.balance == 6000
    bench.ticker(markPrice=survives)
    assert abs(bench.position()) == 1
    bench.ticker(markPrice=liquidated)
    assert (bench.position(), bench.account.balance, bench.account.halt) == (0, 0, "liquidation")
    assert sum(row.amount for row in bench.table("ledger")) == D("-6027.5")


def test_without_tiers_maintenance_is_half_the_initial_margin_at_the_highest_leverage():
    assert maintenance_margin(instrument(max_leverage="50"), D(1000)) == 10


def test_one_contract_in_six_pays_double(shared_data):
    listed = read_catalogue(shared_data / "tapes/instruments-bybit.json").instruments
    doubled = [contract for contract in listed.values() if contract.taker_fee_rate == D("0.0011")]
    assert listed["BTCUSDT"].taker_fee_rate == D("0.00055")
    assert 1 / 7 < len(doubled) / len(listed) < 1 / 5


def test_a_stop_cannot_overdraw_an_account_that_a_gap_in_the_book_has_ruined():
    bench = Bench(notional=15_000)
    bench.quote(99.9)
    bench.signal(-1, stop_price=105)
    bench.settle()
    assert bench.position() < -149 and bench.exchange().conditional
    bench.quote(200)
    assert (bench.position(), bench.account.balance, bench.account.halt) == (0, 0, "liquidation")
