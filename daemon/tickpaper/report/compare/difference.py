"""The difference between two strategies' PnL, paired step by step so that what they share cancels."""

import math
from collections.abc import Sequence

import numpy as np

from tickpaper.report import trades
from tickpaper.report.activity import Activity
from tickpaper.report.compare.results import Leader
from tickpaper.report.doubts import swing
from tickpaper.report.prices import Prices
from tickpaper.report.records import Rows
from tickpaper.report.results import Caveat, Interval
from tickpaper.report.tally import Tally
from tickpaper.report.verdict import ROUNDING_USDT, standard_errors, variance_of_total

GAP = np.dtype([("time", "i8"), ("position", "f8"), ("price", "f8")])


def bets_on_the_gap(a: Activity, b: Activity, prices: Prices, start_ns: int, end_ns: int) -> Rows:
    """The bets of an account that holds B's position less A's. Runs that part only twice make two."""
    times = np.unique(np.concatenate([[start_ns], a.fills["time"], b.fills["time"]]))
    times = times[(times >= start_ns) & (times <= end_ns)]
    gap = np.zeros(len(times), GAP)
    gap["time"], gap["price"] = times, prices.last(times)
    gap["position"] = b.position_at(times) - a.position_at(times)
    return trades.bets(gap, end_ns)


def paired_interval(a: Tally, b: Tally, bets: float, trials: int, period_ns: int = 1) -> Interval:
    """Runs on different prices are compared only every `period_ns`, when both have a fresh one."""
    cuts = a.grid % period_ns == 0
    cuts[[0, -1]] = True
    steps, price_steps = np.diff((b.net - a.net)[cuts]), np.diff((b.from_prices - a.from_prices)[cuts])
    ratio = max(a.excursions.variance_ratio, b.excursions.variance_ratio)
    margin = standard_errors(bets, trials) * math.sqrt(variance_of_total(steps, price_steps, ratio))
    estimate = b.net_pnl - a.net_pnl
    return Interval(estimate, estimate - margin, estimate + margin)


def leader(difference: Interval, of_a: Sequence[Caveat], of_b: Sequence[Caveat]) -> Leader:
    """As with a verdict, a lead must stand even if each run's doubts went against it."""
    (a_worse, a_better), (b_worse, b_better) = swing(of_a), swing(of_b)
    if max(abs(difference.low), abs(difference.high)) < ROUNDING_USDT:
        return "same"
    if difference.low > b_worse + a_better + ROUNDING_USDT:
        return "b"
    return "a" if difference.high < -(a_worse + b_better + ROUNDING_USDT) else "unknown"
