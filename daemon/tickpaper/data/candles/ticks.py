"""The tick size that a file's own prices show. A contract's tick changes over the years."""

from decimal import Decimal

import numpy as np

from tickpaper.arrays import Array
from tickpaper.data.candles.rolling import recent_sums

WINDOW = 500  # candles
MOST_DIGITS = 8  # prices with more were never rounded to a tick
# A few prices are no proof of a coarser tick, and very round ones were typed rather than traded.
CANDLES_THAT_PROVE = 100
MOST_TIMES_COARSER = 10


def tick_changes(bars: Array, contract_tick: Decimal) -> dict[int, Decimal]:
    """By row, each tick that differs from the one before. It starts as the contract's."""
    prices = np.stack([bars[name] for name in ("open", "high", "low", "close")])
    opens, ticks = prices[0], [contract_tick, *_round_steps(contract_tick, prices.min())]
    chosen = np.zeros(len(bars), int)
    unsettled = ~_all_on_grid(prices, contract_tick)
    proven = ~unsettled & (recent_sums(bars["high"] > bars["low"], WINDOW) >= CANDLES_THAT_PROVE)
    proven &= ~_those_on_grid(proven, prices, 5 * MOST_TIMES_COARSER * contract_tick)
    for index, tick in enumerate(ticks[1:], 1):
        candidates = proven if tick > contract_tick else unsettled & (opens <= float(tick) * 10**MOST_DIGITS)
        if (fits := _those_on_grid(candidates, prices, tick)).any():
            chosen[fits], proven[fits], unsettled[fits] = index, False, False
    return {int(row): ticks[chosen[row]] for row in np.flatnonzero(np.diff(chosen, prepend=0))}


def first_tick(bars: Array) -> Decimal:
    """For a contract whose terms are not known: the coarsest step that its first prices keep to."""
    first = bars[:CANDLES_THAT_PROVE]
    prices = np.stack([first[name] for name in ("open", "high", "low", "close")])
    magnitude = Decimal(1).scaleb(int(np.floor(np.log10(prices[0, 0]))))
    finest = magnitude.scaleb(-6)
    if (first["high"] > first["low"]).sum() < CANDLES_THAT_PROVE / 2:
        return finest
    steps = (magnitude.scaleb(-digits) * digit for digits in range(3, MOST_DIGITS) for digit in (10, 5))
    return next((step.normalize() for step in steps if _all_on_grid(prices, step).all()), finest)


def _round_steps(contract_tick: Decimal, lowest_price: float) -> list[Decimal]:
    """Such as 0.5, 0.1, 0.05 and 0.01, coarsest first."""
    exponents = range(contract_tick.adjusted() + 1, int(np.log10(lowest_price)) - MOST_DIGITS - 2, -1)
    steps = (Decimal(digit).scaleb(exponent) for exponent in exponents for digit in (5, 1))
    return [step for step in steps if contract_tick != step <= MOST_TIMES_COARSER * contract_tick]


def _those_on_grid(candidates: Array, prices: Array, tick: Decimal) -> Array:
    for part in (prices[:1], prices[1:]):  # the opens alone rule out most ticks
        if candidates.any():
            candidates = candidates & _all_on_grid(part, tick)
    return candidates


def _all_on_grid(prices: Array, tick: Decimal) -> Array:
    steps = prices / float(tick)
    off_grid = np.any(abs(steps - np.rint(steps)) > 1e-13 * steps, axis=0)
    fits: Array = recent_sums(off_grid, WINDOW) == 0
    return fits
