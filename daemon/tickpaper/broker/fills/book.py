"""Fills from a real book and its trades."""

import math
from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct

from tickpaper.broker.fills.maker import RestingOrders
from tickpaper.broker.fills.model import FillModel, Matching
from tickpaper.broker.fills.taker import TakenLiquidity, would_take
from tickpaper.broker.holding import Holding
from tickpaper.broker.orders import Order, Place
from tickpaper.broker.rules import limit_within_band
from tickpaper.events import Trades


class PlacesCache(Struct):
    places: dict[str, Place]  # by order id


class BookFills(FillModel):
    """Takers walk the book, and makers wait in its queues. It owns those places, and what was taken."""

    def __init__(self, holding: Holding) -> None:
        super().__init__(holding)
        self._clock = holding.account.clock
        self._resting = RestingOrders(self._market)
        self._unplaced: list[Order] = []  # their places were lost, so they join again at the back
        self._taken = TakenLiquidity({})

    def takes_requests(self) -> bool:
        return True

    def quotes(self) -> tuple[float, float]:
        return self._market.bid, self._market.ask

    def limit(self, order: Order) -> Decimal:
        return limit_within_band(self._holding.instrument, self._market, order)

    def would_take(self, side: int, limit: Decimal) -> bool:
        return would_take(self._market, side, limit)

    def take(self, order: Order, limit: Decimal) -> Iterable[tuple[Decimal, Decimal]]:
        market, now_ns = self._market, self._clock.now_ns
        pieces = self._taken.walk(market, order.side, order.remaining, limit, now_ns)
        if order.time_in_force == "FOK" and sum(qty for _, qty in pieces) < order.remaining:
            return ()
        for price, qty in pieces:
            self._taken.take(market, order.side, price, qty, now_ns)
        return pieces

    def join(self, order: Order) -> None:
        self._resting.join(order, self._holding.settings.queue_model, self._clock.now_ns)

    def leave(self, order: Order) -> None:
        if order.place:
            self._resting.leave(order)
        else:
            self._unplaced.remove(order)

    def resume(self, order: Order) -> None:
        self._unplaced.append(order)

    def best_resting(self) -> tuple[float, float]:
        return (math.inf, 0.0) if self._unplaced else (self._resting.best_bid, self._resting.best_ask)

    def on_quote(self, orders: Matching) -> None:
        # In a recording without trades, triggers follow the mid.
        orders.watch_triggers([] if self._market.recent_trades else [self._market.mid])

    def on_trades(self, orders: Matching, trades: Trades) -> None:
        if self._market.tradable(self._clock.now_ns):
            for order, reach in self._resting.match(trades):
                orders.fill_resting(order, reach)
            while self._unplaced:
                self.join(self._unplaced.pop(0))
        if orders.conditional:
            orders.watch_triggers([trade.price for trade in trades.prints()])

    def catch_up(self) -> None:
        self._resting.catch_up()
        self._taken.catch_up(self._market, self._clock.now_ns)

    def renew_bookmarks(self) -> None:
        self._resting.renew_bookmarks()
        self._taken.renew_bookmarks(self._market)

    def save(self) -> tuple[PlacesCache, TakenLiquidity]:
        return PlacesCache({order.id: order.place for order in self._resting if order.place}), self._taken

    def restore(self, cache: PlacesCache | None, taken: TakenLiquidity | None) -> None:
        places = cache.places if cache else {}
        for order in self._unplaced:
            order.place = places.get(order.id)
        self._resting = RestingOrders(self._market, [order for order in self._unplaced if order.place])
        self._unplaced = [order for order in self._unplaced if not order.place]
        self._taken = taken or self._taken
        self.renew_bookmarks()
