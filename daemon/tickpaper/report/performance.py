"""Drawdown, risk-adjusted return, and what holding or random timing would have made."""

import math
from typing import Literal

import numpy as np

from tickpaper.report.drawdowns import deepest_drawdowns
from tickpaper.report.records import Floats, Times
from tickpaper.report.results import Comparisons, Curves, Interval, Performance
from tickpaper.report.tally import Tally
from tickpaper.report.thinning import extremes
from tickpaper.report.verdict import YEAR
from tickpaper.units import DAY, HOUR, SECOND

SHORTEST_FOR_RATIOS = 7 * DAY  # an annual Sharpe ratio measured over a week is already give or take 7
SHORTEST_FOR_DAILY = 90 * DAY
CURVE_STRETCHES = 400


def sharpe(returns: Floats, periods_a_year: float) -> float | None:
    deviation = float(returns.std(ddof=1))
    return float(returns.mean()) / deviation * math.sqrt(periods_a_year) if deviation else None


def sortino(returns: Floats, periods_a_year: float) -> float | None:
    downside = math.sqrt(np.mean(np.minimum(returns, 0) ** 2))
    return float(returns.mean()) / downside * math.sqrt(periods_a_year) if downside else None


def max_drawdown(equity: Floats) -> tuple[float, float]:
    """The deepest fall from a peak, in USDT and as a percentage of that peak."""
    peaks = np.maximum.accumulate(equity)
    falls = peaks - equity
    shares = np.divide(falls, peaks, out=np.zeros_like(falls), where=peaks > 0)
    return float(falls.max()), 100 * float(shares.max())


def performance(
    tally: Tally, starting_equity: float, sampled_ns: Times, sampled_equity: Floats
) -> Performance:
    """`sampled_equity` is the journal's, at the mark, which may stray from the mid."""
    net, length_ns = tally.net, tally.window.end_ns - tally.window.start_ns
    paths = starting_equity + tally.excursions.around(net), np.append(starting_equity, sampled_equity)
    falls = [max_drawdown(path) for path in paths]
    # What happens inside a step is dated at that step's end.
    times = np.repeat(tally.grid, 3)[2:], np.append(tally.grid[0], sampled_ns)
    deeper = int(falls[1][0] > falls[0][0])
    drawdowns = deepest_drawdowns(np.maximum(times[deeper], tally.window.start_ns + 1), paths[deeper])
    period: Literal["hour", "day"] | None = None
    ratios: tuple[float | None, float | None] = (None, None)
    if length_ns >= SHORTEST_FOR_RATIOS:
        period = "day" if length_ns >= SHORTEST_FOR_DAILY else "hour"
        period_ns = DAY if period == "day" else HOUR
        cuts = tally.grid % period_ns == 0
        cuts[[0, -1]] = True  # the periods at the ends may be short, but leaving them out could hide a loss
        pnl = np.diff(net[cuts])
        ratios = sharpe(pnl, YEAR / period_ns), sortino(pnl, YEAR / period_ns)
    days = tally.window.seconds * SECOND / DAY
    return Performance(
        max(fall for fall, _ in falls),
        max(share for _, share in falls),
        *ratios,
        period,
        float(np.mean(tally.gross != 0)),
        float(tally.gross.mean()),
        tally.mean_net_exposure,
        tally.traded / starting_equity / days if starting_equity > 0 and days else 0.0,
        drawdowns,
    )


def comparisons(tally: Tally) -> Comparisons:
    """Random timing is every circular shift of the strategy's own exposures, charged its own costs."""
    holding, average = float(tally.benchmark.holding[-1]), float(tally.market.path[-1])
    shifted = tally.benchmark.shifted + average
    earned = float(tally.from_prices[-1]) + tally.parts["funding"]
    middle, low, high = (np.quantile(shifted, [0.5, 0.025, 0.975]) + tally.net_pnl - earned).tolist()
    beaten = float(np.mean(shifted < earned)) if tally.timed and shifted.any() else None
    return Comparisons(holding, average, Interval(middle, low, high), beaten)


def curves(tally: Tally, leg_paths: Floats | None) -> Curves:
    net = tally.net
    path = tally.excursions.around(net)
    falls = path - np.maximum.accumulate(path)
    drawn = [net, tally.from_prices, tally.benchmark.holding, *(() if leg_paths is None else leg_paths)]
    # The net PnL keeps its extremes in every stretch, and the other curves in every fourth.
    stretches = [CURVE_STRETCHES, *[CURVE_STRETCHES // 4] * (len(drawn) - 1)]
    kept = np.unique(
        np.concatenate([extremes(tally.grid, *pair) for pair in zip(drawn, stretches, strict=True)])
    )
    deepest = np.append(0.0, np.minimum.reduceat(falls[1:], 3 * kept[:-1]))
    # The most since the point before, so that thinning hides no peak of the inventory.
    most = np.maximum.reduceat(np.abs(tally.held), kept[:-1], axis=1)
    paths = {
        "net_pnl": net[kept],
        "before_costs": tally.from_prices[kept],
        "holding": tally.benchmark.holding[kept],
        "drawdown": deepest,
        "most_long": np.append(most[0, 0], most[0]),
        "most_short": 0.0 - np.append(most[1, 0], most[1]),
        "market": tally.market.path[kept],
    }
    if leg_paths is not None:
        paths |= {"long_pnl": leg_paths[0, kept], "short_pnl": leg_paths[1, kept]}
    return Curves(tally.grid[kept].tolist(), **{name: path.round(4).tolist() for name, path in paths.items()})
