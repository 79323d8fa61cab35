"""Approximate fills where there is no book. Whatever a candle leaves in doubt goes against the account."""

from decimal import Decimal

from tickpaper.broker import triggers
from tickpaper.broker.orders import BUY, Order
from tickpaper.broker.venue import Venue
from tickpaper.market.candle_market import CandleMarket
from tickpaper.units import exact


class CandleVenue(Venue):
    market: CandleMarket
    _parked = 0  # requests that arrived between candles, and wait for the next open
    _stop_price: float | None = None  # where the order in hand was triggered, inside the candle

    def quotes(self) -> tuple[float, float]:
        price, half_spread = (
            self._stop_price or self.market.mid,
            self._broker.settings.candle_spread_bps / 20_000,
        )
        return price * (1 - half_spread), price * (1 + half_spread)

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

    def on_close(self, high: float, low: float) -> None:
        entered = False
        for order in [order for order in self.orders.values() if order.status == "open"]:
            assert order.price is not None
            # Touching the price is not enough, since the queue there is unknown.
            if (
                order.id in self.orders
                and order.side * (order.price - exact(low if order.side == BUY else high)) > 0
            ):
                self._fill_resting(order, order.remaining)
                entered = True
        losing = [order for order in self.conditional if _is_stop(order)]
        winning = [] if entered else [order for order in self.conditional if not _is_stop(order)]
        for order in [*sorted(losing, key=_nearest_first), *winning]:
            trigger = order.trigger
            if trigger is None or order.id not in self.orders:
                continue
            toward, away = (high, low) if trigger.rises else (low, high)
            if not triggers.reached(trigger, exact(toward)):
                # Which of high and low came first is unknown. That the close came last is certain.
                triggers.follow(trigger, exact(away), self.instrument)
                if not triggers.reached(trigger, exact(self.market.mid)):
                    continue
            self._stop_price = float(trigger.price)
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
