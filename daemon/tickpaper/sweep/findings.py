"""What a sweep found, in words: the same in the terminal and on the page."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tickpaper.report import wording
from tickpaper.report.verdict import why_withheld
from tickpaper.report.wording import plural, signed, some, spelled
from tickpaper.sweep.effects import Effect, is_clear, is_tie, ran
from tickpaper.sweep.ranking import Ranked, Ranking
from tickpaper.sweep.variants import Failure
from tickpaper.units import SECOND

MOST_FAILURES = 10
IN_SAMPLE = (
    "Caution: a variant marked in sample has a model or gate that was trained on this input. "
    "That flatters it, so it is never called an edge. Sweep later data, or use --train."
)
RANKED_LAST = "Variants that were stopped in any span, and then those that held no position, rank last."


def _settings(values: dict[str, Any]) -> list[str]:
    return [f"{key}={spelled(value)}" for key, value in values.items()]


def label(variant: Ranked) -> str:
    return (
        f"{variant.strategy} with {', '.join(_settings(variant.values))}"
        if variant.values
        else variant.strategy
    )


def headline(ranking: Ranking) -> str:
    length = wording.duration((ranking.end_ns - ranking.start_ns) / SECOND)
    span = f"from {wording.moment(ranking.start_ns + 1)} to {wording.moment(ranking.end_ns)} UTC"
    ranked = f"{plural(len(ranking.variants), 'variant')}, ranked on {length}"
    if ranking.in_sample:
        return f"{ranked}, {span}. In sample: {ranking.in_sample:,} of them."
    if not ranking.out_of_sample:
        return f"{ranked}, {span}."
    return f"{ranked} out of sample, {span}."


def belief(best: Ranked) -> str:
    """Whether the first has an edge."""
    if best.verdict == "edge":
        return "Its edge holds up, even allowing for the search."
    if not ran(best):
        return "There is no winner: every variant was stopped, or held no position."
    if best.verdict == "no_edge":
        return "Do not trade it: even the first has no edge."
    if why_withheld(best.caveats):
        return "Do not believe it yet: a caveat withholds the verdict."
    return "Do not believe it yet: this data does not show an edge."


def standing(ranking: Ranking) -> Iterator[str]:
    """Whether the first is better than the others."""
    best, *others = ranking.variants
    others = list(filter(ran, others))
    if tied := [one for one in others if is_tie(one.behind_first)]:
        changes = [
            " ".join(setting for setting in _settings(one.values) if setting not in _settings(best.values))
            if one.strategy == best.strategy
            else label(one)
            for one in tied
        ]
        yield f"It ties with {plural(len(tied), 'other')}, whose results are the same: {some(changes)}."
    if others := [one for one in others if not is_tie(one.behind_first)]:
        beaten = sum(is_clear(one.behind_first) for one in others)
        rest = f"the {plural(len(others), 'other')} that ran{' differently' * bool(tied)}"
        if beaten == len(others):
            yield f"It is ahead of {rest} by more than luck explains."
        elif beaten:
            close = len(others) - beaten
            yield f"It is clearly ahead of {beaten:,} of {rest}. Luck could explain its lead over {close:,}."
        else:
            yield f"Luck could explain its lead over {rest}, so the order says little."


def effect(of_key: Effect) -> str:
    rivals = [level for level in of_key.levels if level.behind_best]
    if not rivals:
        return "Too few of its values ran to compare them."
    if all(is_tie(level.behind_best) for level in rivals):
        return "It makes no difference: every value that ran gives the same results."
    close = [level.label for level in rivals if not is_clear(level.behind_best)]
    if not close:
        return f"{of_key.best} did best on average, by more than luck explains."
    if len(close) == len(rivals):
        return f"No value is clearly best: {of_key.best} leads on average, but luck could explain that."
    worse = [level.label for level in rivals if is_clear(level.behind_best)]
    return f"{of_key.best} clearly beats {some(worse)} on average, but cannot be told from {some(close)}."


def effect_title(ranking: Ranking, of_key: Effect) -> str:
    several = len({variant.strategy for variant in ranking.variants}) > 1
    return f"{of_key.key} of {of_key.strategy}" if several else of_key.key


def failures(ranking: Ranking) -> Iterator[str]:
    """One for each error, with the settings that its variants have in common."""
    groups: dict[tuple[str, str], list[Failure]] = defaultdict(list)
    for failure in ranking.failures:
        groups[failure.strategy, failure.error].append(failure)
    for (strategy, error), group in list(groups.items())[:MOST_FAILURES]:
        shared = {
            key: value
            for key, value in group[0].values.items()
            if all(one.values.get(key) == value for one in group)
        }
        count = f"{len(group):,} variants of " if len(group) > 1 else ""
        yield f"{count}{' '.join([strategy, *_settings(shared)])} failed: {error}"
    if len(groups) > MOST_FAILURES:
        yield f"and {plural(len(groups) - MOST_FAILURES, 'other error')}, which results.json lists"


def footnotes(ranking: Ranking) -> Iterator[str]:
    yield wording.allowance(ranking.trials)
    if ranking.walk_forward and len(ranking.variants) > 1:
        made = signed(sum(pick.pnl for pick in ranking.walk_forward))
        spans = plural(len(ranking.walk_forward), "span")
        switching = "Without hindsight, switching" if ranking.out_of_sample else "Switching"
        yield f"{switching} to the leader so far before each span made {made} over {spans}."
    if not all(map(ran, ranking.variants)):
        yield RANKED_LAST
    if ranking.in_sample:
        yield IN_SAMPLE
    if ranking.approximate_fills:
        yield wording.APPROXIMATE
