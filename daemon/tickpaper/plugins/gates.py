"""Gates at work."""

from collections.abc import Callable, Iterable

from tickpaper.arrays import Array
from tickpaper.plugins.api import Gate
from tickpaper.plugins.faults import MAX_CAUSE, as_text
from tickpaper.plugins.guard import Guard
from tickpaper.plugins.views import Market
from tickpaper.plugins.warden import Warden
from tickpaper.settings import PluginSettings


class GateHost(Guard[Gate]):
    """One gate on one symbol. One that has failed, or gives a scale outside 0 to 1, is shut."""

    def __init__(
        self,
        warden: Warden,
        name: str,
        settings: PluginSettings,
        market: Market,
        on_failure: Callable[[str], None],
    ) -> None:
        super().__init__(warden, f"gates.{name}", market.symbol, on_failure)
        self.name = name
        self.settings = settings
        self._market = market

    def on_book(self) -> None:
        if self.plugin is not None:
            self.call(self.plugin.on_book, self._market)

    def on_bar(self, bars: Array) -> None:
        if self.plugin is not None:
            self.call(self.plugin.on_bar, self._market, bars)

    def on_unusable_bars(self, reason: str) -> None:
        self.on_gap()

    def verdict(self) -> tuple[float, str]:
        return self.ask(_checked_verdict, lambda fault: (0.0, fault))


def joint_verdict(gates: Iterable[GateHost]) -> tuple[float, str]:
    """The product of their scales, and what those below 1 say."""
    scale, reasons = 1.0, []
    for gate in gates:
        own_scale, reason = gate.verdict()
        if own_scale < 1:
            scale *= own_scale
            reasons.append(f"gate {gate.name}: {reason}")
    return scale, "; ".join(reasons)


def _checked_verdict(gate: Gate) -> tuple[float, str]:
    scale, reason = gate.verdict()
    return (float(scale), as_text(reason, MAX_CAUSE)) if 0 <= scale <= 1 else (0.0, f"its scale is {scale}")
