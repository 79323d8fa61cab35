"""Errors that a user can mend. The command line prints them without a traceback."""

from collections.abc import Callable
from typing import Any

Warn = Callable[[str], None]  # for a fault in the input that does not stop the work


def ignore(message: str) -> None:
    """In place of a Warn, where another reading of the same input gives the warnings."""


class TickpaperError(Exception):
    """Something failed for a known reason. Exit status 1."""

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it comes back from a worker process, whatever its constructor takes."""
        return Exception.__new__, (type(self), *self.args), vars(self)


class InputError(TickpaperError):
    """A config, argument or input file is at fault. Exit status 2."""
