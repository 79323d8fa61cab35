"""What plug-ins see of the engine. Nothing here can be changed, so no plug-in can reach another's results."""

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

if TYPE_CHECKING:
    from tickpaper.arrays import Array
    from tickpaper.market import market


class Position(Struct, frozen=True, gc=False):
    """`qty` is negative when short. When flat, every field is zero."""

    qty: float
    entry_price: float
    opened_ns: int
    unrealised_pnl: float


FLAT_POSITION = Position(0.0, 0.0, 0, 0.0)


class Positions(dict[str, Position]):
    """A copy, by symbol. Any other symbol is flat."""

    def __missing__(self, symbol: str) -> Position:
        return FLAT_POSITION


class WorkingOrder(Struct, frozen=True, gc=False):
    """`qty` is what is still unfilled. A market order has no price, and an exit has its trigger's."""

    side: Literal["buy", "sell"]
    price: float | None
    qty: float
    purpose: str


def _shown(path: str) -> Any:
    """Read through to the engine's own value, with no Python call on the way."""
    getter: Callable[[Any], Any] = attrgetter(f"_market.{path}")
    return property(getter)


class _View:
    __slots__ = ("_market",)

    def __init__(self, shown: "market.Market") -> None:
        self._market = shown


class Ticker(_View):
    """What the symbol's ticker last said."""

    __slots__ = ()

    funding_rate: float | None = _shown("ticker.funding_rate")
    next_funding_ms: int = _shown("ticker.next_funding_ms")
    index: float = _shown("ticker.index")
    open_interest: float = _shown("ticker.open_interest")


class Market(_View):
    """One symbol as it stands now. The arrays are overwritten by the next message: copy what you keep."""

    __slots__ = ()

    symbol: str = _shown("symbol")
    time_ns: int = _shown("time_ns")
    valid: bool = _shown("valid")
    bid: float = _shown("bid")
    ask: float = _shown("ask")
    mid: float = _shown("mid")
    mark: float = _shown("mark")
    last_price: float = _shown("last_price")
    bids: "Array" = _shown("bids")
    asks: "Array" = _shown("asks")
    warm: bool = _shown("warm")
    annual_volatility: float | None = _shown("annual_volatility")

    # Each reader gets a view of its own, since even a read-only array's shape can be set.

    @property
    def features(self) -> "Array":
        return self._market.features.view()

    @property
    def normalised(self) -> "Array":
        return self._market.normalised.view()

    @property
    def ticker(self) -> Ticker:
        return Ticker(self._market)
