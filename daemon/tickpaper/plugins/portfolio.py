"""A strategy that sees all its symbols at once."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tickpaper.events import Trades
from tickpaper.instruments import Instrument
from tickpaper.plugins.api import Quotes, Shown, Signal, Trading
from tickpaper.plugins.views import Market, Position, WorkingOrder

if TYPE_CHECKING:
    from tickpaper.arrays import Array

Wishes = Mapping[str, float | Signal | Quotes]


class Portfolio(Trading):
    """One instance for the whole account. A symbol left out goes flat, and None leaves all standing."""

    _context: Any
    markets = Shown[Mapping[str, Market]]()  # of the symbols that have a price
    positions = Shown[Mapping[str, Position]]()
    instruments = Shown[Mapping[str, Instrument]]()

    def orders_in(self, symbol: str) -> tuple[WorkingOrder, ...]:
        orders: tuple[WorkingOrder, ...] = self._context.orders_in(symbol)
        return orders

    def closed_bars(self, symbol: str, interval: str | None = None) -> "Array":
        bars: Array = self._context.bars_of(symbol, interval)
        return bars

    def on_bars(self, bars: dict[str, "Array"]) -> Wishes | None:
        """Once for each close, with the symbols that have this bar and their warm-up."""
        return None

    def on_book(self, market: Market) -> Wishes | None:
        return None

    def on_trades(self, market: Market, trades: Trades) -> Wishes | None:
        return None

    def on_timer(self) -> Wishes | None:
        return None

    def on_message(self, message: dict[str, Any]) -> Wishes | None:
        return None
