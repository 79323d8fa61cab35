"""A match laid over real prices: its points, its neckline and its extent. Each is reported once."""

import numpy as np
from msgspec import Struct

from tickpaper import Array
from tickpaper_strategies.hopfield_patterns.recall import shapes_of
from tickpaper_strategies.hopfield_patterns.scanner import Match
from tickpaper_strategies.hopfield_patterns.synthetic import exemplars
from tickpaper_strategies.hopfield_patterns.templates import WIDTH, Template


class Formation(Struct, frozen=True):
    """One occurrence of a pattern, in real times and prices."""

    pattern: str
    side: int
    correlation: float
    length: int  # in bars
    first_open_ns: int
    last_open_ns: int
    low: float
    high: float
    points: list[int]  # where the template's points fall, in bars from the first
    neckline: list[tuple[int, float]]  # its corners, as bar and price; none if the pattern needs no break

    def is_broken_by(self, close: float) -> bool:
        """After the last bar the neckline runs level, so that a steep one cannot come to meet the price."""
        return not self.neckline or self.side * (close - self.neckline[-1][1]) > 0

    def repeats(self, earlier: "Formation") -> bool:
        """The same pattern on most of the shorter one's bars, or the same call on most of the longer's."""
        shared_ns = earlier.last_open_ns - max(self.first_open_ns, earlier.first_open_ns)
        shorter_ns, longer_ns = sorted(each.last_open_ns - each.first_open_ns for each in (self, earlier))
        if self.pattern == earlier.pattern:
            return 2 * shared_ns > shorter_ns
        return self.side == earlier.side and 2 * shared_ns > longer_ns


def _locate_points(template: Template, closes: Array) -> list[int]:
    """Where the nearest exemplar has them, with each peak or trough moved to the extreme close near it."""
    times, shapes = exemplars(template)
    nearest = times[(shapes @ shapes_of(closes[None], (len(closes),))[0]).argmax()]
    places = nearest * (len(closes) - 1) / (WIDTH - 1)
    points = np.rint(places).astype(int)
    halfway = np.ceil((places[:-1] + places[1:]) / 2).astype(int)
    for point, turn in enumerate(template.turns):
        if turn and halfway[point - 1] < halfway[point]:
            points[point] = halfway[point - 1] + (turn * closes[halfway[point - 1] : halfway[point]]).argmax()
    return [int(point) for point in points]


def _neckline(template: Template, points: list[int], closes: Array) -> list[tuple[int, float]]:
    if not (anchors := template.neckline_points):
        return []
    first, second, last = points[anchors[0]], points[anchors[-1]], len(closes) - 1
    if np.ptp(template.heights[anchors]) == 0:
        # Level in the template, so level here, at the one that is harder to break.
        level = float(template.side * max(template.side * closes[[first, second]]))
        return [(first, level), (last, level)]
    slope = (closes[second] - closes[first]) / max(second - first, 1)
    end = np.clip(closes[second] + slope * (last - second), closes.min(), closes.max())
    return [(first, float(closes[first])), (second, float(closes[second])), (last, float(end))]


def lay_over(match: Match, template: Template, bars: Array) -> Formation:
    """The match ends with the last of `bars`."""
    window = bars[-match.length :]
    closes = window["close"]
    points = _locate_points(template, closes)
    return Formation(
        match.pattern,
        template.side,
        match.correlation,
        match.length,
        int(window["open_ns"][0]),
        int(window["open_ns"][-1]),
        float(window["low"].min()),
        float(window["high"].max()),
        points,
        _neckline(template, points, closes),
    )


def is_new(formation: Formation, recent: list[Formation], since_ns: int) -> bool:
    """`recent` is kept up to date with every sighting since then, so a formation that grows is still one."""
    recent[:] = [earlier for earlier in recent if earlier.last_open_ns > since_ns]
    seen_before = any(formation.repeats(earlier) for earlier in recent)
    recent.append(formation)
    return not seen_before
