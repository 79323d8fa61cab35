"""Which retrained model each strategy and gate is serving. The fits themselves happen outside the engine."""

from pathlib import PurePath

from msgspec import Struct, structs

from tickpaper.events import FitFailed, NewModel
from tickpaper.instruments import Instrument
from tickpaper.plugins.api import Context
from tickpaper.plugins.guard import Kind, Plugins
from tickpaper.plugins.state import SavedState
from tickpaper.rows import ModelRow, Notice, Row
from tickpaper.settings import PluginSettings, Settings


class Lineage(Struct):
    """How far one `retrain` table has got."""

    since_ns: int  # when the table took effect
    model: str | None = None  # the pinned file; None until a fit succeeds
    served_ns: int = 0
    cutoff_ns: int = 0  # where the data of the latest fit ended, whether or not it succeeded
    failing: bool = False


class _WithModel:
    """Makes plug-ins that have this model in place of the config's."""

    def __init__(self, plugins: Plugins, model: str) -> None:
        self._plugins, self._model = plugins, model

    def create(
        self,
        base: type[Kind],
        settings: PluginSettings,
        instrument: Instrument,
        saved: SavedState | None,
        context: Context | None,
    ) -> Kind:
        return self._plugins.create(base, settings.with_model(self._model), instrument, saved, context)


class Retrained:
    """Owns the lineages, by config key, such as "strategies.mine"."""

    def __init__(self, plugins: Plugins, rows: list[Row]) -> None:
        self.lineages: dict[str, Lineage] = {}
        self._plugins = plugins
        self._rows = rows

    def plugins_for(self, key: str) -> Plugins:
        lineage = self.lineages.get(key)
        return _WithModel(self._plugins, lineage.model) if lineage and lineage.model else self._plugins

    def configure(self, old: Settings, new: Settings, now_ns: int) -> None:
        """An edited `retrain` table starts its schedule again, and its last model serves meanwhile."""
        before, lineages = old.retrained(), {}
        for key, plugin in new.retrained().items():
            if key not in before or before[key].identity != plugin.identity:
                lineages[key] = Lineage(now_ns)
            elif before[key].retrain != plugin.retrain:
                lineages[key] = structs.replace(self.lineages[key], since_ns=now_ns, cutoff_ns=0)
            else:
                lineages[key] = self.lineages[key]
        self.lineages = lineages

    def take(self, outcome: NewModel | FitFailed) -> bool:
        """Whether there is a new model to serve. A fit that a config edit has overtaken is dropped."""
        lineage = self.lineages.get(outcome.key)
        if lineage is None or lineage.since_ns != outcome.since_ns:
            return False
        time_ns, name = outcome.time_ns, outcome.key.removeprefix("strategies.")
        lineage.cutoff_ns, lineage.failing = outcome.cutoff_ns, isinstance(outcome, FitFailed)
        if isinstance(outcome, FitFailed):
            detail = f"{outcome.reason}; it goes on as it was until a fit succeeds"
            self._rows.append(Notice(time_ns, "error", "retrain_failed", name, "", detail))
            return False
        lineage.model, lineage.served_ns = outcome.model, time_ns
        sha256 = PurePath(outcome.model).parent.name
        self._rows.append(ModelRow(time_ns, name, sha256, outcome.trained_from_ns, outcome.trained_until_ns))
        return True
