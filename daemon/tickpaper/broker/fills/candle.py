"""Approximate fills where there is no book. `engine/candle_walk.py` says when, inside a candle."""

from collections.abc import Iterable
from decimal import Decimal

from tickpaper.account.doubts import journal_doubt
from tickpaper.broker.fills.model import FillModel, Matching
from tickpaper.broker.orders import BUY, Order

LEAST_SPREAD_BPS = 1.0


class CandleFills(FillModel):
    """Orders arrive at an open, and pay an assumed spread and slippage. There is no queue."""

    def takes_requests(self) -> bool:
        return self._market.at_open

    def quotes(self) -> tuple[float, float]:
        market, spread_bps = self._market, self._holding.settings.candle_spread_bps
        price = market.mid
        if spread_bps is None:
            spread = max(price * LEAST_SPREAD_BPS / 10_000, float(self._holding.instrument.tick_size))
        else:
            spread = price * spread_bps / 10_000
        return price - max(spread / 2, market.bid_below), price + max(spread / 2, market.ask_above)

    def limit(self, order: Order) -> Decimal:
        return order.price or self._taker_price(order.side)

    def would_take(self, side: int, limit: Decimal) -> bool:
        """With no spread the touch is both sides', and an order there rests."""
        price = side * float(limit)
        return side * self._far_touch(side) <= price and side * self._far_touch(-side) < price

    def take(self, order: Order, limit: Decimal) -> Iterable[tuple[Decimal, Decimal]]:
        price = self._taker_price(order.side) if order.price else limit
        if not self._market.traded or order.side * price > order.side * limit:
            return []
        if self._market.bounce:
            self._doubt_the_spread(price, order.remaining)
        return [(price, order.remaining)]

    def join(self, order: Order) -> None:
        return None

    def leave(self, order: Order) -> None:
        return None

    def on_open(self, orders: Matching) -> None:
        """A stop that the price jumped over fills at the open, not at its own price."""
        if self._market.traded:
            orders.watch_triggers([self._market.mid])
        orders.take_requests()

    def _doubt_the_spread(self, price: Decimal, qty: Decimal) -> None:
        """A price that bounces may be the near side's, so a taker could owe the whole spread."""
        market = self._market
        unpaid = market.bounce * market.mid - 2 * abs(float(price) - market.mid)
        if unpaid > 0:
            detail = f"the candles bounce as if the spread were {market.bounce * 10_000:.0f} bps"
            journal_doubt(self._holding.account, market.symbol, "bounce", [-unpaid * float(qty)], detail)

    def _far_touch(self, side: int) -> float:
        bid, ask = self.quotes()
        return ask if side == BUY else bid

    def _taker_price(self, side: int) -> Decimal:
        slippage = side * self._holding.settings.candle_slippage_bps / 10_000
        return Decimal(f"{self._far_touch(side) * (1 + slippage):.10g}")
