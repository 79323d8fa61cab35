from collections import Counter
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field

import tickpaper
from tickpaper import Array, BarNeed


class Pair(Struct):
    """Its gap is the first's price less the second's, each as a multiple of its base."""

    first: str
    second: str
    first_base: float
    second_base: float
    deviation: float  # of the gap, while the pair was formed
    side: int = 0  # in the first


class Pairs(tickpaper.Portfolio):
    """The distance method of Gatev, Goetzmann and Rouwenhorst: pick on a year, then trade for half a year."""

    class Params(tickpaper.Params, frozen=True):
        interval: str = "1d"
        formation_bars: Annotated[int, Meta(ge=3, le=10_000)] = 365
        trading_bars: Annotated[int, Meta(ge=1, le=10_000)] = 182
        pairs: Annotated[int, Meta(ge=1, le=1000)] = 5
        entry_deviations: Annotated[float, Meta(gt=0, le=100)] = 2.0

    class State(tickpaper.State):
        pairs: list[Pair] = field(default_factory=list)
        bars_left: int = 0

    params: Params
    state: State

    def setup(self) -> None:
        self.bars = BarNeed(self.params.interval, self.params.formation_bars)

    def on_bars(self, bars: dict[str, Array]) -> dict[str, float]:
        state = self.state
        if state.bars_left <= 0 or not state.pairs:
            state.pairs, state.bars_left = self._closest_pairs(bars), self.params.trading_bars
        state.bars_left -= 1
        legs: Counter[str] = Counter()
        for pair in state.pairs:
            if pair.first in bars and pair.second in bars:
                first, second = bars[pair.first]["close"][-1], bars[pair.second]["close"][-1]
                gap = first / pair.first_base - second / pair.second_base
                if abs(gap) > self.params.entry_deviations * pair.deviation:
                    pair.side = -1 if gap > 0 else 1
                elif gap * pair.side >= 0:
                    pair.side = 0  # the prices have crossed
                legs.update({pair.first: pair.side, pair.second: -pair.side})
        # A symbol may be in several pairs. All legs keep one size, so that the pairs stay hedged.
        most = max(Counter(name for p in state.pairs for name in (p.first, p.second)).values(), default=1)
        return {symbol: count / most for symbol, count in legs.items()}

    def _closest_pairs(self, bars: dict[str, Array]) -> list[Pair]:
        names, paths = list(bars), np.array([own["close"] / own["close"][0] for own in bars.values()])
        squares = (paths**2).sum(axis=1)
        distances = squares[:, None] + squares - 2 * paths @ paths.T
        firsts, seconds = np.triu_indices(len(names), 1)
        closest = np.argsort(distances[firsts, seconds], kind="stable")[: self.params.pairs]
        bases = [float(own["close"][-1]) for own in bars.values()]
        return [
            Pair(names[a], names[b], bases[a], bases[b], float(np.std(paths[a] - paths[b])))
            for a, b in zip(firsts[closest], seconds[closest], strict=True)
        ]
