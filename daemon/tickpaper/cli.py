"""The command line: which commands there are, and how errors become messages and exit codes."""

import gc
import os
import sqlite3
import sys
import threading
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated, NoReturn

import typer

from tickpaper import commands
from tickpaper.commands.installed import WithInstalledCommands
from tickpaper.compiling import show_compiling
from tickpaper.errors import InputError, TickpaperError

THREADS_GRACE_S = 2
OBJECTS_BETWEEN_COLLECTIONS = 20_000  # at Python's 700, collecting adds a fifth to the time that imports take

app = typer.Typer(
    cls=WithInstalledCommands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

# Each module in tickpaper.commands names its commands, and the panel of --help that they go in.
PANELS = ("Run", "Operate", "Study", "Models")
_modules = [import_module(f"{commands.__name__}.{found.name}") for found in iter_modules(commands.__path__)]
for panel in PANELS:
    for module in _modules:
        for command in getattr(module, "COMMANDS", {}).get(panel, ()):
            app.command(rich_help_panel=panel)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tickpaper {version('tickpaper')}")
        raise typer.Exit


@app.callback()
def _tickpaper(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Paper-trade Bybit USDT perpetuals, to learn whether a model has an edge after costs."""


def _fail(message: object, status: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)


def _end_despite_threads(status: int) -> None:
    """Python waits for every thread at its end, and a plug-in may have left one running."""

    def end() -> None:
        if not threading.main_thread().is_alive():
            sys.stdout.flush()
            os._exit(status)

    if any(not thread.daemon for thread in threading.enumerate() if thread is not threading.main_thread()):
        timer = threading.Timer(THREADS_GRACE_S, end)
        timer.daemon = True
        timer.start()


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        _run()
    except SystemExit as ending:
        _end_despite_threads(ending.code if isinstance(ending.code, int) else int(bool(ending.code)))
        raise


def _run() -> None:
    show_compiling()
    try:
        app(prog_name="tickpaper")
    except TickpaperError as error:
        _fail(error, 2 if isinstance(error, InputError) else 1)
    except (
        FileNotFoundError,
        IsADirectoryError,
        NotADirectoryError,
        FileExistsError,
        PermissionError,
    ) as error:
        _fail(f"{error.filename}: {error.strerror}", 2)
    except MemoryError:
        _fail("out of memory: the input is too large for what this process may use", 2)
    except (OSError, sqlite3.Error) as error:
        _fail(error, 1)
    except Exception as error:
        if os.environ.get("TICKPAPER_TRACEBACK"):
            raise
        _fail(f"an internal fault, {error!r}; set TICKPAPER_TRACEBACK=1 to see where", 1)
