"""What the market alone would have paid a portfolio: its beta in an equal-weight basket of its symbols.

Its average position in each symbol will not do. A rule that buys what has risen is on average long of
whatever rose, so that benchmark has hindsight, and more of it with every symbol.
"""

from dataclasses import dataclass

import numpy as np

from tickpaper.grid import inside_steps
from tickpaper.report.activity import Activity
from tickpaper.report.benchmark import MarketPart, by_side, funding_per_coin
from tickpaper.report.records import Floats, Times

SLICES = 256  # betas are measured over these, since symbols do not move in the very same step


@dataclass(frozen=True)
class _Member:
    returns: Floats  # in each slice
    listed: slice  # the steps from its first move to its last
    counted: Times  # rows of the steps from and to which the portfolio could trade it
    mean_held: Floats  # over those steps, in USDT: long, and short


class Basket:
    def __init__(self, grid: Times) -> None:
        self._grid = grid
        steps = len(grid) - 1
        self._slices = np.linspace(0, steps, min(SLICES, steps), False).astype(int)
        self._returns, self._funding, self._listed = np.zeros((3, steps))
        self._members: list[_Member] = []

    def add(self, activity: Activity, mids: Floats) -> None:
        returns = np.diff(mids) / mids[:-1]
        moved = np.flatnonzero(returns)
        if not len(moved):
            return
        listed = slice(moved[0], moved[-1] + 1)
        self._returns += returns
        self._funding[listed] += (np.diff(funding_per_coin(activity, self._grid)) / mids[:-1])[listed]
        self._listed[listed] += 1

        inside = inside_steps(self._grid)
        counted = np.zeros(len(inside), bool)
        counted[listed] = activity.could_trade(inside)[listed]
        held = (activity.position_at(inside) * mids[:-1])[counted & (returns != 0)]
        if held.any():
            spans = np.flatnonzero(np.diff(counted, prepend=False, append=False)).reshape(-1, 2)
            sliced = np.add.reduceat(returns, self._slices)
            self._members.append(_Member(sliced, listed, spans, by_side(held).mean(axis=1)))

    def market_part(self) -> MarketPart:
        listed = np.maximum(self._listed, 1)
        returns, funding = self._returns / listed, self._funding / listed
        held = np.zeros((2, len(returns)))  # in the basket, for the long side and for the short
        for member in self._members:
            in_basket = member.mean_held * self._beta(member, returns)
            for start, end in member.counted:
                held[:, start:end] += in_basket[:, None]
        net, earned = held.sum(axis=0), returns + funding
        return MarketPart(
            path=np.append(0, np.cumsum(net * earned)),
            from_prices=np.append(0, np.cumsum(net * returns)),
            sides=held @ earned,
            bought=float(np.abs(net).max()),
        )

    def _beta(self, member: _Member, returns: Floats) -> float:
        while_listed = np.zeros(len(returns))
        while_listed[member.listed] = returns[member.listed]
        market = np.add.reduceat(while_listed, self._slices)
        return float(member.returns @ market / (market @ market)) if market.any() else 0.0
