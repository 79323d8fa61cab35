"""The order in which a candle meets stops, halts and liquidation, and what each fills at."""

import numpy as np
import pytest
from pytest import approx

from price_paths import bars_of, walk
from scripted import FREE, along, replayed, scripted
from support import SYMBOL, Bench, export, replay
from tickpaper import events
from tickpaper.settings import Limits
from tickpaper.units import HOUR, MINUTE

FLAT = (100, 100, 100, 100)
LONG, SHORT = {"exposure": 1}, {"exposure": -1}
LEVERAGED = "notional = 80000\nlimits.max_position_leverage = 9\nlimits.max_gross_leverage = 18\n"
NO_HALTS = "limits.max_daily_loss_pct = 100\nlimits.max_drawdown_pct = 100\n"
CRASH = [FLAT, FLAT, (100, 103, 80, 100), FLAT]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("stop_away", "limits", "purpose", "away"),
    [
        (1, "", "stop", 1),
        (5, "", "daily_loss", 1.25),  # a tenth of the balance, at eight times leverage
        (5, "limits.max_daily_loss_pct = 100", "drawdown", 3.125),
        (5, NO_HALTS, "stop", 5),
        (15, NO_HALTS, "liquidation", 12),
    ],
)
def test_whichever_level_comes_first_closes_the_position_there(
    hourly, side, stop_away, limits, purpose, away
):
    signal = {"exposure": side, "stop_price": 100 - side * stop_away, "take_profit_price": 100 + side * 2}
    wick = (100, 103, 80, 100) if side > 0 else (100, 120, 97, 100)
    _, (found, price) = hourly.run([FLAT, FLAT, wick, FLAT], [signal], LEVERAGED + limits)
    assert found == purpose
    assert away - 0.2 * (purpose == "liquidation") < side * (100 - price) < away + 0.7
    expected = 0 if purpose == "liquidation" else 10_000 + 800 * side * (price - 100)
    assert float(hourly.account.equity) == approx(expected)


@pytest.mark.parametrize("plan", [[LONG | {"stop_price": 95}], [LONG, {"exposure": 0}]])
def test_an_open_beyond_liquidation_loses_the_balance_and_no_more(hourly, plan):
    fills = hourly.run([FLAT, FLAT, (70, 71, 69, 70)], plan, LEVERAGED + NO_HALTS)
    assert (fills[-1], hourly.account.equity) == (("liquidation", 70), 0)


@pytest.mark.parametrize(
    ("plan", "candles", "exit"),
    [
        ([{"stop_price": 95}, {"stop_price": 100.5}], [FLAT, (100, 100, 50, 50)], ("stop", 100)),
        ([{"stop_price": 95}], [(94.9, 94.9, 50, 50)], ("stop", 94.9)),
        ([{"stop_price": 95, "take_profit_price": 105}], [(105.1, 105.1, 96, 96)], ("take_profit", 105.1)),
    ],
)
def test_an_exit_that_is_passed_when_it_arrives_closes_at_that_open(hourly, plan, candles, exit):
    fills = hourly.run([FLAT, *candles, FLAT], [LONG | exits for exits in plan])
    assert fills[1:] == [exit]


def test_a_stop_whose_overshoot_passes_liquidation_is_too_late(hourly):
    fills = hourly.run([FLAT, FLAT, (100, 100, 20, 30)], [LONG | {"stop_price": 89}], LEVERAGED + NO_HALTS)
    assert (fills[-1][0], hourly.account.equity) == ("liquidation", 0)


def test_the_stop_wins_in_the_short_leg_of_a_long_account_too(hourly):
    plans = {"ETHUSDT": [LONG], "SOLUSDT": [{"exposure": -0.5, "stop_price": 102, "take_profit_price": 98}]}
    fills = hourly.run({"ETHUSDT": [FLAT] * 2, "SOLUSDT": [FLAT, (100, 102, 97, 100)]}, plans)
    assert fills[2:] == [("stop", 102)]


def test_a_halt_closes_inside_the_candle_though_an_order_was_resting(hourly):
    candles = [FLAT, (100, 100, 99.9, 100), (100, 100, 80, 100), FLAT]
    fills = hourly.run(candles, [LONG, {"exposure": 0}], LEVERAGED + "execution.style = 'post_only'")
    assert [purpose for purpose, _ in fills] == ["signal", "daily_loss"]
    assert 98 < fills[-1][1] < 98.75


def test_a_hedge_is_not_halted_by_one_leg_but_a_wick_in_one_leg_halts_both(hourly):
    plans, fall = {"ETHUSDT": [LONG], "SOLUSDT": [SHORT]}, [FLAT, FLAT, (100, 101, 80, 82), (82,) * 4]
    hourly.run({"ETHUSDT": fall, "SOLUSDT": fall}, plans, "notional = 15000")
    assert (hourly.account.standing, hourly.account.equity) == ("trading", 10_000)
    fills = hourly.run({"ETHUSDT": CRASH, "SOLUSDT": [FLAT] * 4}, plans, "notional = 15000")
    assert fills[2:] == [("daily_loss", approx(93, abs=0.33)), ("daily_loss", 100)]


def test_a_halt_does_not_cap_the_loss_of_a_hedge_whose_path_is_unknown(hourly):
    falls, rises = (
        [FLAT, FLAT, candle, (candle[-1],) * 4] for candle in [(100, 101, 85, 85), (100, 105, 99, 105)]
    )
    plans = {"ETHUSDT": [LONG], "SOLUSDT": [SHORT]}
    fills = hourly.run({"ETHUSDT": falls, "SOLUSDT": rises}, plans, "notional = 10000")
    assert fills[2:] == [("daily_loss", 85), ("daily_loss", 105)]


def test_two_longs_are_not_halted_by_lows_that_may_not_have_met(hourly):
    dips = [FLAT, FLAT, (100, 101, 94, 100), FLAT]
    plans = {"ETHUSDT": [LONG], "SOLUSDT": [LONG]}
    hourly.run({"ETHUSDT": dips, "SOLUSDT": dips}, plans, "notional = 10000")
    assert (hourly.account.standing, hourly.account.equity) == ("trading", 10_000)


def test_an_order_sent_inside_a_candle_waits_for_the_next_open():
    bench = Bench(bookless=True)
    bench.send(events.CandleOpen, SYMBOL, 100.0)
    bench.wait(60_000)
    bench.send(events.CandleCloses, (events.Candle(bench.now_ns, "OTHERUSDT", 110.0, 100.0, 110.0),))
    bench.order("buy", 1)
    bench.wait(60_000)
    bench.send(events.Candle, SYMBOL, 110.0, 100.0, 110.0)
    bench.send(events.CandleOpen, SYMBOL, 111.0)
    bench.wait(1000)
    assert [round(price) for _, price, *_ in bench.fills()] == [111]


def test_a_ladder_fills_from_the_top_and_only_until_the_halt():
    bench = Bench(bookless=True, limits=Limits(max_daily_loss_pct=3))
    bench.send(events.CandleOpen, SYMBOL, 100.0)
    for price in (94, 98, 90, 96, 92):
        bench.order("buy", 40, price)
    del bench.runner.traders[SYMBOL].executor.work  # which `order` had switched off
    bench.now_ns += MINUTE
    bench.send(events.Candle, SYMBOL, 100.0, 85.0, 99.0)
    # With fees of 2.30, the first three have lost 300 USDT at 93.52.
    assert [(side, price) for side, price, *_ in bench.fills()] == [
        *(("buy", price) for price in (98, 96, 94)),
        ("sell", approx(93.52 - 0.05 - 0.01, abs=0.005)),
    ]


def test_a_flip_with_exits_opens_where_it_closes(hourly):
    plan = [LONG | {"stop_price": 80}, SHORT | {"stop_price": 120}]
    assert hourly.run([FLAT, FLAT, (101,) * 4, (110,) * 4], plan) == [("signal", 100), ("signal", 101)]
    assert list(hourly.table("fills")["position"].astype(float)) == [10, -10]


def test_nothing_fills_on_a_dead_candle_and_only_the_latest_wish_fills_after(hourly):
    candles = [FLAT, FLAT, *[(90,) * 4] * 3, (95, 96, 94, 95)]
    plan = [LONG | {"stop_price": 92}, SHORT, LONG, {"exposure": 0}, SHORT]
    assert hourly.run(candles, plan, volume=[1, 1, 0, 0, 0, 1]) == [("signal", 100), ("signal", 95)]
    assert float(hourly.table("fills")["position"].iloc[-1]) < 0


@pytest.mark.parametrize("kind", ["fat tails", "jumps"])
def test_stops_pay_what_the_path_inside_the_candles_made_them_pay(hourly, kind):
    prices = 3000 * np.exp(walk(kind, 12 * 3_000, 8, seed=3))
    bars = bars_of(prices, 12)
    sides = np.resize([1, -1], len(bars))
    stops = (bars["close"] * (1 - sides * 0.0025)).round(2)
    plan = [{"exposure": int(side), "stop_price": stop} for side, stop in zip(sides, stops, strict=True)]
    hourly.run(bars[["open", "high", "low", "close"]].tolist(), plan, NO_HALTS)
    fills = hourly.table("fills").query("purpose == 'stop'")
    rows = ((fills["time_ns"] - bars["open_ns"][0]) // HOUR - 1).to_numpy()
    side, level = sides[rows - 1], stops[rows - 1]
    beyond = side[:, None] * (level[:, None] - prices.reshape(-1, 12)[rows])
    true_bps = beyond[np.arange(len(rows)), (beyond >= 0).argmax(axis=1)] / level * 10_000
    paid_bps = side * (level - fills["price"].astype(float)) / level * 10_000
    assert true_bps.mean() > 5
    assert paid_bps.mean() == approx(true_bps.mean(), rel=0.2)


def test_highs_and_lows_reach_the_journal(hourly):
    hourly.run([(100, 104, 99, 103), (102, 105, 90, 91)], [])
    points = np.frombuffer(b"".join(hourly.table("mids").iloc[:, -1]), "<i8, <f8")
    assert points["f1"].tolist() == [100, 99, 104, 103, 102, 105, 90, 91]
    assert (np.diff(points["f0"]) > 0).all()


@pytest.mark.parametrize(
    ("case", "config", "figure", "expected"),
    [
        (
            "halt-exits-after-rebound",
            "halt-exits-after-rebound/config.toml",
            "net_pnl",
            approx(-1000, abs=50),
        ),
        ("fills-on-dead-candles", "coin.toml", "fills", 46),
        ("todays-tick-on-old-prices", "coin.toml", "net_pnl", approx(-558, abs=1)),
        ("funding-on-adjacent-rows", "hold.toml", "funding", approx(62.85, abs=0.005)),
    ],
)
def test_real_files(shared_data, tmp_path, case, config, figure, expected):
    cases = shared_data.parent / "cases"
    [file] = (cases / case).glob("*USDT*")
    replay(file, (cases / config).read_text(), tmp_path / "state", cases / "instruments.json")
    found = export(tmp_path / "state", "accounts")[0] | {"fills": len(export(tmp_path / "state", "fills"))}
    assert float(found[figure]) == expected


def halts_of(tmp_path, frame, terms):
    replayed(tmp_path, frame, FREE + scripted([1], more=terms))
    return [row for row in export(tmp_path / "state", "notices") if row["event"] == "halted"]


def test_a_new_day_raises_the_limit_however_much_room_the_day_before_left(tmp_path):
    prices = np.r_[100, np.linspace(100, 200, 24), 200 * 0.99 ** np.arange(1, 20)]
    terms = "notional = 10000\nlimits.max_drawdown_pct = 100"
    (halt,) = halts_of(tmp_path, along(prices, interval="h"), terms)
    assert int(halt["time_ns"]) // HOUR % 24 == 11  # 0.99 ** 11 is the first under 0.9


def test_funding_alone_halts_at_the_settlement_that_reaches_the_limit(tmp_path):
    frame = along([100] * 200, interval="h", funding_rate=0.0009)
    (halt,) = halts_of(tmp_path, frame, LEVERAGED + "limits.max_drawdown_pct = 10")
    assert (int(halt["time_ns"]) - frame.index[0].value) // HOUR == 8 * 14  # 72 USDT each, of 1,000


@pytest.mark.parametrize("hours", [24, 1])
def test_a_daily_halt_does_not_hold_back_what_is_decided_at_midnight(tmp_path, hours):
    each_day = 24 // hours
    prices = [100] * (1 + each_day) + [80] * each_day + [90] * each_day
    config = FREE + scripted([1] * len(prices), more="notional = 10000")
    replayed(tmp_path, along(prices, interval=f"{hours}h"), config)
    *_, halt, entry = export(tmp_path / "state", "fills")
    assert (halt["purpose"], entry["purpose"], float(entry["price"])) == ("daily_loss", "signal", 80)


def test_a_day_begins_at_midnight_however_often_equity_is_sampled(tmp_path):
    frame = along(100 * 0.9992 ** np.arange(24 * 8), interval="h")  # 1.9% a day, and 2.1% in 28 hours
    terms = "notional = 10000\nlimits.max_daily_loss_pct = 2\n[storage]\nequity_every_s = 25200"
    assert not halts_of(tmp_path, frame, terms)
