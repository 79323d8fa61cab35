"""The daemon's watch on every call into a plug-in: how long it takes, and whether the process outlives it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from time import perf_counter
from types import MethodType
from typing import Any

import structlog

from tickpaper.plugins.faults import PluginError
from tickpaper.plugins.guard import Guard
from tickpaper.plugins.warden import WATCHER, Enter
from tickpaper.plugins.watchdog import interrupting_hangs
from tickpaper.service.last_call import IN_HOOK, IN_LOADING, NOBODY, STUCK, LastCall, as_slot
from tickpaper.service.slow_plugins import Meter
from tickpaper.storage.folder import StateFolder

STUCK_AFTER_S = 2.0  # a process that ends in a call this long, as for want of memory, was ended by it
RESISTS_FOR_S = 1.25

log = structlog.get_logger()
_label = cache(as_slot)


class PluginWatch:
    """Owns each plug-in's meter, by config key."""

    def __init__(self, last_call: LastCall) -> None:
        self.meters: dict[str, Meter] = defaultdict(Meter)
        self.culprit = last_call.culprit
        self._last_call, self._slots = last_call, last_call.slots
        self._running = NOBODY
        self._shut_out = self.culprit
        self._watcher_of = cache(self._new_watcher)

    def around(self, key: str, enter: Enter) -> Enter:
        return MethodType(self._watcher_of(key), enter)  # quicker to call than a `partial`

    def _new_watcher(self, key: str) -> Callable[..., Any]:
        """Whatever can be looked up beforehand is, since this runs for each strategy on each frame."""
        slots, label, meter = self._slots, _label(key), self.meters[key]

        def watched(enter: Enter, *hook_and_arguments: Any) -> Any:
            if self._shut_out and self._shut_out.key == key:
                raise PluginError(self._shut_out.cause)
            outer = self._running
            slots[IN_HOOK] = self._running = label
            began_s = perf_counter()
            try:
                return enter(*hook_and_arguments)
            finally:
                meter.seconds += perf_counter() - began_s
                meter.calls += 1
                slots[IN_HOOK] = self._running = outer

        return watched

    @contextmanager
    def loading(self, key: str) -> Iterator[None]:
        self._slots[IN_LOADING] = _label(key)
        try:
            yield
        finally:
            self._slots[IN_LOADING] = NOBODY

    def end_recovery(self) -> None:
        """Until now the culprit was not called at all, since it might have ended this start too."""
        self._shut_out = None

    def on_look(self, guard: Guard[Any] | None, lasted_s: float) -> None:
        """From the watchdog's thread."""
        self._last_call.show_life()
        is_stuck = guard and lasted_s >= STUCK_AFTER_S
        if (label := _label(guard.key) if guard and is_stuck else NOBODY) != self._slots[STUCK]:
            self._slots[STUCK] = label
        if guard and lasted_s >= guard.patience_s + RESISTS_FOR_S:
            effect = "the daemon ends, and the next start disables it"
            log.error("plugin_hung", plugin=guard.key, detail="it cannot be interrupted", effect=effect)
            self._last_call.end_for_a_hang()


@contextmanager
def watching_plugins(folder: StateFolder) -> Iterator[PluginWatch]:
    last_call = LastCall(folder.last_call)
    watch = PluginWatch(last_call)
    with last_call.noting_deaths(), interrupting_hangs(watch.on_look):
        token = WATCHER.set(watch)
        try:
            yield watch
        finally:
            WATCHER.reset(token)
