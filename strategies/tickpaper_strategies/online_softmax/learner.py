"""One compiled step per book message: label what has come due, learn from it, predict."""

from typing import Any

import numpy as np

from tickpaper import Array, kernel
from tickpaper_strategies.online_softmax.scorecard import SCORECARD, prior, score
from tickpaper_strategies.online_softmax.softmax import (
    BUY,
    CLASSES,
    HOLD,
    MAX_INPUTS,
    MODEL,
    SELL,
    learn,
    predict,
)

MOVES_KEPT = 600  # a minute of one-second labels
HOLD_SHARE = 1 / 3
MIN_CALLS_FOR_EDGE = 100

SAMPLE = np.dtype(
    [
        ("due", "i8"),
        ("mid", "f8"),
        ("direction", "i8"),
        ("predicted", "f8", CLASSES),
        ("prior", "f8", CLASSES),
        ("vector", "f8", MAX_INPUTS),
    ]
)

# `horizon` and `spacing` are in nanoseconds, or in book messages when `by_ticks` is set.
LEARNER = np.dtype(
    [
        ("model", MODEL),
        ("card", SCORECARD),
        ("by_ticks", "i8"),
        ("horizon", "i8"),
        ("spacing", "i8"),
        ("fixed_threshold_bps", "f8"),  # 0: use the trailing quantile
        ("min_confidence", "f8"),
        ("min_updates", "i8"),
        ("min_edge_bps", "f8"),
        ("tick_size", "f8"),
        ("ticks", "i8"),
        ("last_mid", "f8"),
        ("confidence", "f8"),
        ("next_sample", "i8"),
        ("stored", "i8"),
        ("labelled", "i8"),
        ("moves", "i8"),
        ("recent_moves", "f8", MOVES_KEPT),
        ("sorted_moves", "f8", MOVES_KEPT),
    ]
)


@kernel
def _remember_move(learner: Any, size_bps: float) -> None:
    """Keep the latest moves in order of size, by sliding the newest into the place the oldest leaves."""
    ordered, slot = learner.sorted_moves, learner.moves % MOVES_KEPT
    count = min(learner.moves + 1, MOVES_KEPT)
    at = np.searchsorted(ordered, learner.recent_moves[slot]) if learner.moves >= MOVES_KEPT else count - 1
    while at > 0 and ordered[at - 1] > size_bps:
        ordered[at] = ordered[at - 1]
        at -= 1
    while at < count - 1 and ordered[at + 1] < size_bps:
        ordered[at] = ordered[at + 1]
        at += 1
    ordered[at] = learner.recent_moves[slot] = size_bps
    learner.moves += 1


@kernel
def _label(learner: Any, move_bps: float, mid: float) -> int:
    if learner.fixed_threshold_bps:
        moved = abs(move_bps) > learner.fixed_threshold_bps
    else:
        quantile_bps = learner.sorted_moves[int(min(learner.moves, MOVES_KEPT) * HOLD_SHARE)]
        # A move of exactly one tick must count, whichever way the floats rounded.
        moved = abs(move_bps) >= max(quantile_bps, learner.tick_size / mid * 10_000) * (1 - 1e-6)
        _remember_move(learner, abs(move_bps))
    if not moved:
        return HOLD
    return BUY if move_bps > 0 else SELL


@kernel
def step(state: Array, samples: Array, vector: Array, time_ns: int, mid: float) -> tuple[int, float]:
    """Returns the direction to signal (0 for none) and its probability."""
    learner = state[0]
    model, card = learner.model, learner.card
    learner.ticks += 1
    now = learner.ticks if learner.by_ticks else time_ns

    while learner.labelled < learner.stored:
        sample = samples[learner.labelled % len(samples)]
        if sample.due > now:
            break
        # The mid that stood at the horizon, not the one that arrived after it.
        move_bps = ((mid if sample.due == now else learner.last_mid) / sample.mid - 1) * 10_000
        label = _label(learner, move_bps, sample.mid)
        score(card, sample, label, move_bps)
        learn(model, sample.vector, label)
        learner.labelled += 1
    learner.last_mid = mid

    predicted = predict(model, vector)
    learner.confidence = max(predicted[SELL], predicted[BUY])
    direction = 0
    if learner.confidence > learner.min_confidence and model.updates >= learner.min_updates:
        direction = 1 if predicted[BUY] > predicted[SELL] else -1

    if now >= learner.next_sample:
        learner.next_sample = (now // learner.spacing + 1) * learner.spacing
        sample = samples[learner.stored % len(samples)]
        sample.due, sample.mid, sample.direction = now + learner.horizon, mid, direction
        for label in range(CLASSES):
            sample.predicted[label], sample.prior[label] = predicted[label], prior(card, label)
        for column in range(MAX_INPUTS):
            sample.vector[column] = vector[column]
        learner.stored += 1

    proven = card.calls >= MIN_CALLS_FOR_EDGE and card.edge_bps >= learner.min_edge_bps
    if proven or np.isnan(learner.min_edge_bps):
        return direction, learner.confidence
    return 0, learner.confidence
