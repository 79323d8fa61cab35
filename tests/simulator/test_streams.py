import json
import time

import pytest
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from simulator.plain_client import BOOK, TICKERS, TIMEOUT_S, TRADES, PlainBook, subscribed, until
from tickpaper.simulator import GeneratedMarket, SimulatedExchange, serve_in_thread


async def test_acks_and_pongs_have_bybits_shape(exchange):
    async with subscribed(exchange) as client:
        ack = await client.request("subscribe", TRADES, req_id="7")
        assert ack == {
            "success": True,
            "ret_msg": "",
            "conn_id": ack["conn_id"],
            "req_id": "7",
            "op": "subscribe",
        }
        pong = await client.request("ping", req_id="8")
        assert pong == ack | {"ret_msg": "pong", "req_id": "8", "op": "ping"}
        assert exchange.counters.pings == exchange.counters.subscriptions[TRADES] == 1
        assert exchange.counters.open_connections == exchange.counters.connection_attempts == 1
    await until(lambda: exchange.counters.open_connections == 0)


@pytest.mark.parametrize(
    ("topic", "reason"),
    [
        (TRADES, "already subscribed"),
        ("orderbook.50.NOPEUSDT", "handler not found"),
        ("orderbook.500.BTCUSDT", "handler not found"),
    ],
)
async def test_one_bad_topic_fails_the_whole_request(exchange, topic, reason):
    async with subscribed(exchange, TRADES) as client:
        ack = await client.request("subscribe", BOOK, topic)
        assert (ack["success"], ack["ret_msg"]) == (False, f"error:{reason},topic:{topic}")
        assert {message["topic"] for message in await client.take(3)} == {TRADES}


async def test_the_args_limit_counts_the_whole_connection():
    symbols = [f"{'X' * 1000}{number}USDT" for number in range(21)]
    topics = [f"publicTrade.{symbol}" for symbol in symbols]
    async with (
        SimulatedExchange(GeneratedMarket(symbols)) as exchange,
        subscribed(exchange, *topics[:20]) as client,
    ):
        assert "21000" in (await client.request("subscribe", topics[20]))["ret_msg"]
        await client.request("unsubscribe", topics[0])
        assert (await client.request("subscribe", topics[20]))["success"]


async def test_a_bad_request_is_answered_and_the_connection_lives(exchange):
    async with subscribed(exchange) as client:
        await client.socket.send("not json")
        assert not (await client.next())["success"]
        assert not (await client.request("dance"))["success"]
        assert (await client.request("ping"))["success"]


async def test_unsubscribing_stops_the_topic(exchange):
    async with subscribed(exchange, BOOK, TRADES) as client:
        await client.request("unsubscribe", BOOK)
        assert {message["topic"] for message in await client.take(3)} == {TRADES}


@pytest.mark.parametrize("topic", [BOOK, "orderbook.1000.ETHUSDT"])
async def test_a_late_subscriber_gets_the_book_that_an_early_one_built(exchange, topic):
    async with subscribed(exchange, topic) as early:
        book = PlainBook()
        for message in await early.take(4):
            book.apply(message)
        async with subscribed(exchange, topic) as late:
            snapshot, delta = await late.take(2)
        late_book = PlainBook().apply(snapshot).apply(delta)
        while book.u < late_book.u:
            book.apply(await early.next())
        assert book.state == late_book.state


async def test_tickers_start_with_a_full_snapshot_on_the_real_clock(exchange):
    async with subscribed(exchange, TICKERS) as client:
        await client.take(3)
        await client.resubscribe(TICKERS)
        snapshot, delta = await client.take(2)
    assert (snapshot["type"], delta["type"]) == ("snapshot", "delta")
    assert {"markPrice", "indexPrice", "fundingRate", "nextFundingTime"} <= snapshot["data"].keys()
    assert delta["ts"] / 1000 == pytest.approx(time.time(), abs=5)


async def test_a_client_too_far_behind_is_cut_off(exchange, monkeypatch):
    async with subscribed(exchange, BOOK) as client:
        monkeypatch.setattr("tickpaper.simulator.client.MAX_BACKLOG_FRAMES", 0)
        with pytest.raises(ConnectionClosedError):
            await client.next(lambda message: False)


def test_faults_reach_an_exchange_on_another_thread():
    with (
        serve_in_thread(GeneratedMarket(["BTCUSDT"])) as exchange,
        connect(exchange.ws_url, proxy=None) as socket,
    ):
        socket.send(json.dumps({"op": "ping"}))
        assert json.loads(socket.recv(TIMEOUT_S))["req_id"] == ""
        with pytest.raises(ValueError, match="NOPEUSDT"):
            exchange.faults.skip_delta("NOPEUSDT")
        exchange.faults.drop_connections()
        assert exchange.counters.open_connections == 0
        with pytest.raises(ConnectionClosedError):
            socket.recv(TIMEOUT_S)
