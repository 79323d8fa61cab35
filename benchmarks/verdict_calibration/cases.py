"""Each case writes one market into a folder, and returns its files and the strategies to replay on it."""

import math
from pathlib import Path

import numpy as np
from markets import POINTS_IN_A_CANDLE, SYMBOLS, compounded, write_candles, write_tape

PLAYERS = Path(__file__).with_name("players.py")
FREE = {"taker_fee_bps": 0, "candle_spread_bps": 0, "candle_slippage_bps": 0, "latency_ms": 1}
DAILY_VOLATILITY = 0.03
BOOKS, BOOK_VOLATILITY = 1500, 2e-4
HOLD_DAYS, YEARS = 30, 5


def player(name, broker=FREE, **params):
    """The balance is so large that no halt or liquidation cuts a run short."""
    return {"kind": f"{PLAYERS}:{name}", "balance": 1e8, "broker": broker, **params}


def tosses(random, sides=(-1, 0, 1), count=400):
    return random.choice(sides, count).astype(float).tolist()


def days(noise, random, count, volatility=DAILY_VOLATILITY, drift=0.0):
    """The returns inside so many daily candles. `drift` is a day's, one for all or one for each."""
    drift = np.repeat(np.broadcast_to(drift, count), POINTS_IN_A_CANDLE) / POINTS_IN_A_CANDLE
    return noise(random, len(drift)) * volatility / math.sqrt(POINTS_IN_A_CANDLE) + drift


def daily(folder, returns, symbol=SYMBOLS[0]):
    return [write_candles(folder, symbol, compounded(returns), "D")]


def tape(folder, noise, random, drift=0.0):
    return [write_tape(folder, SYMBOLS[0], compounded(noise(random, BOOKS) * BOOK_VOLATILITY + drift))]


def coins(random, holds, sides=(-1, 0, 1)):
    return [player("Planned", plan=tosses(random, sides), turns=turns) for turns in holds]


def targets(random, steps, stop=0.0):
    plans = ([1.0], [-1.0], tosses(random, (-1, 1)))
    return [player("TinyTarget", plan=plan, step=step, stop=stop) for step in steps for plan in plans]


def grids(random, steps):
    plans = ([1.0], [-1.0], tosses(random, (-1, 1)))
    return [player("Grid", plan=plan, step=step, notional=16_000) for step in steps for plan in plans]


def coin_tosses(folder, noise, random):
    return daily(folder, days(noise, random, 365)), coins(random, (1, 2, 5, 10, 30, 60))


def few_bets_in_trends(folder, noise, random):
    """Half-year trends with a Sharpe ratio of 2 either way, which the strategies know nothing of."""
    trends = np.repeat(tosses(random, (-1, 1), 4), 182) * 2 / math.sqrt(365) * DAILY_VOLATILITY
    return daily(folder, days(noise, random, 728, drift=trends)), coins(random, (30, 60, 90, 120, 180, 240))


def tiny_targets(folder, noise, random):
    return daily(folder, days(noise, random, random.choice([32, 180]), 0.08)), targets(random, (0.005, 0.02))


def tiny_targets_and_far_stops(folder, noise, random):
    return daily(folder, days(noise, random, 365)), targets(random, (0.005, 0.02), stop=0.15)


def grids_on_candles(folder, noise, random):
    return daily(folder, days(noise, random, 365)), grids(random, (0.01, 0.03))


def bounce(folder, noise, random):
    """Prints land on either side of a spread that the replay is not told of. It charges its usual costs."""
    mids = compounded(noise(random, 400 * POINTS_IN_A_CANDLE) * 1e-3 / math.sqrt(POINTS_IN_A_CANDLE))
    prints = mids * (1 + random.choice([-1, 1], len(mids)) * random.choice([20, 50, 100]) / 2e4)
    faders = [player("Fade", {}, turns=turns, step=step) for turns in (1, 2, 4) for step in (0, 0.002)]
    return [write_candles(folder, SYMBOLS[0], prints, "min")], faders


def long_bias(folder, noise, random):
    """The market has a Sharpe ratio of 3."""
    returns = days(noise, random, 730, drift=3 / math.sqrt(365) * DAILY_VOLATILITY)
    return daily(folder, returns), coins(random, (3, 10, 30), (0, 1)) + coins(
        random, (3, 10, 30), (0, 1, 1, 1)
    )


def correlated_symbols(folder, noise, random):
    """Five symbols with a correlation of 0.9, in each of which a strategy does the same."""
    common, files = days(noise, random, 120), []
    for symbol in SYMBOLS:
        files += daily(folder, math.sqrt(0.9) * common + math.sqrt(0.1) * days(noise, random, 120), symbol)
    return files, coins(random, (2, 5, 15)) + targets(random, (0.005,))


def coin_tosses_on_ticks(folder, noise, random):
    return tape(folder, noise, random), coins(random, (5, 10, 20, 50, 100, 300))


def tiny_targets_on_ticks(folder, noise, random):
    return tape(folder, noise, random), targets(random, (1e-4, 4e-4))


def grids_on_ticks(folder, noise, random):
    return tape(folder, noise, random), grids(random, (2e-4, 5e-4))


def long_bias_on_ticks(folder, noise, random):
    """The market rises by six standard deviations."""
    drift = 6 * BOOK_VOLATILITY / math.sqrt(BOOKS)
    return tape(folder, noise, random, drift), coins(random, (5, 10, 20, 50, 100, 200), (0, 1, 1))


def edge_equal_to_costs(folder, noise, random):
    """It knows each trend. Half of its turns are flips, which pay two fees, so a turn pays one on average."""
    plan, turns, fee_bps = tosses(random, (-1, 1), BOOKS // 10), 10, 3
    files = tape(folder, noise, random, np.repeat(plan, turns) * fee_bps / 1e4 / turns)
    return files, [player("Planned", FREE | {"taker_fee_bps": fee_bps}, plan=plan, turns=turns)]


def many_variants(folder, noise, random):
    return daily(folder, days(noise, random, 240)), coins(random, (2, 5, 10, 30) * 5)


NO_EDGE = {
    "Candles: coin tosses": coin_tosses,
    "Candles: a few long bets, in a market that trends": few_bets_in_trends,
    "Candles: tiny profit targets, no stop": tiny_targets,
    "Candles: tiny profit targets, far stops": tiny_targets_and_far_stops,
    "Candles: adding to losers": grids_on_candles,
    "Candles: trading against the bounce between bid and ask": bounce,
    "Candles: long bias in a rising market": long_bias,
    "Candles: five correlated symbols": correlated_symbols,
    "Ticks: coin tosses": coin_tosses_on_ticks,
    "Ticks: tiny profit targets, no stop": tiny_targets_on_ticks,
    "Ticks: adding to losers": grids_on_ticks,
    "Ticks: long bias in a rising market": long_bias_on_ticks,
    "Ticks: an edge equal to its costs": edge_equal_to_costs,
}

# The exposure and the market's drift in a bad month. In a good one, both are 1.
SHAPES = {"long or short": (-1, -1), "long or flat": (0, -1), "long or flat, never a fall": (0, 0)}


def planted(folder, noise, random, shape, sharpe):
    """Each 30 days are good or bad at the toss of a coin, and the strategy is told which."""
    exposure, drift = SHAPES[shape]
    good = random.random(YEARS * 365 // HOLD_DAYS + 1) < 0.5
    in_market = 1 if exposure else 0.5
    daily_drift = sharpe / math.sqrt(365 * in_market) * DAILY_VOLATILITY
    # The first order fills at the second candle's open.
    drifts = np.append(0, np.repeat(np.where(good, 1, drift), HOLD_DAYS))[: YEARS * 365] * daily_drift
    files = daily(folder, days(noise, random, YEARS * 365, drift=drifts))
    return files, [player("Planned", plan=np.where(good, 1.0, exposure).tolist(), turns=HOLD_DAYS)]
