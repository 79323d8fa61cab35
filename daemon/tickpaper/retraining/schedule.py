"""When the next fit falls due. The daemon and replays follow the same rule."""

from msgspec import structs

from tickpaper.engine.engine import Engine
from tickpaper.engine.retrained import Lineage
from tickpaper.settings import PluginSettings, Settings


def due_ns(plugin: PluginSettings, lineage: Lineage, data_start_ns: int) -> int:
    """The first fit waits for a full window, and gives the config's own model, if any, one period."""
    retrain = plugin.retrain
    assert retrain
    if lineage.cutoff_ns:
        return lineage.cutoff_ns + retrain.every_ns
    own_turn_ns = 0 if plugin.awaits_model or lineage.model else retrain.every_ns
    return max(lineage.since_ns + own_turn_ns, data_start_ns + retrain.window_ns)


def settings_for_fit(engine: Engine) -> Settings:
    """With a universe, a model learns from its members of the moment."""
    settings, members = engine.settings, tuple(sorted(engine.roster.members))
    return structs.replace(settings, symbols=members or settings.symbols)
