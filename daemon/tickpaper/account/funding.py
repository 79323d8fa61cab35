"""When a symbol's funding falls due, on the exchange's own clock and changing schedule."""

from decimal import Decimal

from msgspec import Struct, field

from tickpaper.account.account import Account, OwedFunding
from tickpaper.events import FundingHistory
from tickpaper.units import MILLISECOND, NEVER, iso_time

ROLLOVER_MS = 10_000  # a ticker that moves on this close to the boundary is early, not rescheduling
GAP_MS = 60_000  # after a longer silence, the rate and mark we hold are not the ones that settled


class MissedFunding(Struct, frozen=True):
    after_ms: int
    until_ms: int
    expected_ms: int | None  # a settlement known to lie in between


class FundingSchedule(Struct):
    due_ms: int = NEVER
    rate: float = 0.0
    settled_ms: int = 0
    settled_rate: float | None = None
    interrupted_ms: int | None = None
    check_ms: int = NEVER  # look again at the first message stamped this or later
    missed: list[MissedFunding] = field(default_factory=list)

    def announce(self, exchange_ms: int, next_ms: int, rate: float | None) -> None:
        moved_on_early = next_ms > self.due_ms and self.due_ms - exchange_ms <= ROLLOVER_MS
        if rate is not None and next_ms > self.settled_ms and not moved_on_early:
            self.due_ms = self.check_ms = next_ms
            self.rate = rate

    def interrupt(self, last_heard_ms: int) -> None:
        if self.interrupted_ms is None and (self.settled_ms or self.due_ms != NEVER):
            self.interrupted_ms = max(last_heard_ms, self.settled_ms)
            self.check_ms = 0

    def advance(self, exchange_ms: int) -> int | MissedFunding | None:
        """A settlement's time if one was just witnessed, or the span in which some may have been missed."""
        due_ms = self.due_ms if self.due_ms <= exchange_ms else None
        after_ms, self.interrupted_ms = self.interrupted_ms, None
        if due_ms is not None:
            self.due_ms = NEVER
            self.settled_ms, self.settled_rate = due_ms, self.rate
            if after_ms is None and exchange_ms - due_ms > GAP_MS:
                after_ms = due_ms - 1
        self.check_ms = self.due_ms
        if after_ms is None or (due_ms is None and exchange_ms - after_ms <= GAP_MS):
            return due_ms
        self.settled_ms = exchange_ms
        return MissedFunding(min(after_ms, (due_ms or NEVER) - 1), exchange_ms, due_ms)


def settle(
    account: Account, symbol: str, qty: Decimal, due_ms: int, rate: Decimal, mark: Decimal, source: str
) -> None:
    account.pay_funding(symbol, qty, rate, mark, f"{iso_time(due_ms * MILLISECOND)} ({source})")


def settle_held(
    account: Account, symbol: str, due_ms: int, rate: Decimal, mark: Decimal, source: str
) -> None:
    """Charge the position held now, unless the account has already paid for this settlement."""
    qty, funded_ms = account.position(symbol), account.state.funded_ms
    if qty and due_ms > funded_ms.get(symbol, 0):
        funded_ms[symbol] = due_ms
        settle(account, symbol, qty, due_ms, rate, mark, source)


def owe(account: Account, symbol: str, missed: MissedFunding) -> None:
    """Nothing fills during a gap, so the position held now is the one held throughout."""
    if qty := account.position(symbol):
        account.state.owed_funding.append(OwedFunding(symbol, missed.after_ms, missed.until_ms, qty))
        account.notify(
            "info", "funding_owed", "any that fell due in the gap will be booked from history", symbol
        )


def settle_owed(account: Account, history: FundingHistory) -> None:
    span = (history.symbol, history.after_ms, history.until_ms)
    for owed in list(account.state.owed_funding):
        if (owed.symbol, owed.after_ms, owed.until_ms) == span:
            account.state.owed_funding.remove(owed)
            for past in history.settlements:
                settle(account, owed.symbol, owed.qty, past.exchange_ms, past.rate, past.mark, "from history")
