"""Looks for every pattern at every window length, and keeps the clearest one that beats its threshold."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

import tickpaper
from tickpaper import Array, InputError
from tickpaper.serving import Model, load_model
from tickpaper_strategies.hopfield_patterns.recall import (
    FEATURE_VERSION,
    KIND,
    SCANS_PER_BLOCK,
    Extras,
    Recall,
    calibrate_on_walks,
    model_recall,
    shapes_of,
    template_recall,
)
from tickpaper_strategies.hopfield_patterns.rejection import Calibration, winners
from tickpaper_strategies.hopfield_patterns.templates import Template

STARTER = Path(__file__).with_name("starter.onnx")
FALSE_ALARM_PCT = 1.0
MAX_TEMPLATES = 20
START_UP_SCANS = 20_000  # random walks, for what the model's own calibration does not cover
UNREACHABLE = 2.0  # as a threshold on a correlation

Windows = Annotated[tuple[Annotated[int, Meta(ge=15, le=400)], ...], Meta(min_length=1, max_length=8)]


class ScanParams(tickpaper.Params, frozen=True):
    model: Path = STARTER
    windows: Windows | None = None  # in bars; by default the model's
    patterns: tuple[str, ...] | None = None  # which of the model's to look for; by default all
    templates: dict[str, Template] = {}  # noqa: RUF012 (msgspec copies it)
    false_alarm_pct: Annotated[float, Meta(ge=0.1, le=10)] = FALSE_ALARM_PCT

    def __post_init__(self) -> None:
        if len(self.templates) > MAX_TEMPLATES:
            raise ValueError(f"there are {len(self.templates)} templates, and the limit is {MAX_TEMPLATES}")
        for name in self.templates:
            if not re.fullmatch(r"\w[\w &-]{0,39}", name):
                raise ValueError(
                    f"name the template {name!r:.60} with 1 to 40 letters, digits or underscores"
                )
        if self.patterns == () and not self.templates:
            raise ValueError("patterns is empty and there are no templates, so nothing could be found")


class Match(NamedTuple):
    pattern: str
    length: int  # in bars
    correlation: float


class Scanner:
    """Finds patterns in closes. It owns the templates and thresholds but no history, so symbols share one."""

    def __init__(
        self,
        model: Model,
        windows: tuple[int, ...] | None = None,
        patterns: tuple[str, ...] | None = None,
        own: tuple[tuple[str, Template], ...] = (),
        false_alarm_pct: float = FALSE_ALARM_PCT,
    ) -> None:
        self.contract = model.require(KIND, feature_version=FEATURE_VERSION)
        extras = model.extras(Extras)
        known, added = extras.templates, dict(own)
        if taken := added.keys() & known.keys():
            raise InputError(f"templates.{min(taken)}: the model has a pattern of that name; choose another")
        if unknown := set(patterns or ()) - known.keys() - added.keys():
            raise InputError(f"patterns: there is no {min(unknown)!r}; choose from {', '.join(known)}")
        self.templates = {name: known[name] for name in known if patterns is None or name in patterns} | added
        self.windows = tuple(sorted(set(windows or extras.windows)))
        self.span = max(self.windows)

        # Each pattern gets an equal share of the false alarms, so the whole scan has at most their sum.
        share = false_alarm_pct / 100 / len(self.templates)
        memories: list[tuple[list[str], Recall, Calibration | None]] = []
        if added:
            memories.append((list(added), template_recall(added.values()), None))
        if self.templates.keys() & known.keys():
            stored = extras.calibration if self.windows == extras.windows else None
            memories.append((list(known), model_recall(model, extras.representation), stored))
        self._memories = []
        for names, recall, calibration in memories:
            calibration = calibration or calibrate_on_walks(recall, self.windows, START_UP_SCANS)
            wanted = [name in self.templates for name in names]
            thresholds = np.where(wanted, calibration.thresholds_for(share), UNREACHABLE)
            self._memories.append((names, recall, thresholds.astype(np.float32)))

    def scan(self, closes: Array) -> dict[int, Match]:
        """`closes` is [scans, span]. Gives the rows that match. A user's template goes before the model's."""
        found: dict[int, Match] = {}
        for start in range(0, len(closes), SCANS_PER_BLOCK):
            shapes = shapes_of(closes[start : start + SCANS_PER_BLOCK], self.windows)
            for names, recall, thresholds in self._memories:
                scores, correlations = (output.reshape(-1, *thresholds.shape) for output in recall(shapes))
                passed = correlations >= thresholds
                if not passed.any():
                    continue
                passed &= winners(scores)
                # How much of the way from its threshold to a perfect fit, which compares across lengths.
                margins = np.where(passed, (correlations - thresholds) / (1.001 - thresholds), -1)
                for row in np.flatnonzero(passed.any(axis=(1, 2))).tolist():
                    length, pattern = divmod(int(margins[row].argmax()), len(names))
                    correlation = min(float(correlations[row, length, pattern]), 1.0)
                    found.setdefault(start + row, Match(names[pattern], self.windows[length], correlation))
        return dict(sorted(found.items()))


_shared_scanner = lru_cache(maxsize=32)(Scanner)


def scanner_for(params: ScanParams) -> Scanner:
    own = tuple(params.templates.items())
    return _shared_scanner(
        load_model(params.model), params.windows, params.patterns, own, params.false_alarm_pct
    )
