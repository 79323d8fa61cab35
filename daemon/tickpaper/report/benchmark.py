"""What the market alone would have paid a strategy: coins, held at its own size, with their funding."""

import numpy as np
from scipy import fft

from tickpaper.report.activity import Activity, Window, inside_steps
from tickpaper.report.records import Floats, Times, level_at, total_at


class Benchmark:
    """The paths are of PnL, with a value for each moment of the grid."""

    def __init__(self, window: Window, grid: Times) -> None:
        self._window, self._grid = window, grid
        self.holding, self.average, self.average_from_prices = np.zeros((3, len(grid)))
        self.shifted = np.zeros(len(grid) - 1)  # what its exposures would have made at other times
        self.bought = 0.0  # the value of its average position, at the start

    def add(self, activity: Activity, mids: Floats) -> None:
        """Steps spent stopped and flat are left out, or they would pass for a choice to stay out."""
        grid, inside = self._grid, inside_steps(self._grid)
        position = activity.position_at(inside)
        counted = np.ones(len(inside), bool)
        for from_ns, to_ns in activity.idle:
            counted &= (inside < from_ns) | (inside > to_ns) | (position != 0)
        moves = np.diff(mids) * counted
        per_coin = moves + np.diff(_funding_per_coin(activity, grid)) * counted
        if not per_coin.any():
            return
        coins, value = _full_size(activity, inside)
        first = int(np.argmax(counted))
        self.holding[1:] += (value[first] or self._window.notional) / mids[first] * np.cumsum(per_coin)

        exposure, earned = position / coins, coins * per_coin
        # Averaged over the steps in which the price moved, so that a long outage does not outweigh them.
        average = float(exposure[per_coin != 0].mean())
        self.bought += abs(average) * float(value[first])
        self.average[1:] += average * np.cumsum(earned)
        self.average_from_prices[1:] += average * np.cumsum(coins * moves)
        exposure, earned = exposure[counted], earned[counted]
        shifted = fft.irfft(np.conj(fft.rfft(exposure)) * fft.rfft(earned), len(earned))
        # Symbols may differ in their counted steps, so each is shifted by the same share of its own.
        shifted = shifted[np.arange(len(counted)) * len(shifted) // len(counted)]
        self.shifted += shifted - shifted.mean() + average * earned.sum()


def _full_size(activity: Activity, when: Times) -> tuple[Floats, Floats]:
    """The coins that an exposure of 1 stood for at each moment, and their value when they were sized.

    It changes only when the strategy is sized anew, so one that only holds is its own benchmark.
    """
    signals, fills = activity.signals, activity.fills
    sized = signals[signals["target"] * signals["exposure"] * signals["gate_scale"] > 0]
    if len(sized):
        coins = sized["target"] / (sized["exposure"] * sized["gate_scale"])
        latest = np.maximum(np.searchsorted(sized["time"], when, "right") - 1, 0)
        return coins[latest], (coins * sized["mid"])[latest]
    if len(fills):
        largest = fills[np.argmax(np.abs(fills["position"]))]
        coins = np.full(len(when), abs(largest["position"]))
        return coins, coins * largest["price"]
    return np.ones(len(when)), np.zeros(len(when))


def _funding_per_coin(activity: Activity, when: Times) -> Floats:
    """What holding one coin had received by each moment.

    Before the first settlement in the journal, which older versions did not record, only those that the
    strategy itself paid are known.
    """
    settlements, own = activity.settlements, activity.funding
    own = own[own["time"] < settlements["time"][0]] if len(settlements) else own
    held = activity.position_at(own["time"] - 1)
    received = np.divide(own["amount"], held, out=np.zeros(len(own)), where=held != 0)
    return total_at(settlements, when) + level_at(own["time"], np.cumsum(received), when)
