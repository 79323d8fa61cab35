from pathlib import Path
from typing import Annotated

from msgspec import Meta

import tickpaper
from tickpaper import Market, Signal
from tickpaper.datasets import book_filler
from tickpaper.serving import load_model, try_inference
from tickpaper_strategies.onnx_classifier.classifier import (
    LEAST_PROBABILITY,
    LEAST_SUM,
    MOST_SUM,
    Classifier,
    Scaling,
)

STARTER = Path(__file__).with_name("starter.onnx")
DEFAULT_HORIZON_S = 1.0
DEFAULT_CONFIDENCE = 0.65
Confidence = Annotated[float, Meta(gt=1 / 3, lt=1)]


class OnnxClassifier(tickpaper.Strategy):
    """Asks a trained model at each book message whether the mid will fall, stay or rise."""

    class Params(tickpaper.Params, frozen=True):
        model: Path = STARTER
        min_confidence: Confidence = DEFAULT_CONFIDENCE
        expires_after_s: tickpaper.Seconds | None = None
        logits: bool = False
        scaling: Scaling | None = None
        output: str | None = None

    class State(tickpaper.State):
        confidence: float = 0.0

    params: Params
    state: State

    def setup(self) -> None:
        params = self.params
        classifier = Classifier(load_model(params.model), params.logits, params.scaling, params.output)
        contract = classifier.model.contract
        self.trained_on = contract.trained_on if contract else None
        self.row, self._predict = classifier.bind()
        self._width = len(self.row)
        self._fill_book = book_filler(self.row) if classifier.source == "book" else None
        self._normalised = classifier.source == "normalised"
        horizon_s = contract.horizon_s if contract else None
        self._expires_after_s = params.expires_after_s or horizon_s or DEFAULT_HORIZON_S

    def on_book(self, market: Market) -> Signal | None:
        if not market.warm:
            return None
        if self._fill_book:
            self._fill_book(market.bids, market.asks, self.row)
        else:
            self.row[...] = (market.normalised if self._normalised else market.features)[: self._width]
        probabilities = try_inference(self.report, self._predict)
        if probabilities is None:
            return None
        sell, hold, buy = probabilities
        # Checked here, since one more call around `_predict` would be paid on every message.
        negative = sell < LEAST_PROBABILITY or hold < LEAST_PROBABILITY or buy < LEAST_PROBABILITY
        if negative or not LEAST_SUM < sell + hold + buy < MOST_SUM:
            self.report("inference_failed", f"expected probabilities, found [{sell}, {hold}, {buy}]")
            return None
        self.state.confidence = confidence = buy if buy > sell else sell
        if confidence <= self.params.min_confidence or confidence <= hold or buy == sell:
            return None
        exposure, reason = (1.0, "expects a rise") if buy > sell else (-1.0, "expects a fall")
        return Signal(exposure, min(confidence, 1.0), reason, None, None, None, self._expires_after_s)

    def health(self) -> dict[str, float]:
        return {"confidence": self.state.confidence}
