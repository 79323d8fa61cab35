"""hftbacktest's side of fill_fidelity.py. Run in the peers' own environment.

Each line of stdin is JSON with `rows` of market data, `orders` and `tick`. It is answered by a line with each
model's first fill of each order.
"""

import json
import sys

import hftbacktest as hft
import numpy as np
from hftbacktest.order import FILLED, GTX, LIMIT
from hftbacktest.types import event_dtype
from numba import njit

MODELS = [
    ("risk_adverse_queue_model",),
    ("log_prob_queue_model",),
    ("log_prob_queue_model2",),
    ("power_prob_queue_model", 2),
    ("power_prob_queue_model", 3),
    ("power_prob_queue_model2", 2),
    ("power_prob_queue_model3", 3),
]


@njit
def play(backtest, steps, terms):
    fills = np.zeros(len(terms), np.int64)
    backtest.elapse(0)
    for time_ns, index, cancelling in steps:
        if time_ns > backtest.current_timestamp:
            backtest.elapse(time_ns - backtest.current_timestamp)
        buying, price, qty = terms[index]
        if cancelling:
            order = backtest.orders(0).get(index + 1)
            if order is not None and order.status == FILLED:
                fills[index] = order.exch_timestamp
            elif order is not None and order.cancellable:
                backtest.cancel(0, index + 1, False)
        elif buying:
            backtest.submit_buy_order(0, index + 1, price, qty, GTX, LIMIT, False)
        else:
            backtest.submit_sell_order(0, index + 1, price, qty, GTX, LIMIT, False)
    return fills


def event(time_ns, is_trade, side, price, size):
    kind = hft.TRADE_EVENT if is_trade else hft.DEPTH_EVENT
    flags = hft.EXCH_EVENT | hft.LOCAL_EVENT | kind | (hft.BUY_EVENT if side == "buy" else hft.SELL_EVENT)
    return flags, time_ns, time_ns, price, size, 0, 0, 0


def answer(rows, orders, tick):
    data = np.array([event(*row) for row in rows], event_dtype)
    steps = sorted((order[end], index, end) for index, order in enumerate(orders) for end in (0, 1))
    terms = np.array([(side == "buy", price, qty) for _, _, side, price, qty in orders])
    fills = {}
    for model, *arguments in MODELS:
        asset = hft.BacktestAsset().data([data]).linear_asset(1.0).constant_order_latency(0, 0)
        asset = getattr(asset, model)(*arguments).no_partial_fill_exchange().tick_size(tick).lot_size(1.0)
        backtest = hft.HashMapMarketDepthBacktest([asset])
        name = f"hftbacktest {model}({', '.join(map(str, arguments))})"
        fills[name] = [time_ns or None for time_ns in play(backtest, np.array(steps), terms).tolist()]
        backtest.close()
    print(json.dumps(fills), flush=True)


if __name__ == "__main__":
    for line in sys.stdin:
        answer(**json.loads(line))
