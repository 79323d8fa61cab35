"""A strategy's bars at several intervals."""

from msgspec import Struct

from tickpaper.arrays import Array
from tickpaper.bars.bar import bar_close_ns, bar_open_ns
from tickpaper.engine.bar_feed import BarFeed, BarReader, BarWatcher
from tickpaper.errors import InputError
from tickpaper.plugins.api import BarNeed


class TimeframesState(Struct):
    awaited_ns: int = 0  # the close of a bar that waits for another interval's bar of the same close


class Timeframes:
    """Holds a bar of the first interval back until every other bar that closed with it has come."""

    def __init__(self, feed: BarFeed, state: TimeframesState, reader: BarReader) -> None:
        self.others: list[BarReader] = []
        self._feed = feed
        self._state = state
        self._reader = reader
        self._needs: tuple[BarNeed, ...] = ()

    def follow(self, needs: tuple[BarNeed, ...]) -> None:
        self._needs = needs
        self.others = [BarWatcher(need, self._on_other_close) for need in needs[1:]]

    def closed_bars(self, interval: str | None) -> Array:
        for need in self._needs:
            if interval in (None, need.interval):
                return self._feed.latest(need)
        raise InputError(f"closed_bars({interval!r}) needs a BarNeed of that interval in `bars`")

    def are_ready(self, bars: Array) -> bool:
        """At a bar of the first interval. If the others are unusable, the reader is told why."""
        first, *others = self._needs
        close_ns = bar_close_ns(int(bars["open_ns"][-1]), first.interval)
        must_wait = any(
            bar_open_ns(close_ns, need.interval) == close_ns and self._feed.last_close_ns(need) < close_ns
            for need in others
        )
        self._state.awaited_ns = close_ns if must_wait else 0
        if must_wait:
            return False
        if reason := next(filter(None, map(self._feed.why_unusable, others)), None):
            self._reader.on_unusable_bars(reason)
        return not reason

    def ready_until_ns(self, now_ns: int) -> int:
        """Before which close `are_ready` has nothing to wait for or to tell. 0 if it has now."""
        others = self._needs[1:]
        if self._state.awaited_ns or any(map(self._feed.why_unusable, others)):
            return 0
        return min(bar_close_ns(bar_open_ns(now_ns - 1, need.interval), need.interval) for need in others)

    def _on_other_close(self) -> None:
        first, awaited_ns = self._needs[0], self._state.awaited_ns
        if awaited_ns and awaited_ns == self._feed.last_close_ns(first):
            self._reader.on_bar(self._feed.latest(first))
