"""Works a portfolio's wishes in all its symbols together."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from msgspec import Struct

from tickpaper.broker.lifecycle import SymbolOrders
from tickpaper.broker.orders import Order, Refusal
from tickpaper.execution.executor import Executor
from tickpaper.execution.signals import FLAT
from tickpaper.plugins.api import Quotes, Signal
from tickpaper.plugins.faults import FAULTS, as_text, quoted
from tickpaper.risk.joint_limits import fit_together
from tickpaper.risk.monitor import RiskMonitor
from tickpaper.rows import Fill

NUMBERS = (float, int, Real)  # the first two are much quicker to test for


class RebalancerState(Struct):
    holds_growth: bool = False  # until the reductions that make room for it have ended
    last_refusal: str = ""


class Rebalancer:
    """Scales all targets by one factor to fit the limits, and sends reductions ahead of new exposure."""

    def __init__(self, state: RebalancerState, monitor: RiskMonitor) -> None:
        self._state = state
        self._monitor = monitor
        self._account = monitor.account
        self._clock = monitor.account.clock
        self._symbols: dict[str, tuple[Executor, SymbolOrders]] = {}
        self._heard_from: set[str] = set()
        self._hooks_heard: set[str] | None = None  # whose wishes may still stand; None: not known
        self._release_is_due = False
        self._release_soon()

    def add(self, executor: Executor, orders: SymbolOrders) -> None:
        symbol = orders.market.symbol
        self._symbols = dict(sorted((self._symbols | {symbol: (executor, orders)}).items()))
        self._hooks_heard = None
        if symbol not in self._heard_from:
            self._heard_from.add(symbol)
            orders.add_listener(self)

    def remove(self, symbol: str) -> None:
        self._symbols.pop(symbol, None)

    def hear(self, given: object, hook: str) -> None:
        """A symbol that is left out goes flat. An answer that cannot be read changes nothing."""
        wishes = _as_wishes(given)
        if wishes is None:
            self.refuse(Refusal("invalid_signal", f"not a map of symbol to wish: {quoted(given)}"))
            return
        if unknown := sorted(wishes.keys() - self._symbols.keys()):
            self.refuse(Refusal("unknown_symbol", f"it does not trade {as_text(', '.join(unknown), 200)}"))
        else:
            self._state.last_refusal = ""
        if self._hooks_heard is not None:
            self._hooks_heard.add(hook)
        with self._clock.prices_standing():
            planned = [
                executor.plan(wishes.get(symbol, FLAT), hook)
                for symbol, (executor, _) in self._symbols.items()
            ]
            if any(planned):
                self._carry_out()

    def hear_nothing(self, hook: str) -> None:
        """Most hooks return None most of the time, so the symbols are walked only after a wish."""
        if self._hooks_heard is None:
            self._hooks_heard = {executor.state.given_by for executor, _ in self._symbols.values()}
        if hook in self._hooks_heard:
            self._hooks_heard.remove(hook)
            for executor, _ in self._symbols.values():
                executor.hear_nothing(hook)

    def refuse(self, refusal: Refusal) -> None:
        """Each is counted, and a run of them is journalled once."""
        if refusal.cause == self._state.last_refusal:
            self._account.count_refusal(refusal.cause)
        else:
            self._state.last_refusal = refusal.cause
            self._account.refuse("", refusal.cause, refusal.detail)

    def on_fill(self, fill: Fill) -> None:
        return None

    def on_order_ended(self, order: Order) -> None:
        self._release_soon()

    def _carry_out(self) -> None:
        symbols, monitor = self._symbols.values(), self._monitor
        wanted = [(orders.holding, float(executor.wanted_qty)) for executor, orders in symbols]
        fit = fit_together(wanted, float(monitor.margin.equity()), monitor.limits)
        for executor, _ in symbols:
            executor.fit(fit.scale, holds_growth=fit.needs_room)
        for executor in sorted((executor for executor, _ in symbols), key=lambda each: not each.is_reducing):
            executor.carry_out(fit.reason)
        self._state.holds_growth = fit.needs_room
        self._release_if_done()

    def _release_soon(self) -> None:
        if self._state.holds_growth and not self._release_is_due:
            self._release_is_due = True
            self._clock.call_at(self._clock.now_ns, f"{self._account.name} ~release", self._on_release_due)

    def _on_release_due(self) -> None:
        self._release_is_due = False
        self._release_if_done()

    def _release_if_done(self) -> None:
        """At once and not at the next book, which on candles would be a whole bar later."""
        if self._state.holds_growth and not any(
            _is_making_room(orders) for _, orders in self._symbols.values()
        ):
            self._state.holds_growth = False
            for executor, _ in self._symbols.values():
                executor.release_growth()


def _is_making_room(orders: SymbolOrders) -> bool:
    return any(order.owner == "target" and order.reduce_only for order in orders.by_id.values())


def _as_wishes(given: Any) -> dict[str, Signal | Quotes] | None:
    """A pandas Series of exposures will do too. Each wish is checked later, by its own symbol."""
    if not (isinstance(given, Mapping) or hasattr(given, "to_dict")):
        return None
    try:
        return {
            str(symbol): Signal(float(wish)) if isinstance(wish, NUMBERS) else wish
            for symbol, wish in given.items()
        }
    except FAULTS:
        return None
