"""Configs written in Python, where a `kind` can be a class and a path can be a Path."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tickpaper.config.load import build_config
from tickpaper.config.schema import Config
from tickpaper.errors import InputError
from tickpaper.plugins.api import Gate, Strategy
from tickpaper.plugins.features import Features
from tickpaper.plugins.loading import installed
from tickpaper.settings import Settings, StrategySettings

NAME = Path("config")  # for errors; relative paths start from the working folder


class _Lent(NamedTuple):
    """Stands in for an entry point."""

    plugin: type
    dist: None = None

    def load(self) -> type:
        return self.plugin


@contextmanager
def config_from(document: Mapping[str, Any]) -> Iterator[Config]:
    """The classes in it count as installed until the block ends."""
    lent: list[tuple[dict[str, Any], str]] = []

    def as_toml(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: as_toml(item) for key, item in value.items()}
        if isinstance(value, type):
            kinds: dict[str, Any] = installed(
                next((base for base in (Gate, Features) if issubclass(value, base)), Strategy)
            )
            kind = f"{value.__module__}:{value.__qualname__}"
            while kind in kinds:  # a notebook can hold two versions of one class
                kind += "'"
            kinds[kind] = _Lent(value)
            lent.append((kinds, kind))
            return kind
        return str(value) if isinstance(value, Path) else value

    try:
        config = build_config(as_toml(document), NAME)
        _check_retrainable(config.settings, {kind for _, kind in lent})
        yield config
    finally:
        for kinds, kind in lent:
            del kinds[kind]


def _check_retrainable(settings: Settings, lent: set[str]) -> None:
    """Fits run in another process, which has none of this one's classes."""
    for key, plugin in settings.retrained().items():
        wanted = plugin.model_inputs if isinstance(plugin, StrategySettings) else None
        for each in (plugin, *(wanted.features.values() if wanted else ())):
            if each.kind in lent:
                name = each.kind.rpartition(":")[2].rstrip("'")
                raise InputError(
                    f"{key} is retrained in another process, which cannot be given the class {name}. "
                    f'Put it in a file, as with %%writefile mine.py, and write "kind": "mine.py:{name}"'
                )
