"""One account's value and margin across all its symbols."""

from decimal import Decimal

from tickpaper.account.account import Account
from tickpaper.account.margin import order_cost
from tickpaper.broker.holding import NOTHING, Holding, Valuation
from tickpaper.broker.orders import Order, Refusal
from tickpaper.units import ZERO, exact, plain


class CrossMargin:
    """Adds up an account's holdings. It owns their valuations, each kept until it or its mark moves."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._marks: dict[Holding, float | None] = {}  # of each with something at stake; None: it changed
        self._valuations: dict[Holding, Valuation] = {}
        self._total = NOTHING
        self.changes = 0
        self._changed: dict[Holding, None] = {}
        self._checked_in: object = None  # the clock's pause in which every mark was last looked at

    def changed(self, holding: Holding) -> None:
        """Its position, orders or terms are not what they were."""
        self._marks[holding] = self._changed[holding] = None
        self.changes += 1

    def value(self, holding: Holding) -> Valuation:
        mark = holding.market.mark
        if self._marks.get(holding, mark) == mark:
            return self._valuations.get(holding, NOTHING)
        old, new = self._valuations.pop(holding, NOTHING), holding.value(mark)
        self._total = self._total.swap_part(old, new) if self._valuations else new
        if new is NOTHING:
            del self._marks[holding]
        else:
            self._marks[holding], self._valuations[holding] = mark, new
        return new

    def total(self) -> Valuation:
        """While prices stand, only what changed is looked at, or a rebalance would cost its size squared."""
        pause = self._account.clock.pause
        if pause is not None and pause is self._checked_in:
            if not self._changed:
                return self._total
            stale = list(self._changed)
        else:
            stale = [holding for holding, mark in self._marks.items() if mark != holding.market.mark]
        self._checked_in = pause
        self._changed.clear()
        for holding in stale:
            self.value(holding)
        return self._total

    def at_marks(self) -> tuple[Decimal, Decimal, Decimal]:
        """The unrealised PnL and the gross and net value, without the margins that `total` works out too."""
        pnl = gross = net = ZERO
        positions = self._account.state.positions
        for holding in self._marks:
            if held := positions.get(holding.market.symbol):
                value = held.qty * exact(holding.market.mark)
                pnl, gross, net = pnl + value - held.cost, gross + abs(value), net + value
        return pnl, gross, net

    def equity(self) -> Decimal:
        return self._account.state.balance + self.total().unrealised_pnl

    def above_maintenance(self) -> Decimal:
        """The equity that can still be lost before a liquidation."""
        total = self.total()
        return self._account.state.balance + total.unrealised_pnl - total.maintenance_margin

    def check(self, holding: Holding, order: Order, price: Decimal) -> Refusal | None:
        """Whether the account can carry the part of an arriving order that opens a position."""
        after = order.side * holding.position + order.remaining
        opening = min(order.remaining, after)
        if order.reduce_only or opening <= 0:
            return None
        leverage = holding.leverage
        own, total = self.value(holding), self.total()
        tier = holding.instrument.tier(after * price)
        if after * price > tier.max_value or leverage > tier.max_leverage:
            worth = f"a position worth {after * price:.0f} USDT"
            return Refusal("risk_tier", f"{worth} is not allowed at leverage {plain(leverage)}")
        available = self._account.state.balance + total.unrealised_pnl - total.initial_margin
        if opening < order.remaining:
            available += own.gross / leverage  # a flip frees the margin of the position that it closes
        needed = order_cost(order.side * opening * price, leverage, holding.fee_rates["taker"])
        if needed > available:
            return Refusal("margin", f"the order needs {needed:.2f} USDT and {available:.2f} is available")
        return None
