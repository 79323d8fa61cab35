"""`train mlp`, `train lob_cnn`, and `evaluate` for any book classifier."""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from tickpaper import FEATURE_NAMES, FEATURE_VERSION, STANDARD_FEATURE_COUNT, Array, InputError, nanoseconds
from tickpaper.datasets import (
    BOOK_SHAPE,
    CLASSES,
    NO_LABEL,
    Rows,
    default_threshold_bps,
    label_moves,
    read_rows,
)
from tickpaper.serving import Card, Contract, Model
from tickpaper.training import Evaluation, Job, Starter, Trained, Trainer, TrainParams, split_by_time
from tickpaper_strategies.onnx_classifier.evaluation import COSTS, ScoringParams, ThresholdBps, evaluate
from tickpaper_strategies.onnx_classifier.layout import STANDARD_LAYOUTS, layout_of
from tickpaper_strategies.onnx_classifier.predictor import Predictor
from tickpaper_strategies.onnx_classifier.scoring import Baselines, directions, fit_baselines, score
from tickpaper_strategies.onnx_classifier.strategy import (
    DEFAULT_CONFIDENCE,
    DEFAULT_HORIZON_S,
    STARTER,
)

Horizon = Annotated[float, Meta(ge=0.01, le=86_400)]
Width = Annotated[int, Meta(ge=1, le=1024)]


class BookParams(TrainParams, frozen=True, kw_only=True):
    horizon_s: Horizon = DEFAULT_HORIZON_S
    threshold_bps: ThresholdBps | None = None
    # More would show the network the same move many times over.
    samples_per_horizon: Annotated[int, Meta(ge=1, le=10_000)] = 10
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.1


class MlpParams(BookParams, frozen=True, kw_only=True):
    hidden: Annotated[tuple[Width, ...], Meta(max_length=8)] = (32, 16)
    extended: bool = False
    scaling: Literal["running", "in_graph"] = "running"


class CnnParams(BookParams, frozen=True, kw_only=True):
    channels: Width = 8


class Samples(NamedTuple):
    time_ns: Array
    symbol: Array
    imbalance: Array
    move_bps: Array
    values: Array


def _gather(
    job: Job,
    horizon_s: float,
    source: str,
    choose: Callable[[Rows], Array],
    convert: Callable[[Array], Array],
) -> Samples:
    """The chosen rows of each block. `convert` makes what is kept of the model's inputs."""
    parts, symbols = [], [job.symbol] if job.symbol else []
    for block in read_rows(job.inputs, job.warn, [horizon_s], source == "book", symbols):
        if len(rows := choose(block)):
            names, values = np.array(block.symbols, object)[block.symbol[rows]], getattr(block, source)[rows]
            parts.append(
                (block.time_ns[rows], names, block.raw[rows, 0], block.moves_bps[rows, 0], convert(values))
            )
    samples = Samples(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
    if samples is None or np.isnan(samples.move_bps).all():
        of_symbol = f" of {job.symbol}" if job.symbol else ""
        raise InputError(
            f"the input has no order book{of_symbol} that lasts through the warm-up and a horizon of "
            f"{horizon_s:g} s; give a longer recording, with books in it"
        )
    return samples


def _thinned(spacing_ns: int) -> Callable[[Rows], Array]:
    """Chooses each symbol's first labelled row in each step of time."""

    def choose(block: Rows) -> Array:
        usable = np.flatnonzero(block.warm & ~np.isnan(block.moves_bps[:, 0]))
        steps = block.time_ns[usable] // spacing_ns * len(block.symbols) + block.symbol[usable]
        return usable[np.unique(steps, return_index=True)[1]]

    return choose


class BookTrainer(Trainer):
    """Fits one kind of classifier of the mid's next move, and scores any."""

    EvaluateParams = ScoringParams

    def __init__(self, kind: str, params: type[BookParams], *starters: Starter) -> None:
        self.kind, self.Params, self.starters = kind, params, starters

    def train(self, job: Job) -> Trained:
        from tickpaper_strategies.onnx_classifier.networks import fit_classifier

        params, horizon_ns = job.params, nanoseconds(job.params.horizon_s)
        source, shape, scaling = _feeding(params)

        def as_served(values: Array) -> Array:
            return values[:, : len(STANDARD_LAYOUTS[shape])].astype(np.float32).reshape(-1, *shape)

        job.say("Reading the books.")
        choose = _thinned(horizon_ns // params.samples_per_horizon)
        time_ns, symbol, imbalance, move_bps, rows = _gather(job, params.horizon_s, source, choose, as_served)
        split = split_by_time(time_ns, time_ns + horizon_ns, params)
        given_bps = params.threshold_bps
        threshold_bps = default_threshold_bps(move_bps[split.train]) if given_bps is None else given_bps
        labels = label_moves(move_bps, threshold_bps)
        _check_balance(labels[split.train], job)
        graph = fit_classifier(job, rows, labels, split)

        baselines = fit_baselines(threshold_bps, imbalance[split.train], labels[split.train])
        model, results = Model(graph), {}
        for name, part in (("validation", split.validation), ("test", split.test)):
            facts = labels[part], move_bps[part], imbalance[part]
            results[name] = score(model.run_rows(rows[part])[0], *facts, baselines, DEFAULT_CONFIDENCE)
        summary = (
            f"whether the mid moves by over {threshold_bps:.3g} bps in the next {params.horizon_s:g} s, "
            f"and which way; fitted to {len(split.train):,} rows."
        )
        contract = Contract(
            kind=self.kind,
            features=STANDARD_LAYOUTS[shape],
            feature_version=FEATURE_VERSION,
            scaling=scaling,
            horizon_s=params.horizon_s,
            classes=CLASSES,
            trained_on=split.trained_on,
            symbols=tuple(sorted(set(symbol[split.train]))),
            extras=msgspec.to_builtins(baselines),
            card=Card(summary=summary, results=results, notes=(COSTS,)),
        )
        return Trained(graph, contract)

    def evaluate(self, model: Model, job: Job) -> Evaluation:
        params, contract = job.params, model.contract
        layout = layout_of(model, params)
        if layout.source is None or layout.predicts != "classes":
            return evaluate(model, job)
        classifier = Predictor(model, params)
        trained_s = contract.horizon_s if contract else None
        horizon_s, width = params.horizon_s or trained_s or DEFAULT_HORIZON_S, len(layout.need.names)
        time_ns, symbol, imbalance, move_bps, probabilities = _gather(
            job,
            horizon_s,
            layout.source,
            lambda block: np.flatnonzero(block.warm),
            lambda values: classifier.predict_rows(values[:, :width]),
        )
        as_trained = contract and contract.extras and horizon_s == trained_s and params.threshold_bps is None
        baselines = model.extras(Baselines) if as_trained else None
        threshold_bps = baselines.threshold_bps if baselines else params.threshold_bps
        threshold_bps = default_threshold_bps(move_bps) if threshold_bps is None else threshold_bps
        labels, failed = label_moves(move_bps, threshold_bps), np.isnan(probabilities[:, 0])
        if not (scored := (labels != NO_LABEL) & ~failed).any():
            raise InputError(f"{model.name} gave no probabilities for any labelled row")
        if failed.any():
            job.warn(
                f"{failed.sum():,} of {len(failed):,} inferences gave no probabilities, and are not scored"
            )
        notes = [f"A label is a move of over {threshold_bps:.3g} bps in {horizon_s:g} s.", COSTS]
        if baselines is None:
            baselines = fit_baselines(threshold_bps, imbalance[scored], labels[scored])
            notes.append(
                "The model has no baselines for these labels, so they are fitted to these very rows."
            )
        facts = labels[scored], move_bps[scored], imbalance[scored]
        columns = {
            "time_ns": time_ns,
            "symbol": symbol,
            **{f"p_{name.lower()}": column for name, column in zip(CLASSES, probabilities.T, strict=True)},
            "signal": directions(probabilities, params.min_confidence),
            "return_bps": move_bps,
            "label": np.array([*CLASSES, ""], object)[labels],
        }
        return Evaluation(
            score(probabilities[scored], *facts, baselines, params.min_confidence), columns, notes
        )


def _feeding(params: BookParams) -> tuple[str, tuple[int, ...], Literal["running", "in_graph", "none"]]:
    """Which of the dataset's columns the network takes, in what shape, and how the contract puts it."""
    if not isinstance(params, MlpParams):
        return "book", BOOK_SHAPE, "none"
    width = len(FEATURE_NAMES) if params.extended else STANDARD_FEATURE_COUNT
    return "normalised" if params.scaling == "running" else "raw", (width,), params.scaling


def _check_balance(labels: Array, job: Job) -> None:
    shares = np.bincount(labels, minlength=len(CLASSES)) / len(labels)
    balance = ", ".join(f"{name} {share:.1%}" for name, share in zip(CLASSES, shares, strict=True))
    mend = "try a longer horizon_s, a smaller threshold_bps, or livelier data"
    if shares.max() == 1:
        raise InputError(f"every training row has the same label ({balance}); {mend}")
    job.say(f"Training on {len(labels):,} rows: {balance}.")
    if shares.min() < 0.01:
        job.warn(f"{CLASSES[shares.argmin()]} is too rare to learn; {mend}")


_STARTER_NOTE = (
    "A starter with no known edge, fitted to one recording so that the strategy runs. Train your own."
)
MLP = BookTrainer(
    "mlp",
    MlpParams,
    Starter(STARTER, ["tapes/*.tape*"], {"horizon_s": 3}, notes=[_STARTER_NOTE], first_only=True),
)
LOB_CNN = BookTrainer("lob_cnn", CnnParams)
