"""What a symbol's ticker has said so far."""

from msgspec import Struct, field

from tickpaper.events import Ticker
from tickpaper.units import MINUTE, SECOND

MARK_LIFETIME_NS = MINUTE  # after this long without a ticker, the mid stands in for the mark
PREMIUM_SECONDS = 30


class TickerState(Struct):
    time_ns: int = 0
    exchange_ms: int = 0
    mark: float = 0.0
    index: float = 0.0
    funding_rate: float | None = None
    next_funding_ms: int = 0
    open_interest: float = 0.0
    mark_until_ns: int = 0
    premiums: list[float] = field(default_factory=list)  # mid minus mark, once a second

    def update(self, ticker: Ticker, mid: float) -> None:
        self.mark = ticker.mark or self.mark
        self.index = ticker.index or self.index
        self.next_funding_ms = ticker.next_funding_ms or self.next_funding_ms
        self.open_interest = ticker.open_interest or self.open_interest
        if ticker.funding_rate is not None:
            self.funding_rate = ticker.funding_rate
        if self.mark:
            self.mark_until_ns = ticker.time_ns + MARK_LIFETIME_NS
            if mid and ticker.time_ns // SECOND != self.time_ns // SECOND:
                self.premiums = [*self.premiums[1 - PREMIUM_SECONDS :], mid - self.mark]
        self.time_ns, self.exchange_ms = ticker.time_ns, ticker.exchange_ms

    def as_event(self, time_ns: int, symbol: str) -> Ticker:
        return Ticker(
            time_ns,
            symbol,
            self.exchange_ms,
            self.mark,
            self.index,
            self.funding_rate,
            self.next_funding_ms,
            self.open_interest,
        )
