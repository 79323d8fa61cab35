"""Makes the working limit orders match a wished ladder, with the least change."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from math import ceil, floor
from operator import itemgetter

from tickpaper.broker.lifecycle import SymbolOrders
from tickpaper.broker.orders import BUY, SELL, Order, Refusal, TimeInForce
from tickpaper.broker.rules import MAX_ACTIVE_ORDERS, check_minimum
from tickpaper.plugins.api import Quotes
from tickpaper.risk.pre_trade import PreTradeCheck
from tickpaper.units import ZERO, exact, plain

PURPOSE = "quote"
PRICES_KEPT = 256
DUST = 1e-12  # relative: a price or size that is this near the grid is on it

Rows = list[tuple[int, int]]  # (ticks, lots)
Ladder = tuple[Rows, Rows, bool]  # bids, asks, and whether they are post-only
Levels = dict[Decimal, Decimal]  # quantity by price, nearest the other side first


class QuoteManager:
    """Owns one strategy's quotes in one symbol. The orders themselves are all that it needs to remember."""

    def __init__(self, orders: SymbolOrders, check: PreTradeCheck) -> None:
        self._orders = orders
        self._holding = orders.holding
        self._check = check
        self.configure()

    def configure(self) -> None:
        instrument = self._holding.instrument
        ticks, lots = float(1 / instrument.tick_size), float(1 / instrument.lot_size)
        self._grid = ticks * (1 + DUST), ticks * (1 - DUST), lots * (1 + DUST)
        # A Decimal is slow to hash, but only the first time.
        self._price_at = lru_cache(PRICES_KEPT)(instrument.tick_size.__mul__)
        self._standing: Ladder | None = None  # the last wish, while the orders are known to match it

    def unsettle(self) -> None:
        self._standing = None

    def on_grid(self, quotes: Quotes) -> Ladder:
        """Bids round down, asks up and sizes down. Raises for rows that are not pairs of finite numbers."""
        down, up, lots = self._grid
        return (
            [(floor(float(price) * down), floor(float(qty) * lots)) for price, qty in quotes.bids],
            [(ceil(float(price) * up), floor(float(qty) * lots)) for price, qty in quotes.asks],
            bool(quotes.post_only),
        )

    def stands(self, ladder: Ladder) -> bool:
        return ladder == self._standing

    def work(self, ladder: Ladder, gate_scale: float, objection: str) -> None:
        """Cancels go first, so that no new order can meet an old one of ours."""
        bids, asks, post_only = ladder
        wanted = {BUY: self._levels(bids, BUY), SELL: self._levels(asks, SELL)}
        refusals = [*self._uncross(wanted[BUY], wanted[SELL])]
        if stop := self._check.account_refusal():
            gate_scale = 0.0
        if gate_scale < 1:
            wanted = {side: self._scaled(levels, side, gate_scale) for side, levels in wanted.items()}
            refusals.append(stop or Refusal("gate", objection))
        missing = [(side, self._trim(side, levels)) for side, levels in wanted.items()]
        for side, levels in missing:
            for price, qty in levels.items():
                refusals += self._place(side, price, qty, post_only)
        if 0 in chain(*bids, *asks):
            refusals.append(Refusal("below_minimum", "a quote is smaller than the contract's lot or tick"))
        if refusals:
            self._check.refuse(refusals[0])
        is_done = not refusals and not self._orders.state.in_flight and not any(each for _, each in missing)
        self._standing = ladder if is_done else None
        if is_done:
            self._check.forget_refusal()

    def pull_new_exposure(self) -> None:
        """Keep only what would reduce the position."""
        self._standing = None
        for side in (BUY, SELL):
            working = defaultdict[Decimal, Decimal](Decimal)
            for price, _, left in self._working(side):
                working[price] += left
            self._trim(side, self._scaled(working, side, 0.0))

    def withdraw(self) -> None:
        self._standing = None
        for order in self._orders.by_id.values():
            if order.owner == "quotes":
                self._orders.cancel(order)

    def _levels(self, rows: Rows, side: int) -> Levels:
        lot_size = self._holding.instrument.lot_size
        lots_at: dict[int, int] = {}
        for ticks, lots in sorted(rows, reverse=side == BUY):
            if ticks and lots:
                lots_at[ticks] = lots_at.get(ticks, 0) + lots
        return {self._price_at(ticks): lots * lot_size for ticks, lots in lots_at.items()}

    @staticmethod
    def _uncross(bids: Levels, asks: Levels) -> Iterable[Refusal]:
        """Drops each level that is at or through the other side's best."""
        if bids and asks and (best_bid := max(bids)) >= (best_ask := min(asks)):
            for price in [price for price in bids if price >= best_ask]:
                del bids[price]
            for price in [price for price in asks if price <= best_bid]:
                del asks[price]
            yield Refusal("self_cross", f"a bid at {plain(best_bid)} meets its own ask at {plain(best_ask)}")

    def _scaled(self, levels: Levels, side: int, scale: float) -> Levels:
        """The nearest levels reduce the position, and stay whole. The rest add exposure."""
        reducible, scaled = max(-side * self._holding.position, ZERO), {}
        for price, qty in levels.items():
            reducing = min(qty, reducible)
            reducible -= reducing
            scaled[price] = reducing + self._holding.instrument.round_qty((qty - reducing) * exact(scale))
        return scaled

    def _working(self, side: int) -> list[tuple[Decimal, Order, Decimal]]:
        """Nearest first, and then oldest: each order's price, and what it will have left once amended."""
        amended = {each.order_id: each.qty for each in self._orders.state.in_flight if each.qty is not None}
        found = [
            (order.price, order, amended.get(order.id, order.qty) - order.filled)
            for order in self._orders.by_id.values()
            if order.side == side and order.owner == "quotes" and order.price and not order.cancelling
        ]
        if amended:
            found = [(price, order, max(left, ZERO)) for price, order, left in found]
        return sorted(found, key=itemgetter(0), reverse=side == BUY)

    def _trim(self, side: int, wanted: Levels) -> Levels:
        """Cancel or shrink what is not wanted, the newest at each price first. Returns what is missing."""
        missing = dict(wanted)
        for price, order, left in self._working(side):
            room = missing.get(price, ZERO)
            if ZERO < left <= room:
                missing[price] = room - left
            elif ZERO < room < left and self._can_shrink(order, order.filled + room, price):
                self._orders.amend(order, qty=order.filled + room)
                missing[price] = ZERO
            else:
                self._orders.cancel(order)
        return {price: qty for price, qty in missing.items() if qty}

    def _can_shrink(self, order: Order, qty: Decimal, price: Decimal) -> bool:
        return order.reduce_only or check_minimum(self._holding.instrument, qty, price) is None

    def _place(self, side: int, price: Decimal, qty: Decimal, post_only: bool) -> list[Refusal]:
        def order(size: Decimal, reduce_only: bool) -> Order:
            force: TimeInForce = "PostOnly" if post_only else "GTC"
            return Order(side, size, price, force, reduce_only, purpose=PURPOSE, owner="quotes")

        # Not reduce-only at first, or the exchange would cancel it whenever the position came to zero.
        clearance = self._check.submit(order(qty, reduce_only=False))
        withheld, refusal = clearance.withheld, clearance.refusal
        if reducing := withheld and min(withheld, self._check.reducible(side)):
            self._check.submit(order(reducing, reduce_only=True))
        return [refusal] if refusal and withheld > reducing else []


def is_sound(ladder: Ladder) -> bool:
    rows = ladder[0] + ladder[1]
    numbers = [0, *chain(*rows)]
    return len(rows) <= MAX_ACTIVE_ORDERS and min(numbers) >= 0 and max(numbers) < 10**18
