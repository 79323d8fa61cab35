"""Interrupts a hook that hangs. It looks at the engine's stack from another thread, so hooks pay nothing."""

import ctypes
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from traceback import walk_stack
from types import FrameType
from typing import Any, NamedTuple, NoReturn

from tickpaper.plugins.faults import Hang
from tickpaper.plugins.guard import Guard

LOOK_EVERY_S = 0.25
LONGEST_STEP_S = 1.0  # beyond it the whole process stood still, which is no plug-in's doing
_GUARDS = (Guard.call.__code__, Guard.run.__code__, Guard.peek.__code__)
SLOW_START_WEIGHT = 0.1  # of the time that goes on compiling, or on running a plug-in's file

OnLook = Callable[[Guard[Any] | None, float], None]  # the guard whose call is running, and for how long
_is_watched: ContextVar[int] = ContextVar("watched_thread", default=0)


class _Call(NamedTuple):
    frame: FrameType
    instruction: int
    guard: Guard[Any]


def _stack_inside_guard(top: FrameType | None) -> tuple[_Call | None, list[FrameType]]:
    """The innermost call into a plug-in, and the frames that it has led to."""
    inside: list[FrameType] = []
    for frame, _ in walk_stack(top) if top else ():
        if frame.f_code in _GUARDS:
            guard = frame.f_locals["self"]
            return (None, []) if guard.is_stand_in else (_Call(frame, frame.f_lasti, guard), inside)
        inside.append(frame)
    return None, []


def _weight(inside: list[FrameType]) -> float:
    """How much of the time spent in these frames counts against the hook."""
    places = {f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}" for frame in inside}
    if any(place.startswith("bdb.") for place in places):
        return 0.0  # a debugger
    is_starting = any(
        place.startswith(("numba.core.", "tickpaper.plugins.loading._run_module")) for place in places
    )
    return SLOW_START_WEIGHT if is_starting else 1.0


def _raise_at_next_line(frame: FrameType, event: str, argument: object) -> Any:
    if event == "line":
        raise Hang
    return _raise_at_next_line if event == "exception" else None


class _Watchdog(threading.Thread):
    def __init__(self, on_look: OnLook | None) -> None:
        super().__init__(name="watchdog", daemon=True)
        self.done = threading.Event()
        self.is_on_main_thread = threading.current_thread() is threading.main_thread()
        self._watched = threading.get_ident()
        self._on_look = on_look
        self._call: _Call | None = None
        self._interrupted: _Call | None = None

    def run(self) -> None:
        lasted_s, looked_at, modules = 0.0, time.monotonic(), len(sys.modules)
        while not self.done.wait(LOOK_EVERY_S):
            step_s, looked_at = min(time.monotonic() - looked_at, LONGEST_STEP_S), time.monotonic()
            call, inside = _stack_inside_guard(sys._current_frames().get(self._watched))
            had_modules, modules = modules, len(sys.modules)
            if call is None or call != self._call:
                self._call, lasted_s = call, 0.0
            elif modules <= had_modules:  # else an import is getting on
                lasted_s += step_s * _weight(inside)
            if self._on_look:
                self._on_look(call.guard if call else None, lasted_s)
            if call and lasted_s >= call.guard.patience_s:
                self._interrupt()

    def on_signal(self, number: int, top: FrameType | None) -> None:
        call, inside = _stack_inside_guard(top)
        if call and call == self._call:  # else it has returned meanwhile
            self._raise_in(call, inside)

    def _interrupt(self) -> None:
        """Only a signal ends a wait, as for a host that never answers, and only the main thread gets one."""
        if self.is_on_main_thread:
            signal.pthread_kill(self._watched, signal.SIGALRM)
        else:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._watched), ctypes.py_object(Hang))

    def _raise_in(self, call: _Call, inside: list[FrameType]) -> NoReturn:
        if call == self._interrupted:
            # A bare `except` caught the last one, so raise again from inside that clause.
            sys.settrace(lambda *_: None)
            for frame in inside:
                frame.f_trace = _raise_at_next_line
        self._interrupted, hang = call, Hang()
        call.guard.note_hang(hang)
        raise hang


@contextmanager
def interrupting_hangs(on_look: OnLook | None = None) -> Iterator[None]:
    """For the guarded calls that this thread makes inside the block."""
    if _is_watched.get() == threading.get_ident():
        yield
        return
    watchdog, outer = _Watchdog(on_look), _is_watched.get()
    before = signal.signal(signal.SIGALRM, watchdog.on_signal) if watchdog.is_on_main_thread else None
    _is_watched.set(threading.get_ident())
    watchdog.start()
    try:
        yield
    finally:
        watchdog.done.set()
        watchdog.join()
        _is_watched.set(outer)
        if before is not None:
            signal.signal(signal.SIGALRM, before)
