"""What may happen in a symbol without any of its traders having something to do."""

import math
from typing import Protocol

from msgspec import Struct

from tickpaper.broker import triggers
from tickpaper.broker.candle_orders import level_of, waits_for_a_rise
from tickpaper.clock import Clock
from tickpaper.engine.feed import SymbolFeed
from tickpaper.engine.trader import Trader
from tickpaper.events import Event
from tickpaper.units import NEVER

LOUD = 0  # a time before every event


class Driven(Protocol):
    """What a player of runs needs of the engine."""

    clock: Clock
    sample_ns: int
    feeds: dict[str, SymbolFeed]

    def handle(self, event: Event) -> None: ...

    def advance(self, time_ns: int) -> bool: ...

    def sample_quietly(self, time_ns: int) -> bool: ...

    def follows(self, symbol: str) -> bool: ...


class Calm(Struct):
    """Strictly inside these bounds, and before this time. They may be tighter than need be, never wider."""

    until_ns: int = NEVER
    low: float = -math.inf  # of trades, and of a candle's prices
    high: float = math.inf
    mark_low: float = -math.inf
    mark_high: float = math.inf

    def end_at(self, time_ns: int) -> None:
        if time_ns < self.until_ns:
            self.until_ns = time_ns

    def heed_account(self, trader: Trader) -> None:
        """Its limits and its orders."""
        band, exchange = trader.band, trader.exchange
        self.mark_low, self.mark_high = max(self.mark_low, band.low), min(self.mark_high, band.high)
        if not exchange.by_id:
            return
        if resting := exchange.fills.best_resting():
            self.low, self.high = max(self.low, resting[0]), min(self.high, resting[1])
        for order in exchange.conditional if resting else exchange.by_id.values():
            trigger = order.trigger
            if trigger and trigger.trail:
                pulled_at = float(triggers.pulled_beyond(trigger, exchange.holding.instrument))
                if trigger.rises:
                    self.low = max(self.low, pulled_at)
                else:
                    self.high = min(self.high, pulled_at)
            if order.status not in ("open", "untriggered") or (trigger and trigger.by_mark):
                self.until_ns = LOUD
            elif waits_for_a_rise(order):
                self.high = min(self.high, level_of(order))
            else:
                self.low = max(self.low, level_of(order))

    def heed_foresight(self, trader: Trader, hook: str, now_ns: int) -> bool:
        """Whether its plug-in says what that hook will answer, which then need not be called."""
        if (foreseen := trader.foreseen(hook, now_ns)) is None:
            return False
        answer, until_ns = foreseen
        self.end_at(until_ns if trader.executor.would_stand(answer, hook) else LOUD)
        return True
