"""What the market alone would have paid a strategy: coins, held at its own size, with their funding."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from tickpaper.grid import inside_steps
from tickpaper.report.activity import Activity, Window
from tickpaper.report.records import Floats, Times, level_at, total_at


@dataclass
class MarketPart:
    """The paths are of PnL, with a value for each moment of the grid."""

    path: Floats
    from_prices: Floats  # the same without funding
    sides: Floats  # its total, for long positions and for short ones
    bought: float  # the value of what it holds, when bought


def by_side(amounts: Floats) -> Floats:
    """Two rows that add up to the amounts: what is long, and what is short."""
    return np.stack([np.maximum(amounts, 0), np.minimum(amounts, 0)])


class Benchmark:
    """The paths are of PnL, with a value for each moment of the grid."""

    def __init__(self, window: Window, grid: Times, is_portfolio: bool) -> None:
        self._window, self._grid, self._is_portfolio = window, grid, is_portfolio
        self.holding = np.zeros(len(grid))
        self.average = MarketPart(np.zeros(len(grid)), np.zeros(len(grid)), np.zeros(2), 0.0)
        # What its exposures would have made at other times, less the mean.
        self.shifted = np.zeros(len(grid) - 1)

    def add(self, activity: Activity, mids: Floats) -> None:
        grid, inside = self._grid, inside_steps(self._grid)
        position = activity.position_at(inside)
        counted = activity.could_trade(inside)
        moves = np.diff(mids) * counted
        per_coin = moves + np.diff(funding_per_coin(activity, grid)) * counted
        if not per_coin.any():
            return
        coins, value = _full_size(activity, inside)
        first = int(np.argmax(counted))
        self.holding[1:] += (value[first] or self._window.notional) / mids[first] * np.cumsum(per_coin)

        exposure, earned = position / coins, coins * per_coin
        # Averaged over the steps in which the price moved, so that a long outage does not outweigh them.
        average = float(exposure[per_coin != 0].mean())
        self.average.bought += abs(average) * float(value[first])
        self.average.sides += by_side(exposure[per_coin != 0]).mean(axis=1) * earned.sum()
        self.average.path[1:] += average * np.cumsum(earned)
        self.average.from_prices[1:] += average * np.cumsum(coins * moves)
        if self._is_portfolio:
            # It may hold a symbol once in years, so that number of coins means nothing at other times.
            exposure, earned = position * mids[:-1], per_coin / mids[:-1]
        exposure, earned = exposure[counted], earned[counted]
        shifted = fft.irfft(np.conj(fft.rfft(exposure)) * fft.rfft(earned), len(earned))
        # Symbols may differ in their counted steps, so each is shifted by the same share of its own.
        shifted = shifted[np.arange(len(counted)) * len(shifted) // len(counted)]
        self.shifted += shifted - shifted.mean()


def _full_size(activity: Activity, when: Times) -> tuple[Floats, Floats]:
    """The coins that an exposure of 1 stood for at each moment, and their value when they were sized.

    It changes only when the strategy is sized anew, so one that only holds is its own benchmark.
    """
    signals, fills = activity.signals, activity.fills
    rows = np.flatnonzero(signals["target"] * signals["exposure"] * signals["gate_scale"] > 0)
    if len(rows):
        latest = signals.take(rows[np.maximum(np.searchsorted(signals["time"][rows], when, "right") - 1, 0)])
        coins = latest["target"] / (latest["exposure"] * latest["gate_scale"])
        return coins, coins * latest["mid"]
    if len(fills):
        largest = fills[np.argmax(np.abs(fills["position"]))]
        coins = np.full(len(when), abs(largest["position"]))
        return coins, coins * largest["price"]
    return np.ones(len(when)), np.zeros(len(when))


def funding_per_coin(activity: Activity, when: Times) -> Floats:
    """What holding one coin had received by each moment.

    Before the first settlement in the journal, which older versions did not record, only those that the
    strategy itself paid are known.
    """
    settlements, own = activity.settlements, activity.funding
    own = own[own["time"] < settlements["time"][0]] if len(settlements) else own
    held = activity.position_at(own["time"] - 1)
    received = np.divide(own["amount"], held, out=np.zeros(len(own)), where=held != 0)
    return total_at(settlements, when) + level_at(own["time"], np.cumsum(received), when)
