"""`recover`."""

import faulthandler
from pathlib import Path
from typing import Annotated

from typer import Option

from tickpaper.commands.options import StateDir


def recover(
    state_dir: StateDir,
    config: Annotated[
        Path | None, Option("--config", "-c", help="Take lost model and plug-in files from this config.")
    ] = None,
) -> None:
    """Mend a state folder that will not start. Damaged files are set aside, and nothing is deleted."""
    from tickpaper.config.load import load_config
    from tickpaper.storage.folder import StateFolder
    from tickpaper.storage.repair.repair import repair

    faulthandler.enable()  # if a plug-in's compiled code ends the process, this names it
    settings = load_config(config).settings if config else None
    if repair(StateFolder(state_dir), lambda sentence: print(sentence, flush=True), settings):
        print(f"{state_dir} is mended, and the daemon can start on it.")
    else:
        print(f"{state_dir} is sound. Nothing was changed.")


COMMANDS = {"Operate": [recover]}
