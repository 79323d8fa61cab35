"""What the portfolios that rank their symbols share."""

from typing import Annotated, Literal

from msgspec import Meta

import tickpaper
from tickpaper import Array, Signal
from tickpaper.bars import INTERVALS_NS

Bars = Annotated[int, Meta(ge=1, le=10_000)]


class RankingParams(tickpaper.Params, frozen=True):
    mode: Literal["cross_section", "time_series"] = "cross_section"
    interval: str = "1d"
    rebalance_bars: Bars = 7
    share: Annotated[float, Meta(gt=0, le=0.5)] = 0.2  # of the symbols, in each leg


def is_rebalance(params: RankingParams, bars: dict[str, Array]) -> bool:
    """By the calendar, so that it does not depend on when the run began."""
    open_ns = int(next(iter(bars.values()))["open_ns"][-1])
    return open_ns // INTERVALS_NS[params.interval] % params.rebalance_bars == 0


def follow(params: RankingParams, scores: dict[str, float], what: str) -> dict[str, Signal]:
    """Long the highest scores and short the lowest, or in a time series each by its own sign."""
    if params.mode == "time_series":
        sides = {symbol: (score > 0) - (score < 0) for symbol, score in scores.items()}
    else:
        ranked = sorted(scores, key=scores.__getitem__)
        count = min(max(round(len(ranked) * params.share), 1), len(ranked) // 2)
        sides = dict.fromkeys(ranked[:count], -1) | dict.fromkeys(ranked[len(ranked) - count :], 1)
    return {symbol: Signal(side, reason=f"{what} {scores[symbol]:+.3%}") for symbol, side in sides.items()}
