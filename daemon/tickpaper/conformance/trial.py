"""One plug-in in the real engine, with a record of all that it answers."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from tickpaper import events
from tickpaper.conformance.markets import NAME, Scene
from tickpaper.engine.engine import Engine
from tickpaper.instruments import Instrument
from tickpaper.plugins.answers import settled
from tickpaper.plugins.api import Context, Gate, Plugin
from tickpaper.plugins.inspection import Reach, watching
from tickpaper.plugins.loading import Kind, PluginLoader
from tickpaper.plugins.state import SavedState
from tickpaper.rows import Notice, RefusalRow
from tickpaper.settings import PluginSettings, Settings, StrategySettings
from tickpaper.storage.snapshot import restore_engine, save_engine

_HOOKS = ("on_book", "on_trades", "on_bar", "on_bars", "on_timer", "on_message", "on_fill", "on_gap")
_FAULTS = ("strategy_failed", "gate_failed", "feature_failed")


class Answer(NamedTuple):
    time_ns: int
    symbol: str
    text: str  # as text, so that NaN equals itself


def _in_full(answer: Any) -> str:
    return repr(answer.to_dict() if hasattr(answer, "to_dict") else answer)


class Trial(PluginLoader):
    def __init__(self, base: type[Plugin], settings: PluginSettings, scene: Scene) -> None:
        super().__init__(Path())
        self.answers: list[Answer] = []
        self.faults: list[str] = []
        self.reached: list[Reach] = []  # files and hosts that its hooks turned to
        self._base, self._settings, self._scene = base, settings, scene
        self._engine = Engine(self)

    def run(
        self, symbols: tuple[str, ...] | None = None, end: int | None = None, restore_at: Collection[int] = ()
    ) -> "Trial":
        """`end` and `restore_at` count events."""
        scene, own = self._scene, self._settings
        gates = {NAME: own} if self._base is Gate else {}
        host = StrategySettings("hold", gates=(NAME,))
        if isinstance(own, StrategySettings):
            host = structs.replace(own, symbols=None, gates=())
        settings = Settings(symbols, gates=gates, strategies={NAME: host}, bookless=scene.bookless)
        self._engine.handle(events.Instruments(scene.events[0].time_ns, scene.instruments))
        self._engine.handle(events.Configure(scene.events[0].time_ns, settings))
        for index, event in enumerate(scene.events[:end]):
            if index in restore_at:
                self._take_faults()
                saved = save_engine(self._engine)
                self.faults += [finding.cause for finding in self._engine.warden.take_findings()]
                self._engine = restore_engine(saved, self)
            self._engine.handle(event)
        self._take_faults()
        return self

    def create(
        self,
        base: type[Kind],
        settings: PluginSettings,
        instrument: Instrument,
        saved: SavedState | None = None,
        context: Context | None = None,
    ) -> Kind:
        plugin = super().create(base, settings, instrument, saved, context)
        if base is self._base:
            for hook in filter(partial(hasattr, plugin), _HOOKS):
                setattr(plugin, hook, self._recording(plugin, getattr(plugin, hook)))
            plugin.report = lambda cause, detail: self.faults.append(f"{cause}: {detail}")  # type: ignore[method-assign]
        return plugin

    def _recording(self, plugin: Plugin, hook: Callable[..., object]) -> Callable[..., object]:
        def call(*arguments: object) -> object:
            with watching(self.reached):
                given = settled(hook(*arguments))
                answer = plugin.verdict() if isinstance(plugin, Gate) else given
            if isinstance(plugin, Gate) and not 0 <= answer[0] <= 1:
                self.faults.append(f"its verdict is {answer}, and a scale is from 0 to 1")
            if answer is not None:
                self.answers.append(
                    Answer(self._engine.clock.now_ns, plugin.instrument.symbol, _in_full(answer))
                )
            return given

        return call

    def _take_faults(self) -> None:
        for row in self._engine.take_rows():
            if isinstance(row, Notice) and row.event in _FAULTS:
                self.faults.append(row.detail.partition("; flattened")[0])
            elif isinstance(row, RefusalRow) and row.cause == "invalid_signal":
                self.faults.append(
                    f"an answer is out of range, or not what its hook may return: {row.detail}"
                )
