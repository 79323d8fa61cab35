"""Whether a recovered engine agrees with the journal, and the journal's word where it does not.

The same code gives the same accounts and orders. After an upgrade it may not, and then the journal stands.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from tickpaper.broker.orders import BUY, SELL
from tickpaper.engine.engine import Engine
from tickpaper.engine.trader import TraderState
from tickpaper.errors import InputError
from tickpaper.execution.exits import trail_distance
from tickpaper.execution.quotes import PURPOSE as QUOTE
from tickpaper.rows import OrderRow, OrderUpdateRow, Row, SignalRow
from tickpaper.storage.checkpoints import Checkpoint
from tickpaper.storage.journal import Journal
from tickpaper.storage.schema.engine import (
    StoredAccount,
    StoredOrder,
    StoredSignal,
    StoredTraderState,
    StoredTrigger,
    recast,
)
from tickpaper.storage.schema.tape import StoredRestatedAccount, StoredRestatedSymbol
from tickpaper.units import NEVER, ZERO, nanoseconds

Seat = tuple[str, str]  # a strategy and a symbol
Kind = TypeVar("Kind", bound=Row)

ENDED = ("filled", "cancelled", "rejected")


def restatements(
    engine: Engine, journal: Journal, checkpoint: Checkpoint | None
) -> dict[str, StoredRestatedAccount]:
    """`engine` began from this checkpoint, and has had every record that the journal covers."""
    journalled, found = Journalled(journal, checkpoint), {}
    for name, account in journal.accounts().items():
        runner = engine.runners.get(name)
        if runner is None or not journalled.symbols_of(name, account) <= engine.feeds.keys():
            raise InputError(f"{journal.path} has an account, {name}, that the tape does not lead to")
        replayed = {symbol: trader.state for symbol, trader in runner.traders.items()}
        orders = journalled.orders_of(name)
        replayed_orders = [
            recast(order, StoredOrder)
            for state in replayed.values()
            for order in state.exchange.orders.values()
        ]
        same_orders = set(map(_terms, replayed_orders)) == {
            _terms(one) for own in orders.values() for one in own
        }
        if not same_orders or recast(runner.account.state, StoredAccount) != account:
            found[name] = journalled.restated(name, account, engine)
    return found


def _terms(order: StoredOrder) -> tuple[object, ...]:
    """What the journal knows of an order. A trailing stop moves without a row."""
    level = order.trigger.price if order.trigger and order.purpose != "trailing_stop" else None
    return order.id, order.side, order.qty, order.price, order.filled, order.status, order.purpose, level


class Journalled:
    """Orders and standing signals as the journal has them: the checkpoint's, and the rows since."""

    def __init__(self, journal: Journal, checkpoint: Checkpoint | None) -> None:
        self._journal = journal
        self._after = defaultdict(int, checkpoint.row_counts if checkpoint else {})
        self._until = journal.row_counts()
        self._orders: dict[str, tuple[Seat, StoredOrder]] = {}
        self._signals: dict[Seat, tuple[StoredSignal, int]] = {}  # with the time that it expires
        self._opened_ns: dict[Seat, int] = {}
        for name, runner in checkpoint.engine.runners.items() if checkpoint else ():
            for symbol, trader in runner.traders.items():
                self._begin_with((name, symbol), trader.state)
        self._opened_ns |= journal.opening_times(self._after["fills"], self._until["fills"])
        for signal in self._rows(SignalRow):
            lasts_s = signal.expires_after_s
            expires_ns = signal.time_ns + nanoseconds(lasts_s) if lasts_s else NEVER
            self._signals[signal.strategy, signal.symbol] = recast(signal, StoredSignal), expires_ns
        for order in self._rows(OrderRow):
            self._orders[order.order_id] = (order.strategy, order.symbol), _as_sent(order)
        for update in self._rows(OrderUpdateRow):
            self._apply(update)

    def orders_of(self, name: str) -> defaultdict[str, list[StoredOrder]]:
        by_symbol = defaultdict(list)
        for (owner, symbol), order in self._orders.values():
            if owner == name:
                by_symbol[symbol].append(order)
        return by_symbol

    def symbols_of(self, name: str, account: StoredAccount) -> set[str]:
        return account.positions.keys() | self.orders_of(name).keys()

    def restated(self, name: str, account: StoredAccount, engine: Engine) -> StoredRestatedAccount:
        orders = self.orders_of(name)
        replayed = {symbol: trader.state for symbol, trader in engine.runners[name].traders.items()}
        symbols = {
            symbol: self._word_on((name, symbol), orders[symbol], replayed.get(symbol), engine)
            for symbol in sorted(self.symbols_of(name, account))
        }
        return StoredRestatedAccount(account, symbols)

    def _word_on(
        self, seat: Seat, orders: list[StoredOrder], replayed: TraderState | None, engine: Engine
    ) -> StoredRestatedSymbol:
        """The journal has no row for a renewal, or for a trailing stop's moves. The replay's stand in."""
        replayed = replayed or TraderState()
        signal, expires_ns = self._signals.get(seat, (None, NEVER))
        if signal and _wish(signal) == _wish(recast(replayed.wish.signal, StoredSignal)):
            expires_ns = replayed.wish.expires_ns
        restated = []
        for order in orders:
            trigger, twin = order.trigger, replayed.exchange.orders.get(order.id)
            if trigger and order.purpose == "trailing_stop":
                if twin and (twin.purpose, twin.side) == (order.purpose, order.side):
                    trigger = recast(twin.trigger, StoredTrigger)
                elif signal and signal.trailing_distance and not trigger.trail:
                    trail = trail_distance(signal.trailing_distance, engine.instruments[seat[1]])
                    trigger = replace(trigger, trail=trail)
            restated.append(replace(order, trigger=trigger, cancelling=False))
        return StoredRestatedSymbol(signal, expires_ns, self._opened_ns.get(seat, 0), tuple(restated))

    def _begin_with(self, seat: Seat, state: StoredTraderState) -> None:
        self._signals[seat] = state.wish.signal, state.wish.expires_ns
        self._opened_ns[seat] = state.opened_ns
        self._orders |= {order_id: (seat, order) for order_id, order in state.exchange.orders.items()}

    def _rows(self, kind: type[Kind]) -> Iterator[Kind]:
        for values in self._journal.rows(kind, self._after[kind.table], self._until[kind.table]):
            yield msgspec.convert(dict(zip(kind.__struct_fields__, values, strict=True)), kind)

    def _apply(self, update: OrderUpdateRow) -> None:
        # Format 1 could journal the end of an order that a restatement had made void.
        seat, order = self._orders.pop(update.order_id, (None, None))
        if seat and order and update.status not in ENDED:
            trigger = order.trigger
            if trigger and update.trigger_price is not None:
                trigger = replace(trigger, price=update.trigger_price)
            changes = {"qty": update.qty, "price": update.price, "filled": update.filled_qty}
            self._orders[order.id] = seat, replace(order, status=update.status, trigger=trigger, **changes)


def _wish(signal: StoredSignal) -> tuple[object, ...]:
    return signal.exposure, signal.stop_price, signal.take_profit_price, signal.trailing_distance


def _as_sent(row: OrderRow) -> StoredOrder:
    side, trigger = BUY if row.side == "buy" else SELL, None
    if row.trigger_price is not None:
        rises = side == SELL if row.purpose == "take_profit" else side == BUY
        trigger = StoredTrigger(row.trigger_price, rises, by_mark=False, trail=None, closes_position=True)
    fields = {name: getattr(row, name) for name in ("qty", "price", "time_in_force", "purpose", "epoch")}
    fields |= {"side": side, "reduce_only": bool(row.reduce_only), "trigger": trigger, "id": row.order_id}
    owner = "exits" if trigger else "target"
    fields |= {"owner": "quotes" if row.purpose == QUOTE else owner, "status": "pending", "reason": ""}
    return StoredOrder(**fields, filled=ZERO, cancelling=False)
