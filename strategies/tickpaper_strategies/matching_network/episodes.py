"""N-way K-shot episodes, and their loss. Imports torch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from tickpaper import Array
from tickpaper_strategies.matching_network.network import RULED_OUT, Matcher


class Episode(NamedTuple):
    """`supports` and `queries` are row numbers. Their labels are places in `classes`."""

    classes: Array
    supports: Array
    support_labels: Array
    queries: Array
    query_labels: Array


class Episodes:
    """Draws from rows in order of time. Every support's label was known before the first query's time,
    so that no query can be answered by a neighbour whose future overlaps its own.
    """

    def __init__(self, labels: Array, time_ns: Array, known_ns: Array, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._rows = {label: np.flatnonzero(labels == label) for label in np.unique(labels).tolist()}
        self._time_ns = {label: time_ns[rows] for label, rows in self._rows.items()}
        self._known_ns = {label: np.maximum.accumulate(known_ns[rows]) for label, rows in self._rows.items()}

    def cuts(self, shots: int) -> tuple[int, int]:
        """The first and last moments with `shots` of each class before them, and a query after."""
        first = max(int(known[min(shots, len(known)) - 1]) for known in self._known_ns.values()) + 1
        return first, min(int(times[-1]) for times in self._time_ns.values())

    def draw(self, ways: int, shots: int, queries: int, cut_ns: int | None = None) -> Episode:
        random = self._random
        if cut_ns is None:
            cut_ns = int(random.integers(*self.cuts(shots), endpoint=True))
        classes = random.choice(list(self._rows), ways, replace=False)
        supports, asked = [], []
        for label in classes.tolist():
            rows = self._rows[label]
            earlier = rows[: np.searchsorted(self._known_ns[label], cut_ns)]
            later = rows[np.searchsorted(self._time_ns[label], cut_ns) :]
            supports.append(random.choice(earlier, shots, replace=False))
            asked.append(random.choice(later, queries))
        order = random.permutation(ways * shots)  # or the context LSTM learns a class from its place
        places = np.arange(ways)
        return Episode(
            classes,
            np.concatenate(supports)[order],
            places.repeat(shots)[order],
            np.concatenate(asked),
            places.repeat(queries),
        )


def episode_loss(
    matcher: Matcher,
    episode: Episode,
    windows: Callable[[Array], Tensor],
    group_of: Array | None = None,
) -> Tensor:
    """With `group_of` each class, a query is asked only which class of its own group it is."""
    queries = windows(episode.queries)
    support_labels, labels = (
        queries.new_tensor(found).long() for found in (episode.support_labels, episode.query_labels)
    )
    logits = matcher.classify(queries, windows(episode.supports), support_labels)
    if group_of is not None:
        groups = queries.new_tensor(group_of[episode.classes])
        logits = logits.masked_fill(groups[labels, None] != groups, RULED_OUT)
    return cross_entropy(logits, labels)
