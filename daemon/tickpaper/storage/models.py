"""Copies of the model and plug-in files that a run used, by hash, so that it can be proved later."""

from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import structs

from tickpaper.config.file import model_files
from tickpaper.plugins.api import Gate, Plugin, Strategy
from tickpaper.plugins.loading import PluginLoader, params_as_builtins, split_file_kind
from tickpaper.settings import PluginSettings, Settings
from tickpaper.storage.folder import StateFolder, sync, write_atomically

Configured = TypeVar("Configured", bound=PluginSettings)


def pin_files(settings: Settings, folder: StateFolder) -> Settings:
    """The same settings, naming copies inside the state folder. An edited file thus changes them."""
    loader = PluginLoader(Path())

    def keep(path: Path) -> str:
        contents = {file.name: file.read_bytes() for file in model_files(path)}
        home = folder.models / sha256(b"".join(contents.values())).hexdigest()
        for name, content in contents.items():
            if not (home / name).exists():
                write_atomically(home / name, content)
                sync(folder.models)
        return str((home / path.name).relative_to(folder.path))

    def pin(base: type[Plugin], plugin: Configured) -> Configured:
        params = params_as_builtins(loader.prepare(base, plugin)[1], keep)
        in_file = split_file_kind(plugin.kind)
        kind = f"{keep(Path(in_file[0]))}:{in_file[1]}" if in_file else plugin.kind
        return structs.replace(plugin, kind=kind, params=params)

    pinned = structs.replace(
        settings,
        gates={name: pin(Gate, gate) for name, gate in settings.gates.items()},
        strategies={name: pin(Strategy, strategy) for name, strategy in settings.strategies.items()},
    )
    return msgspec.json.decode(msgspec.json.encode(pinned), type=Settings)
