import asyncio
import gzip
import json
import math
import time

import pytest

from simulator.plain_client import BOOK, TICKERS, TIMEOUT_S, TRADES, PlainBook, pybit_for, subscribed
from tickpaper.simulator import GeneratedMarket, RecordedMarket, SimulatedExchange

SOURCE = GeneratedMarket(["BTCUSDT"])


def real_tape(shared_data, name):
    with gzip.open(shared_data / "tapes" / name) as lines:
        return [(int(line[:19]), line[20:].rstrip()) for line in lines]


async def test_the_real_tape_arrives_verbatim_and_a_late_snapshot_is_its_last_book(shared_data):
    tape = real_tape(shared_data, "bybit-btc-eth-2026-08-09.tape.gz")
    instruments = json.loads((shared_data / "tapes" / "instruments-bybit.json").read_bytes())
    frames = [frame for _, frame in tape if b'"topic"' in frame]
    topics = sorted({json.loads(frame)["topic"] for frame in frames})
    exchange = SimulatedExchange(RecordedMarket(tape, instruments), speed=math.inf)
    async with asyncio.timeout(TIMEOUT_S), exchange, subscribed(exchange) as client:
        for topic in topics:
            assert (await client.request("subscribe", topic))["success"]
        assert [(await client.socket.recv()).encode() for _ in frames] == frames
        await exchange.finished.wait()
        await client.resubscribe("orderbook.200.ETHUSDT")
        snapshot = await client.next()
        page = await asyncio.to_thread(pybit_for(exchange).get_instruments_info, category="linear")
    book = PlainBook()
    for frame in frames:
        if b"orderbook.200.ETHUSDT" in frame:
            book.apply(json.loads(frame))
    assert PlainBook().apply(snapshot).state == book.state
    assert [float(price) for price, _ in snapshot["data"]["b"]] == sorted(map(float, book.bids), reverse=True)
    assert len(page["result"]["list"]) == 500


async def test_a_resubscription_mid_tape_joins_the_deltas_that_follow():
    tape = list(SOURCE.frames(5))
    expected = PlainBook()
    for _, frame in tape:
        if b"orderbook" in frame:
            expected.apply(json.loads(frame))
    exchange = SimulatedExchange(RecordedMarket(tape, SOURCE.instruments_reply()), speed=10, settle_s=0)
    async with exchange, subscribed(exchange, BOOK) as client:
        await client.take(10)
        await client.resubscribe(BOOK)
        book = PlainBook().apply(await client.next())
        while book.u < expected.u:
            book.apply(await client.next())
    assert book.state == expected.state


async def test_a_tape_keeps_its_pace():
    market = RecordedMarket(SOURCE.frames(3), SOURCE.instruments_reply())
    async with SimulatedExchange(market, speed=10, settle_s=0) as exchange:
        started_s = time.monotonic()
        async with subscribed(exchange, BOOK):
            await asyncio.wait_for(exchange.finished.wait(), TIMEOUT_S)
        assert time.monotonic() - started_s > 0.28


async def test_only_the_recorded_depth_and_symbols_are_served():
    books = [row for row in SOURCE.frames(1) if b"orderbook" in row[1]]
    market = RecordedMarket([(0, b"not json"), *books], SOURCE.instruments_reply())
    async with SimulatedExchange(market) as exchange, subscribed(exchange, BOOK, TRADES, TICKERS) as client:
        for topic in ("orderbook.200.BTCUSDT", "publicTrade.ETHUSDT"):
            assert (await client.request("subscribe", topic))[
                "ret_msg"
            ] == f"error:handler not found,topic:{topic}"


def test_a_tape_without_market_frames_is_refused():
    with pytest.raises(ValueError, match="no market frames"):
        RecordedMarket([(1, b'{"success":true,"op":"ping"}')], SOURCE.instruments_reply())
