"""The one guard around every hook, which keeps a plug-in's faults from spreading."""

import math
import traceback
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, Generic, Protocol, TypeVar

from tickpaper.instruments import Instrument
from tickpaper.plugins.api import BarNeed, Context, Plugin
from tickpaper.plugins.state import SavedState, save_state
from tickpaper.settings import PluginSettings

Kind = TypeVar("Kind", bound=Plugin)
Answer = TypeVar("Answer")

FAULTS = (Exception, SystemExit)  # a plug-in that calls sys.exit() must not end the daemon


class Plugins(Protocol):
    """Where the engine gets its instances. `saved` is None for a fresh start."""

    def create(
        self,
        base: type[Kind],
        settings: PluginSettings,
        instrument: Instrument,
        saved: SavedState | None,
        context: Context | None,
    ) -> Kind: ...


def describe(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({PurePath(frame.filename).name}, line {frame.lineno})"


class Guard(Generic[Kind]):
    """Owns one instance of a plug-in, and makes every call to it. Its first fault drops it."""

    def __init__(self, on_failure: Callable[[str], None]) -> None:
        self.plugin: Kind | None = None
        self.bar_needs: tuple[BarNeed, ...] = ()
        self._on_failure = on_failure

    @property
    def bar_need(self) -> BarNeed | None:
        return self.bar_needs[0] if self.plugin and self.bar_needs else None

    def start(self, create: Callable[[], Kind]) -> None:
        self.plugin = self.call(create)
        self.bar_needs = self.plugin.bar_needs if self.plugin else ()

    def stop(self) -> None:
        self.plugin = None

    def call(self, hook: Callable[..., Answer], *arguments: Any) -> Answer | None:
        """None if it failed."""
        try:
            return hook(*arguments)
        except FAULTS as error:
            self.plugin = None
            self._on_failure(describe(error))
            return None

    def ask(self, question: Callable[[Kind], Answer], otherwise: Callable[[str], Answer]) -> Answer:
        """For what monitoring asks too. That is not on the tape, so a fault here must change nothing."""
        if self.plugin is None:
            return otherwise("it has failed")
        try:
            return question(self.plugin)
        except FAULTS as error:
            return otherwise(describe(error))

    def on_gap(self) -> None:
        if self.plugin is not None:
            self.call(self.plugin.on_gap)

    def show_instrument(self, instrument: Instrument) -> None:
        if self.plugin is not None:
            self.call(setattr, self.plugin, "instrument", instrument)

    def health(self) -> dict[str, float]:
        return self.ask(_finite_health, lambda fault: {})

    def save(self) -> SavedState | None:
        return save_state(self.plugin) if self.plugin is not None else None


def _finite_health(plugin: Plugin) -> dict[str, float]:
    figures = {str(name): float(value) for name, value in plugin.health().items()}
    return {name: value for name, value in figures.items() if math.isfinite(value)}
