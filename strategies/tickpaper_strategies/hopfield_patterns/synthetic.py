"""Made-up windows: the paper's distorted templates, the exemplars that a memory holds, and random walks."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from tickpaper import Array
from tickpaper_strategies.hopfield_patterns.templates import WIDTH, Template

EXEMPLARS = 200  # for each pattern
NOISY_SHARE = 0.7  # of a sample's points
WALK_VOLATILITY = 0.005


class Distortion(NamedTuple):
    warp: float
    noise: float


NORMAL = Distortion(2 / 3, 0.15)
NOISY_SIX = Distortion(1.0, 0.20)
NOISY_ELEVEN = Distortion(1.0, 0.25)


def warped_times(template: Template, warp: float, count: int, random: Generator) -> Array:
    """The ends stay. From the left, each other point lands up to `warp` of the way to either neighbour."""
    original = template.times
    times = np.tile(original, (count, 1))
    for point in range(1, len(original) - 1):
        before, here, after = times[:, point - 1], original[point], original[point + 1]
        drawn = random.uniform(here + warp * (before - here), here + warp * (after - here))
        times[:, point] = np.clip(np.rint(drawn), before + 1, after - 1)
    return times


def outlines(times: Array, heights: Array) -> Array:
    """A row of WIDTH points for each row of `times`, joined by straight lines."""
    grid = np.arange(WIDTH)
    return np.array([np.interp(grid, row, heights) for row in times])


def ideal_windows(templates: Iterable[Template]) -> Array:
    return np.concatenate([outlines(template.times[None], template.heights) for template in templates])


def samples(
    templates: Iterable[Template], distortion: Distortion, count: int, random: Generator
) -> tuple[Array, Array]:
    """`count` distorted windows of each template, and the number of the template behind each."""
    clean = np.concatenate(
        [outlines(warped_times(each, distortion.warp, count, random), each.heights) for each in templates]
    )
    noise = random.normal(0, distortion.noise, clean.shape) * (random.random(clean.shape) < NOISY_SHARE)
    return clean + noise, np.arange(len(clean)) // count


def unit_rows(rows: Array) -> Array:
    """Centred and of length 1, so that the product of two is their correlation. A flat row is all zeros."""
    centred = rows - rows.mean(axis=-1, keepdims=True)
    return np.asarray(centred / (np.sqrt(np.vecdot(centred, centred))[..., None] + 1e-12))


@lru_cache(maxsize=256)
def exemplars(template: Template, seed: int = 0) -> tuple[Array, Array]:
    """The times of the points, and the unit rows, of noise-free warps. The first is the template itself."""
    times = warped_times(template, template.warp, EXEMPLARS, np.random.default_rng(seed))
    times[0] = template.times
    return times, unit_rows(outlines(times, template.heights)).astype(np.float32)


def random_walks(count: int, length: int, random: Generator, moves: Array | None = None) -> Array:
    """Gaussian walks, or stretches of the log returns `moves` with each one's sign tossed anew.

    Those keep a real market's jumps and its calm and wild spells, and have no pattern but by chance.
    """
    if moves is None:
        steps = random.standard_normal((count, length), np.float32) * WALK_VOLATILITY
    else:
        stretches = random.integers(len(moves), size=(count, 1)) + np.arange(length)
        steps = moves.take(stretches, mode="wrap") * random.choice((-1, 1), (count, length))
    return np.asarray(np.exp(steps.cumsum(axis=1)))
