"""Whether to believe a sweep's order: which variants luck could have put first, and what each key does."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from msgspec import Struct

from tickpaper.report.results import Interval, Stop
from tickpaper.report.verdict import ROUNDING_USDT, standard_errors, variance_of_total
from tickpaper.report.wording import spelled

MOST_LEVELS = 8  # more numbers than this are grouped into ranges
RANGES = 5


class Result(Protocol):
    strategy: str
    values: dict[str, Any]
    stops: list[Stop]
    independent_bets: float
    net_pnl: float
    curve: list[float]


class Level(Struct):
    """One value of a key, or a range of them. The figures are of the variants that ran: null if none did."""

    label: str
    variants: int
    ran: int
    net_pnl: Interval | None  # their mean, least and most
    behind_best: Interval | None  # the best level's mean less this one's


class Effect(Struct):
    strategy: str
    key: str
    best: str | None
    levels: list[Level]


def ran(result: Result) -> bool:
    return result.independent_bets > 0 and not result.stops


def lead(ahead: Sequence[Result], behind: Sequence[Result], choices: int) -> Interval:
    """One group's mean PnL less another's, paired slice by slice so that the market's common move cancels.

    The leader was picked after the fact, so each pair among the `choices` counts as a trial.
    """
    steps = np.diff(np.mean([one.curve for one in ahead], 0) - np.mean([one.curve for one in behind], 0))
    # Two variants that differ in a few slices have made only so many different bets.
    own_bets = min(max(one.independent_bets for one in group) for group in (ahead, behind))
    bets = min(own_bets, float(np.sum(steps**2) ** 2 / np.sum(steps**4))) if steps.any() else 0
    margin = standard_errors(bets, max(math.comb(choices, 2), 1)) * math.sqrt(variance_of_total(steps, steps))
    return Interval(float(steps.sum()), float(steps.sum()) - margin, float(steps.sum()) + margin)


def is_tie(gap: Interval | None) -> bool:
    return gap is not None and max(abs(gap.low), abs(gap.high)) < ROUNDING_USDT


def is_clear(gap: Interval | None) -> bool:
    return gap is not None and gap.low > ROUNDING_USDT


def effects(results: Sequence[Result]) -> list[Effect]:
    """For each strategy, in the order of its best variant, and each key that has several values."""
    found = []
    for strategy in dict.fromkeys(result.strategy for result in results):
        own = [result for result in results if result.strategy == strategy]
        for key in dict.fromkeys(key for result in own for key in result.values):
            if len(groups := _by_level(own, key)) > 1:
                found.append(_effect(strategy, key, groups))
    return found


def _effect(strategy: str, key: str, groups: dict[str, list[Result]]) -> Effect:
    running = {label: own for label, group in groups.items() if (own := list(filter(ran, group)))}
    means = {label: float(np.mean([one.net_pnl for one in group])) for label, group in running.items()}
    best = max(means, key=means.__getitem__, default=None)
    levels = []
    for label, group in groups.items():
        level = Level(label, len(group), len(running.get(label, ())), None, None)
        if best is not None and label in running:
            pnl = [one.net_pnl for one in running[label]]
            level.net_pnl = Interval(means[label], min(pnl), max(pnl))
            level.behind_best = None if label == best else lead(running[best], running[label], len(running))
        levels.append(level)
    return Effect(strategy, key, best, levels)


def _by_level(results: list[Result], key: str) -> dict[str, list[Result]]:
    values = [result.values.get(key) for result in results]
    if all(type(value) in (int, float) for value in values):
        numbers = sorted({result.values[key] for result in results})
        if len(numbers) > MOST_LEVELS:
            return {
                f"{part[0]:.4g} to {part[-1]:.4g}": [
                    one for one in results if part[0] <= one.values[key] <= part[-1]
                ]
                for part in np.array_split(numbers, RANGES)
            }
        results = sorted(results, key=lambda result: result.values[key])
    groups = defaultdict(list)
    for result in results:
        groups[spelled(result.values.get(key))].append(result)
    return groups
