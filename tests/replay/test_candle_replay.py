import json
from decimal import Decimal as D

import pandas as pd
import pytest

from support import export, replay
from tickpaper.errors import InputError
from tickpaper.simulator import GeneratedMarket

T0, MINUTE_NS = 1_767_225_600, 60 * 10**9
SCRIPTED = """
import json
import tickpaper

class Scripted(tickpaper.Strategy):
    class Params(tickpaper.Params, frozen=True):
        terms: str = "{}"
        interval: str = "1m"
        columns: tuple[str, ...] = ()

    def setup(self):
        self.bars = tickpaper.BarNeed(self.params.interval, 1, self.params.columns)

    def on_bar(self, market, bars):
        reason = " ".join(f"{bars[name][-1]:g}" for name in ("open", "high", "low", "close", "volume"))
        return tickpaper.Signal(1.0, reason=reason, **json.loads(self.params.terms))
"""
FLAT = (100, 100, 100, 100)


@pytest.fixture
def run(tmp_path):
    (tmp_path / "scripted.py").write_text(SCRIPTED)
    (tmp_path / "instruments.json").write_text(json.dumps(GeneratedMarket(["ETHUSDT"]).instruments_reply()))

    def run(candles, settings="", minutes=None, file="ETHUSDT.csv", **terms):
        minutes = minutes or range(len(candles))
        rows = [f"{T0 + 60 * m},{','.join(map(str, c))},1" for m, c in zip(minutes, candles, strict=True)]
        if rows:
            (tmp_path / file).write_text("\n".join(["time,open,high,low,close,volume", *rows]))
        config = f"[strategies.s]\nkind = 'scripted.py:Scripted'\nterms = '{json.dumps(terms)}'\n{settings}"
        run.outcome = replay(tmp_path / file, config, tmp_path / "state", tmp_path / "instruments.json")
        return [(fill["purpose"], float(fill["price"])) for fill in export(tmp_path / "state", "fills")]

    return run


FREE = "broker = { candle_spread_bps = 0, candle_slippage_bps = 0 }\n"


@pytest.mark.parametrize(("latency_ms", "next_minute"), [(0, 1), (250, 1), (250, 30)])
def test_an_order_fills_no_earlier_than_the_next_open_with_spread_and_slippage(
    run, tmp_path, latency_ms, next_minute
):
    costs = f"broker = {{ candle_spread_bps = 4, candle_slippage_bps = 3, latency_ms = {latency_ms} }}"
    fills = run([FLAT, (110, 120, 90, 95), FLAT, FLAT], costs, [0, *range(next_minute, next_minute + 3)])
    assert fills == [("signal", pytest.approx(110 * 1.0002 * 1.0003))]
    assert int(export(tmp_path / "state", "fills")[0]["time_ns"]) >= T0 * 10**9 + next_minute * MINUTE_NS
    signal_times = [int(row["time_ns"]) - T0 * 10**9 for row in export(tmp_path / "state", "signals")]
    assert (signal_times[0], len(signal_times), run.outcome.approximate) == (MINUTE_NS, 4, True)


@pytest.mark.parametrize(
    ("candle", "exit_fill"),
    [
        ((100, 106, 98, 105), ("stop", 98)),  # both lie in the candle, and the stop wins
        ((100, 106, 99, 100), ("take_profit", 104)),
        ((90, 106, 90, 105), ("stop", 90)),  # it opens beyond the stop
    ],
)
def test_stops_and_targets(run, candle, exit_fill):
    assert run([FLAT, FLAT, candle, FLAT, FLAT], FREE, stop_price=98, take_profit_price=104) == [
        ("signal", 100),
        exit_fill,
    ]


def test_a_stop_can_fire_in_the_candle_of_entry(run):
    assert run([FLAT, (100, 101, 98, 101), FLAT], FREE, stop_price=98) == [("signal", 100), ("stop", 98)]


def test_a_trailing_stop_rises_with_the_highs(run):
    candles = [FLAT, (100, 104, 99, 103), (103, 103, 101, 102), FLAT]
    assert run(candles, FREE, trailing_distance=3) == [("signal", 100), ("trailing_stop", 101)]


def test_a_trailing_stop_never_gets_to_sell_the_top_of_its_own_candle(run):
    assert run([FLAT, (100, 110, 99, 102), FLAT], FREE, trailing_distance=3)[-1] == ("trailing_stop", 102)


def test_equity_at_a_close_includes_that_candle(run, tmp_path):
    run(
        [FLAT, FLAT, (100, 120, 100, 120), (120,) * 4, (120,) * 4],
        FREE + "interval = '1h'",
        [0, 60, 120, 180, 240],
    )
    moved = next(row for row in export(tmp_path / "state", "equity") if float(row["unrealised_pnl"]))
    assert (int(moved["time_ns"]), moved["unrealised_pnl"]) == (T0 * 10**9 + 180 * MINUTE_NS, "200")


def test_a_resting_order_needs_the_price_to_trade_through_it(run, tmp_path):
    candles = [FLAT, (100, 100, 99.99, 100), (100, 100, 99.9, 100)]
    assert run(candles, "execution.style = 'post_only'") == [("signal", 99.99)]
    assert int(export(tmp_path / "state", "fills")[0]["time_ns"]) == T0 * 10**9 + 3 * MINUTE_NS


def test_finer_candles_are_aggregated_to_the_strategys_interval(run, tmp_path):
    run([(100 + n, 110 + n, 90 + n, 101 + n) for n in range(7)], "interval = '3m'")
    assert [row["reason"] for row in export(tmp_path / "state", "signals")] == [
        "100 112 90 103 3",
        "103 115 93 106 3",
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[strategies.b]\nkind = 'imbalance'", "no order book, and strategies.b"),
        ("interval = '5m'\ncolumns = ['open_interest']", "strategies.s needs open_interest"),
        ("interval = '3m'", "cannot be made from the 5m candles"),
    ],
)
def test_a_strategy_that_the_candles_cannot_serve_is_refused(run, settings, message):
    with pytest.raises(InputError, match=message):
        run([FLAT] * 3, settings, [0, 5, 10])


def test_trades_alone_are_built_into_bars_and_fill_at_the_next_trade(run, tmp_path):
    trades = [(0, 100), (30, 102), (61, 101), (61.1, 103), (62, 104), (63, 105)]
    rows = [f"{T0 + second},ETHUSDT,Buy,1,{price},PlusTick,{second}" for second, price in trades]
    (tmp_path / "trades.csv").write_text(
        "\n".join(["timestamp,symbol,side,size,price,tickDirection,trdMatchID", *rows])
    )
    assert run([], FREE, file="trades.csv") == [("signal", 104)]
    assert export(tmp_path / "state", "signals")[0]["reason"] == "100 102 100 102 2"


def test_with_trades_alone_a_buy_after_a_sale_still_pays_the_ask(run, tmp_path):
    rows = [
        f"{T0 + second},ETHUSDT,{'Sell,1,100' if second % 2 else 'Buy,1,101'},Tick,{second}"
        for second in range(70)
    ]
    (tmp_path / "trades.csv").write_text("\n".join(rows))
    assert run([], FREE, file="trades.csv") == [("signal", 101)]
    assert export(tmp_path / "state", "fills")[0]["bid"] == "100.0"


def test_funding_is_charged_every_eight_hours_where_the_file_has_it(shared_data, tmp_path):
    frame = pd.read_parquet(shared_data / "candles/BTCUSDT-1h.parquet")[-240:]
    frame.to_parquet(tmp_path / "BTCUSDT.parquet")
    instruments = shared_data / "tapes/instruments-bybit.json"
    replay(tmp_path / "BTCUSDT.parquet", "[strategies.hold]\nkind = 'hold'", tmp_path / "state", instruments)
    charges = [row for row in export(tmp_path / "state", "ledger") if row["kind"] == "funding"]
    qty = float(export(tmp_path / "state", "fills")[0]["qty"])
    rates, closes = frame["funding_rate"].to_numpy(), frame["close"].to_numpy()
    assert [int(row["time_ns"]) % (8 * 3600 * 10**9) for row in charges] == [0] * 29
    expected = [-qty * closes[hour - 1] * rates[hour] for hour in range(8, 240, 8)]
    assert [float(D(row["amount"])) for row in charges] == pytest.approx(expected, abs=1e-8)
