"""How the learner's predictions fared, each judged as it was made, before its label was learned."""

import math
from typing import Any

import numpy as np

from tickpaper import kernel
from tickpaper_strategies.online_softmax.softmax import CLASSES

MEMORY = 20_000  # labels; about half an hour at ten a second. Older ones fade.
EDGE_MEMORY = 2_000

SCORECARD = np.dtype(
    [
        ("labels", "i8"),
        ("class_counts", "f8", CLASSES),
        ("log_loss", "f8"),
        ("prior_log_loss", "f8"),
        ("calls", "i8"),
        ("edge_bps", "f8"),
    ]
)


@kernel
def prior(card: Any, label: int) -> float:
    """The class's share of the labels so far, with one imagined label in each class."""
    counts = card.class_counts
    return float((counts[label] + 1) / (counts[0] + counts[1] + counts[2] + CLASSES))


@kernel
def score(card: Any, sample: Any, label: int, move_bps: float) -> None:
    card.labels += 1
    weight = 1 / min(card.labels, MEMORY)
    card.log_loss += weight * (-math.log(max(sample.predicted[label], 1e-15)) - card.log_loss)
    card.prior_log_loss += weight * (-math.log(sample.prior[label]) - card.prior_log_loss)
    for other in range(CLASSES):
        card.class_counts[other] *= 1 - 1 / MEMORY
    card.class_counts[label] += 1
    if sample.direction:
        card.calls += 1
        card.edge_bps += (sample.direction * move_bps - card.edge_bps) / min(card.calls, EDGE_MEMORY)
