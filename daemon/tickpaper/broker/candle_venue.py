"""Approximate fills where there is no book. Whatever a candle leaves in doubt goes against the account."""

from decimal import Decimal

from tickpaper.broker import triggers
from tickpaper.broker.orders import BUY, Order
from tickpaper.broker.venue import Venue
from tickpaper.market.candle_market import CandleMarket
from tickpaper.units import exact

LEAST_SPREAD_BPS = 1.0


class CandleVenue(Venue):
    market: CandleMarket
    _parked = 0  # requests that arrived between candles, and wait for the next open
    _stop_price: float | None = None  # where the order in hand was triggered, inside the candle

    def quotes(self) -> tuple[float, float]:
        market, spread_bps = self.market, self._broker.settings.candle_spread_bps
        price = self._stop_price or market.mid
        spread = price * (LEAST_SPREAD_BPS if spread_bps is None else spread_bps) / 10_000
        half = (max(spread, float(self.instrument.tick_size)) if spread_bps is None else spread) / 2
        return price - max(half, market.bid_below), price + max(half, market.ask_above)

    def on_quote(self) -> None:
        """Only candles trigger orders here."""

    def on_trades(self, trades: object) -> None:
        """Trades reach this venue as candles of their own."""

    def on_open(self) -> None:
        """A stop that the price jumped over fills at the open, not at its own price."""
        self._watch_triggers([self.market.mid])
        for _ in range(self._parked):
            super()._arrive()
        self._parked = 0

    def fill_resting(self, high: float, low: float) -> bool:
        """Returns whether any filled. Touching the price is not enough, since the queue there is unknown."""
        crossed = [
            order
            for order in self.orders.values()
            if order.status == "open"
            and order.price
            and order.side * (order.price - exact(low if order.side == BUY else high)) > 0
        ]
        for order in crossed:
            if order.id in self.orders:
                self._fill_resting(order, order.remaining)
        return bool(crossed)

    def fire_stops(self, high: float, low: float) -> None:
        self._fire(sorted(filter(_is_stop, self.conditional), key=_nearest_first), high, low)

    def fire_targets(self, high: float, low: float) -> None:
        self._fire([order for order in self.conditional if not _is_stop(order)], high, low)

    def _fire(self, orders: list[Order], high: float, low: float) -> None:
        for order in orders:
            trigger = order.trigger
            if trigger is None or order.id not in self.orders:
                continue
            toward, away = (high, low) if trigger.rises else (low, high)
            if triggers.reached(trigger, exact(toward)):
                self._stop_price = float(trigger.price)
            else:
                # A trailing stop that the close is past fired somewhere on the way. Filling it just
                # behind the extreme would sell every top, so it gets the close.
                triggers.follow(trigger, exact(away), self.instrument)
                if not triggers.reached(trigger, exact(self.market.mid)):
                    continue
            self._report(order, "triggered")
            self._release(order)
            self._stop_price = None

    def _arrive(self) -> None:
        if self.market.in_candle:
            super()._arrive()
        else:
            self._parked += 1

    def _limit(self, order: Order) -> Decimal:
        return order.price or self._taker_price(order.side)

    def _taker_price(self, side: int) -> Decimal:
        touch = self.quotes()[side == BUY]
        return Decimal(f"{touch * (1 + side * self._broker.settings.candle_slippage_bps / 10_000):.10g}")

    def _would_take(self, side: int, limit: Decimal) -> bool:
        return side * self.quotes()[side == BUY] <= side * float(limit)

    def _take(self, order: Order, limit: Decimal) -> None:
        price = self._taker_price(order.side)
        if order.side * price <= order.side * limit:
            self._fill(order, price, order.remaining, "taker")

    def _rest(self, order: Order) -> None:
        """There is no queue to join."""


def _is_stop(order: Order) -> bool:
    """It buys on a rise or sells on a fall."""
    return order.trigger is not None and order.trigger.rises == (order.side == BUY)


def _nearest_first(order: Order) -> Decimal:
    assert order.trigger is not None
    return order.side * order.trigger.price
