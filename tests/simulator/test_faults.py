import asyncio
import json
from decimal import Decimal
from itertools import pairwise

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.protocol import State

from simulator.plain_client import BOOK, TIMEOUT_S, TRADES, PlainBook, open_socket, pybit_for, subscribed

OTHER_BOOK = "orderbook.50.ETHUSDT"


def update_id_steps(messages):
    return [later["data"]["u"] - earlier["data"]["u"] for earlier, later in pairwise(messages)]


async def instruments(exchange, **query):
    reply = await asyncio.to_thread(pybit_for(exchange).get_instruments_info, category="linear", **query)
    return {row["symbol"]: row for row in reply["result"]["list"]}


async def test_dropped_connections_end_without_a_close_frame(exchange):
    async with subscribed(exchange, BOOK) as first, subscribed(exchange, TRADES) as second:
        exchange.faults.drop_connections()
        for client in (first, second):
            with pytest.raises(ConnectionClosedError):
                await client.next(lambda message: False)
            assert client.socket.close_code == 1006


async def test_refused_connections(exchange):
    exchange.faults.refuse_connections(2)
    for _ in range(2):
        with pytest.raises(InvalidStatus, match="503"):
            await open_socket(exchange)
    async with subscribed(exchange, BOOK):
        assert exchange.counters.connection_attempts == 3


async def test_a_half_open_socket_is_silent_and_stays_open_while_a_new_one_works(exchange):
    async with subscribed(exchange) as dead:
        await dead.request("ping")
        exchange.faults.go_half_open()
        await dead.socket.send(json.dumps({"op": "subscribe", "args": [BOOK]}))
        await dead.socket.send(json.dumps({"op": "ping"}))
        pong = await dead.socket.ping()
        async with subscribed(exchange, BOOK) as fresh:
            await fresh.take(20)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(dead.socket.recv(), 0.02)
        assert not pong.done()
        assert dead.socket.state is State.OPEN


async def test_a_half_open_socket_stops_its_stream(exchange):
    async with subscribed(exchange, BOOK) as dead:
        exchange.faults.go_half_open()
        with pytest.raises(TimeoutError):
            for _ in range(200):
                await asyncio.wait_for(dead.socket.recv(), 0.1)


async def test_a_silenced_symbol_returns_when_resubscribed(exchange):
    async with subscribed(exchange, BOOK, TRADES, OTHER_BOOK) as client:
        exchange.faults.silence_symbol("BTCUSDT")
        await client.request("ping")
        assert {message["topic"] for message in await client.take(20)} == {OTHER_BOOK}
        await client.resubscribe(BOOK)
        assert [message["type"] for message in await client.take(2, BOOK)] == ["snapshot", "delta"]


async def test_rejected_subscriptions(exchange):
    exchange.faults.reject_subscriptions(BOOK, 2)
    async with subscribed(exchange) as client:
        assert [(await client.request("subscribe", BOOK))["success"] for _ in range(3)] == [
            False,
            False,
            True,
        ]
    assert exchange.counters.rejected_subscriptions[BOOK] == 2


async def test_a_skipped_delta_leaves_one_gap(exchange):
    exchange.faults.skip_delta("BTCUSDT")
    async with subscribed(exchange, BOOK) as client:
        assert update_id_steps(await client.take(4)) == [2, 1, 1]


async def test_duplicated_frames(exchange):
    exchange.faults.duplicate_book_frame("BTCUSDT")
    exchange.faults.duplicate_trade_frame("BTCUSDT")
    async with subscribed(exchange, BOOK) as client:
        assert update_id_steps(await client.take(4)) == [1, 0, 1]
    async with subscribed(exchange, TRADES) as client:
        first, second, third = await client.take(3)
        assert first == second != third


@pytest.mark.parametrize("restart", [False, True])
async def test_a_mid_stream_snapshot_is_the_same_book_and_deltas_follow_on(exchange, restart):
    async with subscribed(exchange, BOOK) as client:
        book = PlainBook().apply(await client.next())
        exchange.faults.send_snapshot("BTCUSDT", restart=restart)
        while (message := await client.next())["type"] == "delta":
            book.apply(message)
        fresh = PlainBook().apply(message)
        assert fresh.state == (1 if restart else book.u, book.bids, book.asks)
        for delta in await client.take(5):
            fresh.apply(delta)
        await client.resubscribe(BOOK)
        assert update_id_steps(await client.take(2)) == [1]


@pytest.mark.parametrize("topic", [BOOK, "orderbook.1.BTCUSDT"])
async def test_a_crossed_book_is_mended_by_resubscribing(exchange, topic):
    exchange.faults.cross_book("BTCUSDT")
    async with subscribed(exchange, topic) as client:
        book = PlainBook()
        assert [book.apply(message).crossed for message in await client.take(2)] == [False, True]
        await client.resubscribe(topic)
        assert not book.apply(await client.next()).crossed


async def test_a_malformed_frame(exchange):
    async with subscribed(exchange, BOOK) as client:
        exchange.faults.send_malformed_frame()
        with pytest.raises(json.JSONDecodeError):
            await client.next(lambda message: False)
        assert (await client.next())["topic"] == BOOK


async def test_an_oversized_frame_trips_the_clients_limit(exchange):
    async with subscribed(exchange, BOOK, max_size=100_000) as client:
        exchange.faults.send_oversized_frame(100_000)
        await client.next(lambda message: "padding" in message)
        exchange.faults.send_oversized_frame(100_001)
        with pytest.raises(ConnectionClosedError, match="1009"):
            await client.next(lambda message: False)


async def test_delisting(exchange):
    async with subscribed(exchange, BOOK, OTHER_BOOK) as client:
        exchange.faults.delist("BTCUSDT")
        assert not (await client.request("subscribe", TRADES))["success"]
        assert {message["topic"] for message in await client.take(20)} == {OTHER_BOOK}
    assert list(await instruments(exchange)) == ["ETHUSDT"]
    assert int((await instruments(exchange, status="Closed"))["BTCUSDT"]["deliveryTime"]) > 0


@pytest.mark.parametrize("tick_size", ["0.5", "0.001"])
async def test_a_tick_size_change_moves_the_book_to_the_new_grid(exchange, tick_size):
    async with asyncio.timeout(TIMEOUT_S), subscribed(exchange, BOOK) as client:
        old_mid = PlainBook().apply(await client.next()).mid
        exchange.faults.change_tick_size("BTCUSDT", tick_size)
        book = PlainBook().apply(await client.next(lambda message: message["type"] == "snapshot"))
        for delta in await client.take(10):
            book.apply(delta)
    assert min(b - a for a, b in pairwise(sorted(book.asks))) == Decimal(tick_size)
    assert all(price % Decimal(tick_size) == 0 for price in book.bids | book.asks)
    assert abs(book.mid / old_mid - 1) < 0.002
    assert (await instruments(exchange))["BTCUSDT"]["priceFilter"]["tickSize"] == tick_size
