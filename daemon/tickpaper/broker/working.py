"""Running totals of one venue's orders that could add to a position, so that margin never walks them all."""

from decimal import Decimal

from tickpaper.broker.orders import BUY, SELL, Order
from tickpaper.units import ZERO


class WorkingTotals:
    """Each total is by side. `qty` includes orders still on their way, and the other two do not."""

    def __init__(self) -> None:
        self.qty = {BUY: ZERO, SELL: ZERO}
        self.resting_qty = {BUY: ZERO, SELL: ZERO}
        self.resting_value = {BUY: ZERO, SELL: ZERO}
        self.counted: dict[str, tuple[Decimal, Decimal | None]] = {}  # quantity, and price if it rests

    def recount(self, order: Order) -> None:
        """Call it after any change to the order."""
        if order.reduce_only:
            return
        if order.id in self.counted:
            qty, price = self.counted.pop(order.id)
            self._add(order.side, -qty, price)
        if order.status in ("pending", "open", "triggered") and not order.trigger:
            self.counted[order.id] = order.remaining, order.price if order.status == "open" else None
            self._add(order.side, *self.counted[order.id])

    def _add(self, side: int, qty: Decimal, resting_at: Decimal | None) -> None:
        self.qty[side] += qty
        if resting_at is not None:
            self.resting_qty[side] += qty
            self.resting_value[side] += qty * resting_at
