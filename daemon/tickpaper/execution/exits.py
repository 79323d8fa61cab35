"""The orders that a signal's stop, take-profit and trailing stop call for."""

from decimal import Decimal

from msgspec import Struct

from tickpaper.broker.holding import Holding
from tickpaper.broker.lifecycle import SymbolOrders
from tickpaper.broker.orders import Order, Trigger, side_of
from tickpaper.instruments import Instrument
from tickpaper.plugins.api import Signal
from tickpaper.risk.pre_trade import PreTradeCheck
from tickpaper.units import NEVER, SECOND, exact

EVERY_NS = SECOND  # the most often that exits are moved, or sent again after a rejection


class ExitsState(Struct):
    moved_ns: int = 0
    retry_ns: int = 0


class ExitManager:
    """Owns the conditional orders that guard one position."""

    def __init__(self, orders: SymbolOrders, check: PreTradeCheck, state: ExitsState) -> None:
        self.state = state
        self._orders = orders
        self._check = check
        self._clock = orders.holding.account.clock

    def on_rejected(self) -> None:
        self.state.retry_ns = self._clock.now_ns + EVERY_NS

    def withdraw(self) -> None:
        for order in self._own_orders():
            self._orders.cancel(order)

    def protect(self, signal: Signal, target: Decimal) -> int:
        """A missing exit is sent at once. One that only moves, or was just rejected, waits its turn.

        Returns when to look again.
        """
        state, now_ns, own = self.state, self._clock.now_ns, self._own_orders()
        if not (own or has_exits(signal)) or not self._is_exposed(side_of(target)):
            return NEVER
        missing, outdated = self._differences(own, signal, target)
        moves_only = missing.keys() <= {order.purpose for order in outdated}
        ready_ns = max(state.retry_ns, state.moved_ns + EVERY_NS if moves_only else 0)
        if missing and now_ns < ready_ns:
            return ready_ns
        if missing and moves_only:
            state.moved_ns = now_ns
        for purpose, trigger in missing.items():
            order = Order(side_of(-target), abs(target), reduce_only=True, trigger=trigger, purpose=purpose)
            order.owner = "exits"
            self._check.submit(order)
        for order in outdated:  # after their replacements, so that the position is never left bare
            self._orders.cancel(order)
        return NEVER

    def _own_orders(self) -> list[Order]:
        return [order for order in self._orders.by_id.values() if order.owner == "exits"]

    def _is_exposed(self, side: int) -> bool:
        holding = self._orders.holding
        return side * holding.position > 0 or holding.working_qty[side] > 0

    def _differences(
        self, own: list[Order], signal: Signal, target: Decimal
    ) -> tuple[dict[str, Trigger], list[Order]]:
        """The triggers to send, by purpose, and the orders that they replace or that are no longer wanted."""
        holding, outdated = self._orders.holding, []
        missing = _wanted_triggers(signal, target > 0, holding)
        for order in own:
            guards_target = order.side * target < 0
            # The other side's orders guard the old position until the flip fills, which cancels them.
            if order.cancelling or (not guards_target and order.side * holding.position < 0):
                continue
            if guards_target and _is_same(missing.get(order.purpose), order.trigger):
                del missing[order.purpose]
            else:
                outdated.append(order)
        return missing, outdated


def trail_distance(wished: float, instrument: Instrument) -> Decimal:
    return max(instrument.floor_price(exact(wished)), instrument.tick_size)


def has_exits(signal: Signal) -> bool:
    return (signal.stop_price or signal.take_profit_price or signal.trailing_distance) is not None


def _is_same(wanted: Trigger | None, standing: Trigger | None) -> bool:
    if wanted is None or standing is None:
        return False
    return wanted.trail == standing.trail if wanted.trail else wanted == standing


def _wanted_triggers(signal: Signal, long: bool, holding: Holding) -> dict[str, Trigger]:
    instrument = holding.instrument
    # Each is rounded toward the present price, so that rounding never raises risk.
    below = instrument.ceil_price

    def above(price: Decimal) -> Decimal:
        return max(instrument.floor_price(price), instrument.tick_size)

    losing, winning = (below, above) if long else (above, below)
    wanted = {}
    if signal.stop_price is not None:
        wanted["stop"] = Trigger(losing(exact(signal.stop_price)), not long, closes_position=True)
    if signal.take_profit_price is not None:
        wanted["take_profit"] = Trigger(winning(exact(signal.take_profit_price)), long, closes_position=True)
    if signal.trailing_distance is not None:
        trail = trail_distance(signal.trailing_distance, instrument)
        last = exact(holding.market.last_price)
        start = max(losing(last - trail if long else last + trail), instrument.tick_size)
        wanted["trailing_stop"] = Trigger(start, not long, trail=trail, closes_position=True)
    return wanted
