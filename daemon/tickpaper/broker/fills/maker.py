"""Resting orders: each waits in the queue at its price, and fills only from real trades."""

import math
from bisect import insort
from collections.abc import Iterable, Iterator
from decimal import Decimal

from tickpaper.broker.orders import BUY, SELL, Order, Place
from tickpaper.broker.queue import QUEUE_MODELS
from tickpaper.broker.queue_guesses import kernels
from tickpaper.events import Print, Trades
from tickpaper.market.history import compiled_level_changes
from tickpaper.market.market import Market

TYPICAL_OF_PRINTS = 64


def _price(order: Order) -> float:
    assert order.price is not None
    return float(order.price)


def _priority(order: Order) -> float:
    return -order.side * _price(order)


def _displayed_size(market: Market, side: int, price: float) -> float:
    """NaN beyond the deepest level shown."""
    levels = market.bids if side == BUY else market.asks
    if side * price < side * levels.item(-1, 0):
        return math.nan
    prices = levels[:, 0].tolist()
    return levels.item(prices.index(price), 1) if price in prices else 0.0


def _typical_print_size(market: Market) -> float:
    sizes = sorted(market.latest_trade_sizes(TYPICAL_OF_PRINTS))
    return sizes[3 * len(sizes) // 4] if sizes else 0.0


def compile_queues() -> None:
    """A replay leaves it to its first resting order, if it has one. No live frame should wait for it."""
    kernels()
    compiled_level_changes()


class RestingOrders:
    """One account's resting orders in one symbol, each side in price and then time order."""

    def __init__(self, market: Market, restored: Iterable[Order] = ()) -> None:
        self._market = market
        self._sides: dict[int, list[Order]] = {BUY: [], SELL: []}
        self._best_bid, self._best_ask = 0.0, math.inf
        for order in restored:
            self._insert(order)

    def __iter__(self) -> Iterator[Order]:
        return iter(self._sides[BUY] + self._sides[SELL])

    def __len__(self) -> int:
        return len(self._sides[BUY]) + len(self._sides[SELL])

    def join(self, order: Order, queue_model: str, now_ns: int) -> None:
        market, price, stamp = self._market, _price(order), self._market.book_stamp
        size, typical = _displayed_size(market, order.side, price), _typical_print_size(market)
        queue = QUEUE_MODELS[queue_model].join(now_ns, size, *stamp, typical, market.book_period_ns)
        for trade in market.recent_trades.not_in_book(*stamp):
            if trade.size * order.side < 0 and order.side * trade.price <= order.side * price:
                through = trade.price != price
                queue.traded_before_joining(
                    abs(trade.size), through, int(trade.exchange_ms), int(trade.sequence)
                )
        order.place = Place(queue, now_ns, market.history.bookmark())
        self._insert(order)

    def leave(self, order: Order) -> None:
        side = self._sides[order.side]
        del side[list(map(id, side)).index(id(order))]
        order.place = None
        self._note_best_prices()

    def match(self, trades: Trades) -> Iterable[tuple[Order, Decimal]]:
        """How much of each print reaches each order. The caller books a fill before asking for the next."""
        low, high = self._market.traded_range
        return () if low > self._best_bid and high < self._best_ask else self._match(trades)

    def _match(self, trades: Trades) -> Iterator[tuple[Order, Decimal]]:
        for trade in trades.prints():
            if trade.off_book or self._best_bid < trade.price < self._best_ask:
                continue
            for side, orders in self._sides.items():
                used = 0.0  # the account's own orders share one print
                for order in self._reached(orders, side * trade.price):
                    reach = self._reach(order, trade, trades.time_ns)
                    if reach > used:
                        qty = min(Decimal(f"{reach - used:.12g}"), order.remaining)  # without float dust
                        used += float(qty)
                        yield order, qty

    def catch_up(self) -> None:
        for order in self:
            self._catch_up(order)

    def renew_bookmarks(self) -> None:
        for order in self:
            assert order.place is not None
            order.place.bookmark = self._market.history.bookmark()

    @staticmethod
    def _reached(orders: list[Order], signed_price: float) -> list[Order]:
        reached = []
        for order in orders:
            if order.side * _price(order) < signed_price:
                break
            reached.append(order)
        return reached

    def _reach(self, order: Order, trade: Print, time_ns: int) -> float:
        place = order.place
        if place is None:
            return 0.0  # an earlier fill in this frame ended it
        age_ns, own_side = time_ns - place.joined_ns, trade.size * order.side > 0
        # A taker on our side who got our price met a quote that would have hit us first. Just after
        # joining, though, that may only mean that the book we joined was out of date.
        if own_side and age_ns <= place.queue.book_period_ns:
            return 0.0
        self._catch_up(order)
        through = own_side or trade.price != _price(order)
        facts = (abs(trade.size), through, int(trade.exchange_ms), int(trade.sequence))
        if age_ns:
            return place.queue.on_trade(age_ns, *facts)
        place.queue.traded_before_joining(*facts)
        return 0.0

    def _catch_up(self, order: Order) -> None:
        place, history = order.place, self._market.history
        assert place is not None
        if changes := history.changes(place.bookmark, order.side, _price(order), place.joined_ns):
            place.queue.on_levels(changes)
        place.bookmark = history.bookmark()

    def _insert(self, order: Order) -> None:
        insort(self._sides[order.side], order, key=_priority)
        self._note_best_prices()

    def _note_best_prices(self) -> None:
        bids, asks = self._sides[BUY], self._sides[SELL]
        self._best_bid = _price(bids[0]) if bids else 0.0
        self._best_ask = _price(asks[0]) if asks else math.inf
