"""Stand-ins for a plug-in whose first model has not been fitted yet. They keep its bars warm, and no more."""

from typing import cast

from msgspec import structs

from tickpaper.plugins.api import Gate, Strategy
from tickpaper.plugins.guard import Kind
from tickpaper.settings import PluginSettings

NO_MODEL = "waiting for its first model"


class UntrainedStrategy(Strategy):
    pass


class UntrainedGate(Gate):
    def verdict(self) -> tuple[float, str]:
        return 0.0, NO_MODEL


def stand_in_for(plugin: Kind, settings: PluginSettings) -> Kind:
    """`plugin` is running on its starter model, which shows what the retrained one will need."""
    stand_in = (UntrainedGate if isinstance(plugin, Gate) else UntrainedStrategy)(
        plugin.params, plugin.instrument
    )
    stand_in.price_only = plugin.price_only
    if plugin.bar_needs and settings.retrain:
        stand_in.bars = structs.replace(plugin.bar_needs[0], interval=settings.retrain.interval)
    return cast(Kind, stand_in)
