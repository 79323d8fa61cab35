import math
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

import tickpaper
from tickpaper import Array, BarNeed, InputError, Market, Signal
from tickpaper.bars import bar_close_ns
from tickpaper.serving import load_model, try_inference
from tickpaper_strategies.flow.conditions import MOVES, WARM_UP_BARS, conditions_of, moves_of
from tickpaper_strategies.flow.forecast import TraderExtras, moments, trader_contract

STARTER = Path(__file__).with_name("trader_1h.onnx")
BPS = 10_000


class FlowTrader(tickpaper.Strategy):
    """Opens when the next bar's expected return clears the cost of a round trip. Sizes by mean ÷ variance."""

    class Params(tickpaper.Params, frozen=True):
        model: Path = STARTER
        min_edge_bps: Annotated[float, Meta(ge=0, le=10_000)] | None = None  # two taker fees and the spread
        risk_aversion: Annotated[float, Meta(gt=0, le=10_000)] = 5.0
        max_exposure: Annotated[float, Meta(gt=0, le=1)] = 1.0

    class State(tickpaper.State):
        exposure: float = 0.0
        mean: float = math.nan
        variance: float = math.nan

    params: Params
    state: State

    def setup(self) -> None:
        model = load_model(self.params.model)
        contract, extras = trader_contract(model), model.extras(TraderExtras)
        if contract.interval is None:
            raise InputError(f"{model.name} has a damaged contract in its metadata: it names no interval")
        self._interval, self._weights = contract.interval, np.array(extras.weights)
        self.bars, self.trained_on = BarNeed(contract.interval, WARM_UP_BARS), contract.trained_on
        # A still market as the example, which also compiles the kernel before the first live bar.
        count, still = len(extras.nodes), conditions_of(np.zeros((2, 1, MOVES)), np.zeros(1, np.int64))
        self._call = model.bind(still.repeat(count, 0), np.zeros(count), np.array(extras.nodes))

    def on_bar(self, market: Market, bars: Array) -> Signal:
        state = self.state
        # A halt or a blocked entry can leave it flat, whatever it last asked for.
        held = state.exposure if state.exposure * self.position.qty > 0 else 0.0
        state.exposure = 0.0
        close_ns = np.array([bar_close_ns(int(bars["open_ns"][-1]), self._interval)])
        self._call.inputs[0][:] = conditions_of(moves_of(bars)[:, None], close_ns)
        forecast = try_inference(self.report, self._forecast)
        if forecast is None:
            return Signal(0.0, reason="no forecast")
        mean, variance = forecast

        cost_bps, cap = self._cost_bps(market), self.params.max_exposure
        size = min(abs(mean) / variance / self.params.risk_aversion, cap)
        reason = f"expects {mean * BPS:+.1f} bps, give or take {math.sqrt(variance) * BPS:.0f}"
        if abs(mean) * BPS > cost_bps:
            state.exposure = math.copysign(size, mean)
        elif mean * held > 0:
            # Staying costs nothing, so any mean on the same side is reason enough.
            state.exposure, reason = held, f"{reason}; stays"
        else:
            reason = f"{reason}; needs {cost_bps:.1f}"
        # The chance of a gain, were the return normal.
        confidence = (1 + math.erf(abs(mean) / math.sqrt(2 * variance))) / 2
        return Signal(state.exposure, confidence, reason)

    def health(self) -> dict[str, float]:
        state = self.state
        deviation = math.sqrt(state.variance) if state.variance > 0 else math.nan
        return {"expected_return_bps": state.mean * BPS, "expected_volatility_bps": deviation * BPS}

    def _cost_bps(self, market: Market) -> float:
        if self.params.min_edge_bps is not None:
            return self.params.min_edge_bps
        spread = (market.ask - market.bid) / market.mid if market.valid else 0.0
        return (2 * float(self.instrument.taker_fee_rate) + spread) * BPS

    def _forecast(self) -> tuple[float, float]:
        """The mean and variance of the next return. `health` shows them even if they are of no use."""
        self._call.run()
        mean, variance = map(float, moments(self._call.outputs[1], self._weights))
        self.state.mean, self.state.variance = mean, variance
        if not 0 < variance < math.inf:
            raise ValueError(f"the forecast's variance is {variance}")
        return mean, variance
