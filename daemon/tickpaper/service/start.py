"""From a config file to a running daemon."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvloop

from tickpaper.bars.from_trades import compile_tally
from tickpaper.broker.fills.maker import compile_queues
from tickpaper.config.file import blamed_on, read_toml, state_dir_of
from tickpaper.config.load import load_config
from tickpaper.config.schema import Config
from tickpaper.engine.engine import Engine
from tickpaper.errors import InputError
from tickpaper.market.market import Market
from tickpaper.service.daemon import Daemon, SimulatedClock
from tickpaper.service.last_call import Culprit
from tickpaper.service.logs import configure_logging
from tickpaper.service.offspring import tie_forks_to_this_process
from tickpaper.service.plugin_watch import watching_plugins
from tickpaper.settings import Settings
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.recovery import open_to_run


def run_daemon(
    path: Path,
    simulated: SimulatedClock | None = None,
    alongside: Callable[[Daemon], Awaitable[None]] | None = None,
) -> Engine:
    """The config is loaded under the folder's watch, since a plug-in can end the process as it loads."""
    configure_logging("info", **{"market": "simulated"} if simulated else {})  # until the config says
    tie_forks_to_this_process()
    with _state_folder(path) as folder, watching_plugins(folder) as watch:
        config = _load(path, watch.culprit)
        load_kernels()
        with open_to_run(folder) as journal:
            daemon = Daemon(config, folder, journal, simulated, watch)
            try:
                uvloop.run(daemon.run(alongside))
            except ExceptionGroup as group:
                error: Exception = group
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                raise error from None
    return daemon.engine


def load_kernels() -> None:
    """Now, and not while frames are waiting. A plug-in's own are loaded with the config."""
    Market("", Settings())
    compile_queues()
    compile_tally()


@contextmanager
def _state_folder(path: Path) -> Iterator[StateFolder]:
    """Locked. A config that is refused leaves no empty folder behind."""
    document = read_toml(path)
    with blamed_on(path):
        folder = StateFolder(state_dir_of(document, path))
    is_new = not folder.path.exists()
    with folder.locked():
        try:
            yield folder
        finally:
            if is_new:
                with suppress(OSError):
                    folder.path.rmdir()


def _load(path: Path, culprit: Culprit | None) -> Config:
    if culprit is None or not culprit.was_loading:
        return load_config(path)
    part, _, name = culprit.key.partition(".")
    if part != "strategies":
        mend = "strategies cannot do without it, so mend or remove it"
        raise InputError(f"{path}: {culprit.key}: as it was being loaded, {culprit.cause}; {mend}")
    return load_config(path, without=name)
