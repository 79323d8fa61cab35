"""Realised volatility of the mid, for sizing."""

import math
from typing import Any

import numpy as np

from tickpaper.kernels import kernel
from tickpaper.units import DAY, SECOND

STEP_NS = SECOND  # shorter returns are mostly bid-ask bounce
MEMORY_STEPS = 3600
MIN_STEPS = 60
YEAR_NS = 365 * DAY

VOLATILITY = np.dtype(
    [("steps", "i8"), ("time_ns", "i8"), ("mid", "f8"), ("squares", "f8"), ("elapsed_ns", "f8")]
)


@kernel
def track_volatility(volatility: Any, time_ns: int, mid: float) -> None:
    if time_ns - volatility.time_ns < STEP_NS:
        return
    if volatility.mid:
        keep = 1 - 1 / MEMORY_STEPS
        volatility.squares = keep * volatility.squares + math.log(mid / volatility.mid) ** 2
        volatility.elapsed_ns = keep * volatility.elapsed_ns + (time_ns - volatility.time_ns)
        volatility.steps += 1
    volatility.time_ns, volatility.mid = time_ns, mid


def annual_volatility(volatility: Any) -> float | None:
    """None until there is enough to go on."""
    if volatility["steps"] < MIN_STEPS or not volatility["squares"]:
        return None
    return math.sqrt(volatility["squares"] / volatility["elapsed_ns"] * YEAR_NS)
