"""The event bus: one ordered, bounded queue, where every input gets its receive time."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from tickpaper.events import Connected, Disconnected, Event
from tickpaper.units import SECOND

MAX_FRAMES = 200_000
MAX_BYTES = 128 * 1024 * 1024
STEP_NS = SECOND
PLANNED = ("dropped", "moved to another connection")  # reasons that follow from the config, and are no fault


class ReceiveClock:
    """Wall time that never goes back, and that ticks at the true rate whatever the wall clock does."""

    def __init__(self, not_before_ns: int, simulated_ns: Callable[[], int] | None = None) -> None:
        self._wall_ns = simulated_ns or time.time_ns
        self._steady_ns = simulated_ns or time.monotonic_ns
        self._offset_ns = max(self._wall_ns(), not_before_ns) - self._steady_ns()
        self._lead_ns = 0

    def now_ns(self) -> int:
        return self._steady_ns() + self._offset_ns

    def follow_wall(self) -> int:
        """Returns how far the wall clock has stepped since the last call. Only forward steps are followed."""
        lead_ns = self.now_ns() - self._wall_ns()
        step_ns = self._lead_ns - lead_ns
        if abs(step_ns) < STEP_NS:
            return 0
        self._offset_ns -= min(lead_ns, 0)
        self._lead_ns = max(lead_ns, 0)
        return step_ns


class Bus:
    def __init__(self, clock: ReceiveClock) -> None:
        self.now_ns = clock.now_ns
        self.queue: deque[tuple[int, bytes | Event]] = deque()
        self.queued_bytes = self.disconnects = 0
        self.arrival = asyncio.Event()
        self.on_frames: Callable[[], None] = self.arrival.set

    def frame(self, frame: bytes) -> bool:
        """False when full. The feed then disconnects, which puts the loss on the tape as a gap."""
        queue = self.queue
        if len(queue) >= MAX_FRAMES or self.queued_bytes >= MAX_BYTES:
            return False
        queue.append((self.now_ns(), frame))
        self.queued_bytes += len(frame)
        return True

    def end_of_frames(self) -> None:
        self.on_frames()

    def publish(self, make: Callable[..., Event], *fields: object) -> None:
        """Our own events are few, and always find room."""
        time_ns = self.now_ns()
        self.queue.append((time_ns, make(time_ns, *fields)))
        self.arrival.set()

    def connected(self, symbols: tuple[str, ...]) -> None:
        self.publish(Connected, symbols)

    def disconnected(self, symbols: tuple[str, ...], reason: str) -> None:
        self.disconnects += reason not in PLANNED
        self.publish(Disconnected, symbols, reason)

    def backlog_ns(self) -> int:
        return self.now_ns() - self.queue[0][0] if self.queue else 0
