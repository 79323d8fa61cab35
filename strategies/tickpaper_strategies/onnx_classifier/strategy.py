import math
from pathlib import Path
from typing import Annotated

from msgspec import UNSET, Meta, structs

import tickpaper
from tickpaper import Array, Market, Signal
from tickpaper.datasets import book_filler
from tickpaper.serving import load_model, try_inference
from tickpaper_strategies.onnx_classifier.layout import ModelKeys, layout_of
from tickpaper_strategies.onnx_classifier.predictor import LEAST_PROBABILITY, LEAST_SUM, MOST_SUM, Predictor

STARTER = Path(__file__).with_name("starter.onnx")
DEFAULT_HORIZON_S = 1.0
DEFAULT_CONFIDENCE = 0.65
FORECAST_LASTS_S = 10.0  # on the book; a regressor renews or ends its signal at every message
UNSURE = Signal(0.0, reason="expects no move")
FAILED = Signal(0.0, reason="the inference failed")
Confidence = Annotated[float, Meta(gt=1 / 3, lt=1)]


class OnnxClassifier(tickpaper.ModelStrategy):
    """Asks a trained model, at each book message or each closed bar, where the price will go."""

    class Params(ModelKeys, frozen=True):
        model: Path | None = STARTER
        min_confidence: Confidence = DEFAULT_CONFIDENCE
        expires_after_s: tickpaper.Seconds | None = None

        def __post_init__(self) -> None:
            if self.model == STARTER and self.inputs is not UNSET:
                structs.force_setattr(self, "model", None)  # the starter takes no others

    class State(tickpaper.State):
        confidence: float = 0.0

    params: Params
    state: State

    def setup(self) -> None:
        params = self.params
        predictor = Predictor(load_model(params.model), params) if params.model else None
        layout = predictor.layout if predictor else layout_of(None, params)
        self.has_model, self._source = predictor is not None, layout.source
        self.input_need = layout.need if layout.need.names and not layout.source else None
        if predictor is None:
            return
        contract = predictor.model.contract
        self.trained_on = contract.trained_on if contract else None
        self.row, self._predict = predictor.bind()
        self._width = len(self.row)
        self._fill_book = book_filler(self.row) if layout.source == "book" else None
        self._decide_by = self._by_forecast if predictor.is_regressor else self._by_probabilities
        fees_bps = float(2 * self.instrument.taker_fee_rate * 10_000)
        self._entry_bps = fees_bps if params.entry_bps is UNSET else params.entry_bps
        self._expires_after_s = params.expires_after_s
        if not layout.need.interval and not params.expires_after_s:
            horizon_s = (contract.horizon_s if contract else None) or DEFAULT_HORIZON_S
            self._expires_after_s = max(horizon_s, FORECAST_LASTS_S) if predictor.is_regressor else horizon_s
        # A signal that never expires must be ended by the next answer.
        self._unsure = None if self._expires_after_s else UNSURE
        self._failed = None if self._expires_after_s else FAILED

    def on_book(self, market: Market) -> Signal | None:
        source = self._source
        if source is None:
            return super().on_book(market)
        if not market.warm:
            return None
        if self._fill_book:
            self._fill_book(market.bids, market.asks, self.row)
        else:
            self.row[...] = (market.normalised if source == "normalised" else market.features)[: self._width]
        return self._decide_by()

    def on_inputs(self, market: Market, rows: Array) -> Signal | None:
        if not self.has_model:
            return None
        self.row[...] = rows.reshape(-1)
        return self._decide_by()

    def health(self) -> dict[str, float]:
        return {"confidence": self.state.confidence}

    def _by_forecast(self) -> Signal | None:
        forecast = try_inference(self.report, self._predict)
        if forecast is None:
            return self._failed
        if not math.isfinite(move_bps := forecast[0]):
            self.report("inference_failed", f"expected a return in bps, found {move_bps}")
            return self._failed
        exposure = math.copysign(1.0, move_bps) if abs(move_bps) > self._entry_bps else 0.0
        self.state.confidence = abs(exposure)
        return Signal(exposure, 1.0, f"expects {move_bps:+.6g} bps", None, None, None, self._expires_after_s)

    def _by_probabilities(self) -> Signal | None:
        probabilities = try_inference(self.report, self._predict)
        if probabilities is None:
            return self._failed
        sell, hold, buy = probabilities
        # Checked here, since one more call around `_predict` would be paid on every message.
        negative = sell < LEAST_PROBABILITY or hold < LEAST_PROBABILITY or buy < LEAST_PROBABILITY
        if negative or not LEAST_SUM < sell + hold + buy < MOST_SUM:
            self.report("inference_failed", f"expected probabilities, found [{sell}, {hold}, {buy}]")
            return self._failed
        self.state.confidence = confidence = buy if buy > sell else sell
        if confidence <= self.params.min_confidence or confidence <= hold or buy == sell:
            return self._unsure
        exposure, reason = (1.0, "expects a rise") if buy > sell else (-1.0, "expects a fall")
        return Signal(exposure, min(confidence, 1.0), reason, None, None, None, self._expires_after_s)
