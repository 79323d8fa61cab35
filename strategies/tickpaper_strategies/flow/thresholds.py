"""From a stream of log-likelihoods to verdicts. The gate, `evaluate` and the benchmarks all use this."""

import math
from bisect import bisect_left, insort
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta, field

import tickpaper
from tickpaper import Array

SETTLED_SCORES = 100
BREAK_SHARE_OF_BLOCKS = 0.2
AFTER_BREAK_SCALE = 0.5


class Rule(tickpaper.Params, frozen=True):
    block_pct: Annotated[float, Meta(ge=0.1, le=50)] = 5.0
    break_pct: Annotated[float, Meta(ge=0, le=50)] | None = None  # a fifth of block_pct
    halve_for_scores: Annotated[int, Meta(ge=0, le=100_000)] = 10
    window_scores: Annotated[int, Meta(ge=SETTLED_SCORES, le=100_000)] = 2000

    def __post_init__(self) -> None:
        if self.break_pct is not None and self.break_pct > self.block_pct:
            raise ValueError("break_pct cannot be above block_pct")


class Memory(tickpaper.State):
    scores: list[float] = field(default_factory=list)  # oldest first
    score: float | None = None
    threshold: float = math.nan  # those that `score` was judged by
    break_threshold: float = math.nan
    halved_for: int = 0


def quantile(ascending: Sequence[float], share: float) -> float:
    """Placed so that one more value from the same source falls below it with this chance."""
    place = min(max(share * (len(ascending) + 1) - 1, 0), len(ascending) - 1)
    below, above = ascending[math.floor(place)], ascending[math.ceil(place)]
    return below + (above - below) * (place % 1)


class Thresholds:
    """Judges each score against the recent ones. It updates its owner's Memory, which is saved."""

    def __init__(self, rule: Rule, validation_scores: Sequence[float], memory: Memory) -> None:
        self._rule, self._validation_scores, self._memory = rule, validation_scores, memory
        self._ascending = sorted(memory.scores)
        self._block_share = rule.block_pct / 100
        default = BREAK_SHARE_OF_BLOCKS * self._block_share
        self._break_share = default if rule.break_pct is None else rule.break_pct / 100

    def judge(self, score: float) -> None:
        """A score is judged by those before it, and only then joins them."""
        memory, ascending = self._memory, self._ascending
        memory.score = score
        if not math.isfinite(score):
            return
        memory.threshold = self._threshold(self._block_share)
        memory.break_threshold = self._threshold(self._break_share) if self._break_share else -math.inf
        if score < memory.break_threshold:
            memory.halved_for = self._rule.halve_for_scores + 1
        elif memory.halved_for:
            memory.halved_for -= 1
        memory.scores.append(score)
        insort(ascending, score)
        while len(ascending) > self._rule.window_scores:
            del ascending[bisect_left(ascending, memory.scores.pop(0))]

    @property
    def scale(self) -> float:
        memory = self._memory
        if memory.score is None or not memory.threshold <= memory.score < math.inf:
            return 0.0
        return AFTER_BREAK_SCALE if memory.halved_for else 1.0

    def _threshold(self, share: float) -> float:
        if len(self._ascending) >= SETTLED_SCORES:
            return quantile(self._ascending, share)
        # The lower of the two: a market that merely differs from the training data is soon let through.
        at_first = quantile(self._validation_scores, share)
        return min(at_first, quantile(self._ascending, share)) if self._ascending else at_first


def scales_of(scores: Array, validation_scores: Sequence[float], rule: Rule) -> Array:
    """What a fresh gate would say after each of one symbol's scores."""
    thresholds, scales = Thresholds(rule, validation_scores, Memory()), np.empty(len(scores))
    for index, score in enumerate(scores.tolist()):
        thresholds.judge(score)
        scales[index] = thresholds.scale
    return scales
