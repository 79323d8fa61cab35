import math
from pathlib import Path
from statistics import NormalDist
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

import tickpaper
from tickpaper import Array, BarNeed, Market, Signal
from tickpaper.bars import INTERVALS_NS
from tickpaper.serving import load_model, try_inference
from tickpaper_strategies.dual_attention.policies import follow_actor, follow_forecast
from tickpaper_strategies.dual_attention.windows import BPS, KIND, Inputs, Windows

STARTER = Path(__file__).with_name("starter-1h.onnx")
OUTPUTS = ("returns_bps", "trend", "feature_attention", "step_attention", "policy")
FEATURES_NAMED = 3


class DualAttention(tickpaper.Strategy):
    """Forecasts the next bars and the coming trend at each close, and trades that or its actor's choice."""

    class Params(tickpaper.Params, frozen=True):
        model: Path = STARTER
        policy: Literal["forecast", "actor_critic"] = "forecast"
        slippage_bps: Annotated[float, Meta(ge=0, le=1000)] = 1.5  # on each order, with half the spread
        cost_multiple: Annotated[float, Meta(ge=0, le=100)] = 1.0

    params: Params

    def setup(self) -> None:
        model = load_model(self.params.model)
        self._windows = windows = Windows.of(model)
        self.trained_on = model.require(KIND).trained_on
        self.bars = BarNeed(windows.interval, windows.warm_up, windows.columns)
        self._horizon_ns = windows.layout.horizon * INTERVALS_NS[windows.interval]
        self._call = model.bind(*windows.empty(1), np.zeros((1, 1)), outputs=OUTPUTS)
        self._inputs, self._cost_bps = Inputs(*self._call.inputs[:-1]), self._call.inputs[-1]
        self._health: dict[str, float] = {}
        windows.prepare()

    def on_bar(self, market: Market, bars: Array) -> Signal | None:
        params = self.params
        fee_bps = float(self.instrument.taker_fee_rate) * BPS
        cost_bps = params.cost_multiple * (fee_bps + params.slippage_bps)
        self._windows.fill(bars, self._inputs)
        self._cost_bps[0, 0] = cost_bps
        forecast = try_inference(self.report, self._forecast)
        if forecast is None:
            return None
        move_bps, trend, attention, policy = forecast

        held = int(np.sign(self.position.qty))
        if params.policy == "forecast":
            side = follow_forecast(move_bps, 2 * cost_bps, held)
        else:
            side = follow_actor(policy, held)
        # The next bar may close a little late, and must find the signal standing even at a horizon of one.
        life_ns = self._horizon_ns + INTERVALS_NS[self._windows.interval] // 2

        noise_bps = abs(self._inputs.scale_bps.item()) * math.sqrt(self._windows.layout.horizon)
        confidence = NormalDist().cdf((side * move_bps if side else abs(move_bps)) / noise_bps)
        self._health = {"confidence": confidence}
        reason = self._reason(move_bps, 2 * cost_bps, trend, attention)
        return Signal(float(side), confidence, reason, expires_after_s=life_ns / 1e9)

    def health(self) -> dict[str, float]:
        return self._health

    def _forecast(self) -> tuple[float, Array, Array, Array]:
        """The move over the horizon in bps, the trend, the attention on each feature, and the policy."""
        self._call.run()
        returns_bps, trend, attention, _, policy = (output[0] for output in self._call.outputs)
        move_bps = sum(returns_bps.tolist())
        if not math.isfinite(move_bps + policy.sum()):
            raise ValueError("the forecast is not a number; a bar may hold an unknown value")
        return move_bps, trend, attention, policy

    def _reason(self, move_bps: float, hurdle_bps: float, trend: Array, attention: Array) -> str:
        slope_bps, duration = trend.tolist()
        reason = (
            f"forecast {move_bps:+.1f} bps in {self._windows.layout.horizon} bars, "
            f"hurdle {hurdle_bps:.1f}; trend {slope_bps:+.2f} bps a bar for {duration:.0f} bars"
        )
        if not self._windows.layout.attention:
            return reason
        ranked = sorted(zip(attention.tolist(), self._windows.features, strict=True), reverse=True)
        named = ", ".join(f"{name} {share:.0%}" for share, name in ranked[:FEATURES_NAMED])
        return f"{reason}; attention on {named}"
