"""Copies of the model and plug-in files that a run used, by hash, so that it can be proved later."""

import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import structs

from tickpaper.config.file import model_files
from tickpaper.errors import InputError
from tickpaper.plugins.api import Gate, Plugin, Strategy
from tickpaper.plugins.features import Features
from tickpaper.plugins.loading import PluginLoader, params_as_builtins, split_file_kind
from tickpaper.settings import PluginSettings, Settings, StrategySettings
from tickpaper.storage.folder import StateFolder, sync, write_atomically

Configured = TypeVar("Configured", bound=PluginSettings)
_PINNED = re.compile(r"models/([0-9a-f]{64})/[^/]+")


def _digest(contents: Iterable[bytes]) -> str:
    return sha256(b"".join(contents)).hexdigest()


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def check_pinned(settings: Settings, folder: StateFolder) -> None:
    """Refuse a copy that is not what its folder's name says, before any of it is run."""
    plugins = [*settings.gates.values(), *settings.strategies.values()]
    plugins += [
        each
        for one in settings.strategies.values()
        if one.model_inputs
        for each in one.model_inputs.features.values()
    ]
    names = {text for plugin in plugins for text in _texts([plugin.kind.rpartition(":")[0], plugin.params])}
    for pinned in filter(None, map(_PINNED.fullmatch, sorted(names))):
        path = folder.path / pinned[0]
        if not path.is_file() or _digest(map(Path.read_bytes, model_files(path))) != pinned[1]:
            state = "was altered" if path.is_file() else "is missing"
            raise InputError(f"{path} {state}, so it is not the file that the run used; put that file back")


def pin_files(settings: Settings, folder: StateFolder) -> Settings:
    """The same settings, naming copies inside the state folder. An edited file thus changes them."""
    loader = PluginLoader(Path())

    def keep(path: Path) -> str:
        contents = {file.relative_to(path.parent): file.read_bytes() for file in model_files(path)}
        home = folder.models / _digest(contents.values())
        for name, content in contents.items():
            if not (home / name).is_file() or (home / name).read_bytes() != content:
                write_atomically(home / name, content)
                sync(folder.models)
        return str((home / path.name).relative_to(folder.path))

    def pin(base: type[Plugin], plugin: Configured) -> Configured:
        params = params_as_builtins(loader.prepare(base, plugin)[1], keep)
        in_file = split_file_kind(plugin.kind)
        kind = f"{keep(Path(in_file[0]))}:{in_file[1]}" if in_file else plugin.kind
        return structs.replace(plugin, kind=kind, params=params)

    def pin_strategy(strategy: StrategySettings) -> StrategySettings:
        if wanted := strategy.model_inputs:
            features = {name: pin(Features, feature) for name, feature in wanted.features.items()}
            strategy = structs.replace(strategy, model_inputs=structs.replace(wanted, features=features))
        return pin(Strategy, strategy)

    pinned = structs.replace(
        settings,
        gates={name: pin(Gate, gate) for name, gate in settings.gates.items()},
        strategies={name: pin_strategy(strategy) for name, strategy in settings.strategies.items()},
    )
    return msgspec.json.decode(msgspec.json.encode(pinned), type=Settings)
