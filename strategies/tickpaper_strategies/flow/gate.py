import math
from pathlib import Path
from typing import Annotated, Literal
from zlib import crc32

import numpy as np
from msgspec import Meta, Struct, structs

import tickpaper
from tickpaper import FEATURE_NAMES, NEVER, Array, BarNeed, InputError, Market
from tickpaper.bars import (
    BAR_FEATURE_NAMES,
    BAR_FEATURE_VERSION,
    latest_features,
    required_columns,
    still_bars,
    warm_up,
)
from tickpaper.serving import Contract, Model, load_model, try_inference
from tickpaper_strategies.flow.thresholds import Memory, Rule, Thresholds

KIND = "flow_likelihood"
STARTERS = {source: Path(__file__).with_name(f"gate_{source}.onnx") for source in ("book", "bars")}
BOOK_FEATURE_VERSION = 1
EVERY_S = 1.0


class GateExtras(Struct, frozen=True):
    validation_scores: Annotated[list[float], Meta(min_length=1)]  # evenly spaced quantiles, ascending
    noise: float
    gaussians: dict[str, tuple[list[list[float]], list[float], list[list[float]]]]  # the baselines


def gate_contract(model: Model) -> Contract:
    if model.require(KIND).interval:
        return model.require(KIND, feature_version=BAR_FEATURE_VERSION, known_features=BAR_FEATURE_NAMES)
    return model.require(KIND, feature_version=BOOK_FEATURE_VERSION, known_features=FEATURE_NAMES)


def phase_ns(symbol: str, period_ns: int) -> int:
    """Where in each period a symbol is scored, so that many symbols are not all scored at once."""
    return period_ns * crc32(symbol.encode()) >> 32


class FlowLikelihood(tickpaper.Gate):
    """Holds back new exposure while the market looks unlike its recent self to a density model."""

    class Params(Rule, frozen=True):
        features: Literal["book", "bars"] | None = None  # the model's own; book for the starter
        model: Path | None = None
        every_s: Annotated[float, Meta(ge=0.01, le=3600)] = EVERY_S

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.model is None:
                structs.force_setattr(self, "model", STARTERS[self.features or "book"])

    class State(Memory):
        due_ns: int = 0
        bar_ns: int = -1  # the open of the last bar that was scored
        in_gap: bool = False
        fault: str = ""

    params: Params
    state: State

    def setup(self) -> None:
        params = self.params
        assert params.model is not None
        model = load_model(params.model)
        contract = gate_contract(model)
        source = "bars" if contract.interval else "book"
        if params.features not in (None, source):
            raise InputError(f'{model.name} is a model of {source}; set features = "{source}", or remove it')
        self.trained_on, self._names = contract.trained_on, contract.features
        self._call = model.bind()
        self._thresholds = Thresholds(params, model.extras(GateExtras).validation_scores, self.state)
        if contract.interval:
            self.bars = BarNeed(contract.interval, warm_up(self._names), required_columns(self._names))
            latest_features(still_bars(self.bars.warm_up), self._names)
            self._awaited = f"{self.bars.warm_up} closed {contract.interval} bars"
        else:
            self._awaited = "an order book that has warmed up"
            self._columns = np.array([FEATURE_NAMES.index(name) for name in self._names])
            self._period_ns = tickpaper.nanoseconds(params.every_s)
            self._phase_ns = phase_ns(self.instrument.symbol, self._period_ns)

    def on_book(self, market: Market) -> None:
        if market.time_ns < self.state.due_ns:
            return
        if self.bars:
            # The book is back, and the last closed bar is as true as it was before the gap.
            self.state.due_ns, self.state.in_gap = NEVER, False
        elif market.warm:
            late_ns = (market.time_ns - self._phase_ns) % self._period_ns
            self.state.due_ns = market.time_ns - late_ns + self._period_ns
            self._score(market.normalised[self._columns])

    def on_bar(self, market: Market, bars: Array) -> None:
        if (open_ns := int(bars["open_ns"][-1])) != self.state.bar_ns:
            self.state.bar_ns = open_ns
            self._score(latest_features(bars, self._names))

    def on_gap(self) -> None:
        self.state.due_ns, self.state.in_gap = 0, True

    def verdict(self) -> tuple[float, str]:
        state, scale = self.state, self._thresholds.scale
        if state.score is None:
            return scale, f"no score yet: it needs {self._awaited}"
        if state.in_gap:
            return 0.0, "no score since a gap in its input"
        if scale == 1:
            return scale, ""
        if not math.isfinite(state.score):
            return scale, f"no usable score: {state.fault}"
        if scale:
            return scale, "halved after a regime break"
        cause = "regime break" if state.score < state.break_threshold else "unfamiliar market"
        return scale, f"{cause}: log-likelihood {state.score:.2f} is below {state.threshold:.2f}"

    def health(self) -> dict[str, float]:
        state = self.state
        figures = {"scores": float(len(state.scores)), "regime_break": float(state.halved_for > 0)}
        if state.score is not None:
            figures["log_likelihood"] = state.score
        return figures | {"threshold": state.threshold, "break_threshold": state.break_threshold}

    def _score(self, features: Array) -> None:
        score = try_inference(self._note_failure, lambda: self._log_likelihood(features))
        self.state.in_gap = False
        self._thresholds.judge(math.nan if score is None else score)

    def _log_likelihood(self, features: Array) -> float:
        call = self._call
        call.inputs[0][0] = features
        call.run()
        score: float = call.outputs[0].item()
        if not math.isfinite(score):
            unknown = [name for name, x in zip(self._names, features, strict=True) if math.isnan(x)]
            self.state.fault = f"{unknown[0]} is unknown" if unknown else f"the model gave {score}"
        return score

    def _note_failure(self, cause: str, detail: str) -> None:
        """A gate tells of it in its verdict."""
        self.state.fault = f"inference failed: {detail}"
