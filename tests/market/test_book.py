import json
import random

import pytest

from support import START_NS, SYMBOL, Bench
from tickpaper.bybit.frames import decode_frame
from tickpaper.data.readers import read_recording
from tickpaper.events import book_update
from tickpaper.market.book import MAX_LEVELS
from tickpaper.market.market import Market
from tickpaper.settings import Settings


def market_of(bench):
    return bench.engine.feeds[SYMBOL].market


def apply(market, bids, asks, snapshot=False, depth=50, update_id=1, time_ns=START_NS):
    market.apply_book(book_update(time_ns, SYMBOL, bids, asks, snapshot, depth, update_id, 0, 0))


def test_the_rebuilt_depth_1000_book_equals_the_rest_book(shared_data):
    rest = json.loads((shared_data / "bybit-files/orderbook-1000-rest.json").read_text())["result"]
    market = Market("BTCUSDT", Settings())
    for update in read_recording(shared_data / "bybit-files/orderbook-1000.jsonl", pytest.fail):
        market.apply_book(update)
    assert market.bids.tolist() == [[float(price), float(size)] for price, size in rest["b"]]
    assert market.asks.tolist() == [[float(price), float(size)] for price, size in rest["a"]]
    assert len(market.bids) == len(market.asks) == 1000


def test_a_delta_that_looks_crossed_half_way_keeps_the_book_valid(shared_data):
    market = Market("BTCUSDT", Settings())
    updates = list(read_recording(shared_data / "bybit-files/orderbook-1-deltas.jsonl", pytest.fail))
    for update in updates:
        market.apply_book(update)
    assert market.vectors == len(updates) == 2354


def test_after_hours_of_deltas_the_book_equals_an_independent_one():
    draw, market = random.Random(1), Market(SYMBOL, Settings())
    sides = ({}, {})
    apply(market, [], [], snapshot=True)
    for update_id in range(2, 60_000):
        changes = tuple(
            [((10_000 + sign * draw.randint(1, 80)) / 10, draw.choice([0, 0, 1, 2.5])) for _ in range(3)]
            for sign in (-1, 1)
        )
        for side, levels in zip(sides, changes, strict=True):
            side.update(levels)
        apply(market, *changes, update_id=update_id)
        if update_id % 1000 == 0:
            assert market.bids.tolist() == sorted(([p, s] for p, s in sides[0].items() if s), reverse=True)
            assert market.asks.tolist() == sorted([p, s] for p, s in sides[1].items() if s)


@pytest.mark.parametrize("fault", [{"skip": 1}, {"bids": {100.5: 1}}])
def test_a_skipped_update_or_a_crossed_book_is_counted_and_untradable_until_a_snapshot(fault):
    bench = Bench()
    bench.quote(100)
    bench.delta(**fault)
    bench.delta(bids={100.5: 0})
    assert not market_of(bench).valid
    assert bench.engine.feeds[SYMBOL].state.resyncs == 1
    bench.quote(101)
    assert (market_of(bench).valid, market_of(bench).bid) == (True, 101)


def test_a_repeated_delta_changes_nothing():
    market = Market(SYMBOL, Settings())
    apply(market, [(100, 1)], [(101, 1)], snapshot=True, update_id=5)
    apply(market, [(100, 2)], [], update_id=6)
    apply(market, [(100, 3)], [], update_id=7)
    apply(market, [(100, 2)], [], update_id=6)
    assert (market.valid, market.vectors, market.bids.tolist()) == (True, 3, [[100, 3]])


def test_update_id_1_replaces_the_book():
    market = Market(SYMBOL, Settings())
    apply(market, [(100, 1)], [(101, 1)], snapshot=True, update_id=900)
    levels = b'{"b":[["90.50","1"]],"a":[["91","1"]],"u":1}'
    frame = b'{"ts":"5","type":"delta","data":%b,"topic":"orderbook.50.X"}' % levels
    market.apply_book(decode_frame(START_NS, frame))
    assert (market.bids.tolist(), market.asks.tolist()) == ([[90.5, 1]], [[91, 1]])


def test_of_several_depths_in_one_recording_the_configured_one_is_followed():
    market = Market(SYMBOL, Settings(depth=50))
    apply(market, [(100, 1)], [(101, 1)], snapshot=True, depth=1)
    apply(market, [(100, 1), (99, 1)], [(101, 1)], snapshot=True, depth=50, update_id=10)
    apply(market, [(100, 7)], [(101, 7)], snapshot=True, depth=1)
    apply(market, [(100, 8)], [(101, 8)], snapshot=True, depth=500)
    apply(market, [(99, 2)], [], depth=50, update_id=11)
    assert market.bids.tolist() == [[100, 1], [99, 2]]


def test_a_book_beyond_the_capacity_keeps_its_best_levels():
    market = Market(SYMBOL, Settings())
    bids = [(float(price), 1.0) for price in range(1, MAX_LEVELS + 500)]
    apply(market, bids, [(9999, 1)], snapshot=True)
    assert market.bids.tolist() == [list(level) for level in bids[::-1][:MAX_LEVELS]]


@pytest.mark.parametrize(
    "level", ['["nan","1"]', '["1","inf"]', '["-1","1"]', '["1","-1"]', '["1"]', '["x","1"]']
)
def test_a_level_that_is_not_a_price_and_a_size_is_refused(level):
    frame = '{"topic":"orderbook.50.X","type":"delta","ts":1,"data":{"b":[LEVEL],"a":[],"u":2}}'
    with pytest.raises(ValueError, match=r"data\.b"):
        decode_frame(START_NS, frame.replace("LEVEL", level).encode())


def test_a_repeated_trade_counts_once_and_a_block_trade_never():
    bench = Bench()
    stamp = bench.now_ns // 10**6
    first, second = ({"T": stamp, "S": "Buy", "p": "100", "v": size, "i": size} for size in ("1", "2"))
    for prints in ([first], [first], [first, second], [second | {"i": "block", "v": "9", "BT": True}]):
        bench.frame(f"publicTrade.{SYMBOL}", prints)
    assert market_of(bench).latest_trade_sizes(10).tolist() == [1, 2]
