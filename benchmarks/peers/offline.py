"""The peers' side of the offline benchmarks. Run in the peers' own environment; prints CPU seconds as JSON.

usage: offline.py NAME ARGUMENT
"""

import contextlib
import gzip
import json
import sys
from time import process_time


def hftbacktest(tape):
    from hftbacktest import BacktestAsset, HashMapMarketDepthBacktest
    from hftbacktest.data.utils import bybit
    from hftbacktest.order import GTC, GTX, LIMIT, MARKET
    from numba import njit

    @njit
    def read_the_top(backtest):
        total = 0.0
        while backtest.wait_next_feed(False, 10**12) != 1:
            depth = backtest.depth(0)
            total += depth.best_bid + depth.best_ask
        return total

    @njit
    def ladder(backtest):
        """As `Ladder` in speed/rules.py. An order's id is twice its price in ticks, and 1 more to sell."""
        while backtest.elapse(10**9) == 0:
            backtest.clear_inactive_orders(0)
            depth, orders = backtest.depth(0), backtest.orders(0)
            centre = round((depth.best_bid + depth.best_ask) / 20) * 100
            wanted = [
                2 * (centre + side * 100 * step) + (side > 0) for step in range(1, 6) for side in (-1, 1)
            ]
            working = orders.values()
            while working.has_next():
                order = working.get()
                if order.cancellable and order.order_id not in wanted:
                    backtest.cancel(0, order.order_id, False)
            for number in wanted:
                if number not in orders and number % 2:
                    backtest.submit_sell_order(0, number, number // 2 / 10, 0.002, GTX, LIMIT, False)
                elif number not in orders:
                    backtest.submit_buy_order(0, number, number // 2 / 10, 0.002, GTX, LIMIT, False)

    @njit
    def minute_cross(backtest):
        """As `MinuteCross`, on each minute's last mid."""
        closes = [0.0][:0]
        while backtest.elapse(60 * 10**9) == 0:
            depth = backtest.depth(0)
            closes.append((depth.best_bid + depth.best_ask) / 2)
            if len(closes) >= 20:
                change = (
                    0.016 if sum(closes[-5:]) / 5 > sum(closes[-20:]) / 20 else -0.016
                ) - backtest.position(0)
                if change > 0.001:
                    backtest.submit_buy_order(0, len(closes), depth.best_ask, change, GTC, MARKET, False)
                elif change < -0.001:
                    backtest.submit_sell_order(0, len(closes), depth.best_bid, -change, GTC, MARKET, False)

    def run(strategy, data):
        asset = BacktestAsset().data([data]).linear_asset(1.0).constant_order_latency(250_000_000, 0)
        asset = asset.power_prob_queue_model3(3).no_partial_fill_exchange().tick_size(0.1).lot_size(0.001)
        backtest = HashMapMarketDepthBacktest([asset])
        started = process_time()
        strategy(backtest)
        return process_time() - started, int(backtest.state_values(0).num_trades)

    strategies = (read_the_top, ladder, minute_cross)
    short = bybit.convert_depth(tape.replace("long", "short"), buffer_size=10**6)
    for strategy in strategies:
        run(strategy, short)  # compile, untimed
    started = process_time()
    data = bybit.convert_depth(tape, buffer_size=3 * 10**7)
    load_s = process_time() - started
    return {"load": load_s} | {each.__name__: min(run(each, data) for _ in range(3)) for each in strategies}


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


def best_of_three(work):
    """Seconds, and what it returns. A first call compiles, untimed."""
    result, times = work(), []
    for _ in range(3):
        started = process_time()
        work()
        times.append(process_time() - started)
    return min(times), result


def candle_peers(path):
    """The 50/200 cross, reading included. Each fills at the next open, pays a fee and counts its trades."""
    import backtesting
    import pandas as pd
    import vectorbt

    class Cross(backtesting.Strategy):
        def init(self):
            close = pd.Series(self.data.Close)
            self.gap = self.I(lambda: close.rolling(50).mean() - close.rolling(200).mean())
            self.side = 0

        def next(self):
            if (side := 1 if self.gap[-1] > 0 else -1) != self.side:
                self.side = side
                (self.buy if side > 0 else self.sell)(size=1)

    def read():
        """With a time zone in its index, vectorbt takes some thirty times as long."""
        return pd.read_parquet(path).set_index("time").tz_localize(None)

    def with_backtesting():
        frame = read().rename(columns=str.title)
        return int(
            backtesting.Backtest(frame, Cross, cash=1e7, commission=0.00055, exclusive_orders=True).run()[
                "# Trades"
            ]
        )

    def with_vectorbt():
        frame = read()
        gap = (frame.close.rolling(50).mean() - frame.close.rolling(200).mean()).shift()
        terms = {"price": frame.open, "size": 1, "init_cash": 1e7, "fees": 0.00055}
        portfolio = vectorbt.Portfolio.from_signals(frame.close, gap > 0, short_entries=gap < 0, **terms)
        portfolio.value()
        return len(portfolio.order_records)

    return {"backtesting.py": best_of_three(with_backtesting), "vectorbt": best_of_three(with_vectorbt)}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        seconds = {each.__name__: each for each in (hftbacktest, nautilus, river, candle_peers)}[sys.argv[1]](
            sys.argv[2]
        )
    print(json.dumps(seconds))
