from typing import Annotated

from msgspec import Meta

import tickpaper
from tickpaper import Market, Signal


class Hold(tickpaper.Strategy):
    """Takes one position and keeps it: what the market alone would have paid."""

    is_control = True
    price_only = True

    class Params(tickpaper.Params, frozen=True):
        exposure: Annotated[float, Meta(ge=-1, le=1)] = 1.0

    def setup(self) -> None:
        self._signal = Signal(self.params.exposure, reason="hold")

    def on_book(self, market: Market) -> Signal:
        return self._signal

    def foresee(self, hook: str, now_ns: int) -> tuple[Signal, int]:
        return self._signal, tickpaper.NEVER
