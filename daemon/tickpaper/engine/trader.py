"""One strategy in one symbol."""

from collections.abc import Callable

import msgspec
from msgspec import Struct, field, structs

from tickpaper.arrays import Array
from tickpaper.broker.broker import Broker
from tickpaper.broker.candle_orders import is_reached
from tickpaper.broker.lifecycle import OrdersState
from tickpaper.broker.orders import Order, Refusal, side_name
from tickpaper.engine.bar_feed import BarFeed
from tickpaper.engine.model_feed import ModelFeed
from tickpaper.engine.restatement import RestatedSymbol
from tickpaper.engine.timeframes import Timeframes, TimeframesState
from tickpaper.engine.timer import Timer, TimerState
from tickpaper.events import Candle, Trades
from tickpaper.execution.executor import Executor, WishState
from tickpaper.instruments import Instrument
from tickpaper.market.market import Market
from tickpaper.plugins import views
from tickpaper.plugins.api import BarNeed, Quotes, Signal, Strategy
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
    timer: TimerState = field(default_factory=TimerState)
    timeframes: TimeframesState = field(default_factory=TimeframesState)
    opened_ns: int = 0  # when the position last left flat, or changed side


class Trader:
    """Puts one symbol's events in order: orders match, then the plug-in is asked, then its wish is worked.

    It owns the guarded plug-in, the executor and the pre-trade check, and is the plug-in's `Context`.
    """

    def __init__(
        self,
        market: Market,
        bars: BarFeed,
        instrument: Instrument,
        settings: StrategySettings,
        state: TraderState,
        broker: Broker,
        monitor: RiskMonitor,
        guard: Guard[Strategy],
    ) -> None:
        self.market = market
        self.state = state
        self.account = broker.account
        self.monitor = monitor
        self.exchange = broker.add_symbol(market, instrument, settings, state.exchange)
        self.check = PreTradeCheck(self.exchange, monitor, state.check)
        self.executor = Executor(self.exchange, self.check, broker.margin, settings, state.wish)
        self.guard = guard
        self.inputs: ModelFeed | None = None
        self.bars_in_hand: Array | None = None  # while `on_bar` is asked ahead of the feed's own bars
        self.hears_trades = self.acts_after_close = self.hears_book = False
        self.view = views.Market(market)
        self.timeframes = Timeframes(bars, state.timeframes, self)
        self._bars = bars
        name = f"{broker.account.name} {market.symbol} timer"
        self._timer = self._own_timer = Timer(
            broker.account.clock, name, state.timer, self._can_trade, self._ring
        )
        self._wish = state.wish
        self.band = monitor.bands[market.symbol]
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
        self.host(lambda: plugins.create(Strategy, settings, self.instrument, saved, self), self._own_timer)
        if (strategy := self.guard.plugin) and strategy.defines("on_timer"):
            self._timer.start(strategy.every_s, self.market.has_book)
            self.acts_after_close = self._timer.rings_at_closes

    def host(self, create: Callable[[], Strategy], timer: Timer) -> None:
        """A portfolio gives its stand-in for this symbol, and its own timer."""
        self.guard.start(create, is_stand_in=timer is not self._own_timer)
        self._timer = timer
        if strategy := self.guard.plugin:
            if self.inputs:
                self.inputs.connect(strategy)
            self.hears_book = strategy.defines("on_book") and (self.market.has_book or strategy.price_only)
            self.hears_trades = strategy.defines("on_trades")
            self.acts_after_close = strategy.defines("after_close")
            self.timeframes.follow(self.guard.bar_needs)

    def stop(self, purpose: str, at_once: bool = True) -> None:
        """Drop the plug-in, and close what it held."""
        self.guard.stop()
        self._own_timer.stop()
        self.inputs = None
        self.hears_trades = self.acts_after_close = self.hears_book = False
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

    def foreseen(self, hook: str, now_ns: int) -> tuple[Signal | None, int] | None:
        return None if self.guard.plugin is None else self.guard.plugin.foresee(hook, now_ns)

    # What the symbol's feed tells it.

    def on_book(self) -> None:
        market, band = self.market, self.band
        if self.exchange.conditional or not band.low < market.mark < band.high:
            self.on_quote()
        if self.hears_book and (strategy := self.guard.plugin) is not None:
            signal = self.guard.call(strategy.on_book, self.view)
            if signal is not None:
                self.executor.hear(signal, "on_book")
            elif not self.hears_book:
                return  # it has just failed, and is closed out from the next book on
            elif self._wish.given_by == "on_book":
                self.executor.hear_nothing("on_book")
        if market.time_ns >= self._wish.wake_ns:
            self.executor.work()

    def on_quote(self) -> None:
        """The book or the mark changed."""
        if self.exchange.conditional:
            self._liquidate_if_due()
            self.exchange.fills.on_quote(self.exchange)
            self._fill_queue.deliver()
        if not self.band.low < self.market.mark < self.band.high:
            self.monitor.review()

    def on_trades(self, trades: Trades) -> None:
        if self.exchange.by_id:
            self.exchange.fills.on_trades(self.exchange, trades)
            self._fill_queue.deliver()
        if self.hears_trades and (strategy := self.guard.plugin) is not None:
            shown = structs.replace(trades, ids=trades.ids.copy())
            signal = self.guard.call(strategy.on_trades, self.view, shown)
            if signal is not None:
                self.executor.hear(signal, "on_trades")
            elif self._wish.given_by == "on_trades":
                self.executor.hear_nothing("on_trades")

    def on_open(self) -> None:
        self._liquidate_if_due()
        if self.exchange.by_id or self.exchange.state.in_flight:
            self.exchange.fills.on_open(self.exchange)
            self._fill_queue.deliver()

    def _liquidate_if_due(self) -> None:
        """Before orders match, since none can close a position that the exchange has taken over."""
        band = self.band
        if not band.low < self.market.mark < band.high and self.monitor.margin.above_maintenance() <= 0:
            self.monitor.review()

    def is_concerned_by(self, candle: Candle) -> bool:
        """Whether it may reach a limit or an order, or pull a trailing stop along."""
        low, high, band = candle.low, candle.high, self.band
        for order in self.exchange.by_id.values():
            if is_reached(order, low, high) or (order.trigger and order.trigger.trail):
                return True
        low, high = candle.mark_low or low, candle.mark_high or high
        return low <= band.low or high >= band.high or self.owes_an_exit()

    def owes_an_exit(self) -> bool:
        """The price was past an exit when it arrived, so nothing guards the position."""
        return bool(self._wish.exited_by and self._wish.target.closing and self.exchange.is_engaged)

    def after_close(self) -> None:
        if (strategy := self.guard.plugin) is not None:
            self.guard.call(strategy.after_close)
        self._timer.on_close()

    def on_market_back(self) -> None:
        self._timer.resume()

    def on_gap(self) -> None:
        self.executor.on_gap()
        self.guard.on_gap()

    def on_hole(self) -> None:
        """The candles go on after a hole. A signal that expired in it is closed at this open."""
        if self.monitor.has_outgrown_bands:
            self.monitor.review()
        if self.account.clock.now_ns >= self._wish.expires_ns:
            self.executor.work()

    def on_message(self, text: str) -> None:
        if (strategy := self.guard.plugin) is not None:
            self.executor.hear_nothing("on_message")  # a message that is sent again is meant again
            self._hear(
                self.guard.call(strategy.on_message, self.view, msgspec.json.decode(text)), "on_message"
            )

    def is_safe_in(self, candle: Candle) -> bool:
        """Whether no price of this candle can halt the position that it began with."""
        low, high = candle.mark_low or candle.low, candle.mark_high or candle.high
        return self.band.low < low and high < self.band.high

    def close_out_at_once(self) -> None:
        """Inside a candle, where cancels and a closing order cannot wait for the next open."""
        for order in self.exchange.by_id.values():
            if order.price:
                self.exchange.cancel(order)
        self.exchange.take_requests(at_once=True)
        self.executor.work()
        self.exchange.take_requests(at_once=True)
        self.executor.skip_min_interval()  # that order bears the time of the close, but came before it

    def tell_of_fills(self) -> None:
        self._fill_queue.deliver()

    def on_bar(self, bars: Array) -> None:
        if self.inputs and not self.inputs.is_ready(bars):
            return
        if self.timeframes.others and not self.timeframes.are_ready(bars):
            return
        if (strategy := self.guard.plugin) is not None:
            signal = self.guard.call(strategy.on_bar, self.view, bars)
            if self.guard.plugin is not None:
                self.executor.hear_at_bar(signal, strategy.journals_every_bar)

    def on_unusable_bars(self, reason: str) -> None:
        if (strategy := self.guard.plugin) is not None:
            signal = self.guard.call(strategy.without_bars, reason)
            self.executor.hear_at_bar(signal, strategy.journals_every_bar)

    def _can_trade(self) -> bool:
        return self.market.tradable(self.account.clock.now_ns)

    def _ring(self) -> None:
        if (strategy := self.guard.plugin) is not None:
            self._hear(self.guard.call(strategy.on_timer, self.view), "on_timer")

    def _hear(self, wish: Signal | Quotes | None, hook: str) -> None:
        if wish is None:
            self.executor.hear_nothing(hook)
        else:
            self.executor.hear(wish, hook)

    # What its orders tell it.

    def on_fill(self, fill: Fill) -> None:
        grew = (fill.position > 0) == (fill.side == "buy")
        if fill.position and grew and abs(fill.position) <= fill.qty:
            self.state.opened_ns = fill.time_ns

    def on_order_ended(self, order: Order) -> None:
        return None

    def after_matching(self, fill: Fill) -> None:
        if (strategy := self.guard.plugin) is not None:
            given: object = self.guard.call(strategy.on_fill, fill)
            if isinstance(given, Signal | Quotes | dict):
                self.refuse("invalid_signal", "on_fill cannot give a wish; return it from the next hook")

    def refuse(self, cause: str, detail: str) -> None:
        self.check.refuse_and_count(Refusal(cause, detail))

    # What the plug-in may ask.

    def report(self, cause: str, detail: str) -> None:
        self.guard.report(cause, detail)

    def now_ns(self) -> int:
        return self.account.clock.now_ns

    def closed_bars(self, interval: str | None) -> Array:
        if self.bars_in_hand is not None and interval in (None, self.guard.bar_needs[0].interval):
            return self.bars_in_hand.view()
        return self.timeframes.closed_bars(interval)

    def last_close_ns(self) -> int:
        return self._bars.last_close_ns(self.guard.bar_needs[0])

    def position(self) -> views.Position:
        held = self.account.state.positions.get(self.market.symbol)
        if held is None:
            return views.FLAT_POSITION
        qty, cost = float(held.qty), float(held.cost)
        entry_price = float(self.guard.in_engine(getattr, held, "entry_price"))
        return views.Position(qty, entry_price, self.state.opened_ns, qty * self.market.mark - cost)

    def equity(self) -> float:
        return float(self.guard.in_engine(self.monitor.margin.equity))

    def orders(self) -> tuple[views.WorkingOrder, ...]:
        return tuple(_as_shown(order) for order in self.exchange.by_id.values() if not order.cancelling)


def _as_shown(order: Order) -> views.WorkingOrder:
    price = order.trigger.price if order.trigger else order.price
    shown_price = None if price is None else float(price)
    return views.WorkingOrder(side_name(order.side), shown_price, float(order.remaining), order.purpose)
