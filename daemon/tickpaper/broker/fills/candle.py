"""Approximate fills where there is no book. Whatever a candle leaves in doubt goes against the account."""

from collections.abc import Iterable
from decimal import Decimal

from tickpaper.broker import triggers
from tickpaper.broker.fills.model import FillModel, Matching, Review
from tickpaper.broker.orders import BUY, Order
from tickpaper.events import Candle
from tickpaper.units import exact

LEAST_SPREAD_BPS = 1.0


class CandleFills(FillModel):
    """Orders arrive at an open, and pay an assumed spread and slippage. There is no queue."""

    _stop_price: float | None = None  # where the order in hand was triggered, inside the candle

    def takes_requests(self) -> bool:
        return self._market.in_candle

    def quotes(self) -> tuple[float, float]:
        market, spread_bps = self._market, self._holding.settings.candle_spread_bps
        price = self._stop_price or market.mid
        if spread_bps is None:
            spread = max(price * LEAST_SPREAD_BPS / 10_000, float(self._holding.instrument.tick_size))
        else:
            spread = price * spread_bps / 10_000
        return price - max(spread / 2, market.bid_below), price + max(spread / 2, market.ask_above)

    def limit(self, order: Order) -> Decimal:
        return order.price or self._taker_price(order.side)

    def would_take(self, side: int, limit: Decimal) -> bool:
        return side * self._far_touch(side) <= side * float(limit)

    def take(self, order: Order, limit: Decimal) -> Iterable[tuple[Decimal, Decimal]]:
        price = self._taker_price(order.side)
        return [(price, order.remaining)] if order.side * price <= order.side * limit else []

    def join(self, order: Order) -> None:
        return None

    def leave(self, order: Order) -> None:
        return None

    def on_open(self, orders: Matching) -> None:
        """A stop that the price jumped over fills at the open, not at its own price."""
        orders.watch_triggers([self._market.mid])
        orders.take_requests()

    def on_candle(self, orders: Matching, candle: Candle, is_safe: bool, review: Review) -> None:
        """In the order that is worst for the account: entries, stops, the worst price, then targets."""
        entered = self._fill_resting(orders, candle)
        self._fire(orders, sorted(filter(_is_stop, orders.conditional), key=_nearest_first), candle)
        halted = bool(self._holding.account.state.halt)
        if entered or not is_safe:
            with self._holding.marked_at(candle.low if self._holding.position > 0 else candle.high):
                halted = review()
        if not entered and not halted:
            self._fire(orders, [order for order in orders.conditional if not _is_stop(order)], candle)

    def _fill_resting(self, orders: Matching, candle: Candle) -> bool:
        """Returns whether any filled. Touching the price is not enough, since the queue there is unknown."""
        crossed = [
            order
            for order in orders.by_id.values()
            if order.status == "open"
            and order.price
            and order.side * (order.price - exact(candle.low if order.side == BUY else candle.high)) > 0
        ]
        for order in crossed:
            if order.id in orders.by_id:
                orders.fill_resting(order, order.remaining)
        return bool(crossed)

    def _fire(self, orders: Matching, candidates: list[Order], candle: Candle) -> None:
        for order in candidates:
            trigger = order.trigger
            if trigger is None or order.id not in orders.by_id:
                continue
            toward, away = (candle.high, candle.low) if trigger.rises else (candle.low, candle.high)
            if triggers.reached(trigger, exact(toward)):
                self._stop_price = float(trigger.price)
            else:
                # A trailing stop that the close is past fired somewhere on the way. Filling it just
                # behind the extreme would sell every top, so it gets the close.
                triggers.follow(trigger, exact(away), self._holding.instrument)
                if not triggers.reached(trigger, exact(candle.close)):
                    continue
            orders.fire(order)
            self._stop_price = None

    def _far_touch(self, side: int) -> float:
        bid, ask = self.quotes()
        return ask if side == BUY else bid

    def _taker_price(self, side: int) -> Decimal:
        slippage = side * self._holding.settings.candle_slippage_bps / 10_000
        return Decimal(f"{self._far_touch(side) * (1 + slippage):.10g}")


def _is_stop(order: Order) -> bool:
    """It buys on a rise or sells on a fall."""
    return order.trigger is not None and order.trigger.rises == (order.side == BUY)


def _nearest_first(order: Order) -> Decimal:
    assert order.trigger is not None
    return order.side * order.trigger.price
