"""Paper orders, and the requests that carry them to the exchange."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from tickpaper.broker.queue import Queue
from tickpaper.units import ZERO

BUY, SELL = 1, -1

TimeInForce = Literal["GTC", "IOC", "FOK", "PostOnly"]
Owner = Literal["target", "exits", "quotes", "exchange"]  # who looks after the order
Action = Literal["place", "cancel", "amend"]
Status = Literal["pending", "open", "untriggered", "triggered", "filled", "cancelled", "rejected"]


def side_of(qty: Decimal | float) -> int:
    return BUY if qty > 0 else SELL


def side_name(side: int) -> Literal["buy", "sell"]:
    return "buy" if side == BUY else "sell"


class Trigger(Struct):
    """Holds an order back until the price rises, or falls, to `price`."""

    price: Decimal
    rises: bool
    by_mark: bool = False  # otherwise by the last trade
    trail: Decimal | None = None  # keep `price` this far behind the best price since arrival
    closes_position: bool = False  # trade whatever the position is by then, as Bybit's TP/SL does


class Place(Struct):
    """An order's place in the queue at its price."""

    queue: Queue
    joined_ns: int
    bookmark: int


class Order(Struct):
    """With no price, a market order."""

    side: int
    qty: Decimal
    price: Decimal | None = None
    time_in_force: TimeInForce = "GTC"
    reduce_only: bool = False
    trigger: Trigger | None = None
    purpose: str = "signal"
    owner: Owner = "target"
    id: str = ""
    epoch: int = 0
    status: Status = "pending"
    reason: str = ""
    filled: Decimal = ZERO
    cancelling: bool = False
    place: Place | None = None

    @property
    def remaining(self) -> Decimal:
        return self.qty - self.filled


class Request(Struct, frozen=True):
    """On its way to the exchange. In an amendment, None leaves that term as it is."""

    due_ns: int
    action: Action
    order_id: str
    qty: Decimal | None = None
    price: Decimal | None = None


class Refusal(Struct, frozen=True):
    """`cause` is one of a few fixed words, fit for a metric label."""

    cause: str
    detail: str


NO_BOOK = Refusal("no_book", "the book is stale or out of sync")
