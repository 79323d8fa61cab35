"""Perceptually important points, and the ways in which a window becomes the state of a network's neurons."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from tickpaper import Array, kernel
from tickpaper_strategies.hopfield_patterns.templates import AMPLITUDE, to_template_range

POINTS = 7
EQUAL_PARTS = 12
SCALED_POINTS = 25

Representation = Literal["pip_grid", "equal_parts_grid", "scaling_pip", "timed_pip"]


@kernel
def important_points(windows: Array, count: int) -> Array:
    """For each row, `count` ascending times: the ends, then each time the point that is furthest,
    vertically, from the line between the chosen points on either side of it.
    """
    chosen = np.zeros((len(windows), count), np.int64)
    for row in range(len(windows)):
        window, times = windows[row], chosen[row]
        times[1] = len(window) - 1
        for known in range(2, count):
            furthest, best_time, place = -1.0, 0, 0
            for gap in range(1, known):
                left, right = times[gap - 1], times[gap]
                slope = (window[right] - window[left]) / (right - left)
                for time in range(left + 1, right):
                    distance = abs(window[left] + slope * (time - left) - window[time])
                    if distance > furthest:
                        furthest, best_time, place = distance, time, gap
            for later in range(known, place, -1):
                times[later] = times[later - 1]
            times[place] = best_time
    return chosen


def pips(windows: Array) -> tuple[Array, Array]:
    """Their times and their heights."""
    times = important_points(np.ascontiguousarray(windows, np.float64), POINTS)
    return times, np.take_along_axis(windows, times, axis=1)


def template_grid(points: Array) -> Array:
    """A square grid with a column for each point. The point's cell weighs 1, and each column sums to 0."""
    size = points.shape[1]
    share = (to_template_range(points) / AMPLITUDE + 1) / 2
    cell = np.minimum((share * size).astype(int), size - 1)
    distance = np.abs(cell[..., None] - np.arange(size))
    return np.asarray(1 - distance / distance.mean(axis=-1, keepdims=True)).reshape(len(points), -1)


def pip_grid(windows: Array) -> Array:
    return template_grid(pips(windows)[1])


def equal_parts_grid(windows: Array) -> Array:
    parts = np.array_split(windows, EQUAL_PARTS, axis=1)
    return template_grid(np.stack([part.mean(axis=1) for part in parts], axis=1))


def scaling_pip(windows: Array) -> Array:
    """The important points at even spacing, with three more on the line between each pair."""
    return np.asarray(pips(windows)[1] @ stretching(POINTS, SCALED_POINTS))


def timed_pip(windows: Array) -> Array:
    """As `scaling_pip`, but each important point stays at its own time. This one is not in the paper."""
    grid = np.linspace(0, windows.shape[1] - 1, SCALED_POINTS)
    return np.array([np.interp(grid, times, heights) for times, heights in zip(*pips(windows), strict=True)])


def stretching(given: int, wanted: int) -> Array:
    """The matrix that resamples a row of `given` points to `wanted`, along straight lines."""
    return np.asarray(
        np.maximum(1 - np.abs(np.linspace(0, given - 1, wanted) - np.arange(given)[:, None]), 0)
    )


REPRESENTATIONS: dict[Representation, Callable[[Array], Array]] = {
    "pip_grid": pip_grid,
    "equal_parts_grid": equal_parts_grid,
    "scaling_pip": scaling_pip,
    "timed_pip": timed_pip,
}
