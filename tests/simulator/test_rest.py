import asyncio
import json
import math
import time
from decimal import Decimal
from itertools import pairwise

import pytest
from pybit.exceptions import FailedRequestError, InvalidRequestError

from simulator.plain_client import TICKERS, TIMEOUT_S, pybit_for, subscribed
from tickpaper.simulator import GeneratedMarket, RecordedMarket, SimulatedExchange, serve_in_thread


@pytest.fixture(scope="module")
def padded():
    with serve_in_thread(GeneratedMarket(["BTCUSDT", "ETHUSDT"]), extra_contracts=1100) as exchange:
        yield exchange


def pages(call, **query):
    cursor = None
    while cursor != "":
        result = call(category="linear", cursor=cursor, **query)["result"]
        cursor = result["nextPageCursor"]
        yield result["list"]


def test_time(padded):
    result = pybit_for(padded).get_server_time()["result"]
    assert int(result["timeSecond"]) == int(result["timeNano"]) // 10**9 == pytest.approx(time.time(), abs=5)


@pytest.mark.parametrize(("limit", "sizes"), [(None, [500, 500, 102]), (5000, [1000, 102])])
def test_instruments_are_paged_with_the_real_symbols_last(padded, limit, sizes):
    found = list(pages(pybit_for(padded).get_instruments_info, limit=limit))
    assert [len(page) for page in found] == sizes
    assert len({row["symbol"] for page in found for row in page}) == 1102
    assert [row["symbol"] for row in found[-1][-2:]] == ["BTCUSDT", "ETHUSDT"]


def test_instruments_are_filtered(padded):
    call = pybit_for(padded).get_instruments_info
    [[row]] = pages(call, symbol="ETHUSDT")
    assert row["baseCoin"] == "ETH"
    assert list(pages(call, status="PreLaunch")) == [[]]


def test_generated_instruments_use_bybits_field_names_and_types(shared_data):
    real = json.loads((shared_data / "tapes" / "instruments-bybit.json").read_bytes())["result"]["list"]
    [real_row] = [row for row in real if row["symbol"] == "BTCUSDT"]
    [row] = GeneratedMarket(["BTCUSDT"]).instruments_reply()["result"]["list"]
    assert all(type(value) is type(real_row[name]) for name, value in row.items())
    assert row["priceFilter"] == real_row["priceFilter"]
    assert row["lotSizeFilter"].keys() == real_row["lotSizeFilter"].keys()


def test_risk_limits_are_paged_and_margin_is_continuous_across_tiers(padded):
    call = pybit_for(padded).get_risk_limit
    listing = pages(call)
    first, second = ({row["symbol"] for row in next(listing)} for _ in range(2))
    assert len(first) == len(second - first) == 15
    [tiers] = pages(call, symbol="BTCUSDT")
    for tier, above in pairwise(tiers):
        value = Decimal(tier["riskLimitValue"])
        low, high = (
            value * Decimal(t["maintenanceMargin"]) - Decimal(t["mmDeduction"] or 0) for t in (tier, above)
        )
        assert low == high
        assert Decimal(tier["initialMargin"]) * Decimal(tier["maxLeverage"]) == 1


@pytest.mark.parametrize(
    ("method", "query"),
    [
        ("get_instruments_info", {"category": "spot"}),
        ("get_instruments_info", {"category": "linear", "symbol": "NOPEUSDT"}),
        ("get_instruments_info", {"category": "linear", "cursor": "nonsense"}),
        ("get_instruments_info", {"category": "linear", "limit": "many"}),
        ("get_funding_rate_history", {"category": "linear", "symbol": "BTCUSDT", "startTime": 1}),
        ("get_mark_price_kline", {"symbol": "BTCUSDT", "interval": "2"}),
    ],
)
def test_bad_parameters_get_10001(padded, method, query):
    with pytest.raises(InvalidRequestError) as error:
        getattr(pybit_for(padded), method)(**query)
    assert error.value.status_code == 10001


@pytest.mark.parametrize(
    ("fault", "raised"),
    [({"status": status}, FailedRequestError) for status in (403, 429, 500)]
    + [({"ret_code": code}, InvalidRequestError) for code in (10006, 10016)],
)
def test_the_next_calls_fail_as_asked(padded, fault, raised):
    http, calls = pybit_for(padded), padded.counters.rest_calls["time"]
    padded.faults.fail_rest(2, **fault)
    for _ in range(2):
        with pytest.raises(raised) as error:
            http.get_server_time()
        assert [error.value.status_code] == list(fault.values())
    assert http.get_server_time()["retCode"] == 0
    assert padded.counters.rest_calls["time"] == calls + 3


async def test_history_agrees_with_the_tickers():
    source = GeneratedMarket(["BTCUSDT"], funding_interval_s=60)
    tape = [row for row in source.frames(200) if b"tickers" in row[1]]
    fields, standing, marks = {}, {}, []
    for _, frame in tape:
        message = json.loads(frame)
        fields |= message["data"]
        standing[int(fields["nextFundingTime"])] = fields["fundingRate"], fields["markPrice"]
        marks.append((message["ts"], fields["markPrice"]))
    first, second, third, _ = standing
    exchange = SimulatedExchange(RecordedMarket(tape, source.instruments_reply()), speed=math.inf, settle_s=0)
    async with exchange, subscribed(exchange, "publicTrade.BTCUSDT"):
        await asyncio.wait_for(exchange.finished.wait(), TIMEOUT_S)
        http = pybit_for(exchange)

        async def rows(call, **query):
            return (await asyncio.to_thread(call, category="linear", symbol="BTCUSDT", **query))["result"][
                "list"
            ]

        history = await rows(http.get_funding_rate_history)
        bounded = await rows(http.get_funding_rate_history, startTime=second, endTime=second)
        minutes = await rows(http.get_mark_price_kline, interval="1", start=0, end=third - 1, limit=2)
        [_, three_minutes] = await rows(http.get_mark_price_kline, interval="3")
    settled = [(int(row["fundingRateTimestamp"]), row["fundingRate"]) for row in history]
    assert settled == [(time_ms, standing[time_ms][0]) for time_ms in (third, second, first)]
    assert bounded == history[1:2]
    assert [row[:2] for row in minutes] == [
        [str(time_ms), standing[time_ms][1]] for time_ms in (second, first)
    ]
    seen = [mark for time_ms, mark in marks if time_ms < third]
    assert three_minutes[1:] == [seen[0], max(seen, key=float), min(seen, key=float), seen[-1]]


async def test_funding_settles_while_nobody_is_connected():
    async with SimulatedExchange(GeneratedMarket(["BTCUSDT"], funding_interval_s=1)) as exchange:
        async with subscribed(exchange, TICKERS) as client:
            due = (await client.next())["data"]
        call, history = pybit_for(exchange).get_funding_rate_history, []
        async with asyncio.timeout(TIMEOUT_S):
            while due["nextFundingTime"] not in [row["fundingRateTimestamp"] for row in history]:
                history = (await asyncio.to_thread(call, category="linear", symbol="BTCUSDT"))["result"][
                    "list"
                ]
                await asyncio.sleep(0.05)
    assert history[0]["fundingRate"] == due["fundingRate"]
