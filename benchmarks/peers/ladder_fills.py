"""hftbacktest's side of ladder_fills.py. Run in the peers' own environment.

Each line of stdin is JSON with `rows` of market data, the wished `ladders` and their terms. It is answered
by a line with the fills. The orders are managed here, so that tickpaper's manager is compared too.
"""

import json
import sys

import hftbacktest as hft
import numpy as np
from hftbacktest.order import EXPIRED, FILLED, GTX, LIMIT
from hftbacktest.types import event_dtype
from numba import njit
from queue_fills import event


@njit
def play(backtest, times, ladders, qty, tick):
    """A ladder is its prices in ticks, with the asks negative. So is the price of a fill."""
    placed, working = [0], {0: 0}  # each order's price by its id, and the id at each price
    working.clear()
    backtest.elapse(0)
    for step in range(len(times)):
        backtest.elapse(times[step] - backtest.current_timestamp)
        for ticks, number in list(working.items()):
            if backtest.orders(0).get(number).status in (FILLED, EXPIRED):
                del working[ticks]
            elif ticks not in ladders[step]:
                backtest.cancel(0, working.pop(ticks), False)
        for ticks in ladders[step]:
            if ticks not in working:
                working[ticks] = len(placed)
                placed.append(ticks)
                if ticks > 0:
                    backtest.submit_buy_order(0, working[ticks], ticks * tick, qty, GTX, LIMIT, False)
                else:
                    backtest.submit_sell_order(0, working[ticks], -ticks * tick, qty, GTX, LIMIT, False)
    fills = []
    for number in range(1, len(placed)):
        order = backtest.orders(0).get(number)
        if order.status == FILLED:
            fills.append((order.exch_timestamp, placed[number]))
    return fills


def answer(rows, times, ladders, qty, tick, lot, latency_ns):
    data = np.array([event(*row) for row in rows], event_dtype)
    asset = hft.BacktestAsset().data([data]).linear_asset(1.0).constant_order_latency(latency_ns, 0)
    asset = asset.power_prob_queue_model3(3).no_partial_fill_exchange().tick_size(tick).lot_size(lot)
    backtest = hft.HashMapMarketDepthBacktest([asset])
    print(json.dumps(play(backtest, np.array(times), np.array(ladders), qty, tick)), flush=True)
    backtest.close()


if __name__ == "__main__":
    for line in sys.stdin:
        answer(**json.loads(line))
