"""How far past its level a trigger fills, as earlier candles show it.

Prices move in steps, so the first trade beyond a level is some way beyond it. That overshoot is given as a
share of the way from the level to the candle's extreme. Two things in past candles measure the share:

- A path of few steps often has its high or low at its very start or end. Counting such missing wicks is
  precise, but blind to rare jumps.
- A driftless price goes nowhere on average after it triggers an order, so the mean fill is the mean close.
  That sees jumps too, but is noisy, and on real markets it is lowered by wicks that snap back.
"""

import numpy as np

from tickpaper.arrays import Array
from tickpaper.data.candles.rolling import recent_sums
from tickpaper.units import MINUTE

WINDOW = 20_000  # candles
SPELL = 10  # candles, whose ranges say how wild the market is
LEAST_CANDLES = 30
SHARE_PER_MISSING_WICK = 1.64  # in a Gaussian walk, for each chance of one
# The share on one-minute candles of a liquid coin. A longer candle has the same overshoot in a wider range.
# The share falls a little slower than the root of the length, since triggers fire in the wildest minutes.
USUAL_SHARE, USUAL_DECAY = 0.2, 0.43
PLAUSIBLE_JUMP_SHARE = 2.0  # on one-minute candles. A measure whose error is beyond this counts for little


def overshoot_shares(bars: Array, length_ns: int) -> tuple[Array, Array]:
    """For each candle, from those before it: the share that a stop pays, and the share that a target gains.

    A stop pays at least the usual share. A target gains only what the candles have shown.
    """
    up, down, body = (np.log(bars[name] / bars["open"]) for name in ("high", "low", "close"))
    minutes = max(length_ns / MINUTE, 1)
    by_closes, error = _by_closes(up, down, body)
    # On a coarse tick, or with a wide spread, wicks go missing without any overshoot.
    by_wicks = np.minimum(_by_wicks(up, down, body), by_closes + 2 * error)
    trust = 1 / (1 + minutes * (error / PLAUSIBLE_JUMP_SHARE) ** 2)
    known = _before(up > down) >= LEAST_CANDLES
    stop, target = (
        known * (by_wicks + trust * np.maximum(with_jumps - by_wicks, 0))
        for with_jumps in (by_closes, by_closes - error)
    )
    return stop.clip(USUAL_SHARE / minutes**USUAL_DECAY, 1), target.clip(0, 1)


def _by_wicks(up: Array, down: Array, body: Array) -> Array:
    missing = sum((end == tip) / 4 for end in (0, body) for tip in (up, down))
    weight = (up > down) * np.r_[0.0, recent_sums(up - down, SPELL)[:-1]] ** 2
    share: Array = SHARE_PER_MISSING_WICK * _before(weight * missing) / _before(weight).clip(1e-30)
    return share


def _by_closes(up: Array, down: Array, body: Array) -> tuple[Array, Array]:
    """The share and its standard error, over every level that past candles reached."""
    to_tip = up**2 + down**2
    to_close = 2 * body * (up + down) - to_tip
    total = _before(to_tip).clip(1e-30)
    share = _before(to_close) / total
    scatter = _before(to_close**2) - 2 * share * _before(to_close * to_tip) + share**2 * _before(to_tip**2)
    return share, np.sqrt(scatter.clip(0)) / total


def _before(values: Array) -> Array:
    sums: Array = np.r_[0.0, recent_sums(values, WINDOW)[:-1]]
    return sums
