"""One fit of a schedule: the window is cut out, a model is trained on it, and the plug-in tries it."""

import shutil
import sys
from pathlib import Path

import numpy as np

from tickpaper.bars.aggregate import bar_bounds
from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.config.load import TRIAL_INSTRUMENT
from tickpaper.data.candles import Candles
from tickpaper.data.candles.funding import SETTLEMENT
from tickpaper.data.inputs import Inputs
from tickpaper.datasets.bar_rows import read_history
from tickpaper.datasets.named import read_inputs
from tickpaper.errors import InputError
from tickpaper.plugins.api import BarNeed, Gate, Plugin, Strategy
from tickpaper.plugins.inputs import sources_of, warm_up_bars
from tickpaper.plugins.loading import PluginLoader
from tickpaper.retraining.messages import Files, FitRequest, Fitted, History
from tickpaper.serving import Model, load_model
from tickpaper.settings import ModelInputs, Settings, StrategySettings
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.models import check_files
from tickpaper.training import workflow
from tickpaper.training.past import copy_between
from tickpaper.training.stamping import with_contract
from tickpaper.training.tables import TableParams, TableTrainer, horizon_of
from tickpaper.training.trainer import Job
from tickpaper.units import DAY, iso_time
from tickpaper.validation import keys_of, read_table


def _ignore(message: str) -> None:
    pass


def _tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Refitter:
    """Owns what one fit of a replay can leave for the next: the input once read, and the latest models."""

    def __init__(self) -> None:
        self._inputs: dict[Files, Inputs] = {}
        self._cutoff_ns = 0
        self._trained: dict[str, bytes] = {}  # variants of a sweep often differ only in how they trade

    def fit(self, request: FitRequest) -> Fitted:
        if request.cutoff_ns != self._cutoff_ns:
            self._cutoff_ns, self._trained = request.cutoff_ns, {}
        scratch = Path(request.scratch) / "window"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            content = self._train(request, scratch)
            (scratch / "model.onnx").write_bytes(content)
            return Fitted(content, _checked_span(request, scratch / "model.onnx"))
        finally:
            shutil.rmtree(scratch)

    def _train(self, request: FitRequest, scratch: Path) -> bytes:
        plugin, retrain, folder = request.plugin, request.retrain, Path(request.state_dir)
        check_files([retrain.trainer.rpartition(":")[0]], StateFolder(folder))
        trainer, keys = workflow.find_trainer(retrain.trainer, folder), dict(retrain.params)
        if retrain.interval and "interval" in keys_of(trainer.Params):
            keys["interval"] = retrain.interval
        wanted = plugin.model_inputs if isinstance(plugin, StrategySettings) else None
        if wanted:
            keys |= {"inputs": wanted.names, "window": wanted.window, "predicts": _predicts(request)}
            warm_up = warm_up_bars(wanted)
        else:
            needs = _plugin(request, plugin.params["model"]).bar_needs
            warm_up = needs[0].warm_up if needs else 0
        start_ns = (
            request.cutoff_ns - retrain.window_ns - warm_up * INTERVALS_NS.get(retrain.interval or "", 0)
        )
        start_ns = max(start_ns, 0)
        identity = repr((retrain.trainer, keys, wanted, _symbols(request), start_ns))
        if identity not in self._trained:
            inputs, span = self._open(request, wanted, start_ns), (start_ns, request.cutoff_ns)
            if wanted and isinstance(trainer, TableTrainer):
                params = read_table(keys, trainer.Params, f"{request.key}.retrain", folder)
                self._trained[identity] = _fit_table(request, trainer, params, wanted, inputs, span, scratch)
            else:
                files = _as_files(request, inputs, span, _symbols(request), scratch)
                self._trained[identity] = workflow.fit(trainer, retrain.trainer, Job(files), keys)
        return self._trained[identity]

    def _open(self, request: FitRequest, wanted: ModelInputs | None, start_ns: int) -> Inputs:
        source = request.source
        if isinstance(source, History):
            return _download(request, source, _read_symbols(request, wanted) or (), start_ns)
        if source not in self._inputs:
            self._inputs[source] = Inputs([Path(path) for path in source.paths], _ignore, source.symbol)
        return self._inputs[source]


def _symbols(request: FitRequest) -> tuple[str, ...] | None:
    """None for all that the input holds. A gate learns from every symbol, whoever uses it."""
    plugin = request.plugin
    return (isinstance(plugin, StrategySettings) and plugin.symbols) or request.settings.symbols


def _read_symbols(request: FitRequest, wanted: ModelInputs | None) -> tuple[str, ...] | None:
    """Those, and any other whose features are among the inputs."""
    others = [source.symbol for source in sources_of(wanted) if source.symbol] if wanted else []
    return (own := _symbols(request)) and tuple(dict.fromkeys([*own, *others]))


def _predicts(request: FitRequest) -> str:
    """As the strategy says, or else the config's own model."""
    params = request.plugin.params
    contract = params["model"] and load_model(Path(request.state_dir) / params["model"]).contract
    return str(params.get("predicts") or (contract and contract.predicts) or "classes")


def _fit_table(
    request: FitRequest,
    trainer: TableTrainer,
    params: TableParams,
    wanted: ModelInputs,
    inputs: Inputs,
    span: tuple[int, int],
    scratch: Path,
) -> bytes:
    if wanted.interval:
        window = inputs.between(*span)
    else:
        window = Inputs(_as_files(request, inputs, span, _read_symbols(request, wanted), scratch), _ignore)
    table = read_inputs(window, wanted, horizon_of(params), _ignore, Path(request.state_dir))
    table = table[table["time_ns"] >= request.cutoff_ns - request.retrain.window_ns]
    if symbols := _symbols(request):
        table = table[table["symbol"].isin(symbols)]
    trained = trainer.fit_until(table, request.cutoff_ns, wanted, params)
    return with_contract(trained.graph, trained.contract)


def _as_files(
    request: FitRequest, inputs: Inputs, span: tuple[int, int], symbols: tuple[str, ...] | None, scratch: Path
) -> list[Path]:
    if (interval := request.retrain.interval) and not inputs.candles:
        inputs = _as_candles(inputs.between(*span), interval, request.settings)
    if files := copy_between(inputs, span, scratch, symbols):
        return files
    raise InputError(f"there is no data from {' to '.join(map(iso_time, span))}")


def _as_candles(recording: Inputs, interval: str, settings: Settings) -> Inputs:
    """Trainers of bar models read only candles."""
    feed = Settings(settings.symbols, settings.depth, settings.stale_after_s)
    history = read_history(recording, ModelInputs(("return_1",), interval), feed, Path())
    for symbol in history.symbols:
        bars = history.bars(symbol, BarNeed(interval, 1))
        close_ns = bar_bounds(bars["open_ns"], interval)[1]
        recording.candles.append(Candles(symbol, interval, bars, close_ns, np.zeros(0, SETTLEMENT)))
    return recording


def _download(request: FitRequest, source: History, symbols: tuple[str, ...], start_ns: int) -> Inputs:
    from tickpaper.bybit.rest import BybitRest  # pybit is slow to import
    from tickpaper.data.downloads.candle_file import CandleFile
    from tickpaper.data.downloads.candles import CandleDownload

    rest, retrain, cutoff_ns = BybitRest(source.rest_url), request.retrain, request.cutoff_ns
    assert retrain.interval
    files = [CandleFile(Path(request.scratch), symbol, retrain.interval) for symbol in symbols]
    for file in files:
        CandleDownload(rest, file, start_ns, cutoff_ns, _tell).run(lambda pages: None)
    held_ns = cutoff_ns - min((file.first_open_ns for file in files if file), default=cutoff_ns)
    if held_ns < retrain.window_ns:
        raise InputError(f"the exchange has {held_ns / DAY:.3g} days of candles, less than window_days")
    return Inputs([file.path for file in files if file], _tell)


def _plugin(request: FitRequest, model: str | None) -> Plugin:
    base = Strategy if isinstance(request.plugin, StrategySettings) else Gate
    loader = PluginLoader(Path(request.state_dir))
    return loader.create(base, request.plugin.with_model(model), TRIAL_INSTRUMENT)


def _checked_span(request: FitRequest, model: Path) -> tuple[int, int]:
    """What it was trained on. A model that its plug-in refuses, or that crashes it, does so here."""
    try:
        needs = _plugin(request, str(model)).bar_needs
    except InputError as error:
        raise InputError(str(error).replace(str(model), "the new model")) from None
    if (interval := needs[0].interval if needs else None) != request.retrain.interval:
        wanted = request.retrain.interval or "the book"
        raise InputError(f"the new model reads {interval or 'the book'}, and {request.key} reads {wanted}")
    contract = Model(model).contract
    span = contract and contract.trained_on
    return span or (request.cutoff_ns - request.retrain.window_ns, request.cutoff_ns)
