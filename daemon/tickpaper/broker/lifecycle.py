"""The life of one account's orders in one symbol, whatever decides their fills."""

from bisect import insort
from collections import deque
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from operator import attrgetter
from typing import Protocol

from msgspec import Struct, field, structs

from tickpaper.account.account import CASH_STEP
from tickpaper.broker import triggers
from tickpaper.broker.bookkeeping import book_fill, journal_order, journal_update
from tickpaper.broker.cross_margin import CrossMargin
from tickpaper.broker.fills.model import FillModel
from tickpaper.broker.holding import Holding
from tickpaper.broker.latency import delay_ns
from tickpaper.broker.orders import NO_BOOK, Action, Order, Refusal, Request, Status, side_of
from tickpaper.broker.rules import MAX_ACTIVE_ORDERS, MAX_CONDITIONAL_ORDERS, check_terms
from tickpaper.instruments import Instrument
from tickpaper.rows import Fill, Liquidity
from tickpaper.settings import StrategySettings
from tickpaper.units import ZERO, exact, plain

NOTHING_TO_REDUCE = Refusal("reduce_only", "there is no position to reduce")
FIXED_TERMS = Refusal("amendment", "the order's type and what has already happened cannot change")
_when_due = attrgetter("due_ns")


class Listener(Protocol):
    """It is called in the middle of matching, and so must send nothing and call no plug-in."""

    def on_fill(self, fill: Fill) -> None: ...

    def on_order_ended(self, order: Order) -> None: ...


class FillQueue:
    """One account's fills, held back until matching is over. Whoever has orders match calls `deliver`."""

    def __init__(self, on_fill: Callable[[Fill], None]) -> None:
        self._on_fill = on_fill
        self._waiting: deque[Fill] = deque()
        self.add = self._waiting.append

    def deliver(self) -> None:
        while self._waiting:
            self._on_fill(self._waiting.popleft())


class OrdersState(Struct):
    orders: dict[str, Order] = field(default_factory=dict)  # in the order they got their place
    in_flight: list[Request] = field(default_factory=list)


class SymbolOrders:
    """Owns the orders, and the requests on their way, from sending to the last fill or cancel."""

    def __init__(
        self,
        holding: Holding,
        margin: CrossMargin,
        fills: FillModel,
        state: OrdersState,
        fill_queue: FillQueue,
    ) -> None:
        self.holding = holding
        self.market = holding.market
        self.fills = fills
        self.state = state
        self.by_id = state.orders
        self.conditional: list[Order] = []
        self._margin = margin
        self._account = holding.account
        self._clock = holding.account.clock
        self._listeners: list[Listener] = []
        self._name = f"{holding.account.name} {holding.market.symbol}"
        self._fill_queue = fill_queue
        self._open_count = 0
        for order in self.by_id.values():
            self._resume(order)
        margin.changed(holding)
        for request in state.in_flight:
            self._clock.call_at(max(request.due_ns, self._clock.now_ns), self._name, self._on_request_due)

    @property
    def is_engaged(self) -> bool:
        return bool(self.by_id or self.holding.position)

    def add_listener(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def submit(self, order: Order) -> None:
        self._register(order)
        self._send("place", order)

    def cancel(self, order: Order) -> None:
        if not order.cancelling:
            order.cancelling = True
            self._send("cancel", order)

    def amend(self, order: Order, *, qty: Decimal | None = None, price: Decimal | None = None) -> None:
        self._send("amend", order, qty, price)

    def set_terms(self, instrument: Instrument, settings: StrategySettings) -> None:
        self.holding.set_terms(instrument, settings)
        self._margin.changed(self.holding)
        for order in list(self.by_id.values()):
            if order.status == "open" and order.price and order.price % instrument.tick_size:
                self._end(order, "cancelled", "the tick size changed")

    def cancel_now(self, reason: str) -> None:
        """The exchange itself cancels everything, with no latency."""
        for order in list(self.by_id.values()):
            self._end(order, "cancelled", reason)

    def close_at_mark(self, purpose: str) -> None:
        """The exchange itself takes the position over, in a liquidation or a delisting."""
        self.cancel_now(purpose)
        self._take_over(-self.holding.position, exact(self.holding.mark), purpose)

    def split(self, price_before: float, ratio: Fraction) -> None:
        """As Bybit does, close the position and open it again in the new shares. That costs no fee."""
        holding, price = self.holding, exact(price_before)
        qty = holding.instrument.round_qty(holding.position * ratio.numerator / ratio.denominator)
        self.cancel_now("split")
        with holding.free_of_fees():
            self._take_over(-holding.position, price, "split")
            self._take_over(qty, (price * ratio.denominator / ratio.numerator).quantize(CASH_STEP), "split")
        self._margin.changed(holding)
        self._fill_queue.deliver()

    def restate(self, orders: list[Order]) -> None:
        """These are the orders from now on. The journal already has their rows, and none of any other."""
        for order in self.by_id.values():
            self._withdraw(order)
            order.status = "cancelled"
            self.holding.recount(order)
        self.by_id.clear()
        self.state.in_flight.clear()
        for order in orders:
            self.by_id[order.id] = order
            self._resume(order)
            if order.status == "pending":
                self._send("place", order)
        self._margin.changed(self.holding)

    def take_requests(self, at_once: bool = False) -> None:
        """Those that have reached the exchange by now, or else all of them."""
        in_flight = self.state.in_flight
        while in_flight and (at_once or in_flight[0].due_ns <= self._clock.now_ns):
            self._arrive(in_flight.pop(0))

    def watch_triggers(self, traded_prices: list[float]) -> None:
        for order in list(self.conditional):
            if (trigger := order.trigger) is None or order.id not in self.by_id:
                continue
            if order.status == "untriggered":
                for price in map(exact, [self.market.mark] if trigger.by_mark else traded_prices):
                    triggers.follow(trigger, price, self.holding.instrument)
                    if triggers.reached(trigger, price):
                        self._report(order, "triggered")
                        break
            # A stop that fires while we cannot see the book waits for it, rather than vanish.
            if order.status == "triggered" and self.market.tradable(self._clock.now_ns):
                self._release(order)

    def fire(self, order: Order) -> None:
        self._report(order, "triggered")
        self._release(order)

    def fill_resting(self, order: Order, reach: Decimal) -> None:
        assert order.price is not None
        if order.reduce_only:
            reach = min(reach, -order.side * self.holding.position)
        if (qty := self.holding.instrument.round_qty(reach)) <= 0:
            return
        self._fill(order, order.price, qty, "maker")
        if not order.remaining:
            self._end(order, "filled")
        elif order.reduce_only and not self.holding.position:
            self._end(order, "cancelled", "the position was closed")
        else:
            self._report(order, "open")

    def _take_over(self, qty: Decimal, price: Decimal, purpose: str) -> None:
        if qty:
            order = Order(side_of(qty), abs(qty), reduce_only=bool(self.holding.position), purpose=purpose)
            order.owner = "exchange"
            self._register(order)
            self._fill(order, price, order.qty, "taker")
            self._end(order, "filled")

    def _register(self, order: Order) -> None:
        order.id, order.epoch = self._account.next_order_id(), self._account.state.epoch
        if order.price is None and order.time_in_force == "GTC":
            order.time_in_force = "IOC"
        self.by_id[order.id] = order
        self._recount(order)
        journal_order(self.holding, order)

    def _resume(self, order: Order) -> None:
        self.holding.recount(order)
        if order.status == "open":
            self._open_count += 1
            self.fills.resume(order)
        elif order.status in ("untriggered", "triggered"):
            self.conditional.append(order)

    def _send(
        self, action: Action, order: Order, qty: Decimal | None = None, price: Decimal | None = None
    ) -> None:
        """Jitter never lets a request overtake another, unless that other is for a conditional order."""
        now_ns, in_flight = self._clock.now_ns, self.state.in_flight
        due_ns = now_ns + delay_ns(self.holding.settings, self.market.symbol, now_ns)
        for earlier in reversed(in_flight):
            ahead = self.by_id.get(earlier.order_id)
            if earlier.due_ns <= due_ns or (ahead and (order.trigger or not ahead.trigger)):
                due_ns = max(due_ns, earlier.due_ns)
                break
        if not in_flight or in_flight[-1].due_ns != due_ns:
            self._clock.call_at(due_ns, self._name, self._on_request_due)
        insort(in_flight, Request(due_ns, action, order.id, qty, price), key=_when_due)

    def _on_request_due(self) -> None:
        if self.fills.takes_requests():
            self.take_requests()
            self._fill_queue.deliver()

    def _arrive(self, request: Request) -> None:
        order = self.by_id.get(request.order_id)
        if order is None:
            return  # it ended while the request was on its way
        if request.action == "cancel":
            self._end(order, "cancelled", "cancelled on request")
        elif request.action == "amend":
            self._amend(order, request)
        elif refusal := self._check(order):
            self._reject(order, refusal)
        elif order.trigger:
            self.conditional.append(order)
            self._report(order, "untriggered")
        else:
            self._execute(order)

    def _check(self, order: Order) -> Refusal | None:
        market, instrument, trigger = self.market, self.holding.instrument, order.trigger
        if refusal := check_terms(instrument, order, market.mid):
            return refusal
        is_new = order.status == "pending"
        if trigger is None:
            if not market.tradable(self._clock.now_ns):
                return NO_BOOK
            if order.price and is_new and self._open_count >= MAX_ACTIVE_ORDERS:
                return Refusal("too_many_orders", f"a symbol may have {MAX_ACTIVE_ORDERS} active orders")
            return None
        if is_new and len(self.conditional) >= MAX_CONDITIONAL_ORDERS:
            most = f"{MAX_CONDITIONAL_ORDERS} conditional orders"
            return Refusal("too_many_orders", f"a symbol may have {most}")
        price = exact(market.mark if trigger.by_mark else market.last_price)
        triggers.follow(trigger, price, instrument)
        if triggers.reached(trigger, price):
            return Refusal("trigger_reached", f"the price, {plain(price)}, is past {plain(trigger.price)}")
        return None

    def _amend(self, order: Order, request: Request) -> None:
        """A new price or a larger size goes to the back of the queue. A refused amendment changes nothing."""
        qty = order.qty if request.qty is None else request.qty
        price = order.price if request.price is None else request.price
        trigger = order.trigger and structs.replace(order.trigger)
        refusal = self._check(structs.replace(order, qty=qty, price=price, trigger=trigger))
        if refusal is NO_BOOK and price == order.price and qty < order.qty:
            refusal = None  # like a cancel, it needs no book
        if qty <= order.filled or (price is None) != (order.price is None) or order.status == "triggered":
            refusal = FIXED_TERMS
        if refusal:
            self._account.refuse(self.market.symbol, refusal.cause, f"amending {order.id}: {refusal.detail}")
        elif order.status == "open" and (price != order.price or qty > order.qty):
            self._withdraw(order)
            order.qty, order.price, order.status = qty, price, "pending"
            self._recount(order)  # its old margin is free for its new terms
            self._execute(order)
        else:
            order.qty, order.price = qty, price
            self._report(order, order.status, "amended")

    def _release(self, order: Order) -> None:
        self.conditional.remove(order)
        position = self.holding.position
        if order.trigger and order.trigger.closes_position and order.side * position < 0:
            order.qty = abs(position)
        order.trigger = None
        self._execute(order)

    def _execute(self, order: Order) -> None:
        """Take what the order crosses, then rest or cancel the remainder."""
        if order.reduce_only:
            if (reducible := -order.side * self.holding.position) <= 0:
                return self._reject(order, NOTHING_TO_REDUCE)
            order.qty = order.filled + min(order.remaining, reducible)
        limit = self.fills.limit(order)
        if order.price is not None:
            order.price = limit
        if refusal := self._margin.check(self.holding, order, order.price or exact(self.market.mid)):
            return self._reject(order, refusal)

        if order.time_in_force != "PostOnly":
            for price, qty in self.fills.take(order, limit):
                self._fill(order, price, qty, "taker")
        elif self.fills.would_take(order.side, limit):
            return self._end(order, "cancelled", "a post-only order would have taken liquidity")
        if not order.remaining:
            return self._end(order, "filled")
        if order.time_in_force in ("IOC", "FOK") or order.price is None:
            return self._end(order, "cancelled", f"too little liquidity up to {plain(limit)}")
        self.fills.join(order)
        self._open_count += 1
        self.by_id[order.id] = self.by_id.pop(order.id)
        return self._report(order, "open")

    def _fill(self, order: Order, price: Decimal, qty: Decimal, liquidity: Liquidity) -> None:
        before = self.holding.position
        fill = book_fill(self.holding, order, price, qty, liquidity, self.fills.quotes())
        order.filled += qty
        self._recount(order)
        if order.owner == "exits":
            self._trim_flip(order, abs(before), qty)
        if before and before * fill.position <= 0:
            for other in [other for other in self.by_id.values() if other.reduce_only]:
                if other is not order and other.status != "pending" and other.side * before < 0:
                    self._end(other, "cancelled", "the position was closed")
        self._fill_queue.add(fill)
        for listener in self._listeners:
            listener.on_fill(fill)

    def _trim_flip(self, exit_order: Order, held: Decimal, closed: Decimal) -> None:
        """A flip stands for a closing order and an opening one, so what an exit closes it need not."""
        for order in self.by_id.values():
            if order.side != exit_order.side or order.owner != "target" or order.trigger:
                continue
            if not order.reduce_only:
                if ZERO < (trimmed := min(closed, held)) < order.remaining:
                    order.qty -= trimmed
                    self._report(order, order.status, "an exit closed the position first")
                return
            held -= order.remaining

    def _reject(self, order: Order, refusal: Refusal) -> None:
        self._account.refuse(self.market.symbol, refusal.cause, f"{order.id}: {refusal.detail}")
        self._end(order, "cancelled" if order.filled else "rejected", f"{refusal.cause}: {refusal.detail}")

    def _withdraw(self, order: Order) -> None:
        """Take it off the book, or off the list of those that wait for a trigger."""
        if order.status == "open":
            self._open_count -= 1
            self.fills.leave(order)
        elif order.trigger and order.status != "pending":
            self.conditional.remove(order)

    def _end(self, order: Order, status: Status, reason: str = "") -> None:
        del self.by_id[order.id]
        self._withdraw(order)
        self._report(order, status, reason)
        for listener in self._listeners:
            listener.on_order_ended(order)

    def _report(self, order: Order, status: Status, reason: str = "") -> None:
        order.status, order.reason = status, reason
        self._recount(order)
        journal_update(self.holding, order)

    def _recount(self, order: Order) -> None:
        self.holding.recount(order)
        self._margin.changed(self.holding)
