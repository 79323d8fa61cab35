"""Tells a stock's split from its crash. Bybit's public feed announces neither."""

from collections.abc import Callable, Sequence
from fractions import Fraction

from msgspec import Struct, structs

from tickpaper.account.doubts import journal_doubt
from tickpaper.clock import Clock
from tickpaper.engine.trader import Trader
from tickpaper.market.market import Market
from tickpaper.rows import Level
from tickpaper.units import HOUR, SECOND

PRICE_TOLERANCE = 0.15  # the stock itself moves during the pause
INTEREST_TOLERANCE = 0.02  # while nobody can open or close a position
# How long a suspect price waits for the open interest: once trading is back, and while it is not.
PATIENCE_NS, PAUSED_PATIENCE_NS = 2 * SECOND, HOUR


class SplitState(Struct):
    price: float = 0.0  # the latest that was taken at face value
    mid: float = 0.0
    moved_ns: int = 0  # when the mid last moved
    open_interest: float = 0.0  # before the pause; 0 if the feed has broken off since
    suspect_price: float = 0.0
    decide_ns: int = 0


def whole_ratio(ratio: float, tolerance: float) -> Fraction | None:
    """The ratio as 2, 3, ... or 1/2, 1/3, ..., if it is near one of them."""
    whole = Fraction(round(ratio)) if ratio >= 1 else Fraction(1, round(1 / ratio))
    return whole if whole != 1 and abs(ratio / whole - 1) <= tolerance else None


class SplitWatch:
    """Holds back a price that comes out of a pause changed by a whole ratio, until it knows what that was.

    It was a split only if the open interest changed by the same ratio the other way, which no crash does.
    Each method is called once the market has the message, and says whether to keep it from the traders.
    """

    def __init__(
        self,
        market: Market,
        state: SplitState,
        traders: Sequence[Trader],
        clock: Clock,
        notify: Callable[[Level, str, str], None],
    ) -> None:
        self._market, self._state, self._traders = market, state, traders
        self._clock, self._notify = clock, notify

    def holds_book(self) -> bool:
        market, state = self._market, self._state
        if self._holds(market.mid, PATIENCE_NS):
            return True
        if market.mid != state.mid:
            state.price, state.mid, state.moved_ns = market.mid, market.mid, market.time_ns
            state.open_interest = market.ticker.open_interest
        return False

    def holds_trades(self) -> bool:
        return self._holds(self._market.last_price, PATIENCE_NS)

    def holds_ticker(self, mark: float | None) -> bool:
        state = self._state
        if not self._is_paused():
            state.open_interest = self._market.ticker.open_interest
        elif (price := mark or state.suspect_price) and self._holds(price, PAUSED_PATIENCE_NS):
            return True
        elif mark and state.price:
            state.price = mark  # a mark that slides there has not jumped
        return False

    def interrupt(self) -> None:
        """Others may have traded meanwhile, so a change in the open interest proves nothing."""
        self._state.open_interest = 0.0

    def _is_paused(self) -> bool:
        return self._clock.now_ns - self._state.moved_ns > self._market.stale_after_ns

    def _holds(self, price: float, patience_ns: int) -> bool:
        state, now_ns = self._state, self._clock.now_ns
        if not state.price or not self._is_paused():
            return False
        ratio = whole_ratio(state.price / price, PRICE_TOLERANCE)
        if ratio is None and not state.suspect_price:
            return False
        split = self._split_shown(price)
        state.decide_ns = min(state.decide_ns or now_ns + patience_ns, now_ns + patience_ns)
        if not split and state.open_interest and now_ns < state.decide_ns:
            state.suspect_price = price if ratio else state.suspect_price
            self._market.pin_price(state.price, state.moved_ns)
            return True
        state.suspect_price, state.decide_ns = 0.0, 0
        self._market.pin_price(price, self._market.time_ns)
        if named := split or ratio:
            self._book_jump(price, split, named)
        return False

    def _split_shown(self, price: float) -> Fraction | None:
        state, interest = self._state, self._market.ticker.open_interest
        split = (
            whole_ratio(interest / state.open_interest, INTEREST_TOLERANCE) if state.open_interest else None
        )
        return split if split and abs(state.price / price / split - 1) <= PRICE_TOLERANCE else None

    def _book_jump(self, price: float, split: Fraction | None, ratio: Fraction) -> None:
        market, state = self._market, self._state
        before = state.price
        jump = f"the price went from {before:g} to {price:g} across a pause"
        named = f"a {ratio.numerator}:{ratio.denominator} split"
        if split:
            detail = f"{jump}, and the open interest shows {named}, so positions keep their value"
        else:
            detail = f"{jump}. That fits {named}, but nothing confirms one, so it is booked as a real move"
        self._notify("warning", "split" if split else "possible_split", detail)
        state.price, state.open_interest = price, market.ticker.open_interest
        for trader in self._traders:
            if qty := float(trader.exchange.holding.position):
                if_split = qty * price * float(ratio - 1)
                journal_doubt(
                    trader.account, market.symbol, "jump", [-if_split if split else if_split], detail
                )
            if split:
                _carry_over(trader, before, split)


def _carry_over(trader: Trader, price_before: float, split: Fraction) -> None:
    """The standing signal goes on, with its prices in the new shares."""
    wish = trader.executor.state
    signal, expires_ns = wish.signal, wish.expires_ns
    trader.exchange.split(price_before, split)
    names = ("stop_price", "take_profit_price", "trailing_distance")
    prices = {name: price / float(split) for name in names if (price := getattr(signal, name))}
    trader.executor.restate(structs.replace(signal, **prices), expires_ns)
    trader.monitor.review()
