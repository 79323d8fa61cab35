import asyncio
import json
import math
import time
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pytest

from simulator.plain_client import TIMEOUT_S, TRADES, pybit_for, subscribed
from tickpaper.simulator import GeneratedMarket, GivenPast, RecordedMarket, SimulatedExchange, serve_in_thread

KLINE = "kline.1.BTCUSDT"
HOUR_MS = 1_767_229_200_000  # 2026-01-01 01:00 UTC
FIELDS = ("start", "open", "high", "low", "close", "volume", "turnover")


class HandClock:
    def __init__(self, ms=HOUR_MS):
        self.ms = ms

    def __call__(self):
        return self.ms * 10**6


def fast_clock(start_ms, rate):
    started_ns = time.monotonic_ns()
    return lambda: start_ms * 10**6 + (time.monotonic_ns() - started_ns) * rate


def confirms(message):
    return message.get("topic") == KLINE and message["data"][0]["confirm"]


def rows(exchange, method="get_kline", **query):
    return getattr(pybit_for(exchange), method)(category="linear", symbol="BTCUSDT", **query)["result"][
        "list"
    ]


@pytest.fixture(scope="module")
def still():
    with serve_in_thread(GeneratedMarket(["BTCUSDT"]), clock=HandClock(HOUR_MS + 30_000)) as exchange:
        yield exchange


async def test_a_closed_bar_is_its_trades_on_the_stream_and_over_rest():
    exchange = SimulatedExchange(GeneratedMarket(["BTCUSDT"]), clock=fast_clock(HOUR_MS - 20_000, 100))
    async with exchange, subscribed(exchange, TRADES, KLINE, "allLiquidation.BTCUSDT") as client:
        messages = []
        before = (await client.next(lambda m: messages.append(m) or confirms(m)))["data"][0]
        bar = (await client.next(lambda m: messages.append(m) or confirms(m)))["data"][0]
        over_rest = await asyncio.to_thread(rows, exchange, interval="1", start=bar["start"], end=bar["end"])

    def within(topic):
        found = [row for message in messages if message["topic"] == topic for row in message["data"]]
        return [row for row in found if bar["start"] <= row.get("T", row.get("start")) <= bar["end"]]

    prices = [Decimal(before["close"]), *(Decimal(trade["p"]) for trade in within(TRADES))]
    volume = sum(Decimal(trade["v"]) for trade in within(TRADES))
    expected = [prices[0], max(prices), min(prices), prices[-1], volume]
    assert [Decimal(bar[name]) for name in FIELDS[1:6]] == expected
    assert over_rest == [[str(bar[name]) for name in FIELDS]]
    assert not within(KLINE)[0]["confirm"]
    forced = {(row["T"], row["S"] == "Buy", row["v"]) for row in within("allLiquidation.BTCUSDT")}
    assert forced
    assert forced <= {(trade["T"], trade["S"] == "Sell", trade["v"]) for trade in within(TRADES)}


async def test_the_market_keeps_the_pace_of_its_clock():
    clock = HandClock()
    exchange = SimulatedExchange(GeneratedMarket(["BTCUSDT"]), clock=clock)
    async with exchange, subscribed(exchange, TRADES) as client:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.next(), 0.3)
        clock.ms += 5000
        assert {message["ts"] for message in await client.take(20)} == {clock.ms}


@pytest.mark.parametrize(
    ("fault", "minutes"), [("repeat_kline_close", [0, 0, 1]), ("skip_kline_close", [1, 2])]
)
async def test_a_close_is_repeated_or_lost(fault, minutes):
    clock = HandClock()
    exchange = SimulatedExchange(GeneratedMarket(["BTCUSDT"]), clock=clock)
    async with exchange, subscribed(exchange, KLINE) as client:
        getattr(exchange.faults, fault)("BTCUSDT")
        clock.ms += 180_000
        starts = [(await client.next(confirms))["data"][0]["start"] for _ in minutes]
    assert starts == [HOUR_MS + 60_000 * minute for minute in minutes]


async def test_given_candles_come_out_as_the_clock_passes_them():
    clock, candles = HandClock(), [(HOUR_MS + n * 60_000, 10, 12 + n, 9, 11, 5) for n in (-2, -1, 0, 1)]
    history = {"BTCUSDT": GivenPast(candles)}
    exchange = SimulatedExchange(GeneratedMarket(["BTCUSDT"]), clock=clock, history=history)
    async with exchange, subscribed(exchange, KLINE) as client:
        known = await asyncio.to_thread(rows, exchange, interval="1")
        assert [row[2] for row in known] == ["10", "11", "10"]
        clock.ms += 60_000
        bar = (await client.next(confirms))["data"][0]
    assert tuple(int(bar[name]) for name in FIELDS[:6]) == candles[2]


async def test_a_tape_without_klines_gets_them_from_its_trades():
    source = GeneratedMarket(["BTCUSDT"])
    tape = [row for row in source.frames(65) if b"publicTrade" in row[1]]
    trades = [trade for _, frame in tape for trade in json.loads(frame)["data"]]
    exchange = SimulatedExchange(RecordedMarket(tape, source.instruments_reply()), speed=math.inf, settle_s=0)
    async with exchange, subscribed(exchange, KLINE) as client, asyncio.timeout(TIMEOUT_S):
        bar = (await client.next(confirms))["data"][0]
    assert Decimal(bar["volume"]) == sum(Decimal(trade["v"]) for trade in trades if trade["T"] <= bar["end"])


def test_a_span_gives_its_newest_candles_newest_first(still):
    assert [int(row[0]) for row in rows(still, interval="1")] == [HOUR_MS - n * 60_000 for n in range(200)]
    page = rows(still, interval="60", start=0, end=HOUR_MS - 1, limit=5000)
    assert [int(row[0]) for row in page] == [HOUR_MS - n * 3_600_000 for n in range(1, 1001)]
    assert rows(still, interval="M", limit=2)[1][0] == "1764547200000"  # 2025-12-01
    assert rows(still, interval="W", limit=1)[0][0] == "1766966400000"  # Monday 2025-12-29
    assert rows(still, interval="D", end=1_500_000_000_000) == []


def test_the_past_is_seeded_and_leads_to_the_starting_price(still):
    hours = np.array(rows(still, interval="60", limit=1000), float)[::-1]
    _, opens, highs, lows, closes, *_ = hours.T
    assert closes[-1] == pytest.approx(65_000, abs=1)
    assert (opens[1:] == closes[:-1]).all()
    assert ((highs >= np.maximum(opens, closes)) & (lows <= np.minimum(opens, closes))).all()
    returns = np.diff(np.log(closes))
    assert returns.std() == pytest.approx(0.75e-4 * 60, rel=0.35)
    assert abs(np.corrcoef(returns[1:], returns[:-1])[0, 1]) < 0.12
    for seed in (0, 1):
        with serve_in_thread(
            GeneratedMarket(["BTCUSDT"], seed=seed), clock=HandClock(HOUR_MS + 30_000)
        ) as again:
            assert (float(rows(again, interval="60")[-1][4]) == closes[-200]) == (seed == 0)


@pytest.mark.parametrize(
    ("method", "key", "sizes"),
    [
        ("get_open_interest", "intervalTime", [200, 200, 200, 0]),
        ("get_long_short_ratio", "period", [500, 100]),
    ],
)
def test_samples_are_paged_by_cursor(still, method, key, sizes):
    query = {key: "5min", "startTime": HOUR_MS - 599 * 300_000, "endTime": 2 * HOUR_MS, "limit": 999}
    pages, cursor = [], None
    while cursor != "":
        result = getattr(pybit_for(still), method)(
            category="linear", symbol="BTCUSDT", cursor=cursor, **query
        )
        cursor = result["result"]["nextPageCursor"]
        pages.append([int(row["timestamp"]) for row in result["result"]["list"]])
    assert [len(page) for page in pages] == sizes
    assert [ms for page in pages for ms in page] == [HOUR_MS - n * 300_000 for n in range(600)]


def test_past_funding_has_its_marks(still):
    times = [int(row["fundingRateTimestamp"]) for row in rows(still, "get_funding_rate_history")]
    assert len(times) == 200
    assert {later - earlier for later, earlier in pairwise(times)} == {8 * 3_600_000}
    [mark] = rows(still, "get_mark_price_kline", interval="1", start=times[5], end=times[5])
    assert int(mark[0]) == times[5]
