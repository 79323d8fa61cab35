"""Bars on their way through the engine: from klines, from trades, and from backfill."""

import numpy as np

from support import START_NS, SYMBOL, Bench
from tickpaper import BarNeed, Signal, Strategy, events
from tickpaper.bars.bar import empty_bars
from tickpaper.units import MINUTE


class Watcher(Strategy):
    bars = BarNeed("1m", 3)

    def on_bar(self, market, bars):
        self.params["heard"].append(bars.copy())
        return Signal(0.0)


def minutes_seen(bench):
    return [((window["open_ns"] - START_NS) // MINUTE).tolist() for window in bench.heard]


def live_bench(strategy=Watcher):
    bench = Bench(strategy=strategy)
    bench.send(events.TapeHeader, 1, {})
    bench.quote(100)
    return bench


def kline(bench, minute, confirm=True):
    bench.now_ns = max(bench.now_ns, START_NS + (minute + confirm) * MINUTE)
    prices = dict.fromkeys(("open", "high", "low", "close", "volume"), str(100 + minute))
    start_ms = (START_NS + minute * MINUTE) // 10**6
    bench.frame(f"kline.1.{SYMBOL}", [{"start": start_ms, "interval": "1", "confirm": confirm} | prices])


def backfill(bench, first, end, **columns):
    bars = empty_bars(end - first)
    bars["open_ns"] = START_NS + np.arange(first, end) * MINUTE
    for name, value in columns.items():
        bars[name] = value
    bench.send(events.BarHistory, SYMBOL, "1m", START_NS + end * MINUTE, bars.tobytes())


def test_backfilled_bars_warm_up_but_never_trade_and_no_bar_is_unfinished_or_repeated():
    bench = live_bench()
    backfill(bench, -5, 0)
    assert bench.table("signals") == []
    kline(bench, 0, confirm=False)
    for minute in (0, 0, 1, 0):
        kline(bench, minute)
    assert minutes_seen(bench) == [[-2, -1, 0], [-1, 0, 1]]
    assert [row.exposure for row in bench.table("signals")] == [0, 0]


def test_a_bar_after_a_gap_waits_until_the_missed_ones_are_there_even_across_a_restart():
    bench = live_bench()
    backfill(bench, -5, 0)
    kline(bench, 2)
    bench.restart()
    assert minutes_seen(bench) == []
    assert bench.engine.feeds[SYMBOL].bars.series["1m"].wants_history
    backfill(bench, -2, 3)
    assert minutes_seen(bench) == [[0, 1, 2]]
    assert bench.heard[0]["close"][-1] == 102


def test_a_later_tape_file_brings_its_own_warm_up():
    first = live_bench()
    backfill(first, -5, 0)
    later = live_bench()
    later.engine.handle(first.engine.feeds[SYMBOL].carryover(later.now_ns))
    kline(later, 0)
    assert minutes_seen(later) == [[-2, -1, 0]]


def test_a_hole_in_a_recording_invents_no_bars_and_a_quiet_market_loses_none():
    bench = Bench(strategy=Watcher)
    for second in [*range(0, 270, 5), *range(1810, 1930, 5)]:
        bench.now_ns = START_NS + second * 10**9
        if second in (0, 5, 1810, 1815):
            bench.trade("Buy", 100, 1)
        bench.quote(100)
    assert minutes_seen(bench) == [[1, 2, 3], [2, 3, 31]]


def test_a_missing_column_is_never_read_as_a_number():
    class NeedsInterest(Watcher):
        bars = BarNeed("1m", 3, ("open_interest",))

    bench = live_bench(NeedsInterest)
    kline(bench, 0)
    backfill(bench, -5, 1)
    assert (bench.heard, bench.table("signals")[0].reason) == ([], "open_interest is missing")
    kline(bench, 1)
    backfill(bench, -5, 2, open_interest=7)
    assert bench.heard[0]["open_interest"].tolist() == [7, 7, 7]


def test_without_klines_bars_are_built_from_trades_and_the_partial_first_one_is_dropped():
    class NeedsFlow(Watcher):
        bars = BarNeed("1m", 3, ("taker_buy_volume", "open_interest"))

    bench = Bench(strategy=NeedsFlow)
    bench.ticker(openInterest=5)
    prints = [
        (30, "Buy", 90, 1),
        (61, "Buy", 100, 1),
        (70, "Sell", 98, 2),
        (80, "Buy", 103, 4),
        (119, "Sell", 101, 8),
    ]
    for second, *trade in [*prints, (185, "Buy", 104, 1)]:
        bench.now_ns = START_NS + second * 10**9
        bench.trade(*trade)
    bench.frame(f"allLiquidation.{SYMBOL}", [{"S": "Buy", "v": "3"}, {"S": "Sell", "v": "1"}])
    bench.now_ns = START_NS + 241 * 10**9
    bench.quote(104)
    (window,) = bench.heard
    columns = ["open", "high", "low", "close", "volume", "taker_buy_volume", "open_interest"]
    assert window[columns].tolist() == [
        (90, 103, 90, 101, 15, 5, 5),
        (101, 101, 101, 101, 0, 0, 5),
        (101, 104, 101, 104, 1, 1, 5),
    ]
    (series,) = bench.engine.feeds[SYMBOL].bars.series.values()
    assert series.bars[["long_liquidations", "short_liquidations"]].tolist()[-1] == (3, 1)
    assert np.isnan(window["long_liquidations"]).all()  # it did not ask for them
    assert [row.reason for row in bench.table("signals")] == ["warming up", "warming up", ""]
