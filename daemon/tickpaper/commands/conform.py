"""`conform`."""

from typing import Annotated

from typer import Argument, Option

from tickpaper.commands.options import DEFAULT_CONFIG, ConfigFile
from tickpaper.errors import InputError, TickpaperError


def conform(
    kind: Annotated[
        str | None, Argument(metavar="[KIND]", help="Such as mine.py:Mine. By default, all in the config.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A parameter of KIND. Repeatable.")
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Check that a strategy or gate is deterministic, sees no future, and survives a restart."""
    from tickpaper.config.load import load_config
    from tickpaper.conformance import Conformance, check, check_settings
    from tickpaper.plugins.api import Gate, Plugin, Strategy
    from tickpaper.settings import PluginSettings
    from tickpaper.training.workflow import read_settings

    def passes(name: str, found: Conformance) -> bool:
        for failed, problem in found.failures.items():
            print(f"{name} fails `{failed}`: {problem}")
        if found:
            print(f"{name} conforms, over {found.answers:,} signals or verdicts.")
        return bool(found)

    if kind:
        results = [passes(kind, check(kind, **read_settings(settings or ())))]
    elif settings:
        raise InputError("--set needs a KIND to apply to")
    else:
        loaded = load_config(config).settings
        plugins: list[tuple[str, type[Plugin], PluginSettings]] = [
            *((f"gates.{name}", Gate, gate) for name, gate in loaded.gates.items()),
            *((f"strategies.{name}", Strategy, strategy) for name, strategy in loaded.strategies.items()),
        ]
        results = []
        for key, base, plugin in plugins:
            if plugin.awaits_model:
                print(f"{key} is not checked: it has no `model` until it is retrained.")
            else:
                results.append(passes(key, check_settings(base, plugin)))
    if not results:
        raise InputError(f"{config} has no strategy or gate to check")
    if not all(results):
        raise TickpaperError(f"{results.count(False)} of {len(results)} did not conform")


COMMANDS = {"Models": [conform]}
