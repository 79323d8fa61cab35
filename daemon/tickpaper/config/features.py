"""The `[features.NAME]` tables, and the inputs that a strategy takes from them."""

import sys
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import TypeVar, cast

import msgspec
from msgspec import structs

from tickpaper.config.file import model_files
from tickpaper.config.imports import imported_neighbours
from tickpaper.errors import InputError
from tickpaper.plugins.agreement import try_on_generated_bars
from tickpaper.plugins.api import BarNeed, Plugin
from tickpaper.plugins.faults import FAULTS, describe
from tickpaper.plugins.features import BookFeatures, Features, ModelStrategy
from tickpaper.plugins.inputs import SYMBOL, check_definitions, resolve_inputs
from tickpaper.plugins.loading import params_as_builtins
from tickpaper.plugins.tables import BarFeatures, TableMaker, TableStrategy
from tickpaper.settings import FeatureSettings, ModelInputs, PluginSettings

Configured = TypeVar("Configured", bound=PluginSettings)


def check_feature_name(name: str) -> None:
    if not name.replace("-", "_").isidentifier() or SYMBOL.fullmatch(name):
        raise InputError(
            f"features: {name!r} starts its columns' names, so it must be one word, and no symbol"
        )


def completed(
    settings: Configured, plugin: Plugin, features: Mapping[str, FeatureSettings], retrains: bool
) -> Configured:
    """With what only an instance can say. One that is written on whole columns is tried on some."""
    if isinstance(plugin, Features):
        return cast(Configured, _define_feature(plugin, settings))
    if isinstance(plugin, ModelStrategy):
        if not plugin.has_model and not retrains:
            raise InputError(
                "it names its inputs, so it needs a `model` that takes them, or a `retrain` table"
            )
        return structs.replace(settings, model_inputs=_inputs_of(plugin, features))
    if isinstance(plugin, TableStrategy):
        _try_table_strategy(plugin)
    return settings


def _define_feature(plugin: Plugin, settings: PluginSettings) -> FeatureSettings:
    """All that the engine and a model's contract must know of it."""
    feature = FeatureSettings(settings.kind, settings.params, sha256=_definition(plugin))
    if isinstance(plugin, BarFeatures):
        need = _need_of(plugin)
        try:
            columns = try_on_generated_bars(plugin)
        except InputError:
            raise
        except FAULTS as error:
            raise InputError(f"`table` fails on generated bars: {describe(error)}") from None
        feature = structs.replace(
            feature,
            columns=columns,
            interval=need.interval,
            warm_up=need.warm_up,
            bar_columns=tuple(need.columns),
        )
    else:
        assert isinstance(plugin, BookFeatures)
        if type(plugin).on_book is BookFeatures.on_book or isinstance(plugin.names, str):
            raise InputError('BookFeatures must define `on_book`, and `names`, such as ("move",)')
        feature = structs.replace(feature, columns=tuple(map(str, plugin.names)))
    names = feature.columns
    if not names or len(set(names)) < len(names) or any(set(name) & set(',"\n') for name in names):
        raise InputError(
            f"it needs one name or more, each once and with no comma or quote, not {list(names)}"
        )
    return feature


def _need_of(plugin: TableMaker) -> BarNeed:
    if not hasattr(plugin.bars, "warm_up"):
        raise InputError('it must set `bars` to one BarNeed, such as tickpaper.BarNeed("1h", 100)')
    return plugin.bars


def _definition(plugin: Plugin) -> str:
    """A hash of its code, class and parameters, which is the same wherever they are kept."""

    def digest(path: Path) -> str:
        return sha256(b"".join(map(Path.read_bytes, model_files(path)))).hexdigest()

    kind = type(plugin)
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)  # a notebook has none
    parts = [file and digest(Path(file)), kind.__qualname__, params_as_builtins(plugin.params, digest)]
    parts += map(digest, imported_neighbours(Path(file), kind.__module__)) if file else ()
    return sha256(msgspec.json.encode(parts)).hexdigest()


def _try_table_strategy(strategy: TableStrategy) -> None:
    _need_of(strategy)
    try:
        try_on_generated_bars(strategy)
    except InputError:
        raise
    except FAULTS:
        return  # it may rightly need real dates or prices; at a real bar, a fault stops it as it would any


def _inputs_of(strategy: ModelStrategy, features: Mapping[str, FeatureSettings]) -> ModelInputs | None:
    need = strategy.input_need
    if need is None:
        if type(strategy).on_book is ModelStrategy.on_book:
            raise InputError("a ModelStrategy must set `input_need`")
        return None
    wanted = resolve_inputs(need.names, need.interval, need.window, features)
    check_definitions(need.definitions, wanted)
    return wanted
