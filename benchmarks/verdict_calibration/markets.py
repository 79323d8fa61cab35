"""Prices in which nothing can be foreseen unless it is planted, written as candles or as a tape."""

import json

import numpy as np
import pandas as pd

from tickpaper.simulator import GeneratedMarket

START = pd.Timestamp("2020-01-01")
POINTS_IN_A_CANDLE = 96
SYMBOLS = ("BTCUSDT", "ETHUSDT", "SOLUSDT", "XRPUSDT", "BNBUSDT")
UNIVERSE = (*SYMBOLS, *(f"COIN{letter}USDT" for letter in "ABCDEFGHIJKLMNO"))
TICK = 1e-6  # of a price that starts at 1,000, so that the spread costs nothing


def normal(random, count):
    return random.normal(size=count)


def fat_tails(random, count):
    return random.standard_t(3, count) / np.sqrt(3)


def jumps(random, count):
    """About five falls in a run bring a third of the variance, and a steady rise pays for them."""
    falls = random.poisson(5 / count, count) - 5 / count
    return np.sqrt(2 / 3) * random.normal(size=count) - falls * min(np.sqrt(count / 15), 40)


def clustered(random, count):
    """The volatility moves between about a third and three times its usual level, in some twenty spells."""
    levels = np.exp(np.interp(np.arange(count), np.linspace(0, count, 21), random.normal(0, 0.7, 21)))
    return random.normal(size=count) * levels / np.sqrt(np.mean(levels**2))


NOISES = {"normal": normal, "fat tails": fat_tails, "jumps": jumps, "clustered volatility": clustered}


def compounded(returns):
    """Simple returns, so that a mean of zero makes the price itself a martingale."""
    return 1000 * np.cumprod(np.append(1, 1 + np.clip(returns, -0.6, 0.6)))


def write_candles(folder, symbol, prices, interval):
    """Funding is given, as zero, so that no verdict is withheld for the lack of it."""
    inside = prices[1:].reshape(-1, POINTS_IN_A_CANDLE)
    opens = prices[:-1:POINTS_IN_A_CANDLE]
    columns = {
        "open": opens,
        "high": np.maximum(opens, inside.max(axis=1)),
        "low": np.minimum(opens, inside.min(axis=1)),
        "close": inside[:, -1],
    }
    times = pd.date_range(START, periods=len(opens), freq=interval, name="time")
    frame = pd.DataFrame(columns, times).round(6).assign(volume=1e9, funding_rate=0.0)
    frame.to_csv(path := folder / f"{symbol}.csv")
    return path


def write_tape(folder, symbol, prices, with_trades=False):
    """A book a second. With trades, each move is made by one at the new price, just before its book."""
    frame = (
        '%d {"topic":"orderbook.50.%s","type":"snapshot","ts":%d,'
        '"data":{"b":[["%.6f","1e9"]],"a":[["%.6f","1e9"]],"u":%d,"seq":%d}}\n'
    )
    trade = (
        '%d {"topic":"publicTrade.%s","type":"snapshot","ts":%d,'
        '"data":[{"T":%d,"S":"%s","p":"%.6f","v":"1e9","i":"%d","seq":%d}]}\n'
    )
    last = prices[0]
    times = range(START.value, START.value + len(prices) * 10**9, 10**9)
    with (path := folder / f"{symbol}.tape").open("w") as tape:
        for update, (time_ns, bid) in enumerate(zip(times, prices.round(6).tolist(), strict=True), 2):
            if with_trades and bid != last:
                ms, side, last = time_ns // 10**6 - 1, "Buy" if bid > last else "Sell", bid
                tape.write(trade % (ms * 10**6, symbol, ms, ms, side, bid, update, update))
            tape.write(frame % (time_ns, symbol, time_ns // 10**6, bid, bid + TICK, update, update))
    return path


def write_instruments(folder):
    reply = GeneratedMarket(UNIVERSE).instruments_reply()
    for row in reply["result"]["list"]:
        row["priceFilter"] |= {"tickSize": "0.000001", "minPrice": "0.000001"}
        row["lotSizeFilter"] |= {"qtyStep": "0.000001", "minOrderQty": "0.000001"}
        row["lotSizeFilter"] |= {"maxOrderQty": "100000000", "maxMktOrderQty": "100000000"}
    (path := folder / "instruments.json").write_text(json.dumps(reply))
    return path
