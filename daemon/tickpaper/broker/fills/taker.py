"""What a taker can really get: the displayed book, less what is known to be gone."""

import math
from collections.abc import Iterator
from decimal import Decimal

from msgspec import Struct

from tickpaper.broker.orders import BUY
from tickpaper.market.market import Market
from tickpaper.units import HOUR, ZERO, exact

TAKEN_LIFETIME_NS = HOUR
LEVELS_AT_ONCE = 4  # most orders end within these, and converting a deep book would cost more than the fill


def offered_levels(market: Market, side: int) -> Iterator[tuple[float, Decimal]]:
    """The (price, size) a taker on `side` meets, best first.

    Trades print before the book shows them. A print on our side proves that every better level was
    emptied, and that its own level shrank. One on the other side proves that no order stood at its price.
    """
    traded: dict[float, Decimal] = {}
    swept_to = crossed_to = -math.inf
    for trade in market.recent_trades.not_in_book(market.book_stamp):
        if trade.size * side > 0:
            traded[trade.price] = traded.get(trade.price, ZERO) + exact(abs(trade.size))
            swept_to = max(swept_to, side * trade.price)
        else:
            crossed_to = max(crossed_to, side * trade.price)
    levels = market.asks if side == BUY else market.bids
    for start in range(0, len(levels), LEVELS_AT_ONCE):
        for price, size in levels[start : start + LEVELS_AT_ONCE].tolist():
            if swept_to <= side * price > crossed_to and (left := exact(size) - traded.get(price, ZERO)) > 0:
                yield price, left


def would_take(market: Market, side: int, limit: Decimal) -> bool:
    if side * float(limit) < side * (market.ask if side == BUY else market.bid):
        return False  # what is on offer is never better than the book shows
    best = next(offered_levels(market, side), None)
    return best is not None and side * best[0] <= side * float(limit)


class Taken(Struct):
    qty: Decimal
    time_ns: int
    bookmark: int


class TakenLiquidity(Struct):
    """What one account has taken. The real book still displays it, but that account cannot have it again.

    A level that shrinks below what was taken can hide only as much as it has left.
    """

    levels: dict[float, Taken]  # by price, negated for bids

    def walk(
        self, market: Market, side: int, qty: Decimal, limit: Decimal, now_ns: int
    ) -> list[tuple[Decimal, Decimal]]:
        """The (price, qty) pieces on offer for up to `qty`, none beyond `limit`."""
        pieces = []
        worst = side * float(limit)
        for price, size in offered_levels(market, side):
            if side * price > worst:
                break
            if (free := size - self._hidden(market, side * price, now_ns)) > 0:
                piece = min(free, qty)
                pieces.append((exact(price), piece))
                qty -= piece
                if not qty:
                    break
        return pieces

    def take(self, market: Market, side: int, price: Decimal, qty: Decimal, now_ns: int) -> None:
        key = side * float(price)
        self.levels[key] = Taken(self._hidden(market, key, now_ns) + qty, now_ns, market.history.bookmark())

    def catch_up(self, market: Market, now_ns: int) -> None:
        for key in list(self.levels):
            self._hidden(market, key, now_ns)

    def renew_bookmarks(self, market: Market) -> None:
        for taken in self.levels.values():
            taken.bookmark = market.history.bookmark()

    def _hidden(self, market: Market, key: float, now_ns: int) -> Decimal:
        taken = self.levels.get(key)
        if taken is None:
            return ZERO
        least = before = float(taken.qty)
        for change in market.history.changes(taken.bookmark, -1 if key > 0 else 1, abs(key), now_ns):
            if change[3] < least:
                least = change[3]
        if not least or now_ns - taken.time_ns > TAKEN_LIFETIME_NS:
            del self.levels[key]
            return ZERO
        if least < before:
            taken.qty = exact(least)
        taken.bookmark = market.history.bookmark()
        return taken.qty
