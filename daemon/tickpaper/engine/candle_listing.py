"""One symbol in a replay that has no book."""

import numpy as np

from tickpaper.account import funding
from tickpaper.bars.bar import BAR
from tickpaper.broker.candle_venue import CandleVenue
from tickpaper.engine.listing import Listing, pack_mid
from tickpaper.engine.trader import Trader
from tickpaper.events import Candle, CandleOpen
from tickpaper.market.candle_market import CandleMarket
from tickpaper.units import MILLISECOND, exact


class CandleListing(Listing):
    market: CandleMarket

    def on_open(self, opening: CandleOpen) -> None:
        self._move_to(opening.time_ns, opening.price, in_candle=True)
        self.market.bid_below, self.market.ask_above = opening.bid_below, opening.ask_above
        for trader in self.traders:
            if trader.venue.state.in_flight or trader.venue.conditional:
                assert isinstance(trader.venue, CandleVenue)
                trader.venue.on_open()

    def on_close(self, candle: Candle) -> None:
        market = self.market
        self._move_to(candle.time_ns, candle.close, in_candle=False)
        for trader in self.traders:
            if trader.venue.orders or not trader.safe_low < candle.low <= candle.high < trader.safe_high:
                self._go_through(candle, trader)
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

    def _go_through(self, candle: Candle, trader: Trader) -> None:
        """In the order that is worst for the account: entries, stops, the worst price, then targets."""
        venue = trader.venue
        assert isinstance(venue, CandleVenue)
        entered = venue.fill_resting(candle.high, candle.low)
        venue.fire_stops(candle.high, candle.low)
        if entered or not trader.safe_low < candle.low <= candle.high < trader.safe_high:
            self.market.mark = candle.low if venue.position > 0 else candle.high
            trader.desk.review()
            self.market.mark = candle.close
        if not entered and not trader.desk.account.state.halt:
            venue.fire_targets(candle.high, candle.low)

    def _move_to(self, time_ns: int, price: float, in_candle: bool) -> None:
        if price != self.market.mid:
            # An open is a moment after the close before it, which is when a signal saw that close.
            self._mids += pack_mid(time_ns + in_candle, price)
        self.market.set_price(time_ns, price, in_candle)
