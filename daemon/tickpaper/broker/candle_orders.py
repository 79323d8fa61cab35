"""Which of one account's orders a candle reached, and what it leaves in doubt."""

from tickpaper.account.doubts import doubt_inner_funding, journal_doubt
from tickpaper.broker import triggers
from tickpaper.broker.lifecycle import SymbolOrders
from tickpaper.broker.orders import BUY, Order
from tickpaper.events import Candle
from tickpaper.units import exact


def level_of(order: Order) -> float:
    return float(order.trigger.price if order.trigger else order.price or 0)


def waits_for_a_rise(order: Order) -> bool:
    return order.trigger.rises if order.trigger else order.side != BUY


def is_stop(order: Order) -> bool:
    """It buys on a rise or sells on a fall."""
    return waits_for_a_rise(order) == (order.side == BUY)


def is_reached(order: Order, low: float, high: float) -> bool:
    """Touching a resting order's price is not enough, since the queue there is unknown."""
    beyond = high - level_of(order) if waits_for_a_rise(order) else level_of(order) - low
    return beyond >= 0 if order.status == "untriggered" else order.status == "open" and beyond > 0


class CandleOrders:
    """One symbol's orders against one candle. Make it while the market still stands at the open."""

    def __init__(self, orders: SymbolOrders, candle: Candle) -> None:
        self.orders = orders
        self.candle = candle
        self.open = orders.market.mid
        self.lost_at: float | None = None  # where a stop, a halt or a liquidation closed the position
        reached = [order for order in orders.by_id.values() if is_reached(order, candle.low, candle.high)]
        self.entering_sides = {order.side for order in reached if not order.reduce_only}
        self._stopping_sides = {order.side for order in reached if is_stop(order)}
        self.due = [order for order in reached if not self._gives_way(order)]

        held = self._held = orders.holding.position
        gains = [each for each in reached if not is_stop(each) and (each.trigger or each.side * held < 0)]
        self._gain = max(gains, key=lambda order: order.side * level_of(order), default=None)
        if self._gain:
            self._gain_level = level_of(self._gain)
            self._gain_qty = float(min(self._gain.remaining, abs(held)) or self._gain.remaining)
            self._trails = [each.trigger.trail for each in orders.conditional if each.trigger]

    def stand_at(self, price: float) -> None:
        """For a price inside the candle. No plug-in runs before the market has closed again."""
        candle, mark = self.candle, price
        if candle.mark_low and candle.high > candle.low:  # it crosses its own range in step with the price
            along = (price - candle.low) / (candle.high - candle.low)
            mark = candle.mark_low + along * (candle.mark_high - candle.mark_low)
        self.orders.market.stand_at(float(f"{price:.10g}"), float(f"{mark:.10g}"))

    def return_to_open(self) -> None:
        self.orders.market.stand_at(self.open, self.open)

    def overshoot(self, level: float, extreme: float, share: float) -> float:
        """The part of the way from a level to the extreme that a fill goes. `share` is its mean over levels.

        A level far from the open has less of the way left but no less overshoot, so it gets a larger part.
        """
        along = min(max((level - self.open) / (extreme - self.open), 0), 1) if extreme != self.open else 0
        # The way left is 1 - along, so weighted by it this slope averages zero. It is flat at a share of 1.
        return share + share * (1 - share) * 0.4 * (3 * along - 1)

    def fire_trailing_stops(self) -> None:
        """One that the close is past fired somewhere on the way.

        Filling it just behind the extreme would sell every top, so it gets the close.
        """
        candle, orders = self.candle, self.orders
        for order in list(orders.conditional):
            if (trigger := order.trigger) and trigger.trail and order.id in orders.by_id:
                away = candle.low if trigger.rises else candle.high
                triggers.follow(trigger, exact(away), orders.holding.instrument)
                if triggers.reached(trigger, exact(candle.close)):
                    orders.fire(order)

    def doubt_the_order(self) -> None:
        """What the position would have made, had the price met its exits in the other order."""
        gain, candle = self._gain, self.candle
        if gain is None:
            return
        worst = candle.high if gain.side == BUY else candle.low
        if self.lost_at is not None:
            got, might_have = self.lost_at, self._gain_level
            detail = "one candle reached both a losing and a winning exit"
        elif gain.status == "untriggered":
            got, might_have = candle.close, self._gain_level
            detail = "one candle reached both the entry and the target"
        elif gain.filled and any(trail and trail <= abs(self._gain_level - worst) for trail in self._trails):
            got, might_have = self._gain_level, worst
            detail = "one candle may have reached the trailing stop before the target"
        else:
            return
        swing = gain.side * self._gain_qty * (got - might_have)
        journal_doubt(self.orders.holding.account, candle.symbol, "both_exits", [swing], detail)

    def doubt_the_funding(self) -> None:
        holding = self.orders.holding
        if closed := self._held - holding.position:
            doubt_inner_funding(
                holding.account, self.candle, holding.market.time_ns, float(closed) * self.open
            )

    def _gives_way(self, order: Order) -> bool:
        """A winning exit yields to a stop, and a target to the entry that may have come after it."""
        if is_stop(order) or not order.reduce_only:
            return False
        follows_an_entry = order.trigger is not None and -order.side in self.entering_sides
        return order.side in self._stopping_sides or follows_an_entry
