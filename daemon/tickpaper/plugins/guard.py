"""How the engine gets strategies and gates, and keeps their faults from spreading."""

import math
import traceback
from collections.abc import Callable
from pathlib import PurePath
from typing import Protocol

from tickpaper.arrays import Array
from tickpaper.instruments import Instrument
from tickpaper.market.market import Market
from tickpaper.plugins.api import Gate, Plugin, Strategy
from tickpaper.rows import Notice, Row
from tickpaper.settings import PluginSettings


class Plugins(Protocol):
    """`saved` is a packed `State`, or None for a fresh start."""

    def strategy(self, settings: PluginSettings, instrument: Instrument, saved: bytes | None) -> Strategy: ...

    def gate(self, settings: PluginSettings, instrument: Instrument, saved: bytes | None) -> Gate: ...


FAULTS = (Exception, SystemExit)  # a plug-in that calls sys.exit() must not end the daemon


def describe(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({PurePath(frame.filename).name}, line {frame.lineno})"


def health_of(plugin: Plugin | None) -> dict[str, float]:
    try:
        figures = {str(name): float(value) for name, value in plugin.health().items()} if plugin else {}
    except FAULTS:
        return {}  # monitoring is not on the tape, so a fault here must not disable the strategy
    return {name: value for name, value in figures.items() if math.isfinite(value)}


class GuardedGate:
    """A gate on one symbol. One that raises, or gives a scale outside 0 to 1, stays shut."""

    def __init__(self, name: str, settings: PluginSettings, market: Market, rows: list[Row]) -> None:
        self.name = name
        self.settings = settings
        self.gate: Gate | None = None
        self._market = market
        self._rows = rows

    def start(self, plugins: Plugins, instrument: Instrument, saved: bytes | None) -> None:
        try:
            self.gate = plugins.gate(self.settings, instrument, saved)
        except FAULTS as error:
            self._fail(error)

    def on_book(self) -> None:
        if self.gate is not None:
            try:
                self.gate.on_book(self._market)
            except FAULTS as error:
                self._fail(error)

    def on_bar(self, bars: Array | str) -> None:
        """Text says why there are no usable bars, which to the gate is a gap."""
        self._call(lambda gate: gate.on_gap() if isinstance(bars, str) else gate.on_bar(self._market, bars))

    def on_gap(self) -> None:
        self._call(lambda gate: gate.on_gap())

    def _call(self, hook: Callable[[Gate], None]) -> None:
        if self.gate is not None:
            try:
                hook(self.gate)
            except FAULTS as error:
                self._fail(error)

    def verdict(self) -> tuple[float, str]:
        """Changes nothing, since monitoring asks too."""
        if self.gate is None:
            return 0.0, "it has failed"
        try:
            scale, reason = self.gate.verdict()
            return (float(scale), reason) if 0 <= scale <= 1 else (0.0, f"its scale is {scale}")
        except FAULTS as error:
            return 0.0, describe(error)

    def _fail(self, error: BaseException) -> None:
        self.gate = None
        detail = f"gate {self.name} stays shut until a reload: {describe(error)}"
        self._rows.append(
            Notice(self._market.time_ns, "error", "gate_failed", "", self._market.symbol, detail)
        )
