from typing import Annotated

from msgspec import Meta

import tickpaper
from tickpaper import Market, Signal


class Imbalance(tickpaper.Strategy):
    """Follows the heavier side of the best level: the simplest rule that reads the book."""

    is_control = True

    class Params(tickpaper.Params, frozen=True):
        threshold: Annotated[float, Meta(gt=0, lt=1)] = 0.8
        expires_after_s: tickpaper.Seconds = 1.0

    def on_book(self, market: Market) -> Signal | None:
        imbalance = market.features.item(0)
        if abs(imbalance) < self.params.threshold:
            return None
        exposure, reason = (1.0, "bids outweigh asks") if imbalance > 0 else (-1.0, "asks outweigh bids")
        return Signal(exposure, abs(imbalance), reason, expires_after_s=self.params.expires_after_s)
