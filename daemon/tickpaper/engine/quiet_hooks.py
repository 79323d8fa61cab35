"""A hook that is called at each of many quiet steps, for as long as its answers change nothing."""

from typing import Any

from msgspec.structs import replace

from tickpaper.arrays import Array
from tickpaper.engine.trader import Trader
from tickpaper.plugins.api import Signal
from tickpaper.plugins.faults import FAULTS
from tickpaper.rows import SignalRow

_NOTHING_YET = object()


class QuietHook:
    """It asks ahead of the engine. An answer that matters is handed back, to be heard in its turn."""

    __slots__ = ("_guard", "_hook", "_row", "_rows", "_stands", "answer", "name", "trader")

    def __init__(self, trader: Trader, name: str) -> None:
        self.trader, self.name, self._guard = trader, name, trader.guard
        self._hook = getattr(trader.guard.plugin, name)
        self._rows = trader.account.rows
        self._stands: Any = _NOTHING_YET  # the latest answer that was found to change nothing
        self._row: SignalRow | None = None
        self.answer: Any = None

    def ask_of_book(self) -> bool:
        """Whether the answer changes nothing."""
        self.answer = answer = self._guard.peek(self._hook, self.trader.view)
        return answer is self._stands or self._would_stand(answer)

    def ask_of_bars(self, bars: Array, time_ns: int, mid: float) -> bool:
        trader = self.trader
        trader.bars_in_hand = bars
        self.answer = answer = self._guard.peek(self._hook, trader.view, bars)
        if answer is not self._stands and not self._would_stand(answer):
            return False
        if self._row:
            self._rows.append(replace(self._row, time_ns=time_ns, mid=mid))
        return True

    def hand_back(self) -> None:
        self._guard.hand_back(self.answer)

    def _would_stand(self, answer: Any) -> bool:
        trader = self.trader
        try:
            if type(answer) is Signal and answer == self._stands:
                return True
        except FAULTS:
            return False
        if not trader.executor.would_stand(answer, self.name):
            return False
        self._stands = answer
        if self.name == "on_bar" and getattr(self._guard.plugin, "journals_every_bar", False):
            self._row = trader.executor.row_at_bar(answer)
        return True
