import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from msgspec import Meta

import tickpaper
from tickpaper import FEATURE_NAMES, FEATURE_VERSION, STANDARD_FEATURE_COUNT, Array, Market, Signal
from tickpaper_strategies.online_softmax import weights
from tickpaper_strategies.online_softmax.learner import LEARNER, SAMPLE, step

SAMPLES_PER_HORIZON = 10  # more would teach it the same move many times over, and make it overconfident
DEFAULT_HORIZON_S = 1.0
DEFAULT_TICK_THRESHOLD_BPS = 5.0
REASONS = {1: "expects a rise", -1: "expects a fall"}


class OnlineSoftmax(tickpaper.Strategy):
    """Learns to predict the mid's next move from the book features, while it trades."""

    class Params(tickpaper.Params, frozen=True):
        horizon_s: Annotated[float, Meta(ge=0.01, le=86_400)] | None = None
        lookahead_ticks: Annotated[int, Meta(ge=1, le=100_000)] | None = None
        threshold_bps: Annotated[float, Meta(gt=0, le=10_000)] | None = None
        extended: bool = False
        learning_rate: Annotated[float, Meta(ge=0, le=1)] = 0.001
        l2: Annotated[float, Meta(ge=0, le=1)] = 1e-4
        min_confidence: Annotated[float, Meta(gt=1 / 3, lt=1)] = 0.6
        min_updates: Annotated[int, Meta(ge=0, le=10**12)] = 25
        min_edge_bps: Annotated[float, Meta(ge=0, le=10_000)] | None = None
        expires_after_s: tickpaper.Seconds | None = None
        model: Path | None = None
        warm_start: Path | None = None

        def __post_init__(self) -> None:
            if self.horizon_s is not None and self.lookahead_ticks is not None:
                raise ValueError("set horizon_s or lookahead_ticks, not both")

    class State(tickpaper.State):
        learner: Array | None = None
        samples: Array | None = None

    params: Params
    state: State

    def setup(self) -> None:
        params, state = self.params, self.state
        start = weights.read_warm_start(params.warm_start, self._label_rule()) if params.warm_start else None
        self.trained_on = start.trained_on if start else None
        if state.learner is None or state.samples is None:
            state.learner = self._new_learner()
            self._import_weights(state.learner, start)
            state.samples = np.zeros((params.lookahead_ticks or SAMPLES_PER_HORIZON) + 3, SAMPLE)
        elif state.learner.dtype != LEARNER or state.samples.dtype != SAMPLE:
            # The kernel is called without a type check, and would read one field as another.
            raise tickpaper.InputError(
                "the saved state of online_softmax has another layout than this version reads; "
                "export it with the version that saved it (`tickpaper weights --warm-start`), "
                "and give that file as `warm_start`"
            )
        self._learner, self._samples = state.learner, state.samples
        self._expires_after_s = params.expires_after_s or params.horizon_s or DEFAULT_HORIZON_S
        self._known_instrument: tickpaper.Instrument | None = None
        features = np.zeros(len(FEATURE_NAMES))
        features.flags.writeable = False
        self._step = tickpaper.bind(step, self._learner, self._samples, features, 0, 0.0)

    def on_book(self, market: Market) -> Signal | None:
        if not market.warm:
            return None
        if self.instrument is not self._known_instrument:
            self._known_instrument = self.instrument
            self._learner["tick_size"] = float(self.instrument.tick_size)
        direction, confidence = self._step(
            self._learner, self._samples, market.normalised, market.time_ns, market.mid
        )
        if not direction:
            return None
        return Signal(direction, confidence, REASONS[direction], None, None, None, self._expires_after_s)

    def on_gap(self) -> None:
        self._learner["labelled"] = self._learner["stored"]

    def health(self) -> dict[str, float]:
        learner = self._learner[0]
        card = learner["card"]
        figures = {"confidence": learner["confidence"], "updates": learner["model"]["updates"]}
        if card["labels"]:
            figures |= {"log_loss": card["log_loss"], "prior_log_loss": card["prior_log_loss"]}
        if card["calls"]:
            figures["edge_bps"] = card["edge_bps"]
        return {name: float(value) for name, value in figures.items()}

    def export_weights(self) -> weights.Weights:
        return weights.weights_of(self._learner[0]["model"])

    def export_warm_start(self, by_symbol: Mapping[str, Self], span: tuple[int, int]) -> weights.WarmStart:
        """`span` is that of the run. What an earlier warm start had seen stays on the record."""
        times = [*span, *(self.trained_on or ())]
        learned = {symbol: weights.learned_by(one._learner[0]["model"]) for symbol, one in by_symbol.items()}
        return weights.WarmStart(
            weights.WARM_START_FORMAT, FEATURE_VERSION, self._label_rule(), (min(times), max(times)), learned
        )

    def _label_rule(self) -> str:
        params = self.params
        if params.lookahead_ticks:
            threshold_bps = params.threshold_bps or DEFAULT_TICK_THRESHOLD_BPS
            return f"lookahead_ticks = {params.lookahead_ticks} and threshold_bps = {threshold_bps:g}"
        threshold = f" and threshold_bps = {params.threshold_bps:g}" if params.threshold_bps else ""
        return f"horizon_s = {params.horizon_s or DEFAULT_HORIZON_S:g}{threshold}"

    def _import_weights(self, learner: Array, start: weights.WarmStart | None) -> None:
        """A symbol that the warm start lacks begins from `model`, or else from zero."""
        params = self.params
        if params.model:
            weights.adopt(learner[0]["model"], weights.read_weights(params.model), params.model)
        if params.warm_start and start:
            # The others are tried too, so that `check` finds a fault in any of them.
            for symbol, learned in start.symbols.items():
                into = learner if symbol == self.instrument.symbol else learner.copy()
                weights.adopt(into[0]["model"], learned, params.warm_start)

    def _new_learner(self) -> Array:
        params, learner = self.params, np.zeros(1, LEARNER)
        learner["model"]["inputs"] = len(FEATURE_NAMES) if params.extended else STANDARD_FEATURE_COUNT
        learner["model"]["learning_rate"] = params.learning_rate
        learner["model"]["l2"] = params.l2
        learner["min_confidence"] = params.min_confidence
        learner["min_updates"] = params.min_updates
        learner["min_edge_bps"] = math.nan if params.min_edge_bps is None else params.min_edge_bps
        if params.lookahead_ticks:
            learner["by_ticks"], learner["horizon"], learner["spacing"] = 1, params.lookahead_ticks, 1
            learner["fixed_threshold_bps"] = params.threshold_bps or DEFAULT_TICK_THRESHOLD_BPS
        else:
            horizon_ns = tickpaper.nanoseconds(params.horizon_s or DEFAULT_HORIZON_S)
            learner["horizon"], learner["spacing"] = horizon_ns, horizon_ns // SAMPLES_PER_HORIZON
            learner["fixed_threshold_bps"] = params.threshold_bps or 0.0
        return learner
