"""What a chart pattern is, and the eleven that are built in."""

import math
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from tickpaper import Array

WIDTH = 49  # every template and every window is resampled to this many points
AMPLITUDE = 0.9  # a template runs from minus this to plus this
MAX_POINTS = 15


class Template(Struct, frozen=True, forbid_unknown_fields=True):
    """`points` are heights at even spacing, or `[time, height]` pairs, in any units.

    `neckline` numbers, from 1, the one or two points whose line the price must break. `warp` is how far a
    point may drift toward its neighbours.
    """

    points: Annotated[tuple[float | tuple[float, float], ...], Meta(min_length=3, max_length=MAX_POINTS)]
    direction: Literal["long", "short"]
    neckline: Annotated[tuple[int, ...], Meta(max_length=2)] | None = None
    warp: Annotated[float, Meta(ge=0, le=1)] = 2 / 3

    def __post_init__(self) -> None:
        if len({isinstance(point, tuple) for point in self.points}) > 1:
            raise ValueError("points must be all heights, or all [time, height] pairs")
        times, heights = self._columns()
        if not all(math.isfinite(2 * value) for value in (*times, *heights)):
            raise ValueError("points must be finite numbers")
        if min(heights) == max(heights):
            raise ValueError("points are all of one height, which is no shape")
        if any(later <= earlier for earlier, later in pairwise(times)):
            raise ValueError("the times in points must increase")
        if not np.diff(self.times).all():
            raise ValueError(f"points must be at least 1/{WIDTH - 1} of the pattern's length apart")
        numbers = self.neckline or ()
        if len(set(numbers)) < len(numbers) or not all(1 <= number <= len(times) for number in numbers):
            raise ValueError(f"neckline must name different points, numbered from 1 to {len(times)}")

    def _columns(self) -> tuple[tuple[float, ...], ...]:
        pairs = (point if isinstance(point, tuple) else (at, point) for at, point in enumerate(self.points))
        return tuple(zip(*pairs, strict=True))

    @property
    def side(self) -> int:
        return 1 if self.direction == "long" else -1

    @property
    def times(self) -> Array:
        """Whole numbers from 0 to WIDTH - 1."""
        times = np.array(self._columns()[0])
        return np.asarray(np.rint((times - times[0]) / np.ptp(times) * (WIDTH - 1)), np.int64)

    @property
    def heights(self) -> Array:
        return to_template_range(np.array(self._columns()[1], float))

    @property
    def turns(self) -> Array:
        """For each point: 1 at a peak, -1 at a trough, and 0 on a slope or at an end."""
        slopes = np.sign(np.diff(self.heights))
        return np.pad(np.where(slopes[:-1] * slopes[1:] < 0, slopes[:-1], 0), 1).astype(int)

    @property
    def neckline_points(self) -> list[int]:
        """Counted from 0. By default, the last peak before a rise or the last trough before a fall."""
        if self.neckline is None:
            return [int(point) for point in np.flatnonzero(self.turns == self.side)[-1:]]
        return sorted(number - 1 for number in self.neckline)


def to_template_range(rows: Array) -> Array:
    """Each row stretched to run from -AMPLITUDE to AMPLITUDE."""
    low, high = rows.min(axis=-1, keepdims=True), rows.max(axis=-1, keepdims=True)
    return np.asarray((2 * rows - high - low) / np.where(high > low, high - low, 1) * AMPLITUDE)


# The first six are the paper's six-pattern set. The heights are our own.
BUILT_IN = {
    "head_and_shoulders": Template((-1, 0.3, -0.4, 1, -0.4, 0.3, -1), "short", (3, 5), 1),
    "ascending_triangle": Template((-1, 1, -0.6, 1, -0.1, 1, 0.4), "long", (2, 6), 1),
    "cup_with_handle": Template((1, -0.5, -1, -0.5, 1, 0.3, 1), "long", (5,), 1),
    "reverse_cup_with_handle": Template((-1, 0.5, 1, 0.5, -1, -0.3, -1), "short", (5,), 1),
    "triple_bottom": Template((1, -1, 0.3, -1, 0.3, -1, 1), "long", (3, 5), 1),
    "double_top": Template((-1, 0, 1, 0, 1, 0, -1), "short", (4,), 1),
    "double_bottom": Template((1, 0, -1, 0, -1, 0, 1), "long", (4,), 1),
    "spike_top": Template((-1, -0.9, -0.7, 1, -0.7, -0.9, -1), "short", (3,), 1),
    "spike_bottom": Template((1, 0.9, 0.7, -1, 0.7, 0.9, 1), "long", (3,), 1),
    "bull_flag": Template((-1, 0, 1, 0.5, 0.8, 0.3, 0.6), "long", (3, 5), 1),
    "falling_wedge": Template((1, -0.4, 0.4, -0.75, -0.2, -1, -0.75), "long", (3, 5), 1),
}
