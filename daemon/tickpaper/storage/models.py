"""Copies of the model and plug-in files that a run used, by hash, so that it can be proved later."""

import os
import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import structs

from tickpaper.config.file import model_files
from tickpaper.errors import InputError
from tickpaper.events import Configure, Event, NewModel
from tickpaper.plugins.api import Gate, Plugin, Strategy
from tickpaper.plugins.features import Features
from tickpaper.plugins.loading import PluginLoader, params_as_builtins, split_file_kind
from tickpaper.settings import PluginSettings, Settings, StrategySettings
from tickpaper.storage.folder import StateFolder, sync, write_atomically

Configured = TypeVar("Configured", bound=PluginSettings)
_PINNED = re.compile(r"models/[0-9a-f]{64}/[^/]+")


def _digest(contents: Iterable[bytes]) -> str:
    return sha256(b"".join(contents)).hexdigest()


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def pinned_in(record: object) -> set[str]:
    """The copies that any settings name, trainers among them."""
    names = (split_file_kind(text) or (text,) for text in _texts(msgspec.to_builtins(record)))
    return {name[0] for name in names if _PINNED.fullmatch(name[0])}


def is_intact(name: str, folder: StateFolder) -> bool:
    path = folder.path / name
    return path.is_file() and _digest(map(Path.read_bytes, model_files(path))) == path.parent.name


def check_pinned(settings: Settings, folder: StateFolder) -> None:
    """Refuse a copy that is not what its folder's name says, before any of it is run."""
    plugins = [*settings.gates.values(), *settings.strategies.values()]
    plugins += [
        each
        for one in settings.strategies.values()
        if one.model_inputs
        for each in one.model_inputs.features.values()
    ]
    check_files(_texts([[plugin.kind.rpartition(":")[0], plugin.params] for plugin in plugins]), folder)


def check_event(event: Event, folder: StateFolder) -> None:
    """The same, for the files that one of the tape's records names."""
    if type(event) is Configure:
        check_pinned(event.settings, folder)
    elif type(event) is NewModel:
        check_files([event.model], folder)


def check_files(names: Iterable[str], folder: StateFolder) -> None:
    for pinned in filter(None, map(_PINNED.fullmatch, sorted(set(names)))):
        path = folder.path / pinned[0]
        if not is_intact(pinned[0], folder):
            state = "was altered" if path.is_file() else "is missing"
            raise InputError(f"{path} {state}, so it is not the file that the run used; put that file back")


def _keep(contents: dict[Path, bytes], folder: StateFolder) -> str:
    """Returns the path of the first of these files, within the state folder."""
    home = folder.models / _digest(contents.values())
    for name, content in contents.items():
        if not (home / name).is_file() or (home / name).read_bytes() != content:
            write_atomically(home / name, content)
            sync(folder.models)
    os.utime(home)  # retention goes by when it was last asked for
    return str((home / next(iter(contents))).relative_to(folder.path))


def pin_model(content: bytes, folder: StateFolder) -> str:
    return _keep({Path("model.onnx"): content}, folder)


def pin_files(settings: Settings, folder: StateFolder) -> Settings:
    """The same settings, naming copies inside the state folder. An edited file thus changes them."""
    loader = PluginLoader(Path())

    def keep(path: Path) -> str:
        return _keep({file.relative_to(path.parent): file.read_bytes() for file in model_files(path)}, folder)

    def keep_source(kind: str) -> str:
        in_file = split_file_kind(kind)
        return f"{keep(Path(in_file[0]))}:{in_file[1]}" if in_file else kind

    def pin(base: type[Plugin], plugin: Configured) -> Configured:
        typed = loader.prepare(base, plugin)[1]
        if plugin.awaits_model:
            structs.force_setattr(typed, "model", None)
        if retrain := plugin.retrain:
            retrain = structs.replace(retrain, trainer=keep_source(retrain.trainer))
        params = params_as_builtins(typed, keep)
        return structs.replace(plugin, kind=keep_source(plugin.kind), params=params, retrain=retrain)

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
