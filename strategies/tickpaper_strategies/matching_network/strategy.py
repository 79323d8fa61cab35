"""Names the pattern of each closed bar, and trades the calls that stand out."""

import math
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, structs

import tickpaper
from tickpaper import Array, BarNeed, Fill, Market, Signal
from tickpaper.bars import INTERVALS_NS, feature_table, orient, required_columns, still_bars
from tickpaper.serving import load_model, try_inference
from tickpaper_strategies.matching_network.design import STARTER, entropy, read_design
from tickpaper_strategies.matching_network.patterns import (
    CLASSES,
    CONSOLIDATION,
    POSSIBLE,
    Setup,
    latest_setup,
)
from tickpaper_strategies.matching_network.trades import WITH_THE_MOVE, exits, size

NEAREST = 3
FLAT = Signal(0.0)


class MatchingNetwork(tickpaper.Strategy):
    """Lets labelled examples vote on each closed bar. It remembers only the trade that it is in."""

    class Params(tickpaper.Params, frozen=True):
        model: Path = STARTER
        min_lift: Annotated[float, Meta(ge=0, le=1)] = 0.1  # of confidence over the class's usual share
        hold_bars: Annotated[int, Meta(ge=1, le=10_000)] | None = None  # by default, the model's horizon
        stop_margin_atr: Annotated[float, Meta(gt=0, le=100)] = 0.5
        consolidation_keeps: Annotated[float, Meta(ge=0, le=1)] = 0.5  # of a trade's first size

    class State(tickpaper.State):
        trade: Signal = FLAT
        ends_ns: int = 0
        reduced: bool = False

    def setup(self) -> None:
        model = load_model(self.params.model)
        contract, self._design, self._view = read_design(model)
        assert contract.interval
        self.bars = BarNeed(contract.interval, self._view.warm_up, required_columns(contract.features))
        self.trained_on = contract.trained_on
        self._bar_ns = INTERVALS_NS[contract.interval]
        supports = self._design.supports
        self._names = [f"{support.name} ({CLASSES[support.label]})" for support in supports]
        voters = POSSIBLE[:, [support.label for support in supports]].sum(axis=1)
        self._greatest_entropy = np.log(np.maximum(voters, 2)).tolist()
        window = np.zeros((1, self._view.window, len(contract.features)))
        self._call = model.bind(window, np.zeros(1), np.ones((1, len(supports))))
        still = still_bars(self.bars.warm_up)
        self._vote(still, latest_setup(still))

    def on_bar(self, market: Market, bars: Array) -> Signal:
        setup = latest_setup(bars)
        vote = try_inference(self.report, lambda: self._vote(bars, setup))
        if vote is None:
            self.state.trade = FLAT
            return Signal(0.0, 0.0, "inference failed")
        probabilities, attention = vote
        pattern = int(probabilities.argmax())
        confidence, usual = min(float(probabilities[pattern]), 1.0), self._design.shares[pattern]
        state, open_ns = self.state, int(bars["open_ns"][-1])
        action = "holding; "
        if pattern == CONSOLIDATION:
            state.reduced = True
        elif confidence > usual + self.params.min_lift:
            exposure = size(confidence, float(entropy(attention)) / self._greatest_entropy[setup.kind])
            if exposure and (levels := exits(pattern, setup, bars, self.params.stop_margin_atr)):
                side = setup.direction * WITH_THE_MOVE[pattern]
                state.trade = Signal(side * exposure, confidence, "", *levels)
                state.reduced, action = False, ""
                state.ends_ns = open_ns + (self.params.hold_bars or self._view.horizon_bars) * self._bar_ns
        if open_ns >= state.ends_ns:
            state.trade = FLAT
        nearest = ", ".join(self._names[at] for at in (-attention).argsort(kind="stable")[:NEAREST].tolist())
        reason = f"{CLASSES[pattern]} {confidence:.0%}, usually {usual:.0%}; nearest {nearest}"
        exposure = state.trade.exposure * (self.params.consolidation_keeps if state.reduced else 1)
        if not exposure:
            return Signal(0.0, confidence, reason)
        # Half a bar of grace: the expiry is for when bars stop coming.
        left_s = (state.ends_ns - open_ns + self._bar_ns / 2) / 1e9
        trade: Signal = state.trade
        return structs.replace(trade, exposure=exposure, reason=action + reason, expires_after_s=left_s)

    def on_fill(self, fill: Fill) -> None:
        """A trade that met an exit is over. Reducing it later would be a new signal, and open it again."""
        closed_side = 1 if fill.side == "sell" else -1
        if fill.purpose != "signal" and closed_side * self.state.trade.exposure > 0:
            self.state.trade = FLAT

    def _vote(self, bars: Array, setup: Setup) -> tuple[Array, Array]:
        view, call = self._view, self._call
        window = feature_table(bars, view.features)[-view.window :]
        if not np.isfinite(window).all():
            raise ValueError("a feature is not a number")
        call.inputs[0][0], call.inputs[1][0] = orient(window, view.features, setup.direction), setup.kind
        call.run()
        probabilities, attention = call.outputs
        if not math.isfinite(probabilities.sum()):
            raise ValueError("the probabilities are not numbers")
        return probabilities[0], attention[0]
