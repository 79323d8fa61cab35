"""The report on quotes and on portfolios."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from scripted import FREE, along, replayed
from support import SYMBOL, Bench
from tickpaper import Quotes
from tickpaper.report import summary
from tickpaper.report.page import report_page
from tickpaper.settings import BrokerSettings

PLUGIN = '''
import json
import tickpaper


class Planned(tickpaper.Portfolio):
    """`plan` has the exposures by symbol, or null, for each close."""

    bars = tickpaper.BarNeed("1d", 1)

    class Params(tickpaper.Params, frozen=True):
        plan: str = "[]"

    class State(tickpaper.State):
        turn: int = 0

    def setup(self):
        self.plan = json.loads(self.params.plan)

    def on_bars(self, bars):
        turn, self.state.turn = self.state.turn, self.state.turn + 1
        return self.plan[turn] if turn < len(self.plan) else None
'''
COSTLY = "[broker]\ntaker_fee_bps = 10\ncandle_spread_bps = 0\ncandle_slippage_bps = 0\n"


def portfolio_report(folder, closes, exposures, broker=FREE, **options):
    """`closes` begins with the first open. A row of `exposures` is decided at each close after that."""
    (folder / "planned.py").write_text(PLUGIN)
    plan = json.dumps(
        [{symbol: side for symbol, side in row.items() if side} for row in exposures.to_dict("records")]
    )
    config = f"{broker}[strategies.test]\nkind = 'planned.py:Planned'\nbalance = 1e7\nplan = '{plan}'\n"
    return replayed(folder, {symbol: along(closes[symbol], **options) for symbol in closes}, config)


def universe(seed, days, symbols, drift=0.0):
    random = np.random.default_rng(seed)
    returns = random.normal(drift, 0.01, (days + 1, 1)) + random.normal(0, 0.015, (days + 1, symbols))
    names = [f"C{letter}USDT" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"[:symbols]]
    return pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), columns=names).round(4)


def weekly_ranks(closes, sign):
    """From 0 to 1, by the last week's return times the sign, and renewed each week."""
    past = closes.pct_change(7)[1:].reset_index(drop=True)
    return (sign * past).rank(axis=1, pct=True)[past.index % 7 == 0].reindex(past.index).ffill()


def coins_held(closes, exposures):
    """Through each candle. A position is sized at the close at which its exposure changes."""
    decided = closes[1:].reset_index(drop=True)
    sized = (exposures * 1000 / decided).where(exposures != exposures.shift()).ffill()
    return sized.shift().fillna(0)


@pytest.fixture(scope="module")
def rotation(tmp_path_factory):
    closes = universe(1, 60, 4, drift=0.004)
    sides = np.random.default_rng(2).choice([-1.0, 0.0, 1.0, 1.0], (12, 4))
    exposures = pd.DataFrame(np.repeat(sides, 5, axis=0), columns=closes.columns)
    exposures["CDUSDT"] = 0.0  # never chosen, but part of its market
    folder = tmp_path_factory.mktemp("rotation")
    return closes, coins_held(closes, exposures), portfolio_report(folder, closes, exposures, COSTLY)


def test_each_leg_is_what_pandas_gives_and_they_add_up(rotation):
    closes, coins, report = rotation
    found, opens = report.strategies["test"], closes[:-1]
    for leg, held in ((found.legs.long, coins.clip(lower=0)), (found.legs.short, coins.clip(upper=0))):
        fees = (held.diff().abs() * opens).sum().sum() * 0.001
        assert leg.net_pnl == approx((held * closes.diff().shift(-1)).sum().sum() - fees, abs=0.05)
        assert leg.mean_exposure == approx((held * opens).sum(axis=1).mean(), rel=0.02)
    assert found.legs.long.net_pnl + found.legs.short.net_pnl == approx(found.net_pnl)
    assert found.legs.other == 0
    assert found.curves.short_pnl[-1] == approx(found.legs.short.net_pnl, abs=1e-3)


def test_the_markets_part_is_beta_times_the_basket(rotation):
    closes, coins, report = rotation
    found, returns = report.strategies["test"], closes.pct_change().shift(-1)[:-1]
    basket = returns.mean(axis=1)
    betas = returns.apply(lambda own: np.linalg.lstsq(basket.to_frame(), own)[0][0])
    for leg, held in ((found.legs.long, coins.clip(lower=0)), (found.legs.short, coins.clip(upper=0))):
        # It could not trade in the first candle.
        assert leg.market == approx((held * closes[:-1])[1:].mean() @ betas * basket[1:].sum(), rel=1e-3)
    assert found.legs.long.market + found.legs.short.market == approx(found.comparisons.average_exposure)
    beyond = found.legs.long.beyond_market + found.legs.short.beyond_market
    assert beyond == approx(found.beyond_market.estimate)


def test_legs_are_in_the_terminal_and_on_the_page(rotation):
    *_, report = rotation
    short = f"{report.strategies['test'].legs.short.net_pnl:+,.2f}"
    assert summary.legs(report)[1][1][::2][:2] == ["test, short", short]
    assert not summary.quoting(report)[1]
    page = report_page(report)
    assert "Long and short legs" in page and f">{short}</td>" in page and "adverse" not in page


def test_each_leg_has_its_own_funding(tmp_path):
    closes = pd.DataFrame({"CAUSDT": [100.0] * 11, "CBUSDT": [50.0] * 11})
    exposures = pd.DataFrame({"CAUSDT": [1.0], "CBUSDT": [-0.5]})
    found = portfolio_report(tmp_path, closes, exposures, funding_rate=0.0001).strategies["test"]
    paid = found.breakdown.funding
    assert paid < 0 and (found.legs.long.net_pnl, found.legs.short.net_pnl) == approx((2 * paid, -paid))


def test_a_portfolio_that_only_holds_is_its_own_benchmark(tmp_path):
    closes = universe(3, 40, 2)
    exposures = pd.DataFrame({"CAUSDT": [1.0], "CBUSDT": [-1.0]})
    found = portfolio_report(tmp_path, closes, exposures).strategies["test"]
    assert found.independent_bets == 1 and abs(found.legs.long.net_pnl) > 1
    assert (found.legs.long.beyond_market, found.legs.short.beyond_market) == approx((0, 0), abs=1e-6)


def test_a_weekly_cross_section_makes_a_bet_a_week_and_its_benchmark_has_no_hindsight(tmp_path):
    closes = universe(4, 70, 20)
    ranks = weekly_ranks(closes, 1)
    exposures = (ranks > 0.75).astype(float) - (ranks <= 0.25)
    found = portfolio_report(tmp_path, closes, exposures).strategies["test"]
    assert found.trading.fills > 100 and 7 < found.independent_bets <= 9
    with_hindsight = (1000 * exposures.mean() * closes.pct_change().sum()).sum()
    assert abs(found.comparisons.average_exposure) < with_hindsight / 5


def test_a_long_only_portfolio_in_a_rising_market_is_only_beta(tmp_path):
    closes = universe(5, 140, 8, drift=0.006)
    found = portfolio_report(tmp_path, closes, (weekly_ranks(closes, -1) > 0.5).astype(float))
    found = found.strategies["test"]
    assert found.interval.low > 0 and found.reason == "The market's own move could explain its profit."
    assert found.legs.long.market == approx(found.net_pnl, rel=0.2) and found.legs.short.net_pnl == 0


def offer(bench, **rows):
    bench.script[SYMBOL] = Quotes(**rows)
    bench.delta()
    bench.settle()


def test_a_quoters_parts_are_those_worked_out_by_hand(report_on):
    bench = Bench()
    bench.quote(100)
    offer(bench, bids=[(99.9, 2)], asks=[(100.3, 1)])
    for side, through, then in (("Sell", 99.8, 99.5), ("Buy", 100.4, 100.4)):
        bench.quote(100)
        bench.trade(side, through, 50)
        bench.quote(then)
        bench.wait(6000)
    bench.quote(101)
    bench.signal(0)
    bench.settle()
    report = report_on(bench)
    found = report.strategies["test"]
    parts = {
        "spread_earned": 2 * (100.05 - 99.9) + (100.3 - 100.05),
        "adverse_selection": 2 * (99.55 - 100.05) - (100.45 - 100.05),
        "inventory": 2 * (101.05 - 99.55) - (101.05 - 100.45),
        "fees": -(2 * 99.9 + 100.3) * 0.0002 - 101 * 0.00055,
        "funding": 0,
        "other": 101 - 101.05,  # the market order that closed what was left
    }
    assert {part: getattr(found.quoting, part) for part in parts} == approx(parts)
    assert sum(parts.values()) == approx(found.net_pnl)
    (markout,) = (each for each in found.markouts["maker"] if each.horizon_s == found.quoting.horizon_s)
    assert markout.mean_bps == approx((0.55 - 1.4) / found.quoting.traded * 1e4)
    assert (found.quoting.fills, found.quoting.most_short, found.legs) == (2, 0, None)
    assert found.quoting.most_long == approx(200, rel=0.01) == max(found.curves.most_long)
    assert summary.quoting(report)[1] == [["test", "+0.55", "-1.40", "+2.40", "-0.12", "0.00", "-0.05"]]
    assert "a spread of +18.33 bps" in report_page(report)


@pytest.mark.parametrize("informed", [False, True])
def test_a_ladder_that_is_never_flat_is_one_bet_and_can_still_show_an_edge(report_on, informed):
    """Informed takers trade just before the price goes their way, by more than the quote's distance."""
    bench, random, bid = Bench(broker=BrokerSettings(maker_fee_bps=0)), np.random.default_rng(0), 1000.0
    bench.quote(bid)
    for turn in range(300):
        side = 1 if turn % 2 and turn > 3 else -1
        offer(bench, bids=[(bid - 0.2, 0.1)], asks=[(bid + 0.3, 0.1)])
        bench.trade("Buy" if side > 0 else "Sell", round(bid + side, 1), 50)
        bid = round(bid + informed * side * 0.6 + random.choice([-0.1, 0.1]), 1)
        bench.quote(bid)
        bench.wait(5500)
    found = report_on(bench).strategies["test"]
    assert (found.quoting.fills, found.trading.round_trips, found.signals) == (300, 0, 1)
    assert found.independent_bets == 1 and (found.verdict == "edge") != informed
    assert found.quoting.spread_earned == approx(300 * 0.1 * 0.25)
    assert found.quoting.adverse_selection == approx(-300 * 0.1 * 0.6 * informed, abs=0.5)
