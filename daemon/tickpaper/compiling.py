"""Shows that a first start is compiling. Light, so that a command need not import numba to ask for it."""

import logging
import sys
import time
from collections.abc import Callable

SAY_EVERY_S = 2.0  # of compiling; less than that is not worth a word
CACHED = "Later starts will be quick"
NOT_CACHED = "No cache folder is writable, so every start will; set NUMBA_CACHE_DIR to one that is"


def _to_stderr(message: str) -> None:
    sys.stderr.write(f"{message}\n")


class _Progress(logging.Handler):
    """Hears each function's start and end from `tickpaper.kernels`. Owns the time spent between them."""

    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self._say = say
        self._spent_s = self._said_at_s = 0.0
        self._since: float | None = None

    def emit(self, record: logging.LogRecord) -> None:
        now, facts = time.monotonic(), vars(record)
        self._spent_s += now - (self._since or now)
        self._since = now if facts["is_busy"] else None
        if self._spent_s >= self._said_at_s + SAY_EVERY_S:
            advice = "" if self._said_at_s else f" {CACHED if facts['is_cached'] else NOT_CACHED}."
            self._say(
                f"Compiling {record.getMessage()} for this machine: {self._spent_s:.0f} s so far.{advice}"
            )
            self._said_at_s = self._spent_s


def show_compiling(say: Callable[[str], None] = _to_stderr) -> None:
    """In place of whatever showed it before."""
    logger = logging.getLogger("tickpaper.kernels")
    logger.handlers, logger.propagate = [_Progress(say)], False
    logger.setLevel(logging.DEBUG)
