"""The engine's only sense of time: the receive time of events, and what is due before the next one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from heapq import heappop, heappush
from itertools import count

from tickpaper.units import NEVER


class Clock:
    __slots__ = ("_agenda", "_ticket", "due_ns", "now_ns", "pause")

    def __init__(self, now_ns: int = 0) -> None:
        self.now_ns = now_ns
        self.due_ns = NEVER
        self.pause: object = None  # a token that stays the same for as long as no price can move
        self._agenda: list[tuple[int, str, int, Callable[[], None]]] = []
        self._ticket = count()

    def call_at(self, due_ns: int, owner: str, action: Callable[[], None]) -> None:
        """Ties go by owner, not by who asked first, so that a restored engine keeps the same order."""
        heappush(self._agenda, (due_ns, owner, next(self._ticket), action))
        self.due_ns = self._agenda[0][0]

    def run_until(self, time_ns: int) -> None:
        """Run what is due up to and including `time_ns`, each at its own time."""
        self.pause = object()
        while self.due_ns <= time_ns:
            self.now_ns, _, _, action = heappop(self._agenda)
            self.due_ns = self._agenda[0][0] if self._agenda else NEVER
            action()
        self.pause = None

    @contextmanager
    def prices_standing(self) -> Iterator[None]:
        outer = self.pause
        self.pause = outer or object()
        yield
        self.pause = outer
