"""One account through the candles that close together, meeting each level in the order that the price would.

The price goes from the open to one extreme, then to the other, then to the close. The extreme that hurts
the account comes first. All its symbols move at once, so that a hedge is never judged by one leg. That
joint path is invented, and halts on it would favour hedges and punish the rest, so they wait for the close.
"""

from collections.abc import Sequence

from tickpaper.broker.candle_orders import CandleOrders, is_reached, is_stop, level_of
from tickpaper.broker.orders import BUY, SELL, Order
from tickpaper.engine.feed import SymbolFeed
from tickpaper.engine.trader import Trader
from tickpaper.events import Candle

JUST_PAST = 1e-7  # of a leg, so that rounding never leaves the price short of a limit
DOMINANT = 0.9  # with this share of all the positions' ranges in USDT, one symbol's path is the account's


def close_candle(feed: SymbolFeed, candle: Candle) -> None:
    """`close_candles` for one symbol, made quick for the usual candle, which reaches nothing."""
    for trader in feed.traders:
        if trader.is_concerned_by(candle):
            close_candles([(feed, candle)])
            return
    feed.close_market(candle)
    feed.settle_funding(candle)
    feed.review_accounts(candle)
    feed.on_candle(candle)
    for trader in feed.acting_after_close:
        trader.after_close()


def close_candles(closing: Sequence[tuple[SymbolFeed, Candle]]) -> None:
    """Orders match, markets close, funding is paid and limits are tested before any plug-in hears of it."""
    concerned: dict[str, Trader] = {}  # one for each account
    for feed, candle in closing:
        for trader in feed.traders:
            if trader.is_concerned_by(candle):
                concerned[trader.account.name] = trader
    for name in sorted(concerned):
        _walk(name, closing)
    for feed, candle in closing:
        feed.close_market(candle)
    for name in sorted(concerned):
        concerned[name].tell_of_fills()
    for feed, candle in closing:
        feed.settle_funding(candle)
    for feed, candle in closing:
        feed.review_accounts(candle)
    for feed, candle in closing:
        feed.on_candle(candle)
    for feed, _ in closing:
        for trader in feed.acting_after_close:
            trader.after_close()


def _walk(account: str, closing: Sequence[tuple[SymbolFeed, Candle]]) -> None:
    traders = [
        (trader, candle)
        for feed, candle in closing
        for trader in feed.traders
        if trader.account.name == account and trader.exchange.is_engaged and feed.market.traded
    ]
    for trader, _ in traders:
        if trader.owes_an_exit():
            trader.close_out_at_once()
    if traders:
        CandleWalk(traders).run()


class CandleWalk:
    """It moves the markets' prices, and puts them back at the open for the next account."""

    def __init__(self, traders: Sequence[tuple[Trader, Candle]]) -> None:
        self._traders = [trader for trader, _ in traders]
        self._monitor = self._traders[0].monitor
        self._symbols = [CandleOrders(trader.exchange, candle) for trader, candle in traders]
        is_safe = all(trader.is_safe_in(candle) for trader, candle in traders)
        self._watches_limits = not is_safe or any(symbol.entering_sides for symbol in self._symbols)
        self._leg: dict[CandleOrders, tuple[float, float]] = {}  # each symbol's price at its start and end
        self._along = 0.0  # how much of the leg is behind

    def run(self) -> None:
        symbols = self._symbols
        if self._watches_limits or any(symbol.due for symbol in symbols):
            opens = [symbol.open for symbol in symbols]
            lows, highs = [each.candle.low for each in symbols], [each.candle.high for each in symbols]
            first, second = (lows, highs) if self._falls_first() else (highs, lows)
            self._walk_leg(opens, first)
            self._walk_leg(first, second)
        for symbol in symbols:
            symbol.stand_at(symbol.candle.close)
            symbol.fire_trailing_stops()
            symbol.doubt_the_order()
            symbol.doubt_the_funding()
            symbol.return_to_open()

    def _falls_first(self) -> bool:
        if net := self._monitor.margin.total().net:
            return net > 0
        sides = {side for symbol in self._symbols for side in symbol.entering_sides}
        if sides in ({BUY}, {SELL}):
            return BUY in sides
        return self._symbols[0].candle.close >= self._symbols[0].open

    def _walk_leg(self, starts: list[float], ends: list[float]) -> None:
        self._leg, self._along = dict(zip(self._symbols, zip(starts, ends, strict=True), strict=True)), 0.0
        meetings = [
            (
                0.0 if is_reached(order, start, start) else (level_of(order) - start) / (end - start),
                symbol,
                order,
            )
            for symbol, (start, end) in self._leg.items()
            for order in symbol.due
            if is_reached(order, min(start, end), max(start, end))
        ]
        for along, symbol, order in sorted(meetings, key=lambda meeting: meeting[0]):
            self._go_to(along)
            if order.status == "open":
                symbol.orders.fill_resting(order, order.remaining)
            elif order.status == "untriggered":
                self._fire(symbol, order, along)
        self._go_to(1.0)

    def _fire(self, symbol: CandleOrders, order: Order, along: float) -> None:
        candle, stops = symbol.candle, is_stop(order)
        self._stand_at(
            self._overshot(symbol, along, candle.stop_overshoot if stops else candle.target_overshoot)
        )
        if self._watches_limits and self._monitor.margin.above_maintenance() <= 0:
            self._review()  # the price went past the stop to where the exchange takes over
        if order.status == "untriggered":
            if stops and symbol.orders.holding.position:
                symbol.lost_at = symbol.orders.market.mid
            symbol.orders.fire(order)

    def _go_to(self, goal: float) -> None:
        """Halts or liquidates the account where it meets a limit on the way."""
        while self._watches_limits and (limit := self._first_limit(max(goal, self._along))) is not None:
            if limit > self._along:
                largest = max(
                    self._symbols, key=lambda each: abs(float(each.orders.holding.position)) * each.open
                )
                self._along = self._overshot(largest, limit, largest.candle.stop_overshoot)
            self._stand_at(self._along)
            self._review()
        self._along = max(goal, self._along)
        self._stand_at(self._along)

    def _first_limit(self, goal: float) -> float | None:
        self._stand_at(goal)
        with_halts = self._is_path_known()
        rooms_there = self._monitor.rooms(with_halts)
        if min(rooms_there, default=1) > 0 and goal == self._along:
            return None
        self._stand_at(self._along)
        parts = [
            0.0 if here <= 0 else here / (here - there) + JUST_PAST
            for here, there in zip(self._monitor.rooms(with_halts), rooms_there, strict=True)
            if min(here, there) <= 0
        ]
        return self._along + min(*parts, 1) * (goal - self._along) if parts else None

    def _is_path_known(self) -> bool:
        ranges = [
            abs(float(each.orders.holding.position)) * (each.candle.high - each.candle.low)
            for each in self._symbols
        ]
        return max(ranges) >= DOMINANT * sum(ranges)

    def _review(self) -> None:
        held = [symbol for symbol in self._symbols if symbol.orders.holding.position]
        if self._monitor.review_while_matching():
            for trader in self._traders:
                trader.close_out_at_once()
            for symbol in held:
                symbol.lost_at = symbol.orders.market.mid

    def _overshot(self, symbol: CandleOrders, along: float, share: float) -> float:
        start, end = self._leg[symbol]
        return along + (1 - along) * symbol.overshoot(start + along * (end - start), end, share)

    def _stand_at(self, along: float) -> None:
        for symbol, (start, end) in self._leg.items():
            symbol.stand_at(start + along * (end - start))
