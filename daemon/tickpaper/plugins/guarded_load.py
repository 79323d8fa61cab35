"""A plug-in's code as a config is loaded, which gets the same guard as in the engine."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

from tickpaper.clock import Clock
from tickpaper.errors import InputError
from tickpaper.plugins.faults import describe, is_ctrl_c
from tickpaper.plugins.guard import Guard
from tickpaper.plugins.warden import Warden
from tickpaper.plugins.watchdog import interrupting_hangs

Result = TypeVar("Result")
LOADING_PATIENCE_S = 60.0  # it may be tried on thousands of bars


def guarded_load(key: str, load: Callable[..., Result], *arguments: object) -> Result:
    """A hang, or anything else that is no `Exception`, becomes an `InputError`. `load` words the rest."""
    warden = Warden(Clock())
    watcher, warden.watcher = warden.watcher, None
    guard = Guard[Any](warden, key)
    guard.patience_s = LOADING_PATIENCE_S
    try:
        with interrupting_hangs(), watcher.loading(key) if watcher else nullcontext():
            return guard.run(load, *arguments)
    except Exception:
        raise
    except BaseException as error:
        if is_ctrl_c(error):
            raise
        raise InputError(f"{key}: it fails to load: {describe(error)}") from None
