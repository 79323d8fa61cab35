"""A market known only by its prices: candles, or trades without a book."""

import numpy as np

from tickpaper.arrays import Array
from tickpaper.kernels import bind, kernel
from tickpaper.market.market import Market, SavedMarket
from tickpaper.market.volatility import track_volatility
from tickpaper.settings import Settings

BOTTOMLESS = 1e18


@kernel
def _track(pipeline: Array, time_ns: int, price: float) -> None:
    pipeline[0].trend.mid = price
    track_volatility(pipeline[0].volatility, time_ns, price)


class CandleMarket(Market):
    """It has no spread and no end of depth, so the limits on those never apply."""

    def __init__(self, symbol: str, settings: Settings, saved: SavedMarket | None = None) -> None:
        super().__init__(symbol, settings, saved)
        self.in_candle = False  # between an open and its close
        self.bid_below = self.ask_above = 0.0  # how far trades have shown the quotes to be from the price
        self._track = bind(_track, self._pipeline, 0, 0.0)

    def set_price(self, time_ns: int, price: float, in_candle: bool) -> None:
        self.time_ns, self.valid, self.in_candle = time_ns, True, in_candle
        self.mid = self.mark = price
        if not in_candle:
            self._track(self._pipeline, time_ns, price)

    def tradable(self, now_ns: int) -> bool:
        return self.valid

    @property
    def bids(self) -> Array:
        return np.array([[self.mid, BOTTOMLESS]])

    @property
    def asks(self) -> Array:
        return self.bids

    @property
    def bid(self) -> float:
        return self.mid

    @property
    def ask(self) -> float:
        return self.mid

    @property
    def last_price(self) -> float:
        return self.mid

    def depth(self, side: int) -> float:
        return BOTTOMLESS
