"""Trainers that learn from a table of named inputs, for the `onnx` strategy: `gbm`, and a user's function."""

import random
import sys
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta, Struct, convert, structs

from tickpaper.bars import BAR_FEATURE_VERSION, INTERVALS_NS, OHLCV_FEATURES
from tickpaper.config.load import load_features
from tickpaper.data.candles import common_interval
from tickpaper.data.inputs import Inputs
from tickpaper.datasets.named import open_inputs, read_inputs, window_rows
from tickpaper.errors import InputError
from tickpaper.market.features import FEATURE_NAMES, FEATURE_VERSION, STANDARD_FEATURE_COUNT
from tickpaper.plugins.faults import FAULTS, describe
from tickpaper.plugins.inputs import resolve_inputs, unfit_for
from tickpaper.plugins.loading import TRAINERS, load_function, registered
from tickpaper.serving import Card, Contract, Model, Predicts
from tickpaper.settings import ModelInputs, Seconds
from tickpaper.training.stamping import with_contract
from tickpaper.training.trainer import Evaluation, Job, Share, Trained, Trainer
from tickpaper.units import SECOND, iso_time, nanoseconds

if TYPE_CHECKING:
    import pandas as pd

SCORED_BY = "mlp"  # its trainer scores any model that the `onnx` strategy can serve
BOOK_HORIZON_S = 1.0
ROWS_TRIED = 256


class TableParams(Struct, frozen=True, kw_only=True):
    inputs: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None  # by default, all that fit the data
    interval: str | None = None  # by default that of the candles; for a recording, its book messages
    window: Annotated[int, Meta(ge=1)] = 1
    predicts: Predicts = "return_bps"
    logits: bool = False  # as the strategy's key
    horizon_s: Seconds | None = None  # by default one bar, or a second of the book
    test_share: Share = 0.15
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0


def horizon_of(params: TableParams) -> float:
    return params.horizon_s or (INTERVALS_NS[params.interval] / SECOND if params.interval else BOOK_HORIZON_S)


class TableTrainer(Trainer):
    """Write `fit`. Reading, labelling, checking and scoring are done around it."""

    Params = TableParams
    requires: tuple[str, ...] = ("onnx",)
    kind: str

    @abstractmethod
    def fit(self, table: "pd.DataFrame", params: Any) -> bytes:
        """An ONNX model. `table` has `time_ns`, `symbol`, the inputs and `return_bps`, none of them NaN."""

    def train(self, job: Job) -> Trained:
        inputs = open_inputs(
            job.inputs, job.warn, job.params.inputs or (), [job.symbol] if job.symbol else []
        )
        wanted = _wanted(job, inputs)
        params = structs.replace(job.params, inputs=wanted.names, interval=wanted.interval)
        table = read_inputs(
            inputs, wanted, horizon_of(params), job.warn, symbol=job.symbol, config=job.config
        )
        times = table.dropna()["time_ns"].to_numpy()
        test_ns = int(times[int(len(times) * (1 - params.test_share))]) if len(times) else 0
        trained = self.fit_until(table, test_ns - 1, wanted, params)
        job.say("Scoring it on the rows that follow.")
        model = Model(with_contract(trained.graph, trained.contract))
        tested = self.evaluate(model, replace(job, since_ns=test_ns, params=params))
        card = structs.replace(trained.contract.card, results={"test": tested.scores}, notes=(*tested.notes,))
        return Trained(trained.graph, structs.replace(trained.contract, card=card))

    def evaluate(self, model: Model, job: Job) -> Evaluation:
        scorer: Trainer = registered(TRAINERS)[SCORED_BY].load()
        params = convert({"logits": job.params.logits}, scorer.EvaluateParams)
        return scorer.evaluate(model, replace(job, params=params))

    def fit_until(self, table: "pd.DataFrame", until_ns: int, wanted: ModelInputs, params: Any) -> Trained:
        """On the rows whose label was known by then."""
        horizon_s = horizon_of(params)
        table = table[table["time_ns"] + nanoseconds(horizon_s) <= until_ns]
        known = table.dropna().drop(columns="stretch", errors="ignore").reset_index(drop=True)
        if known.empty:
            blank = [name for name in wanted.names if len(table) and table[name].isna().all()]
            why = (
                f"{blank[0]} is never known" if blank else "the data is too short for its warm-up and horizon"
            )
            raise InputError(f"there is no row to learn from: {why}")
        span = int(known["time_ns"].iloc[0]), int(known["time_ns"].iloc[-1]) + nanoseconds(horizon_s)
        contract = Contract(
            kind=self.kind,
            features=wanted.names,
            feature_version=BAR_FEATURE_VERSION if wanted.interval else FEATURE_VERSION,
            scaling="none",
            interval=wanted.interval,
            horizon_s=horizon_s,
            trained_on=span,
            symbols=tuple(sorted(known["symbol"].unique())),
            predicts=params.predicts,
            window=wanted.window,
            definitions=wanted.definitions,
            card=Card(summary=f"{params.predicts} over {horizon_s:g} s, fitted to {len(known):,} rows."),
        )
        graph = self.fit(known, params)
        model = Model(graph)
        if model.contract and model.contract.trained_on and model.contract.trained_on[1] > until_ns:
            seen = f"data up to {iso_time(model.contract.trained_on[1])}, which is later than its table"
            raise InputError(f"the trainer returned a model that was trained on {seen}")
        _try_on_real_rows(model, table, wanted)
        return Trained(graph, contract)


class FunctionTrainer(TableTrainer):
    """A user's `fit(table)`."""

    kind = "custom"

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name

    def fit(self, table: "pd.DataFrame", params: Any) -> bytes:
        """The file is run afresh each time, so that one fit leaves nothing in it for the next."""
        label = f"{self._path.name}:{self._name}"
        try:
            function: Callable[[pd.DataFrame], object] = load_function(self._path, self._name)
            _seed(params.seed)
            graph = function(table)
        except MemoryError:
            raise
        except FAULTS as error:
            raise InputError(f"{label} failed: {describe(error)}") from error
        if not isinstance(graph, bytes | bytearray):
            mend = "an ONNX model as bytes, such as `model.SerializeToString()`"
            raise InputError(f"{label} returned {type(graph).__name__}, and must return {mend}")
        return bytes(graph)


def _seed(seed: int) -> None:
    """So that a replay gives the same models each time."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _wanted(job: Job, inputs: Inputs) -> ModelInputs:
    params, features = job.params, load_features(job.config) if job.config else {}
    interval = params.interval or (common_interval(inputs.candles) if inputs.candles else None)
    usual = OHLCV_FEATURES if interval else FEATURE_NAMES[:STANDARD_FEATURE_COUNT]
    own = [
        f"{name}.{column}"
        for name, feature in features.items()
        for column in feature.columns
        if interval not in INTERVALS_NS or not unfit_for(feature, interval)
    ]
    return resolve_inputs(params.inputs or (*usual, *own), interval, params.window, features)


def _try_on_real_rows(model: Model, table: "pd.DataFrame", wanted: ModelInputs) -> None:
    """A fit that diverged gives a graph that loads and runs, and answers NaN."""
    rows = table[list(wanted.names)].to_numpy()[window_rows(table, wanted)[-ROWS_TRIED:]]
    shape = [axis or -1 for axis in model.inputs[0].shape[1:]] if len(model.inputs) == 1 else [0]
    if not len(rows) or np.prod(shape) != rows[0].size:
        return  # the strategy's own check says best what is wrong with a shape
    for port, answers in zip(model.outputs, model.run_rows(rows.reshape(-1, *shape)), strict=True):
        if answers.dtype.kind == "f" and not np.isfinite(answers).all():
            raise InputError(f"the new model's output {port.name!r} is not a number on its own training rows")
