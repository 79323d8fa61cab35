"""A model fitted to one span of the past. Retraining does it on a schedule, and a sweep before each span."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct, field

from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.config.load import TRIAL_INSTRUMENT
from tickpaper.data.inputs import Inputs
from tickpaper.errors import InputError, ignore
from tickpaper.plugins.api import Gate, Plugin, Strategy
from tickpaper.plugins.inputs import sources_of, warm_up_bars
from tickpaper.plugins.loading import PluginLoader
from tickpaper.retraining.messages import Files, FitRequest, Fitted, History
from tickpaper.serving import Model, load_model
from tickpaper.settings import ModelInputs, PluginSettings, Settings, StrategySettings
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.models import check_files
from tickpaper.training import workflow
from tickpaper.training.copies import Span
from tickpaper.training.past import Past
from tickpaper.training.stamping import with_contract
from tickpaper.training.tables import TableTrainer, horizon_of
from tickpaper.training.trainer import Job
from tickpaper.units import DAY
from tickpaper.validation import keys_of, read_table


class FitPlan(Struct, frozen=True):
    """All that shapes a model, but for the span of its data. Those who agree on it can share the model."""

    trainer: str
    keys: dict[str, Any]
    symbols: tuple[str, ...] | None = None  # None: all that the input holds
    feed: Settings = field(default_factory=Settings)  # how books are followed
    inputs: ModelInputs | None = None  # None: the trainer has its own
    interval: str | None = None  # of the bars that it learns from; None for the input as it is
    warm_up: int = 0  # bars ahead of the span

    def read_from_ns(self, span: Span) -> int:
        return span[0] - self.warm_up * INTERVALS_NS.get(self.interval or "", 0)

    def fit(self, past: Past, span: Span, scratch: Path, folder: Path = Path()) -> bytes:
        """The model's file. A relative `file.py:function` is under `folder`."""
        trainer, keys = workflow.find_trainer(self.trainer, folder), self.keys
        if self.interval and "interval" in keys_of(trainer.Params):
            keys = keys | {"interval": self.interval}
        if self.inputs and isinstance(trainer, TableTrainer):
            params = read_table(keys, trainer.Params, "retrain", folder)
            table = past.table(self.inputs, horizon_of(params), span, self.symbols)
            trained = trainer.fit_until(table, span[1], self.inputs, params)
            return with_contract(trained.graph, trained.contract)
        with TemporaryDirectory(dir=scratch) as copies:
            files = past.files((self.read_from_ns(span), span[1]), Path(copies), self.symbols, self.interval)
            return workflow.fit(trainer, self.trainer, Job(files), keys)


def plan_of(plugin: PluginSettings, settings: Settings, folder: Path) -> FitPlan:
    """As its `retrain` table says. A gate learns from every symbol, whoever uses it."""
    retrain, params = plugin.retrain, plugin.params
    assert retrain
    strategy = plugin if isinstance(plugin, StrategySettings) else None
    wanted, keys = strategy.model_inputs if strategy else None, retrain.params
    if wanted:
        contract = params["model"] and load_model(folder / params["model"]).contract
        predicts = params.get("predicts") or (contract and contract.predicts) or "classes"
        keys = keys | {"inputs": wanted.names, "window": wanted.window, "predicts": predicts}
        warm_up = warm_up_bars(wanted)
    else:
        warm_up = next((need.warm_up for need in _create(plugin, folder).bar_needs), 0)
    symbols = (strategy.symbols if strategy else None) or settings.symbols
    feed = Settings(None, settings.depth, settings.stale_after_s)
    return FitPlan(retrain.trainer, keys, symbols, feed, wanted, retrain.interval, warm_up)


class Refitter:
    """Owns what one fit of a replay can leave for the next: what it has read, and the latest models."""

    def __init__(self) -> None:
        self._pasts: dict[Files, Past] = {}
        self._cutoff_ns = 0
        self._trained: dict[str, bytes] = {}  # variants of a sweep often differ only in how they trade

    def fit(self, request: FitRequest) -> Fitted:
        if request.cutoff_ns != self._cutoff_ns:
            self._cutoff_ns, self._trained = request.cutoff_ns, {}
        folder, scratch = Path(request.state_dir), Path(request.scratch) / "window"
        check_files([request.retrain.trainer.rpartition(":")[0]], StateFolder(folder))
        shutil.rmtree(scratch, ignore_errors=True)  # a fit that was killed leaves its copies
        scratch.mkdir()
        plan = plan_of(request.plugin, request.settings, folder)
        span = request.cutoff_ns - request.retrain.window_ns, request.cutoff_ns
        if (key := repr((plan, span))) not in self._trained:
            self._trained[key] = plan.fit(self._past(request, plan, span), span, scratch, folder)
        content = self._trained[key]
        (scratch / "model.onnx").write_bytes(content)
        _try_out(request, scratch / "model.onnx")
        contract = Model(content).contract
        return Fitted(content, (contract and contract.trained_on) or span)

    def _past(self, request: FitRequest, plan: FitPlan, span: Span) -> Past:
        source, folder = request.source, Path(request.state_dir)
        if isinstance(source, History):
            return Past(_download(source, plan, span, Path(request.scratch)), plan.feed, folder)
        if source not in self._pasts:
            inputs = Inputs([Path(path) for path in source.paths], ignore, source.symbol)
            self._pasts[source] = Past(inputs, plan.feed, folder)
        return self._pasts[source]


def _download(source: History, plan: FitPlan, span: Span, folder: Path) -> Inputs:
    """The model's symbols, and any other whose features are among its inputs."""
    from tickpaper.bybit.rest import BybitRest  # pybit is slow to import
    from tickpaper.data.downloads.candle_file import CandleFile
    from tickpaper.data.downloads.candles import CandleDownload

    assert plan.interval and plan.symbols
    others = [each.symbol for each in sources_of(plan.inputs) if each.symbol] if plan.inputs else []
    files = [CandleFile(folder, symbol, plan.interval) for symbol in dict.fromkeys([*plan.symbols, *others])]
    rest, end_ns = BybitRest(source.rest_url), span[1]
    for file in files:
        CandleDownload(rest, file, max(plan.read_from_ns(span), 0), end_ns, _tell).run(lambda pages: None)
    if (first_ns := min((file.first_open_ns for file in files if file), default=end_ns)) > span[0]:
        days = (end_ns - first_ns) / DAY
        raise InputError(f"the exchange has {days:.3g} days of candles, less than window_days")
    return Inputs([file.path for file in files if file], _tell)


def _tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _create(plugin: PluginSettings, folder: Path) -> Plugin:
    base = Strategy if isinstance(plugin, StrategySettings) else Gate
    return PluginLoader(folder).create(base, plugin, TRIAL_INSTRUMENT)


def _try_out(request: FitRequest, model: Path) -> None:
    """A model that its plug-in refuses, or that crashes it, does so here and not in the engine."""
    try:
        needs = _create(request.plugin.with_model(str(model)), Path(request.state_dir)).bar_needs
    except InputError as error:
        raise InputError(str(error).replace(str(model), "the new model")) from None
    if (interval := needs[0].interval if needs else None) != request.retrain.interval:
        wanted = request.retrain.interval or "the book"
        raise InputError(f"the new model reads {interval or 'the book'}, and {request.key} reads {wanted}")
