"""One account at the paper exchange."""

from collections.abc import Callable

from tickpaper.account.account import Account
from tickpaper.broker.cross_margin import CrossMargin
from tickpaper.broker.fills.book import BookFills
from tickpaper.broker.fills.candle import CandleFills
from tickpaper.broker.holding import Holding
from tickpaper.broker.lifecycle import FillQueue, OrdersState, SymbolOrders
from tickpaper.instruments import Instrument
from tickpaper.market.market import Market
from tickpaper.rows import Fill
from tickpaper.settings import StrategySettings


class Broker:
    """Owns the account's margin and its orders in each symbol, and carries out a liquidation."""

    def __init__(self, account: Account, on_fill: Callable[[Fill], None]) -> None:
        self.account = account
        self.margin = CrossMargin(account)
        self.fill_queue = FillQueue(on_fill)
        self.symbols: dict[str, SymbolOrders] = {}

    def add_symbol(
        self, market: Market, instrument: Instrument, settings: StrategySettings, state: OrdersState
    ) -> SymbolOrders:
        holding = Holding(self.account, market, instrument, settings)
        fills = BookFills(holding) if market.has_book else CandleFills(holding)
        self.symbols[market.symbol] = SymbolOrders(holding, self.margin, fills, state, self.fill_queue)
        return self.symbols[market.symbol]

    def has_active_orders(self) -> bool:
        return any(not order.trigger for orders in self.symbols.values() for order in orders.by_id.values())

    def liquidate_if_due(self) -> bool:
        """Bybit cancels orders first. If that is not enough, it takes over at the bankruptcy price."""
        account = self.account
        if not account.state.positions or self.margin.above_maintenance() > 0:
            return False
        for orders in self.symbols.values():
            orders.cancel_now("margin ran short")
        if self.margin.above_maintenance() > 0:
            return False
        for orders in self.symbols.values():
            orders.close_at_mark("liquidation")
        account.book("liquidation", -account.state.balance, "", "to the insurance fund", account.state.epoch)
        return True
