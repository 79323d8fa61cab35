"""Resting orders: each waits in the queue at its price, and fills only from real trades."""

import math
from bisect import bisect_right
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


def _displayed_size(market: Market, side: int, price: float) -> float:
    """NaN beyond the deepest level shown."""
    levels = market.bids if side == BUY else market.asks
    if side * price < side * levels.item(-1, 0):
        return math.nan
    place = (levels[:, 0] == price).argmax()
    return levels.item(place, 1) if levels.item(place, 0) == price else 0.0


def compile_queues() -> None:
    """A replay leaves it to its first resting order, if it has one. No live frame should wait for it."""
    kernels()
    compiled_level_changes()


class RestingOrders:
    """One account's resting orders in one symbol, each side in price and then time order."""

    def __init__(self, market: Market, restored: Iterable[Order] = ()) -> None:
        self._market = market
        self._sides: dict[int, list[Order]] = {BUY: [], SELL: []}
        self._ranks: dict[int, list[float]] = {BUY: [], SELL: []}  # each one's price, negated for a bid
        self.best_bid, self.best_ask = 0.0, math.inf
        self._typical = (0, 0.0)  # after so many prints, the size of one
        for order in restored:
            self._insert(order, _price(order))

    def __iter__(self) -> Iterator[Order]:
        return iter(self._sides[BUY] + self._sides[SELL])

    def __len__(self) -> int:
        return len(self._sides[BUY]) + len(self._sides[SELL])

    def join(self, order: Order, queue_model: str, now_ns: int) -> None:
        market, side, price, stamp = self._market, order.side, _price(order), self._market.book_stamp
        size, typical = _displayed_size(market, side, price), self._typical_print_size()
        queue = QUEUE_MODELS[queue_model].join(now_ns, size, *stamp, typical, market.book_period_ns)
        for trade in market.recent_trades.not_in_book(stamp):
            if trade.size * side < 0 and side * trade.price <= side * price:
                through = trade.price != price
                queue.traded_before_joining(
                    abs(trade.size), through, int(trade.exchange_ms), int(trade.sequence)
                )
        order.place = Place(queue, now_ns, market.history.bookmark())
        self._insert(order, price)

    def leave(self, order: Order) -> None:
        orders = self._sides[order.side]
        place = list(map(id, orders)).index(id(order))
        del orders[place], self._ranks[order.side][place]
        order.place = None
        self._note_best_prices()

    def match(self, trades: Trades) -> Iterable[tuple[Order, Decimal]]:
        """How much of each print reaches each order. The caller books a fill before asking for the next."""
        low, high = self._market.traded_range
        return () if low > self.best_bid and high < self.best_ask else self._match(trades)

    def _match(self, trades: Trades) -> Iterator[tuple[Order, Decimal]]:
        for trade in trades.prints():
            if self.best_bid < trade.price < self.best_ask or trade.off_book:
                continue
            for side, ranks in self._ranks.items():
                used = 0.0  # the account's own orders share one print
                reached = bisect_right(ranks, -side * trade.price)
                for order, rank in (
                    zip(self._sides[side][:reached], ranks[:reached], strict=True) if reached else ()
                ):
                    reach = self._reach(order, abs(rank), trade, trades.time_ns)
                    if reach > used:
                        qty = min(Decimal(f"{reach - used:.12g}"), order.remaining)  # without float dust
                        used += float(qty)
                        yield order, qty

    def catch_up(self) -> None:
        for side, orders in self._sides.items():
            for order, rank in zip(orders, self._ranks[side], strict=True):
                self._catch_up(order, abs(rank))

    def renew_bookmarks(self) -> None:
        for order in self:
            assert order.place is not None
            order.place.bookmark = self._market.history.bookmark()

    def _typical_print_size(self) -> float:
        if (prints := self._market.prints_seen) != self._typical[0]:
            sizes = self._market.latest_trade_sizes(TYPICAL_OF_PRINTS)
            sizes.sort()
            self._typical = prints, sizes.item(3 * len(sizes) // 4)
        return self._typical[1]

    def _reach(self, order: Order, price: float, trade: Print, time_ns: int) -> float:
        place = order.place
        if place is None:
            return 0.0  # an earlier fill in this frame ended it
        age_ns, own_side = time_ns - place.joined_ns, trade.size * order.side > 0
        # A taker on our side who got our price met a quote that would have hit us first. Just after
        # joining, though, that may only mean that the book we joined was out of date.
        if own_side and age_ns <= place.queue.book_period_ns:
            return 0.0
        self._catch_up(order, price)
        through = own_side or trade.price != price
        facts = (abs(trade.size), through, int(trade.exchange_ms), int(trade.sequence))
        if age_ns:
            return place.queue.on_trade(age_ns, *facts)
        place.queue.traded_before_joining(*facts)
        return 0.0

    def _catch_up(self, order: Order, price: float) -> None:
        place, history = order.place, self._market.history
        assert place is not None
        if changes := history.changes(place.bookmark, order.side, price, place.joined_ns):
            place.queue.on_levels(changes)
        place.bookmark = history.bookmark()

    def _insert(self, order: Order, price: float) -> None:
        ranks, rank = self._ranks[order.side], -order.side * price
        place = bisect_right(ranks, rank)
        ranks.insert(place, rank)
        self._sides[order.side].insert(place, order)
        self._note_best_prices()

    def _note_best_prices(self) -> None:
        bids, asks = self._ranks[BUY], self._ranks[SELL]
        self.best_bid, self.best_ask = -bids[0] if bids else 0.0, asks[0] if asks else math.inf
