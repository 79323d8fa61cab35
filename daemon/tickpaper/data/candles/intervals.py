"""The interval of one symbol's candle files, and which to use where there are several."""

from collections import defaultdict

import numpy as np

from tickpaper.bars.bar import INTERVALS_NS, MONTH
from tickpaper.data.candles.part import Part
from tickpaper.data.folders import NAMED_INTERVAL
from tickpaper.errors import InputError, Warn
from tickpaper.units import DAY, MINUTE, SECOND

INTERVAL_OF = {length_ns: interval for interval, length_ns in INTERVALS_NS.items()}
NEARLY_AS_LONG = 0.9


def spell(step_ns: int) -> str:
    whole_minutes = f"{step_ns // MINUTE}m" if step_ns % MINUTE == 0 else f"{step_ns / SECOND:g}s"
    return INTERVAL_OF.get(step_ns, whole_minutes)


def divides(step_ns: int, interval: str) -> bool:
    whole_ns = DAY if interval == MONTH else INTERVALS_NS[interval]
    return step_ns == INTERVALS_NS[interval] or whole_ns % step_ns == 0


def of_one_interval(parts: list[Part], interval: str | None, warn: Warn) -> tuple[int, list[Part]]:
    """The step between rows, and the files that have it. `interval` is what they must be able to give."""
    by_step: defaultdict[int | None, list[Part]] = defaultdict(list)
    for part in parts:
        by_step[part.step_ns()].append(part)
    single_rows = by_step.pop(None, [])
    groups = {step_ns: group for step_ns, group in by_step.items() if step_ns}
    if not groups:
        raise InputError(f"{parts[0].path} has a single candle, which does not show its interval")
    usable = [step_ns for step_ns in groups if not interval or divides(step_ns, interval)]
    if not usable:
        raise InputError(
            f"{groups[min(groups)][0].path} has {spell(min(groups))} candles, and {interval} bars cannot be "
            f"made from them; get {interval} candles with `tickpaper history`"
        )
    if len(groups) == 1:
        return usable[0], parts
    if not all(NAMED_INTERVAL.search(part.path.name) for part in parts):
        found = " and ".join(f"{group[0].path} has {spell(step)} candles" for step, group in groups.items())
        raise InputError(f"{found}; give one interval for each symbol")
    days = {step_ns: _days(group, step_ns) for step_ns, group in sorted(groups.items())}
    enough = NEARLY_AS_LONG * max(days[step_ns] for step_ns in usable)
    best = min(step_ns for step_ns in usable if days[step_ns] >= enough)
    others = ", ".join(f"{days[step_ns]:,.1f} of {spell(step_ns)}" for step_ns in days if step_ns != best)
    warn(
        f"{groups[best][0].path}: using the {days[best]:,.1f} days of {spell(best)} candles, and not "
        f"{others}; to use those, name their files alone"
    )
    named = {_named_interval(part) for part in groups[best]}
    return best, groups[best] + [part for part in single_rows if _named_interval(part) in named]


def _named_interval(part: Part) -> tuple[str, ...]:
    return tuple(found[0] for found in NAMED_INTERVAL.finditer(part.path.name))


def _days(parts: list[Part], step_ns: int) -> float:
    return len(np.unique(np.concatenate([part.bars["open_ns"] for part in parts]))) * step_ns / DAY
