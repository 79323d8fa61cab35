"""One instance for all symbols, and bars of several intervals."""

import numpy as np
import pandas as pd
import pytest

from support import START_NS, SYMBOL, Bench, closed_bar, export, instrument, replay
from tickpaper import BarNeed, Portfolio, Quotes, Signal, Strategy, events
from tickpaper.bars.bar import empty_bars
from tickpaper.settings import Limits
from tickpaper.units import MINUTE, SECOND

A, B, C = SYMBOLS = ("AUSDT", "BUSDT", "CUSDT")


class Scripted(Portfolio):
    bars = BarNeed("1m", 1)

    def on_bars(self, bars):
        self.params["heard"].append(((self.now_ns - START_NS) // SECOND, list(bars)))
        return self.params["script"].pop("all", None)

    def on_message(self, message):
        return message


def opened(**settings):
    bench = Bench(*map(instrument, SYMBOLS), strategy=Scripted, stale_after_s=1000, **settings)
    for symbol in SYMBOLS:
        bench.quote(100, symbol=symbol, size=100_000)
    return bench


def kline(bench, symbol, minute, after_s=0, minutes=1):
    bench.now_ns = max(bench.now_ns, START_NS + (minute + minutes) * MINUTE + after_s * SECOND)
    bench.send(events.Kline, symbol, f"{minutes}m", True, START_NS + minute * MINUTE, 1, 1, 1, minute, 1)


def wish(bench, wishes, minute=0):
    bench.script["all"] = wishes
    for symbol in SYMBOLS:
        kline(bench, symbol, minute)
    bench.wait(1000)


def held(bench):
    return [round(float(bench.position(symbol)) * 100.05) for symbol in SYMBOLS]


def test_on_bars_runs_once_a_close_after_every_bar_or_a_deadline_even_across_a_restore():
    bench = opened()
    for after_s, symbol in enumerate((C, A, B)):
        kline(bench, symbol, 0, after_s)
    kline(bench, A, 1)
    kline(bench, C, 1, 2)
    bench.restart()
    kline(bench, B, 1, 30)
    assert bench.heard == [(62, [A, B, C]), (127, [A, C])]


def test_a_symbol_left_out_goes_flat_and_none_leaves_all_standing():
    bench = opened()
    wish(bench, {A: 1, B: Signal(-0.5), C: np.float32(0.25)})
    wish(bench, None, 1)
    assert held(bench) == [1000, -500, 250]
    wish(bench, pd.Series({B: -0.5}), 2)
    assert (held(bench), len(bench.table("fills"))) == ([0, -500, 0], 5)
    wish(bench, {A: Quotes(bids=[(99, 1)])}, 3)
    assert (held(bench), [order.price for order in bench.exchange(A).by_id.values()]) == ([0, 0, 0], [99])


@pytest.mark.parametrize(
    ("settings", "cause", "first"),
    [
        ({"limits": Limits(max_gross_leverage=0.1)}, "gross_leverage", 490),
        ({"limits": Limits(max_position_usdt=400)}, "position_limit", 400),
        ({"balance": 1000, "leverage": 1}, "margin", 487),
    ],
)
def test_limits_scale_the_targets_together(settings, cause, first):
    bench = opened(**settings)
    wish(bench, {A: 1, B: -0.5, C: 0.5})
    assert held(bench) == pytest.approx([first, -first / 2, first / 2], abs=1)
    assert {row.held_back_by for row in bench.table("signals")} == {cause}


def test_reductions_go_first_and_what_needs_their_room_follows_with_no_further_book():
    bench = opened(limits=Limits(max_gross_leverage=0.1))
    wish(bench, {C: 1})
    wish(bench, {A: 1}, 1)
    assert held(bench) == pytest.approx([980, 0, 0], abs=1)
    _, closing, opening = bench.table("fills")
    assert (closing.symbol, opening.symbol) == (C, A) and opening.time_ns > closing.time_ns
    assert bench.refusals() == []


def test_a_new_position_makes_the_standing_ones_shrink():
    bench = opened(limits=Limits(max_gross_leverage=0.1))
    wish(bench, {C: 1})
    wish(bench, {A: -1, C: 1}, 1)
    assert held(bench) == pytest.approx([-490, 0, 490], abs=1)


def test_a_bad_answer_is_refused_and_changes_only_what_it_can():
    bench = opened()
    wish(bench, {A: 1})
    wish(bench, [A], 1)
    wish(bench, {A: float("nan"), B: 1, "NOPEUSDT": 1}, 2)
    assert held(bench) == [1000, 1000, 0]
    assert bench.refusals() == ["invalid_signal", "unknown_symbol", "invalid_signal"]


def test_a_portfolio_that_raises_is_closed_out_and_resumes_afresh():
    bench = opened()
    bench.send(events.Message, "test", '{"AUSDT": 1, "BUSDT": -1}')
    bench.wait(1000)
    portfolio = bench.runner.portfolio.guard.plugin
    assert portfolio.positions[B].qty < 0 and list(portfolio.markets) == list(SYMBOLS)
    portfolio.on_bars = None
    wish(bench, {})
    for symbol in SYMBOLS * 2:
        bench.settle(symbol)
    assert (bench.runner.standing, held(bench)) == ("failed", [0, 0, 0])
    bench.send(events.Command, "resume")
    wish(bench, {C: 1}, 1)
    assert held(bench) == [0, 0, 1000]


def test_a_delisted_symbol_is_no_longer_waited_for():
    bench = opened()
    wish(bench, {A: 1, B: 1})
    bench.send(events.Instruments, (instrument(B, trading=False),))
    kline(bench, A, 1)
    kline(bench, C, 1)
    assert (bench.heard[-1], held(bench)) == ((120, [A, C]), [1000, 0, 0])


class TwoFrames(Strategy):
    bars = (BarNeed("1m", 2), BarNeed("3m", 1))

    def on_bar(self, market, bars):
        self.params["heard"].append((bars["close"][-1], self.closed_bars("3m")["close"].tolist()))


def test_a_bar_waits_for_the_slower_one_that_closed_with_it():
    bench = Bench(strategy=TwoFrames)
    bench.quote(100)
    for minute in range(7):
        kline(bench, SYMBOL, minute)
        bench.restart()
        if minute % 3 == 2:
            kline(bench, SYMBOL, minute - 2, 1, minutes=3)
    assert bench.heard == [(2, [0]), (3, [0]), (4, [0]), (5, [3]), (6, [3])]


@pytest.mark.parametrize("order", [1, -1])
def test_on_candles_every_bar_that_has_closed_is_shown_and_no_other(order):
    bench = Bench(strategy=TwoFrames, bookless=True)
    for minute in range(6):
        fast, slow = empty_bars(1), empty_bars(1)
        fast[["open_ns", "close"]] = START_NS + minute * MINUTE, minute
        slow[["open_ns", "close"]] = START_NS + (minute - 2) * MINUTE, minute
        closed = [closed_bar("1m", fast)] + [closed_bar("3m", slow)] * (minute % 3 == 2)
        bench.now_ns = START_NS + (minute + 1) * MINUTE
        bench.send(events.Candle, SYMBOL, 1, 1, 1, 0.0, tuple(closed[::order]))
    assert bench.heard == [(2, [2]), (3, [2]), (4, [2]), (5, [5])]


RANKS = """
import tickpaper
class Ranks(tickpaper.Portfolio):
    bars = tickpaper.BarNeed("1d", 30)
    def on_bars(self, bars):
        ranked = sorted(bars, key=lambda symbol: bars[symbol]["close"][-1] / bars[symbol]["close"][0])
        return {symbol: -1 for symbol in ranked[:5]} | {symbol: 1 for symbol in ranked[-5:]}
"""
FREE = """
[feed]
rest_url = "http://127.0.0.1:9"
[broker]
taker_fee_bps = 0
candle_spread_bps = 0
candle_slippage_bps = 0
[strategies.ranks]
kind = "ranks.py:Ranks"
balance = 1e7
notional = 10000
"""


def test_on_the_daily_universe_it_holds_what_pandas_gives_and_earns_what_that_would(shared_data, tmp_path):
    table = pd.read_parquet(shared_data / "candles/universe-1d.parquet")
    time = table.select_dtypes(["datetime", "datetimetz"]).columns[0]
    table = table[table[time] < table[time].min() + pd.Timedelta(days=150)]
    table.to_parquet(tmp_path / "universe.parquet")
    (tmp_path / "ranks.py").write_text(RANKS)
    (account,) = replay(tmp_path / "universe.parquet", FREE, tmp_path / "state").accounts

    opens, closes = (table.pivot(index=time, columns="symbol", values=name) for name in ("open", "close"))
    returns = closes / closes.shift(29)
    sides = (returns.rank(axis=1, ascending=False) <= 5).astype(int) - (returns.rank(axis=1) <= 5)
    wanted = sides.shift(fill_value=0)  # held from the next open
    fills = pd.DataFrame(export(tmp_path / "state", "fills")).astype({"time_ns": int, "position": float})
    fills["day"] = pd.to_datetime(fills["time_ns"], utc=True).dt.floor("D").dt.tz_convert(closes.index.tz)
    found = (
        fills.pivot_table("position", "day", "symbol", aggfunc="last").reindex_like(closes).ffill().fillna(0)
    )
    assert (np.sign(found) == wanted).all(axis=None) and wanted.abs().sum(axis=1).iloc[-1] == 10

    qty = (wanted * 10_000 / closes.shift()).where(wanted != wanted.shift()).ffill().fillna(0)
    pnl = (qty * (opens.shift(-1).fillna(closes) - opens)).sum(axis=None)
    assert float(account.net_pnl) == pytest.approx(np.nansum(pnl), abs=30)  # lots round down
