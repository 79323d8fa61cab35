"""One symbol in a replay that has no book."""

import numpy as np

from tickpaper.account import funding
from tickpaper.bars.bar import BAR
from tickpaper.broker.candle_venue import CandleVenue
from tickpaper.engine.listing import Listing, pack_mid
from tickpaper.events import Candle, CandleOpen
from tickpaper.market.candle_market import CandleMarket
from tickpaper.units import MILLISECOND, exact


class CandleListing(Listing):
    market: CandleMarket

    def on_open(self, opening: CandleOpen) -> None:
        self._move_to(opening.time_ns, opening.price, in_candle=True)
        for trader in self.traders:
            if trader.venue.state.in_flight or trader.venue.conditional:
                assert isinstance(trader.venue, CandleVenue)
                trader.venue.on_open()

    def on_close(self, candle: Candle) -> None:
        market = self.market
        self._move_to(candle.time_ns, candle.close, in_candle=False)
        for trader in self.traders:
            if trader.venue.orders:
                assert isinstance(trader.venue, CandleVenue)
                trader.venue.on_close(candle.high, candle.low)
            if not trader.safe_low < candle.low <= candle.high < trader.safe_high:
                # A live run would have met the worst price inside the candle, so liquidation and halts do.
                market.mark = candle.low if trader.venue.position > 0 else candle.high
                trader.desk.review()
                market.mark = candle.close
            if candle.funding_rate:
                due_ms, rate, mark = (
                    candle.time_ns // MILLISECOND,
                    exact(candle.funding_rate),
                    exact(candle.close),
                )
                funding.settle_held(trader.desk.account, market.symbol, due_ms, rate, mark, "from the file")
                trader.desk.review_soon()
        for interval, bar in candle.bars:
            self.bars.on_bar(interval, np.frombuffer(bar, BAR))
        for trader in self.traders:
            trader.on_book()

    def _move_to(self, time_ns: int, price: float, in_candle: bool) -> None:
        if price != self.market.mid:
            # An open is a moment after the close before it, which is when a signal saw that close.
            self._mids += pack_mid(time_ns + in_candle, price)
        self.market.set_price(time_ns, price, in_candle)
