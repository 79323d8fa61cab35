"""From closes to a score and a correlation for each pattern, at each window length."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
from msgspec import Struct

from tickpaper import Array
from tickpaper.serving import Model
from tickpaper_strategies.hopfield_patterns.rejection import Calibration, calibrate
from tickpaper_strategies.hopfield_patterns.representations import REPRESENTATIONS, Representation, stretching
from tickpaper_strategies.hopfield_patterns.synthetic import EXEMPLARS, exemplars, random_walks, unit_rows
from tickpaper_strategies.hopfield_patterns.templates import WIDTH, Template, to_template_range

KIND = "hopfield_patterns"
FEATURE_VERSION = 1
SCANS_PER_BLOCK = 50  # so that a block's correlations stay in the CPU's cache

# From unit rows of WIDTH points to scores and correlations, each [rows, patterns].
Recall = Callable[[Array], Iterable[Array]]


class Extras(Struct, frozen=True):
    """This kind's part of a model's contract."""

    templates: dict[str, Template]
    representation: Representation | None  # of the graph's second input, which only a LAHN has
    windows: tuple[int, ...]
    calibration: Calibration


def graph_inputs(shapes: Array, representation: Representation | None) -> dict[str, Array]:
    if representation is None:
        return {"shape": shapes}
    return {"shape": shapes, "state": REPRESENTATIONS[representation](to_template_range(shapes))}


def model_recall(model: Model, representation: Representation | None) -> Recall:
    return lambda shapes: model.run(*graph_inputs(shapes, representation).values())


def template_recall(templates: Iterable[Template]) -> Recall:
    """For templates that no model holds: the nearest exemplar names the window, so nothing is trained."""
    memory = np.concatenate([exemplars(template)[1] for template in templates])

    def recall(shapes: Array) -> tuple[Array, Array]:
        best = (memory @ shapes.T).reshape(-1, EXEMPLARS, len(shapes)).max(axis=1).T
        return best, best

    return recall


@lru_cache(maxsize=64)
def _resampling(windows: tuple[int, ...]) -> Array:
    blocks = [np.pad(stretching(length, WIDTH), ((max(windows) - length, 0), (0, 0))) for length in windows]
    return np.hstack(blocks).astype(np.float32)


def shapes_of(closes: Array, windows: tuple[int, ...]) -> Array:
    """From [scans, longest window] closes: a unit row for each scan and length, up to the last close."""
    changes = (closes / closes[:, -1:] - 1).astype(np.float32)
    return unit_rows((changes @ _resampling(windows)).reshape(-1, WIDTH))


def calibrate_on_walks(
    recall: Recall, windows: tuple[int, ...], scans: int, seed: int = 0, moves: Array | None = None
) -> Calibration:
    random = np.random.default_rng([seed, 2])
    blocks = [
        recall(shapes_of(random_walks(SCANS_PER_BLOCK, max(windows), random, moves), windows))
        for _ in range(scans // SCANS_PER_BLOCK)
    ]
    scores, correlations = (np.concatenate(output) for output in zip(*blocks, strict=True))
    by_scan = (-1, len(windows), scores.shape[-1])
    return calibrate(scores.reshape(by_scan), correlations.reshape(by_scan))
