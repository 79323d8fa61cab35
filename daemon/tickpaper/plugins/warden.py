"""Which plug-ins may not be called, for reasons that the engine cannot see for itself.

Whether a hook hangs, is slow or ends the process depends on the machine. So it is found outside the engine,
and comes back as an event, which a replay of the tape then obeys.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, Protocol

from tickpaper.clock import Clock
from tickpaper.events import HookInterrupted, PluginStopped
from tickpaper.plugins.faults import PluginError, own_context

Enter = Callable[..., Any]  # calls a hook with the arguments that follow it


class Watcher(Protocol):
    """Stands around every call into a plug-in, to time it."""

    def around(self, key: str, enter: Enter) -> Enter: ...

    def loading(self, key: str) -> AbstractContextManager[None]: ...


WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)  # for engines made from now on


class Warden:
    """Owns the barred plug-ins, by config key, and what its guards have found that is not on the tape yet."""

    def __init__(self, clock: Clock) -> None:
        self.barred: dict[str, str] = {}  # each with its cause
        self.findings: list[HookInterrupted | PluginStopped] = []
        self.watcher = WATCHER.get()
        self.is_alert = False  # until then, a call need not be shown to `admit`
        self._clock = clock
        self._expected: dict[tuple[int, str, str, str], str] = {}

    def entrance(self, key: str) -> Enter:
        """The way into a new instance of this plug-in."""
        enter = own_context().run
        return self.watcher.around(key, enter) if self.watcher else enter

    def bar(self, key: str, cause: str) -> None:
        self.barred.setdefault(key, cause)
        self.is_alert = True

    def pardon(self, keys: Iterable[str]) -> None:
        for key in list(keys):
            self.barred.pop(key, None)

    def expect(self, call: HookInterrupted) -> None:
        """This call is not to be made, since it never returned."""
        self._expected[call.time_ns, call.key, call.symbol, call.hook] = call.cause
        self.is_alert = True

    def admit(self, key: str, symbol: str, hook: object) -> None:
        if self._expected and (cause := self._expected.pop(self._call(key, symbol, hook), None)):
            self.bar(key, cause)
        if key in self.barred:
            raise PluginError(self.barred[key])

    def note_interruption(self, key: str, symbol: str, hook: object, cause: str) -> None:
        self.bar(key, cause)
        self.findings.append(HookInterrupted(*self._call(key, symbol, hook), cause))

    def note_unsaved(self, key: str, cause: str) -> None:
        """It changes nothing yet, since checkpoints are not on the tape."""
        self.findings.append(PluginStopped(self._clock.now_ns, key, cause))

    def take_findings(self) -> list[HookInterrupted | PluginStopped]:
        findings = self.findings.copy()
        self.findings.clear()
        return findings

    def _call(self, key: str, symbol: str, hook: object) -> tuple[int, str, str, str]:
        return self._clock.now_ns, key, symbol, getattr(hook, "__name__", "")
