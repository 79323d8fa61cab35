"""When a symbol's funding falls due, on the exchange's own clock and changing schedule."""

from msgspec import Struct, field

from tickpaper.units import HOUR, NEVER

USUAL_FUNDING_NS = 8 * HOUR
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

    def advance(self, exchange_ms: int) -> tuple[int | None, MissedFunding | None]:
        """The time of a settlement that has fallen due, and the span in which some may have gone unseen."""
        due_ms = self.due_ms if self.due_ms <= exchange_ms else None
        after_ms, self.interrupted_ms = self.interrupted_ms, None
        if due_ms is not None:
            self.due_ms = NEVER
            self.settled_ms, self.settled_rate = due_ms, self.rate
            if after_ms is None and exchange_ms - due_ms > GAP_MS:
                after_ms = due_ms - 1
        self.check_ms = self.due_ms
        if after_ms is None or (due_ms is None and exchange_ms - after_ms <= GAP_MS):
            return due_ms, None
        self.settled_ms = exchange_ms
        return due_ms, MissedFunding(min(after_ms, (due_ms or NEVER) - 1), exchange_ms, due_ms)

    def await_history(self, missed: MissedFunding) -> None:
        self.missed.append(missed)

    def history_came(self, after_ms: int, until_ms: int) -> None:
        self.missed = [gap for gap in self.missed if (gap.after_ms, gap.until_ms) != (after_ms, until_ms)]
