"""The textbook strategies against their formulas, and a file of outside signals."""

import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from support import export, instrument, replay
from tickpaper.bars import empty_bars
from tickpaper.report.build import build_report
from tickpaper.storage.journal import Journal
from tickpaper.units import DAY
from tickpaper_strategies.baselines import Carry, MarketMaker, Momentum, Pairs


def bars_of(day=7, **columns):
    bars = empty_bars(len(next(iter(columns.values()))))
    bars["open_ns"] = (day + 1 - len(bars) + np.arange(len(bars))) * DAY
    for name, values in columns.items():
        bars[name] = values
    return bars


def made(kind, **params):
    return kind(kind.Params(**params), instrument())


def sides(signals):
    return {symbol: signal.exposure for symbol, signal in signals.items()}


@pytest.mark.parametrize("inventory", [0, 2, -1])
def test_the_market_maker_quotes_the_reservation_price_and_spread_of_the_formula(inventory):
    # A mid of 100 whose volatility over the horizon is 2: the units of the worked example.
    volatility = 0.02 / math.sqrt(200 / (365 * 86_400))
    market = SimpleNamespace(mid=100.0, bid=99.99, ask=100.01, annual_volatility=volatility)
    maker = made(MarketMaker)
    maker.position = SimpleNamespace(qty=2.0 * inventory)
    quotes = maker.on_timer(market)
    (bid, size), (ask, _) = quotes.bids[0], quotes.asks[0]
    assert (bid + ask) / 2 == pytest.approx(100 - inventory * 0.1 * 4)
    assert (ask - bid, size) == pytest.approx((0.1 * 4 + 2 / 0.1 * math.log(1 + 0.1 / 1.5), 2))
    maker.position = SimpleNamespace(qty=2.0 * 4)
    quotes = maker.on_timer(market)
    assert (len(quotes.bids), len(quotes.asks), quotes.asks[0][0]) == (1, 3, 100.01)


def test_momentum_ranks_by_return_once_a_week():
    def bars(day):
        return {f"S{step}": bars_of(day, close=np.linspace(100, 100 + step, 22)) for step in range(-4, 6)}

    assert sides(made(Momentum).on_bars(bars(7))) == {"S-4": -1, "S-3": -1, "S4": 1, "S5": 1}
    assert made(Momentum).on_bars(bars(8)) is None
    assert (
        list(sides(made(Momentum, mode="time_series").on_bars(bars(14))).values()) == [-1] * 4 + [0] + [1] * 5
    )


def test_carry_takes_the_side_that_funding_pays():
    bars = {name: bars_of(funding_rate=[rate] * 7) for name, rate in (("A", 3e-4), ("B", 1e-4), ("C", -1e-4))}
    assert sides(made(Carry).on_bars(bars)) == {"A": -1, "C": 1}
    assert sides(made(Carry, mode="time_series").on_bars(bars)) == {"A": -1, "B": -1, "C": 1}


def test_pairs_picks_the_closest_opens_at_two_deviations_and_closes_at_the_crossing():
    pairs, wiggle = made(Pairs, formation_bars=4, pairs=1), np.array([0, 0.01, -0.01, 0])

    def step(a):
        closes = {"A": np.append(10 * (1 + wiggle[:-1]), 10 * a), "B": [50] * 4, "C": [7, 9, 12, 15]}
        return pairs.on_bars({name: bars_of(close=own) for name, own in closes.items()})

    # The gap's deviation is 0.0071.
    assert [step(a)["A"] for a in (1, 1.014, 1.015, 1.001, 0.999, 0.98)] == [0, 0, -1, -1, 0, 1]
    assert step(0.98) == {"A": 1, "B": -1}


def test_a_signals_file_acts_from_the_first_close_at_or_after_each_time_and_carries_a_caveat(tmp_path):
    prices = 1000.0 + np.arange(9)
    candles = {
        "time": pd.date_range("2025-01-01", periods=8, freq="h"),
        "open": prices[:-1],
        "low": prices[:-1],
    }
    pd.DataFrame(candles | {"high": prices[1:], "close": prices[1:], "volume": 1}).to_csv(
        tmp_path / "BTCUSDT.csv"
    )
    (tmp_path / "signals.csv").write_text(
        "Time;Symbol;Exposure;expires_after_s\n2025-01-01 02:00;BTCUSDT;1;\n"
        "2025-01-01 03:30;BTCUSDT;-1;5400\n"
        "2025-01-01 03:30;SOLUSDT;1;\n"
    )
    config = (
        '[feed]\nrest_url = "http://127.0.0.1:9"\n[strategies.mine]\nkind = "outside"\nfile = "signals.csv"\n'
    )
    warnings = []
    replay(tmp_path / "BTCUSDT.csv", config, tmp_path / "state", warn=warnings.append)
    fills = export(tmp_path / "state", "fills")
    assert [(fill["side"], round(float(fill["price"]))) for fill in fills] == [
        ("buy", 1002),
        ("sell", 1004),
        ("buy", 1005),
    ]
    assert any("signals for SOLUSDT" in warning for warning in warnings)
    with Journal(tmp_path / "state/journal.sqlite") as journal:
        assert "unproven" in [caveat.kind for caveat in build_report(journal).strategies["mine"].caveats]
