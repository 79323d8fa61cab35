"""From a `kind` to a running strategy or gate: a built-in, an installed package's, or `file.py:Class`."""

import sys
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import msgspec

from tickpaper.errors import InputError
from tickpaper.input_limits import PLUGIN
from tickpaper.instruments import Instrument
from tickpaper.plugins.api import Context, Gate, Plugin, Strategy
from tickpaper.plugins.faults import FAULTS
from tickpaper.plugins.features import BookFeatures, Features, ModelStrategy
from tickpaper.plugins.inputs import check_need, own_bars
from tickpaper.plugins.portfolio import Portfolio
from tickpaper.plugins.state import SavedState, restore_state
from tickpaper.plugins.tables import BarFeatures
from tickpaper.plugins.untrained import stand_in_for
from tickpaper.settings import PluginSettings, StrategySettings
from tickpaper.validation import read_table, suggest

Kind = TypeVar("Kind", bound=Plugin)
GROUPS: dict[type[Plugin], str] = {
    Strategy: "tickpaper.strategies",
    Gate: "tickpaper.gates",
    **dict.fromkeys((Features, BookFeatures, BarFeatures), "tickpaper.features"),
}
TRAINERS = "tickpaper.trainers"


@cache
def registered(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group=group), key=lambda entry: entry.name)}


def installed(base: type[Plugin]) -> dict[str, EntryPoint]:
    return registered(GROUPS[base])


def split_file_kind(kind: str) -> tuple[str, str] | None:
    file, _, name = kind.rpartition(":")
    return (file, name) if file.endswith(".py") else None


@cache
def _run_module(path: Path, source: bytes) -> ModuleType:
    """Named by its content, so that an edited file is a new module and the old one keeps running."""
    module = ModuleType(f"tickpaper_plugin_{sha256(bytes(path) + source).hexdigest()[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), module.__dict__)
    return module


def load_function(path: Path, name: str) -> Any:
    """From a new run of its file."""
    return getattr(_run_module.__wrapped__(path, PLUGIN.read(path)), name)


def find_class(kind: str, base: type[Kind], folder: Path) -> type[Kind]:
    in_file = split_file_kind(kind)
    if not in_file and kind not in installed(base):
        raise InputError(f"unknown kind {kind!r}; {suggest(kind, installed(base))}")
    try:
        if in_file:
            path = folder / Path(in_file[0]).expanduser()
            found = getattr(_run_module(path, PLUGIN.read(path)), in_file[1], None)
        else:
            found = installed(base)[kind].load()
    except FAULTS as error:
        raise InputError(f"cannot load {kind}: {type(error).__name__}: {error}") from None
    kinds = (Strategy, Portfolio) if base is Strategy else base
    if not (isinstance(found, type) and issubclass(found, kinds)):
        wanted = "BookFeatures or tickpaper.BarFeatures" if base is Features else base.__name__
        raise InputError(f"{kind} does not name a subclass of tickpaper.{wanted}")
    return cast(type[Kind], found)


def params_as_builtins(params: object, name_file: Callable[[Path], str]) -> dict[str, Any]:
    """As they will read back from the tape, so that equal settings compare equal."""
    return msgspec.json.decode(msgspec.json.encode(params, enc_hook=name_file), type=dict[str, Any])


class PluginLoader:
    """Makes instances for the engine. Relative paths in the settings are under `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._classes: dict[tuple[type, str], type[Any]] = {}

    def prepare(self, base: type[Kind], settings: PluginSettings) -> tuple[type[Kind], Any]:
        """The class, and its typed parameters. Those are made anew, since they may hold lists."""
        key = (base, settings.kind)
        if key not in self._classes:
            self._classes[key] = find_class(settings.kind, base, self._folder)
        found = self._classes[key]
        table = settings.params
        if settings.awaits_model:
            table = {name: value for name, value in table.items() if name != "model"}
        return found, read_table(table, found.Params, settings.kind, self._folder)

    def create(
        self,
        base: type[Kind],
        settings: PluginSettings,
        instrument: Instrument,
        saved: SavedState | None = None,
        context: Context | None = None,
    ) -> Kind:
        found, params = self.prepare(base, settings)
        if settings.awaits_model and params.model is not None:  # its starter, which nobody asked for
            return stand_in_for(found(params, instrument), settings)
        plugin = found(params, instrument, saved and restore_state(found, saved), context)
        if isinstance(plugin, ModelStrategy) and isinstance(settings, StrategySettings):
            check_need(plugin.input_need, settings.model_inputs)
            if settings.model_inputs:
                plugin.bars = own_bars(settings.model_inputs)
        return plugin
