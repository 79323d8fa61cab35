"""A plug-in's `on_timer`."""

from collections.abc import Callable

from msgspec import Struct

from tickpaper.clock import Clock
from tickpaper.units import NEVER, nanoseconds


class TimerState(Struct):
    due_ns: int = NEVER  # NEVER while the market cannot be traded


class Timer:
    """Rings at multiples of its period. Without a book it rings at a close, once for all that fell due."""

    def __init__(
        self,
        clock: Clock,
        name: str,
        state: TimerState,
        can_ring: Callable[[], bool],
        ring: Callable[[], None],
    ) -> None:
        self._clock = clock
        self._name = name
        self._state = state
        self._can_ring = can_ring
        self._ring = ring
        self._every_ns = 0
        self._on_the_clock = False
        self._booked_ns = NEVER

    @property
    def rings_at_closes(self) -> bool:
        return bool(self._every_ns) and not self._on_the_clock

    def start(self, every_s: float | None, has_book: bool) -> None:
        self._every_ns, self._on_the_clock = nanoseconds(every_s or 0), bool(every_s) and has_book
        if self._on_the_clock and self._state.due_ns != NEVER:
            self._book(self._state.due_ns)
        self.resume()

    def stop(self) -> None:
        self._every_ns, self._on_the_clock, self._state.due_ns = 0, False, NEVER

    def resume(self) -> None:
        """The market may have become tradable."""
        if self._on_the_clock and self._state.due_ns == NEVER and self._can_ring():
            self._book(self._next_ns())

    def on_close(self) -> None:
        now_ns, state = self._clock.now_ns, self._state
        if self.rings_at_closes:
            is_due = now_ns >= state.due_ns or (state.due_ns == NEVER and now_ns % self._every_ns == 0)
            state.due_ns = self._next_ns()
            if is_due:
                self._ring()

    def _next_ns(self) -> int:
        return (self._clock.now_ns // self._every_ns + 1) * self._every_ns

    def _book(self, due_ns: int) -> None:
        self._state.due_ns = due_ns
        if due_ns != self._booked_ns:
            self._booked_ns = due_ns
            self._clock.call_at(due_ns, self._name, self._on_due)

    def _on_due(self) -> None:
        if self._clock.now_ns == self._state.due_ns:  # else it has been stopped since
            self._state.due_ns = NEVER
            if self._can_ring():
                self._book(self._next_ns())
                self._ring()
