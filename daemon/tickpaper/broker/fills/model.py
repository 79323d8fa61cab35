"""What the order lifecycle and a fill model ask of each other."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from decimal import Decimal
from typing import Protocol

from tickpaper.broker.holding import Holding
from tickpaper.broker.orders import Order
from tickpaper.events import Trades


class Matching(Protocol):
    """How a fill model says what the market did to the orders."""

    by_id: dict[str, Order]
    conditional: list[Order]

    def take_requests(self) -> None: ...

    def fill_resting(self, order: Order, reach: Decimal) -> None: ...

    def watch_triggers(self, traded_prices: list[float]) -> None: ...


class FillModel(ABC):
    """Decides when, and at what price, one account's orders in one symbol can trade. It books nothing."""

    def __init__(self, holding: Holding) -> None:
        self._holding = holding
        self._market = holding.market

    @abstractmethod
    def takes_requests(self) -> bool:
        """False while requests must wait, until the model calls `take_requests`."""

    @abstractmethod
    def quotes(self) -> tuple[float, float]:
        """The best bid and ask."""

    @abstractmethod
    def limit(self, order: Order) -> Decimal:
        """The worst price at which the order may trade."""

    @abstractmethod
    def would_take(self, side: int, limit: Decimal) -> bool: ...

    @abstractmethod
    def take(self, order: Order, limit: Decimal) -> Iterable[tuple[Decimal, Decimal]]:
        """The (price, qty) pieces that an arriving order gets."""

    @abstractmethod
    def join(self, order: Order) -> None:
        """It rests from now on."""

    @abstractmethod
    def leave(self, order: Order) -> None:
        """It rests no longer."""

    def resume(self, order: Order) -> None:
        """It was already resting when the engine was restored."""
        self.join(order)

    # Each model overrides the events that its kind of market has.

    def best_resting(self) -> tuple[float, float] | None:
        """No trade between these prices concerns a resting order. None if orders arrive with prices."""
        return None

    def on_quote(self, orders: Matching) -> None:
        return None

    def on_trades(self, orders: Matching, trades: Trades) -> None:
        return None

    def on_open(self, orders: Matching) -> None:
        return None

    def catch_up(self) -> None:
        """The market's history of book messages is about to be cleared."""
        return

    def renew_bookmarks(self) -> None:
        return None
