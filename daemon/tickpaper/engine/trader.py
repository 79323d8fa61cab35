"""One strategy in one symbol."""

from collections.abc import Callable

from msgspec import Struct, field, structs

from tickpaper.arrays import Array
from tickpaper.broker.broker import Broker
from tickpaper.broker.candle_orders import is_reached
from tickpaper.broker.lifecycle import OrdersState
from tickpaper.broker.orders import Order, Refusal, side_name
from tickpaper.engine.model_feed import ModelFeed
from tickpaper.engine.restatement import RestatedSymbol
from tickpaper.events import Candle, Trades
from tickpaper.execution.executor import Executor, WishState
from tickpaper.instruments import Instrument
from tickpaper.market.market import Market
from tickpaper.plugins import views
from tickpaper.plugins.api import BarNeed, Signal, Strategy
from tickpaper.plugins.guard import Guard, Plugins
from tickpaper.plugins.state import SavedState
from tickpaper.risk.monitor import RiskMonitor
from tickpaper.risk.pre_trade import CheckState, PreTradeCheck
from tickpaper.rows import Fill
from tickpaper.settings import StrategySettings


class TraderState(Struct):
    wish: WishState = field(default_factory=WishState)
    check: CheckState = field(default_factory=CheckState)
    exchange: OrdersState = field(default_factory=OrdersState)
    opened_ns: int = 0  # when the position last left flat, or changed side


class Trader:
    """Puts one symbol's events in order: orders match, then the plug-in is asked, then its wish is worked.

    It owns the guarded plug-in, the executor and the pre-trade check, and is the plug-in's `Context`.
    """

    def __init__(
        self,
        market: Market,
        instrument: Instrument,
        settings: StrategySettings,
        state: TraderState,
        broker: Broker,
        monitor: RiskMonitor,
        on_failure: Callable[[str], None],
    ) -> None:
        self.market = market
        self.state = state
        self.account = broker.account
        self.monitor = monitor
        self.exchange = broker.add_symbol(market, instrument, settings, state.exchange)
        self.check = PreTradeCheck(self.exchange, monitor, state.check)
        self.executor = Executor(self.exchange, self.check, broker.margin, settings, state.wish)
        self.guard = Guard[Strategy](on_failure)
        self.inputs: ModelFeed | None = None
        self.hears_trades = self._hears_book = False
        self._view = views.Market(market)
        self._wish = state.wish
        self._band = monitor.bands[market.symbol]
        self._fill_queue = broker.fill_queue
        for listener in (self, self.executor, monitor):
            self.exchange.add_listener(listener)

    @property
    def instrument(self) -> Instrument:
        """As the strategy sees it: with the fees that this account really pays."""
        holding = self.exchange.holding
        rates = holding.fee_rates
        return structs.replace(
            holding.instrument, maker_fee_rate=rates["maker"], taker_fee_rate=rates["taker"]
        )

    @property
    def bar_need(self) -> BarNeed | None:
        return self.guard.bar_need

    def start(self, plugins: Plugins, settings: StrategySettings, saved: SavedState | None) -> None:
        self.guard.start(lambda: plugins.create(Strategy, settings, self.instrument, saved, self))
        if strategy := self.guard.plugin:
            if self.inputs:
                self.inputs.connect(strategy)
            can_see = self.market.has_book or strategy.price_only
            self._hears_book = can_see and type(strategy).on_book is not Strategy.on_book
            self.hears_trades = type(strategy).on_trades is not Strategy.on_trades

    def stop(self, purpose: str, at_once: bool = True) -> None:
        """Drop the plug-in, and close what it held."""
        self.guard.stop()
        self.inputs = None
        self._hears_book = self.hears_trades = False
        self.executor.flatten(purpose, at_once)

    def set_terms(self, instrument: Instrument, settings: StrategySettings) -> None:
        self.exchange.set_terms(instrument, settings)
        self.executor.configure(settings)
        self.guard.show_instrument(self.instrument)

    def restate(self, restated: RestatedSymbol) -> None:
        self.exchange.restate(list(restated.orders))
        self.state.opened_ns = restated.opened_ns
        self.executor.restate(restated.signal, restated.expires_ns)
        if self.account.state.halt or self.guard.plugin is None:
            self.executor.flatten(self.account.state.halt or "removed", at_once=False)

    # What the symbol's feed tells it.

    def on_book(self) -> None:
        market, band = self.market, self._band
        if self.exchange.conditional or not band.low < market.mark < band.high:
            self.on_quote()
        if self._hears_book and (strategy := self.guard.plugin) is not None:
            signal = self.guard.call(strategy.on_book, self._view)
            if signal is not None:
                self.executor.hear(signal, "on_book")
            elif not self._hears_book:
                return  # it has just failed, and is closed out from the next book on
            elif self._wish.given_by == "on_book":
                self.executor.hear_nothing()
        if market.time_ns >= self._wish.wake_ns:
            self.executor.work()

    def on_quote(self) -> None:
        """The book or the mark changed."""
        if self.exchange.conditional:
            self.exchange.fills.on_quote(self.exchange)
            self._fill_queue.deliver()
        if not self._band.low < self.market.mark < self._band.high:
            self.monitor.review()

    def on_trades(self, trades: Trades) -> None:
        if self.exchange.by_id:
            self.exchange.fills.on_trades(self.exchange, trades)
            self._fill_queue.deliver()
        if self.hears_trades and (strategy := self.guard.plugin) is not None:
            signal = self.guard.call(strategy.on_trades, self._view, trades)
            if signal is not None:
                self.executor.hear(signal, "on_trades")
            elif self._wish.given_by == "on_trades":
                self.executor.hear_nothing()

    def on_open(self) -> None:
        band = self._band
        if not band.low < self.market.mark < band.high and self.monitor.margin.above_maintenance() <= 0:
            self.monitor.review()  # no order can close a position that the exchange has taken over
        if self.exchange.by_id or self.exchange.state.in_flight:
            self.exchange.fills.on_open(self.exchange)
            self._fill_queue.deliver()

    def is_concerned_by(self, candle: Candle) -> bool:
        """Whether it may reach a limit or an order, or pull a trailing stop along."""
        low, high, band = candle.low, candle.high, self._band
        for order in self.exchange.by_id.values():
            if is_reached(order, low, high) or (order.trigger and order.trigger.trail):
                return True
        return low <= band.low or high >= band.high

    def is_safe_in(self, candle: Candle) -> bool:
        """Whether no price of this candle can halt the position that it began with."""
        return self._band.low < candle.low and candle.high < self._band.high

    def close_out_at_once(self) -> None:
        """Inside a candle, where a halt's cancels and closing order cannot wait for the next open."""
        for order in self.exchange.by_id.values():
            if order.price:
                self.exchange.cancel(order)
        self.exchange.take_requests(at_once=True)
        self.executor.work()
        self.exchange.take_requests(at_once=True)

    def tell_of_fills(self) -> None:
        self._fill_queue.deliver()

    def on_bar(self, bars: Array) -> None:
        if self.inputs and not self.inputs.is_ready(bars):
            return
        if (strategy := self.guard.plugin) is not None:
            signal = self.guard.call(strategy.on_bar, self._view, bars)
            if self.guard.plugin is not None:
                self.executor.hear_at_bar(signal, strategy.journals_every_bar)

    def on_unusable_bars(self, reason: str) -> None:
        if (strategy := self.guard.plugin) is not None:
            self.executor.hear_at_bar(Signal(0.0, reason=reason), strategy.journals_every_bar)

    # What its orders tell it.

    def on_fill(self, fill: Fill) -> None:
        grew = (fill.position > 0) == (fill.side == "buy")
        if fill.position and grew and abs(fill.position) <= fill.qty:
            self.state.opened_ns = fill.time_ns

    def on_order_ended(self, order: Order) -> None:
        return None

    def after_matching(self, fill: Fill) -> None:
        if (strategy := self.guard.plugin) is not None:
            self.guard.call(strategy.on_fill, fill)

    # What the plug-in may ask.

    def report(self, cause: str, detail: str) -> None:
        self.check.refuse_and_count(Refusal(str(cause), str(detail)))

    def position(self) -> views.Position:
        held = self.account.state.positions.get(self.market.symbol)
        if held is None:
            return views.FLAT_POSITION
        qty, cost = float(held.qty), float(held.cost)
        return views.Position(
            qty, float(held.entry_price), self.state.opened_ns, qty * self.market.mark - cost
        )

    def equity(self) -> float:
        return float(self.monitor.margin.equity())

    def orders(self) -> tuple[views.WorkingOrder, ...]:
        return tuple(_as_shown(order) for order in self.exchange.by_id.values() if not order.cancelling)


def _as_shown(order: Order) -> views.WorkingOrder:
    price = order.trigger.price if order.trigger else order.price
    shown_price = None if price is None else float(price)
    return views.WorkingOrder(side_name(order.side), shown_price, float(order.remaining), order.purpose)
