"""Several symbols' candles in one order of time, and in runs wherever they keep step."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tickpaper.events import Candle, CandleCloses, Event
from tickpaper.runs.candles import CandleBlock, CandleRun
from tickpaper.units import NEVER

MOST_EVENTS = 20_000  # in one run, whose rows wait in memory


class Steps(NamedTuple):
    block: CandleBlock
    start: int
    stop: int


class _Stream:
    """Owns how far one symbol has got. `head` is None at its end."""

    def __init__(self, items: Iterator[Steps | Event]) -> None:
        self._items = items
        self.head: Steps | Event | None = None
        self.take(0)

    def take(self, steps: int) -> None:
        head = self.head
        if isinstance(head, Steps) and head.start + steps < head.stop:
            head = Steps(head.block, head.start + steps, head.stop)
        else:
            head = next(self._items, None)
        self.head = head
        self.time_ns: int = (
            head.block.step_ns.item(head.start)
            if isinstance(head, Steps)
            else head.time_ns
            if head
            else NEVER
        )

    def take_event(self) -> Event:
        event = self.head.block.event(self.head.start) if isinstance(self.head, Steps) else self.head
        assert event is not None
        self.take(1)
        return event


def merged(symbols: Sequence[Iterator[Steps | Event]]) -> Iterator[Event]:
    """At each moment every symbol closes before any opens again. Other ties go by the order given."""
    streams = list(map(_Stream, symbols))
    waiting = [(stream.time_ns, place) for place, stream in enumerate(streams)] + [(NEVER, -1)]
    heapq.heapify(waiting)
    while (time_ns := waiting[0][0]) != NEVER:
        due = []
        while waiting[0][0] == time_ns:
            due.append(heapq.heappop(waiting)[1])
        yield from _next_events([streams[place] for place in due], time_ns, waiting[0][0], len(streams) == 1)
        for place in due:
            heapq.heappush(waiting, (streams[place].time_ns, place))


def _next_events(due: list[_Stream], time_ns: int, others_ns: int, is_alone: bool) -> Iterator[Event]:
    heads = [stream.head for stream in due if isinstance(stream.head, Steps)]
    if len(heads) == len(due) and (steps := _steps_together(heads, others_ns, is_alone)):
        yield CandleRun(time_ns, tuple((head.block, head.start) for head in heads), steps, is_alone)
        for stream in due:
            stream.take(steps)
    elif is_alone:
        yield due[0].take_event()
    else:
        events = []
        for stream in due:
            while stream.time_ns == time_ns:
                events.append(stream.take_event())
        if closing := tuple(event for event in events if type(event) is Candle):
            yield CandleCloses(time_ns, closing)
        yield from (event for event in events if type(event) is not Candle)


def _steps_together(heads: list[Steps], others_ns: int, is_alone: bool) -> int:
    """A moment is never split, since the rest of it may hold an event of another kind."""
    first, count = heads[0], min(head.stop - head.start for head in heads)
    if is_alone:
        return min(count, MOST_EVENTS)
    times = first.block.step_ns[first.start : first.start + min(count, MOST_EVENTS // len(heads) + 4)]
    if len(times) < 4 or times.item(3) >= others_ns or any((head.start - first.start) % 2 for head in heads):
        return 0
    end_ns = min(others_ns, times.item(-1))
    for head in heads[1:]:
        own = head.block.step_ns[head.start : head.start + len(times)]
        if len(apart := np.flatnonzero(own != times)):
            end_ns = min(end_ns, own.item(apart[0]), times.item(apart[0]))
    return int(times.searchsorted(end_ns))
