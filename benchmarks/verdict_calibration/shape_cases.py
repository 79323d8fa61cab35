"""Cases, as in `cases`, for quotes and portfolios."""

import math
from pathlib import Path

import numpy as np
from cases import DAILY_VOLATILITY, FREE, daily, days
from markets import SYMBOLS, UNIVERSE, write_tape

PLAYERS = Path(__file__).with_name("shape_players.py")
BOOKS, RUNG = 4000, 0.2
WEEKS, CORRELATION = 26, 0.6
WARM_UP_DAYS = 8
PLANTED_WEEKS, PLANTED_SHARPE = 156, 2.5


def player(name, maker_fee_bps=0.0, **params):
    broker = FREE | {"maker_fee_bps": maker_fee_bps}
    return {"kind": f"{PLAYERS}:{name}", "balance": 1e8, "broker": broker, **params}


def ladders(folder, noise, random):
    """The price moves by whole rungs, so that a quote loses to it just the spread that it earns.

    A move of several rungs costs it more, and a rebate makes that good. Rounding at random keeps the mean of
    the moves at zero.
    """
    moves = np.floor(0.6 * noise(random, BOOKS) + random.random(BOOKS))
    files = [write_tape(folder, SYMBOLS[0], 1000 + RUNG * np.append(0, moves).cumsum(), with_trades=True)]
    beyond_quotes = np.maximum(np.abs(moves)[:, None] - (1, 2), 0).sum()
    rebate_bps = float(beyond_quotes / np.minimum(np.abs(moves), 2).sum()) * RUNG / 1000 * 1e4
    bounds = [{}, {"least": -5, "most": 5}, {"bid_size": 1.2, "most": 30}]
    return files, [player("Ladder", -rebate_bps, rung=RUNG, **own) for own in bounds]


def universe(folder, noise, random, symbols, count, market_drift=0.0, own_drifts=None):
    """Each symbol's return is the market's and its own."""
    market = days(noise, random, count, math.sqrt(CORRELATION) * DAILY_VOLATILITY, market_drift)
    files, own_volatility = [], math.sqrt(1 - CORRELATION) * DAILY_VOLATILITY
    for index, symbol in enumerate(sorted(symbols)):
        drift = 0.0 if own_drifts is None else own_drifts[:count, index]
        files += daily(folder, market + days(noise, random, count, own_volatility, drift), symbol)
    return files


def pairs(folder, noise, random):
    """The ratio is a random walk, so it has no average to come back to."""
    files = universe(folder, noise, random, SYMBOLS[:2], 365)
    return files, [player("Pair", days=span, entry=entry) for span in (10, 20, 30) for entry in (1, 2)]


def rankers(random, bottom):
    """By momentum, by reversal and by lot."""
    plan = random.random((WEEKS, len(UNIVERSE))).tolist()
    return [player("Ranked", bottom=bottom, **own) for own in ({"follow": 1}, {"follow": -1}, {"plan": plan})]


def cross_sections(folder, noise, random):
    return universe(folder, noise, random, UNIVERSE, 7 * WEEKS), rankers(random, -1)


def only_beta(folder, noise, random):
    """The market has a Sharpe ratio of 6, so that most of these make more than luck explains."""
    drift = 6 / math.sqrt(365) * math.sqrt(CORRELATION) * DAILY_VOLATILITY
    return universe(folder, noise, random, UNIVERSE, 7 * WEEKS, drift), rankers(random, 0)


NO_EDGE = {
    "Ticks: ladders of quotes": ladders,
    "Portfolios: pairs": pairs,
    "Portfolios: 20 symbols, long and short, weekly": cross_sections,
    "Portfolios: 20 symbols, long only, in a rising market": only_beta,
}


def planted(folder, noise, random):
    """Each week a quarter of the symbols drift up and a quarter down, and the portfolio is told which."""
    count = len(UNIVERSE) // 4
    sides = np.tile(np.repeat([-1.0, 0.0, 0.0, 1.0], count), (PLANTED_WEEKS, 1))
    plan = random.permuted(sides, axis=1)
    # The market cancels out, and the own risks of the symbols that it holds are independent.
    drift = PLANTED_SHARPE / math.sqrt(365 * 2 * count) * math.sqrt(1 - CORRELATION) * DAILY_VOLATILITY
    drifts = np.vstack([np.zeros((WARM_UP_DAYS, len(UNIVERSE))), np.repeat(plan, 7, axis=0) * drift])
    files = universe(folder, noise, random, UNIVERSE, 7 * PLANTED_WEEKS, own_drifts=drifts)
    return files, [player("Ranked", plan=plan.tolist())]
