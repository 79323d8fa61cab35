"""The life of one account's orders in one symbol."""

from decimal import Decimal
from typing import Protocol

from msgspec import Struct, field, structs

from tickpaper.broker import triggers
from tickpaper.broker.broker import NOTHING, Broker, Liquidity
from tickpaper.broker.fills.maker import RestingOrders
from tickpaper.broker.fills.taker import TakenLiquidity, would_take
from tickpaper.broker.latency import delay_ns
from tickpaper.broker.orders import Order, Refusal, Request, Status, side_name, side_of
from tickpaper.broker.rules import MAX_ACTIVE_ORDERS, MAX_CONDITIONAL_ORDERS, check_terms, limit_within_band
from tickpaper.broker.working import WorkingTotals
from tickpaper.events import Trades
from tickpaper.instruments import Instrument
from tickpaper.market.market import Market
from tickpaper.rows import Fill, OrderRow, OrderUpdateRow
from tickpaper.units import exact, plain

NO_BOOK = Refusal("no_book", "the book is stale or out of sync")
NOTHING_TO_REDUCE = Refusal("reduce_only", "there is no position to reduce")


class Listener(Protocol):
    def on_fill(self, fill: Fill) -> None: ...

    def on_order_ended(self, order: Order) -> None: ...


class VenueState(Struct):
    orders: dict[str, Order] = field(default_factory=dict)  # in the order they got their place
    in_flight: list[Request] = field(default_factory=list)
    taken: TakenLiquidity = field(default_factory=lambda: TakenLiquidity({}))


class Venue:
    def __init__(
        self, broker: Broker, market: Market, instrument: Instrument, listener: Listener, state: VenueState
    ) -> None:
        self.market = market
        self.state = state
        self.orders = state.orders
        self.valuation = NOTHING
        self.valued_at: float | None = None
        self._broker = broker
        self._account = broker.account
        self._clock = broker.account.clock
        self._listener = listener
        self._owner = f"{broker.account.name} {market.symbol}"
        self._resting = RestingOrders(market, (order for order in self.orders.values() if order.place))
        self.conditional = [o for o in self.orders.values() if o.status in ("untriggered", "triggered")]
        self.instrument = instrument
        self.fee_rates, self.leverage = broker.fee_rates(instrument), broker.leverage(instrument)
        self.working = WorkingTotals()
        for order in self.orders.values():
            self.working.recount(order)
        broker.venues[market.symbol] = self
        self.revalue()
        self.renew_bookmarks()
        for request in state.in_flight:
            self._clock.call_at(request.due_ns, self._owner, self._arrive)

    @property
    def position(self) -> Decimal:
        return self._account.position(self.market.symbol)

    def quotes(self) -> tuple[float, float]:
        return self.market.bid, self.market.ask

    def submit(self, order: Order) -> Order:
        self._register(order)
        self._send(Request(self._arrival_ns(), "place", order.id))
        return order

    def cancel(self, order: Order) -> None:
        if not order.cancelling:
            order.cancelling = True
            self._send(Request(self._arrival_ns(), "cancel", order.id))

    def amend(
        self,
        order: Order,
        *,
        qty: Decimal | None = None,
        price: Decimal | None = None,
        trigger_price: Decimal | None = None,
    ) -> None:
        self._send(Request(self._arrival_ns(), "amend", order.id, qty, price, trigger_price))

    def on_trades(self, trades: Trades) -> None:
        if self.market.tradable(self._clock.now_ns):
            for order, reach in self._resting.match(trades):
                self._fill_resting(order, reach)
        if self.conditional:
            self._watch_triggers([trade.price for trade in trades.prints()])

    def on_quote(self) -> None:
        """The book or the mark changed. Only conditional orders care."""
        self._watch_triggers([] if self.market.recent_trades.frames else [self.market.mid])

    def set_instrument(self, instrument: Instrument) -> None:
        self.instrument = instrument
        self.fee_rates, self.leverage = self._broker.fee_rates(instrument), self._broker.leverage(instrument)
        self.revalue()
        for order in self._resting:
            if order.price and order.price % instrument.tick_size:
                self._end(order, "cancelled", "the tick size changed")

    def revalue(self, changed: Order | None = None) -> None:
        """The position, an order or the terms changed, so the last valuation no longer holds."""
        if changed:
            self.working.recount(changed)
        self.valued_at = None
        self._broker.engaged.add(self)

    def cancel_now(self, reason: str) -> None:
        """The exchange itself cancels everything, with no latency."""
        for order in list(self.orders.values()):
            self._end(order, "cancelled", reason)

    def close_at_mark(self, purpose: str) -> None:
        """The exchange itself takes the position over, in a liquidation or a delisting."""
        self.cancel_now(purpose)
        if position := self.position:
            order = Order(side_of(-position), abs(position), reduce_only=True, purpose=purpose)
            self._register(order)
            self._fill(order, exact(self.market.mark), order.qty, "taker")
            self._end(order, "filled")

    def catch_up(self) -> None:
        self._resting.catch_up()
        self.state.taken.catch_up(self.market, self._clock.now_ns)

    def renew_bookmarks(self) -> None:
        self._resting.renew_bookmarks()
        self.state.taken.renew_bookmarks(self.market)

    def _register(self, order: Order) -> None:
        account = self._account
        account.state.orders += 1
        order.id = f"{account.name}-{account.state.orders}"
        order.epoch = account.state.epoch
        self.orders[order.id] = order
        self.revalue(order)
        if order.price is None and order.time_in_force == "GTC":
            order.time_in_force = "IOC"
        account.rows.append(
            OrderRow(
                self._clock.now_ns,
                account.name,
                order.id,
                self.market.symbol,
                side_name(order.side),
                "market" if order.price is None else "limit",
                order.qty,
                order.price,
                order.trigger.price if order.trigger else None,
                order.time_in_force,
                int(order.reduce_only),
                order.purpose,
                self.market.mid,
                order.epoch,
            )
        )

    def _arrival_ns(self) -> int:
        """Requests share a connection, so jitter never lets one overtake another."""
        now_ns, in_flight = self._clock.now_ns, self.state.in_flight
        due_ns = now_ns + delay_ns(self._broker.settings, self.market.symbol, now_ns)
        return max(due_ns, in_flight[-1].due_ns) if in_flight else due_ns

    def _send(self, request: Request) -> None:
        self.state.in_flight.append(request)
        self._clock.call_at(request.due_ns, self._owner, self._arrive)

    def _arrive(self) -> None:
        request = self.state.in_flight.pop(0)
        order = self.orders.get(request.order_id)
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
        market, trigger = self.market, order.trigger
        if refusal := check_terms(self.instrument, order, market.mid):
            return refusal
        if trigger is None:
            if not market.tradable(self._clock.now_ns):
                return NO_BOOK
            if order.price and not order.place and len(self._resting) >= MAX_ACTIVE_ORDERS:
                return Refusal("too_many_orders", f"a symbol may have {MAX_ACTIVE_ORDERS} active orders")
            return None
        if order.status == "pending" and len(self.conditional) >= MAX_CONDITIONAL_ORDERS:
            return Refusal(
                "too_many_orders", f"a symbol may have {MAX_CONDITIONAL_ORDERS} conditional orders"
            )
        price = exact(market.mark if trigger.by_mark else market.last_price)
        triggers.follow(trigger, price, self.instrument)
        if triggers.reached(trigger, price):
            return Refusal("trigger_reached", f"the price, {plain(price)}, is past {plain(trigger.price)}")
        return None

    def _amend(self, order: Order, request: Request) -> None:
        """A new price or a larger size goes to the back of the queue. A refused amendment changes nothing."""
        trigger = order.trigger and structs.replace(order.trigger)
        if trigger and request.trigger_price is not None:
            trigger.price = request.trigger_price
        qty = order.qty if request.qty is None else request.qty
        price = order.price if request.price is None else request.price
        amended = structs.replace(order, qty=qty, price=price, trigger=trigger)
        refusal = self._check(amended)
        if qty <= order.filled or (price is None) != (order.price is None) or order.status == "triggered":
            refusal = Refusal("amendment", "the order's type and what has already happened cannot change")
        if refusal:
            self._account.refuse(self.market.symbol, refusal.cause, f"amending {order.id}: {refusal.detail}")
            return
        loses_place = order.status == "open" and (price != order.price or qty > order.qty)
        if loses_place and order.place:
            self._resting.leave(order)
        order.qty, order.price, order.trigger = qty, price, trigger
        if loses_place:
            order.status = "pending"  # its old margin is free for its new terms
            self.revalue(order)
            self._execute(order)
        else:
            self._report(order, order.status, "amended")

    def _watch_triggers(self, traded_prices: list[float]) -> None:
        for order in list(self.conditional):
            if (trigger := order.trigger) is None or order.id not in self.orders:
                continue
            if order.status == "untriggered":
                for price in map(exact, [self.market.mark] if trigger.by_mark else traded_prices):
                    triggers.follow(trigger, price, self.instrument)
                    if triggers.reached(trigger, price):
                        self._report(order, "triggered")
                        break
            # A stop that fires while we cannot see the book waits for it, rather than vanish.
            if order.status == "triggered" and self.market.tradable(self._clock.now_ns):
                self._release(order)

    def _release(self, order: Order) -> None:
        self.conditional.remove(order)
        if order.trigger and order.trigger.closes_position and order.side * self.position < 0:
            order.qty = abs(self.position)
        order.trigger = None
        self._execute(order)

    def _execute(self, order: Order) -> None:
        """Take what the order crosses, then rest or cancel the remainder."""
        if order.reduce_only:
            if (reducible := -order.side * self.position) <= 0:
                return self._reject(order, NOTHING_TO_REDUCE)
            order.qty = order.filled + min(order.remaining, reducible)
        limit = self._limit(order)
        if order.price is not None:
            order.price = limit
        if refusal := self._broker.check_margin(self, order, order.price or exact(self.market.mid)):
            return self._reject(order, refusal)

        if order.time_in_force != "PostOnly":
            self._take(order, limit)
        elif self._would_take(order.side, limit):
            return self._end(order, "cancelled", "a post-only order would have taken liquidity")
        if not order.remaining:
            return self._end(order, "filled")
        if order.time_in_force in ("IOC", "FOK") or order.price is None:
            return self._end(order, "cancelled", f"too little liquidity up to {plain(limit)}")
        self._rest(order)
        self.orders[order.id] = self.orders.pop(order.id)
        return self._report(order, "open")

    def _limit(self, order: Order) -> Decimal:
        return limit_within_band(self.instrument, self.market, order)

    def _would_take(self, side: int, limit: Decimal) -> bool:
        return would_take(self.market, side, limit)

    def _take(self, order: Order, limit: Decimal) -> None:
        market, now_ns, taken = self.market, self._clock.now_ns, self.state.taken
        pieces = taken.walk(market, order.side, order.remaining, limit, now_ns)
        if order.time_in_force != "FOK" or sum(qty for _, qty in pieces) == order.remaining:
            for price, qty in pieces:
                taken.take(market, order.side, price, qty, now_ns)
                self._fill(order, price, qty, "taker")

    def _rest(self, order: Order) -> None:
        self._resting.join(order, self._broker.settings.queue_model, self._clock.now_ns)

    def _fill_resting(self, order: Order, reach: Decimal) -> None:
        assert order.price is not None
        if order.reduce_only:
            reach = min(reach, -order.side * self.position)
        if (qty := self.instrument.round_qty(reach)) <= 0:
            return
        self._fill(order, order.price, qty, "maker")
        if not order.remaining:
            self._end(order, "filled")
        elif order.reduce_only and not self.position:
            self._end(order, "cancelled", "the position was closed")
        else:
            self._report(order, "open")

    def _fill(self, order: Order, price: Decimal, qty: Decimal, liquidity: Liquidity) -> None:
        before = self.position
        fill = self._broker.book_fill(self, order, price, qty, liquidity)
        self.revalue(order)
        if before and before * fill.position <= 0:
            for other in [other for other in self.orders.values() if other.reduce_only]:
                if other is not order and other.status != "pending" and other.side * before < 0:
                    self._end(other, "cancelled", "the position was closed")
        self._listener.on_fill(fill)

    def _reject(self, order: Order, refusal: Refusal) -> None:
        self._account.refuse(self.market.symbol, refusal.cause, f"{order.id}: {refusal.detail}")
        self._end(order, "cancelled" if order.filled else "rejected", f"{refusal.cause}: {refusal.detail}")

    def _end(self, order: Order, status: Status, reason: str = "") -> None:
        del self.orders[order.id]
        if order.place:
            self._resting.leave(order)
        if order.trigger and order in self.conditional:
            self.conditional.remove(order)
        self._report(order, status, reason)
        self._listener.on_order_ended(order)

    def _report(self, order: Order, status: Status, reason: str = "") -> None:
        order.status, order.reason = status, reason
        self.revalue(order)
        trigger_price = order.trigger.price if order.trigger else None
        self._account.rows.append(
            OrderUpdateRow(
                self._clock.now_ns,
                self._account.name,
                order.id,
                status,
                order.qty,
                order.price,
                trigger_price,
                order.filled,
                reason,
            )
        )
