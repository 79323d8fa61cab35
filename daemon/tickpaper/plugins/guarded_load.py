"""A plug-in's code outside the engine, as when a config is loaded. It gets the same guard."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar

from tickpaper.clock import Clock
from tickpaper.errors import InputError, TickpaperError
from tickpaper.plugins.api import Gate, Strategy
from tickpaper.plugins.faults import describe, is_ctrl_c
from tickpaper.plugins.features import Features
from tickpaper.plugins.guard import Guard
from tickpaper.plugins.loading import find_class, split_file_kind
from tickpaper.plugins.warden import Warden
from tickpaper.plugins.watchdog import interrupting_hangs
from tickpaper.settings import Settings

Result = TypeVar("Result")
LOADING_PATIENCE_S = 60.0  # it may be tried on thousands of bars
_BASES = {"strategies": Strategy, "gates": Gate, "features": Features}


def run_alone(key: str, patience_s: float, work: Callable[..., Result], *arguments: object) -> Result:
    """Raises what it raises, and `Hang` once it has taken that long."""
    warden = Warden(Clock())
    watcher, warden.watcher = warden.watcher, None
    guard = Guard[Any](warden, key)
    guard.patience_s = patience_s
    working_folder = Path.cwd()
    try:
        with interrupting_hangs(), watcher.loading(key) if watcher else nullcontext():
            return guard.run(work, *arguments)
    finally:
        if Path.cwd() != working_folder:
            os.chdir(working_folder)


def guarded_load(key: str, load: Callable[..., Result], *arguments: object) -> Result:
    """Whatever `load` has not put into words itself becomes an `InputError`."""
    try:
        return run_alone(key, LOADING_PATIENCE_S, load, *arguments)
    except (TickpaperError, OSError, MemoryError):
        raise
    except BaseException as error:
        if is_ctrl_c(error):
            raise
        raise InputError(f"{key}: it fails to load: {describe(error)}") from None


def load_pinned(settings: Settings, folder: Path) -> None:
    """The engine runs the copies in the state folder, and frames must not wait for their imports."""
    for key, plugin in settings.plugins().items():
        if split_file_kind(plugin.kind):
            guarded_load(key, find_class, plugin.kind, _BASES[key.partition(".")[0]], folder)
