import json
from decimal import Decimal
from itertools import pairwise

import pytest

from simulator.plain_client import PlainBook
from tickpaper.simulator import GeneratedMarket


def messages(market, seconds, depth=50, topic=""):
    decoded = (json.loads(frame) for _, frame in market.frames(seconds, depth))
    return [message for message in decoded if message["topic"].startswith(topic)]


def test_a_seed_fixes_the_bytes():
    market = GeneratedMarket(["BTCUSDT"], seed=3)
    assert list(market.frames(3)) == list(market.frames(3))
    assert list(market.frames(3)) == list(GeneratedMarket(["BTCUSDT"], seed=3).frames(3))
    assert list(market.frames(3)) != list(GeneratedMarket(["BTCUSDT"], seed=4).frames(3))


def test_a_symbol_is_the_same_alone_and_in_company():
    together = list(GeneratedMarket(["SOLUSDT", "ETHUSDT", "BTCUSDT"]).frames(5))
    assert [row for row in together if b"ETHUSDT" in row[1]] == list(GeneratedMarket(["ETHUSDT"]).frames(5))
    assert all(earlier[0] <= later[0] for earlier, later in pairwise(together))


@pytest.mark.parametrize(("depth", "period_ms"), [(1, 10), (50, 20), (200, 100), (1000, 200)])
@pytest.mark.parametrize("edge_bps", [0, 20])
def test_each_depth_keeps_a_full_sound_book_at_its_period(depth, period_ms, edge_bps):
    pushes = messages(GeneratedMarket(["BTCUSDT"], edge_bps=edge_bps), 10, depth, "orderbook")
    book = PlainBook()
    for message in pushes:
        book.apply(message)
        assert len(book.bids) == len(book.asks) == depth
        assert not book.crossed
        assert 0 <= message["ts"] - message["cts"] <= period_ms
    assert {message["type"] for message in pushes[1:]} == {"snapshot" if depth == 1 else "delta"}
    assert min(b["ts"] - a["ts"] for a, b in pairwise(pushes[1:])) == period_ms
    assert all(a["data"]["seq"] < b["data"]["seq"] for a, b in pairwise(pushes))


def test_depths_are_windows_on_one_book():
    market = GeneratedMarket(["ETHUSDT"])
    shallow, deep = PlainBook(), PlainBook()
    for book, depth in ((shallow, 50), (deep, 1000)):
        for message in messages(market, 20.01, depth, "orderbook"):
            book.apply(message)
    assert shallow.bids == dict(sorted(deep.bids.items())[-50:])
    assert shallow.asks == dict(sorted(deep.asks.items())[:50])


def test_depth_one_repeats_a_quiet_book_with_the_same_update_id(monkeypatch):
    monkeypatch.setattr("tickpaper.simulator.order_flow.OrderFlow.step", lambda self: [])
    pushes = messages(GeneratedMarket(["BTCUSDT"]), 7, 1, "orderbook")
    assert [message["ts"] - pushes[0]["ts"] for message in pushes] == [0, 3000, 6000]
    assert len({message["data"]["u"] for message in pushes}) == 1


def test_trades_hit_the_shown_book_which_then_shows_the_loss():
    book, left, ids, exact, shown_seq = PlainBook(), None, [], [], 0
    for message in messages(GeneratedMarket(["BTCUSDT"]), 60, depth=1):
        if message["topic"].startswith("orderbook"):
            book.apply(message)
            shown_seq = message["data"]["seq"]
            if left:
                name, price, size = left
                exact.append(getattr(book, name).get(price, 0) == size)
            left = None
        elif message["topic"].startswith("publicTrade"):
            trades = message["data"]
            ids += [trade["i"] for trade in trades]
            name = "asks" if trades[0]["S"] == "Buy" else "bids"
            [(price, size)] = getattr(book, name).items()
            taken = sum(Decimal(trade["v"]) for trade in trades if Decimal(trade["p"]) == price)
            assert Decimal(trades[0]["p"]) == price
            assert 0 < taken <= size
            assert trades[0]["seq"] > shown_seq
            left = name, price, size - taken
    assert len(ids) == len(set(ids)) > 1000
    assert sum(exact) / len(exact) > 0.85  # the rest were requoted within the same 10 ms


@pytest.mark.parametrize("symbol", ["BTCUSDT", "SOLUSDT", "DOGEUSDT", "1000PEPEUSDT", "XRPUSDT", "AUSDT"])
def test_prices_and_sizes_obey_the_instrument(symbol):
    market = GeneratedMarket([symbol])
    [instrument] = market.instruments_reply()["result"]["list"]
    tick, lot = (
        Decimal(instrument["priceFilter"]["tickSize"]),
        Decimal(instrument["lotSizeFilter"]["qtyStep"]),
    )
    for message in messages(market, 3, depth=200, topic="orderbook"):
        for price, size in message["data"]["b"] + message["data"]["a"]:
            assert Decimal(price) > 0
            assert Decimal(price) % tick == Decimal(size) % lot == 0


def test_a_wild_market_still_has_a_sound_book():
    book = PlainBook()
    for message in messages(GeneratedMarket(["SOLUSDT"], volatility_bps=20_000), 30, topic="orderbook"):
        assert not book.apply(message).crossed
        assert min(book.bids) > 0


def test_funding_rolls_over_and_ticker_deltas_hold_only_changes():
    market = GeneratedMarket(["BTCUSDT"], funding_interval_s=4)
    fields, funding_times = {}, []
    for message in messages(market, 10, topic="tickers"):
        assert (message["type"] == "snapshot") == (not fields)
        assert all(fields.get(name) != value for name, value in message["data"].items() if name != "symbol")
        fields |= message["data"]
        funding_times.append(int(fields["nextFundingTime"]) - market.start_ns // 10**6)
        assert 0 < int(fields["nextFundingTime"]) - message["ts"] <= 4000
        assert float(fields["markPrice"]) == pytest.approx(float(fields["bid1Price"]), rel=1e-3)
    assert sorted(set(funding_times)) == [4000, 8000, 12000]


@pytest.mark.parametrize(
    ("symbols", "options", "complaint"),
    [
        (["BTCUSD"], {}, "ends in USDT"),
        ("BTCUSDT", {}, "list"),
        (["BTCUSDT"] * 2, {}, "different"),
        (["BTCUSDT"], {"edge_bps": -1}, "edge_bps"),
        (["BTCUSDT"], {"funding_interval_s": 0}, "funding_interval_s"),
    ],
)
def test_impossible_settings_are_refused(symbols, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        GeneratedMarket(symbols, **options)
