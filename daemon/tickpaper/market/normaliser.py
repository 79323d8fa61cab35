"""Welford's running mean and variance, with old data fading."""

import math
from typing import Any

import numpy as np

from tickpaper.arrays import Array
from tickpaper.kernels import kernel
from tickpaper.market.features import FEATURE_COUNT

WARM_UP_VECTORS = 100  # twice the span of the slowest average among the features
MEMORY_VECTORS = 50_000  # about 20 minutes of a busy book
CLIP = 5.0

# The least standard deviation of each feature, in its own units. The spread is one tick nearly all
# the time, and without a floor its rounding noise would look like a large move.
FLOORS = np.array([1e-3, 1e-5, 1e-3, 1e-4, 1e-3, 1e-7, 1e-7, 1e-7, 1e-7, 1e-3, 1e-4, 1e-3, 1e-3])

NORMALISER = np.dtype([("count", "i8"), ("mean", "f8", FEATURE_COUNT), ("variance", "f8", FEATURE_COUNT)])


@kernel
def normalise(normaliser: Any, raw: Array, out: Array) -> None:
    """Learn from the vector first, then score it, which bounds the score of a first outlier."""
    normaliser.count += 1
    weight = 1 / min(normaliser.count, MEMORY_VECTORS)
    for feature in range(FEATURE_COUNT):
        before = raw[feature] - normaliser.mean[feature]
        normaliser.mean[feature] += weight * before
        after = raw[feature] - normaliser.mean[feature]
        normaliser.variance[feature] += weight * (before * after - normaliser.variance[feature])
        deviation = max(math.sqrt(normaliser.variance[feature]), FLOORS[feature])
        out[feature] = min(max(after / deviation, -CLIP), CLIP)
