"""How close a window must be to a pattern before it counts: closer than random walks usually come."""

import numpy as np
from msgspec import Struct

from tickpaper import Array

RUNGS = 16
LOOSEST_SHARE = 0.03


class Calibration(Struct, frozen=True):
    """A ladder from strict to loose, so that any rate of false alarms can be read off without new walks."""

    thresholds: list[list[list[float]]]  # [pattern][window length][rung]
    false_alarms: list[list[float]]  # [pattern][rung]: the share of scans that pass at any length

    def thresholds_for(self, share: float) -> Array:
        """[window length, pattern], such that each pattern is found in `share` of scans of a random walk."""
        ladders = zip(self.thresholds, self.false_alarms, strict=True)
        found = [[np.interp(share, alarms, rungs) for rungs in lengths] for lengths, alarms in ladders]
        return np.array(found).T


def winners(scores: Array) -> Array:
    """Whether each pattern is the one that its window was named."""
    return np.asarray(scores.argmax(axis=-1)[..., None] == np.arange(scores.shape[-1]))


def calibrate(scores: Array, correlations: Array) -> Calibration:
    """Both are [scans of random walks, window lengths, patterns].

    On each rung, every length lets through the same number of walks, since short windows match more easily.
    """
    ranks = np.unique(np.geomspace(1, LOOSEST_SHARE * len(scores), RUNGS).astype(int))
    ladder = np.sort(correlations, axis=0)[-ranks]
    named = np.where(winners(scores), correlations, -np.inf)
    alarms = np.array([(named >= rung).any(axis=1).mean(axis=0) for rung in ladder])
    return Calibration(ladder.T.astype(float).round(5).tolist(), alarms.T.round(6).tolist())
