"""The learning associative Hopfield network as published: its training, and its checks of stability.

`networks.Settling` runs its dynamics: x moves toward (W tanh(kx) + bias) / A.
"""

from typing import NamedTuple

import numpy as np

from tickpaper import Array
from tickpaper_strategies.hopfield_patterns.representations import Representation

LEARNING_RATE = 0.01
ENOUGH_ERROR = 1e-6
MAX_PASSES = 5000
# The paper's k and A for each size of network.
GAIN_AND_DECAY: dict[Representation, tuple[float, float]] = {
    "pip_grid": (6.0, 5.0),
    "equal_parts_grid": (2.5, 10.0),
    "scaling_pip": (5.9, 1.5),
    "timed_pip": (5.9, 1.5),
}


class Lahn(NamedTuple):
    stored: Array  # [patterns, neurons]
    weights: Array
    bias: Array
    gain: float
    decay: float


class Stability(NamedTuple):
    """For each stored pattern, a largest eigenvalue. Below 0 means stable."""

    as_printed: Array  # the paper's sufficient condition, with H = W + W'
    halved: Array  # the same with H = (W + W') / 2
    exact: Array  # the real part, for the Jacobian of the dynamics


def store(stored: Array, gain: float, decay: float) -> Lahn:
    """Gradient descent from zero, a pattern at a time, until each pattern is a fixed point."""
    outputs = np.pad(np.tanh(gain * stored), ((0, 0), (0, 1)), constant_values=1)
    targets = decay * stored
    # Every update is a multiple of one pattern's outputs, so it is enough to track those multiples.
    overlaps, multiples = outputs @ outputs.T, np.zeros_like(stored)
    for _ in range(MAX_PASSES):
        for pattern, target in enumerate(targets):
            multiples[pattern] += LEARNING_RATE * (target - overlaps[pattern] @ multiples)
        if ((targets - overlaps @ multiples) ** 2).sum() <= ENOUGH_ERROR:
            break
    learned = multiples.T @ outputs
    return Lahn(stored, learned[:, :-1], learned[:, -1], gain, decay)


def stability(network: Lahn) -> Stability:
    weights, decay = network.weights, network.decay
    rows = []
    for slopes in network.gain / np.cosh(network.gain * network.stored) ** 2:
        both_ways, damping = weights + weights.T, np.diag(decay / slopes)
        printed, halved = (np.linalg.eigvalsh(h - damping)[-1] for h in (both_ways, both_ways / 2))
        rows.append((printed, halved, np.linalg.eigvals(weights * slopes / decay).real.max() - 1))
    return Stability(*np.array(rows).T)
