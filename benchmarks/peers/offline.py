"""The peers' side of the offline benchmarks. Run in the peers' own environment; prints CPU seconds as JSON.

usage: offline.py hftbacktest|nautilus|river TAPE
"""

import contextlib
import gzip
import json
import sys
from time import process_time


def hftbacktest(tape):
    from hftbacktest import BacktestAsset, HashMapMarketDepthBacktest
    from hftbacktest.data.utils import bybit
    from numba import njit

    @njit
    def read_the_top(backtest):
        total = 0.0
        while backtest.wait_next_feed(False, 10**12) != 1:
            depth = backtest.depth(0)
            total += depth.best_bid + depth.best_ask
        return total

    def run(data):
        asset = BacktestAsset().data([data]).linear_asset(1.0).constant_order_latency(0, 0)
        asset = asset.risk_adverse_queue_model().no_partial_fill_exchange().tick_size(0.1).lot_size(0.001)
        backtest = HashMapMarketDepthBacktest([asset])
        started = process_time()
        read_the_top(backtest)
        return process_time() - started

    run(bybit.convert_depth(tape.replace("long", "short"), buffer_size=10**6))  # compile, untimed
    started = process_time()
    data = bybit.convert_depth(tape, buffer_size=3 * 10**7)
    return {"load": process_time() - started, "run": min(run(data), run(data))}


def nautilus(tape):
    from nautilus_trader.backtest.engine import BacktestEngine, BacktestEngineConfig
    from nautilus_trader.config import LoggingConfig
    from nautilus_trader.model import BookOrder, Money, OrderBookDelta, OrderBookDeltas, TradeId, TradeTick
    from nautilus_trader.model.enums import (
        AccountType,
        AggressorSide,
        BookAction,
        BookType,
        OmsType,
        OrderSide,
    )
    from nautilus_trader.model.objects import Price, Quantity
    from nautilus_trader.test_kit.providers import TestInstrumentProvider
    from nautilus_trader.trading import Strategy

    contract = TestInstrumentProvider.btcusdt_perp_binance()
    name, digits = contract.id, contract.price_precision

    def load():
        for line in gzip.open(tape):  # noqa: SIM115
            now, frame = int(line[:19]), json.loads(line[20:])
            if frame["topic"].startswith("publicTrade"):
                for trade in frame["data"]:
                    side = AggressorSide.BUYER if trade["S"] == "Buy" else AggressorSide.SELLER
                    price, size = Price(float(trade["p"]), digits), Quantity(float(trade["v"]), 3)
                    yield TradeTick(name, price, size, side, TradeId(trade["i"]), now, now)
                continue
            deltas = [OrderBookDelta.clear(name, 0, now, now)] if frame["type"] == "snapshot" else []
            for key, side in (("b", OrderSide.BUY), ("a", OrderSide.SELL)):
                for price, size in frame["data"][key]:
                    action = BookAction.UPDATE if float(size) else BookAction.DELETE
                    order = BookOrder(side, Price(float(price), digits), Quantity(float(size), 3), 0)
                    deltas.append(OrderBookDelta(name, action, order, 0, 0, now, now))
            if deltas:
                yield OrderBookDeltas(name, deltas)

    class ReadTheTop(Strategy):
        def on_start(self):
            self.subscribe_order_book_deltas(name, BookType.L2_MBP)

        def on_order_book_deltas(self, deltas):
            book = self.cache.order_book(name)
            self.top = (book.best_bid_price(), book.best_ask_price())

    engine = BacktestEngine(BacktestEngineConfig(logging=LoggingConfig(bypass_logging=True)))
    money = [Money(10_000, contract.quote_currency)]
    engine.add_venue(name.venue, OmsType.NETTING, AccountType.MARGIN, money, book_type=BookType.L2_MBP)
    engine.add_instrument(contract)
    engine.add_strategy(strategy := ReadTheTop())
    started = process_time()
    engine.add_data(list(load()))
    loaded = process_time()
    engine.run()
    assert strategy.top[0] < strategy.top[1]
    return {"load": loaded - started, "run": process_time() - loaded}


def river(rows):
    import numpy as np
    from river import linear_model, optim, preprocessing

    draw = np.random.default_rng(0)
    vectors = [dict(enumerate(row)) for row in draw.normal(size=(int(rows), 12)).tolist()]
    labels = draw.integers(3, size=int(rows)).tolist()
    scaler, model = preprocessing.StandardScaler(), linear_model.SoftmaxRegression(optim.Adam(0.001), l2=1e-4)
    started = process_time()
    for vector, label in zip(vectors, labels, strict=True):
        scaler.learn_one(vector)
        scaled = scaler.transform_one(vector)
        model.predict_proba_one(scaled)
        model.learn_one(scaled, label)
    return {"run": process_time() - started}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        seconds = {"hftbacktest": hftbacktest, "nautilus": nautilus, "river": river}[sys.argv[1]](sys.argv[2])
    print(json.dumps(seconds))
