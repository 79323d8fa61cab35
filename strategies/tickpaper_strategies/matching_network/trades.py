"""How much to trade a pattern, and where to get out."""

from typing import NamedTuple

from tickpaper import Array
from tickpaper_strategies.matching_network.patterns import (
    BREAKOUT,
    CONTINUATION,
    FALSE_BREAKOUT,
    REVERSAL,
    Setup,
)

TIERS = ((0.8, 1.0), (0.6, 0.7), (0.4, 0.4))  # a confidence, and the exposure above it
LEAST_ENTROPY_FACTOR = 0.5
SWING_BARS = 5
TRAIL_IN_TRUE_RANGES = 3.0
WITH_THE_MOVE = {CONTINUATION: 1, BREAKOUT: 1, REVERSAL: -1, FALSE_BREAKOUT: -1}
LEAST_REWARD_TO_RISK = {CONTINUATION: 2, BREAKOUT: 2, REVERSAL: 3, FALSE_BREAKOUT: 2}


class Exits(NamedTuple):
    stop_price: float
    take_profit_price: float
    trailing_distance: float | None


def size(confidence: float, relative_entropy: float) -> float:
    """`relative_entropy` runs from 0, with all attention on one support, to 1, with it spread evenly."""
    tier = next((exposure for least, exposure in TIERS if confidence > least), 0.0)
    return tier * min(max(1 - relative_entropy, LEAST_ENTROPY_FACTOR), 1.0)


def exits(pattern: int, setup: Setup, bars: Array, margin: float) -> Exits | None:
    """The stop lies `margin` true ranges beyond the price that would prove the pattern wrong.

    A target too near for the pattern's reward to risk is moved out. None if the levels are not prices.
    """
    direction, price = setup.direction, float(bars["close"][-1])
    side = direction * WITH_THE_MOVE[pattern]
    ahead, behind = (setup.top, setup.bottom) if direction > 0 else (setup.bottom, setup.top)
    adverse = bars["low" if side > 0 else "high"]
    if pattern == CONTINUATION:
        wrong_at, target = side * (side * adverse[-SWING_BARS:]).min(), price
    elif pattern == BREAKOUT:
        wrong_at, target = ahead, 2 * ahead - behind
    else:
        wrong_at, target = direction * max(direction * ahead, direction * adverse[-1]), behind
    risk = float(side * (price - wrong_at)) + margin * setup.true_range
    reward = max(side * (target - price), LEAST_REWARD_TO_RISK[pattern] * risk)
    trail = TRAIL_IN_TRUE_RANGES * setup.true_range if pattern == CONTINUATION else None
    found = Exits(price - side * risk, price + side * reward, trail)
    return found if min(setup.true_range, found.stop_price, found.take_profit_price) > 0 else None
