"""Hooks that are called at each of many quiet closes, for as long as their answers change nothing."""

from itertools import chain
from typing import Any

from tickpaper.arrays import Array
from tickpaper.clock import Clock
from tickpaper.engine.trader import Trader
from tickpaper.market.market import Market
from tickpaper.plugins.api import Signal
from tickpaper.plugins.faults import FAULTS
from tickpaper.rows import SignalBlock, SignalRow

_NOTHING_YET = object()


class QuietHooks:
    """Asks ahead of the engine, and owns the rows of the answers until they are journalled.

    Closes are counted in turns. At the turn when an answer matters, each is handed back to be heard in order.
    """

    def __init__(self, clock: Clock, times: list[int]) -> None:
        self._clock, self._times = clock, times
        self._prices: dict[Market, list[float]] = {}
        self._hooks: list[_Hook] = []
        self._signals: list[SignalRow] = []
        self._numbers: list[int] = []  # for each row to come, which of those it repeats
        self._turn = self._journalled = 0

    def follow(self, market: Market, closes: list[float]) -> None:
        """Even one without hooks, since a hook may ask what its whole account is worth."""
        self._prices[market] = closes

    def add(self, trader: Trader, bars: Array | None = None, warm_up: int = 0) -> None:
        """With `bars`, from which a window is cut at each turn, it is `on_bar`. Otherwise it is `on_book`."""
        self._hooks.append(_Hook(trader, bars, warm_up, self._signals, self._numbers))

    def ask_until(self, stop: int) -> int:
        """Returns the first turn at which an answer matters, or else `stop`."""
        clock, times, prices, hooks = self._clock, self._times, self._prices.items(), self._hooks
        for turn in range(self._turn, stop):
            clock.now_ns = time_ns = times[turn]
            for market, closes in prices:
                market.time_ns = time_ns
                market.mid = market.mark = closes[turn]
            for hook in hooks:
                if not hook.ask(turn):
                    for asked in hooks[: hooks.index(hook) + 1]:
                        asked.trader.guard.hand_back(asked.answer)
                    self._turn = turn
                    return turn
        self._turn = stop
        return stop

    def catch_up(self) -> None:
        """Journal the turns taken, and leave the traders with the feed's own bars."""
        turns, self._journalled = slice(self._journalled, self._turn), self._turn
        for hook in self._hooks:
            hook.trader.bars_in_hand = None
        traders = [hook.trader for hook in self._hooks if hook.journals]
        if traders and (times := _interleaved([self._times[turns]] * len(traders))):
            mids = _interleaved([self._prices[trader.market][turns] for trader in traders])
            block = SignalBlock(times[0], self._signals.copy(), self._numbers[: len(times)], times, mids)
            traders[0].account.rows.append(block)
            self._numbers.clear()
            self._signals.clear()
            for hook in self._hooks:
                hook.stands = _NOTHING_YET


def _interleaved(lists: list[list[Any]]) -> list[Any]:
    return lists[0] if len(lists) == 1 else list(chain.from_iterable(zip(*lists, strict=True)))


class _Hook:
    def __init__(
        self, trader: Trader, bars: Array | None, warm_up: int, signals: list[SignalRow], numbers: list[int]
    ) -> None:
        self.trader, self._guard, self._view = trader, trader.guard, trader.view
        self._name = "on_book" if bars is None else "on_bar"
        self._hook = getattr(trader.guard.plugin, self._name)
        self._bars, self._warm_up = bars, warm_up
        self.journals = bars is not None and getattr(trader.guard.plugin, "journals_every_bar", False)
        self._signals, self._numbers, self._number = signals, numbers, 0
        self.stands: Any = _NOTHING_YET  # the latest answer that was found to change nothing
        self.answer: Any = None

    def ask(self, turn: int) -> bool:
        """Whether the answer changes nothing."""
        if self._bars is None:
            self.answer = answer = self._guard.peek(self._hook, self._view)
        else:
            self.trader.bars_in_hand = bars = self._bars[turn : turn + self._warm_up]
            self.answer = answer = self._guard.peek(self._hook, self._view, bars)
        if answer is not self.stands and not self._would_stand(answer):
            return False
        if self.journals:
            self._numbers.append(self._number)
        return True

    def _would_stand(self, answer: Any) -> bool:
        try:
            if type(answer) is Signal and answer == self.stands:
                return True
        except FAULTS:
            return False
        if not self.trader.executor.would_stand(answer, self._name):
            return False
        self.stands = answer
        if self.journals:
            self._number = len(self._signals)
            self._signals.append(self.trader.executor.row_at_bar(answer))
        return True
