"""`train hopfield_patterns` and `evaluate`. Shapes come from the templates; candles set the thresholds."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, structs

from tickpaper import Array, InputError
from tickpaper.bars import INTERVALS_NS
from tickpaper.datasets import Candles, common_interval, read_candles
from tickpaper.serving import Card, Contract, Model, Scores
from tickpaper.training import Evaluation, Job, Starter, Trained, Trainer, TrainParams, split_by_time
from tickpaper_strategies.hopfield_patterns import baselines, evaluation, lahn
from tickpaper_strategies.hopfield_patterns.recall import (
    FEATURE_VERSION,
    KIND,
    Extras,
    Recall,
    calibrate_on_walks,
    graph_inputs,
    model_recall,
)
from tickpaper_strategies.hopfield_patterns.representations import Representation
from tickpaper_strategies.hopfield_patterns.scanner import STARTER, Scanner, Windows
from tickpaper_strategies.hopfield_patterns.study import scan_candles
from tickpaper_strategies.hopfield_patterns.synthetic import NOISY_ELEVEN, ideal_windows, samples, unit_rows
from tickpaper_strategies.hopfield_patterns.templates import BUILT_IN

SCORED_SAMPLES = 200


class Params(TrainParams, frozen=True, kw_only=True):
    variant: Literal["softmax", "unrolled", "published"] = "softmax"
    representation: Representation | None = None
    interval: str | None = None  # by default the candles' own
    windows: Windows = (25, 35, 49, 69, 97)
    walks: Annotated[int, Meta(ge=2000, le=1_000_000)] = 100_000
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.01

    def __post_init__(self) -> None:
        if self.variant == "softmax" and self.representation:
            raise ValueError(
                "the softmax variant has no representation; set variant to unrolled or published"
            )

    @property
    def neurons_hold(self) -> Representation | None:
        defaults: dict[str, Representation] = {"unrolled": "timed_pip", "published": "scaling_pip"}
        return self.representation or defaults.get(self.variant)


def _build_graph(job: Job, shapes: Array) -> bytes:
    from tickpaper.training.export import export_onnx
    from tickpaper_strategies.hopfield_patterns import networks

    templates, representation = BUILT_IN.values(), job.params.neurons_hold
    inputs, outputs = graph_inputs(shapes, representation), ["score", "correlation"]
    memory = networks.SoftmaxMemory(templates, job.params.seed)
    if representation is None:
        return export_onnx(memory, inputs, outputs)
    if job.params.variant == "unrolled":
        settling = networks.unrolled(templates, representation, job)
    else:
        stored = networks.published(templates, representation)
        if unstable := np.array(list(BUILT_IN))[lahn.stability(stored).exact >= 0].tolist():
            job.warn(f"the published network cannot settle on {', '.join(unstable)}: they are unstable")
        settling = networks.Settling(stored, networks.SETTLED_STEPS)
    # Near an unstable pattern, each step magnifies the rounding.
    return export_onnx(networks.CheckedSettling(settling, memory), inputs, outputs, tolerance=0.01)


def _synthetic_scores(recall: Recall, windows: Array, labels: Array) -> Scores:
    ideals = ideal_windows(BUILT_IN.values())
    scores, _ = recall(unit_rows(windows))
    others: dict[str, dict[str, float | None]] = {
        name: {"accuracy": float((distance(windows, ideals).argmin(axis=1) == labels).mean())}
        for name, distance in (("euclidean", baselines.euclidean), ("dtw", baselines.dtw))
    }
    return Scores({"accuracy": float((scores.argmax(axis=1) == labels).mean())}, others, len(labels))


def _score_between(scanner: Scanner, series: Sequence[Candles], times_ns: Array) -> Scores:
    studies = []
    for candles in series:
        first, end = np.searchsorted(candles.close_ns, [times_ns.min(), times_ns.max() + 1]).tolist()
        if end > max(first, scanner.span - 1):
            studies.append(scan_candles(scanner, candles, first, end))
    return evaluation.score(scanner, studies)


class HopfieldTrainer(Trainer):
    """Stores the templates in a network, sets its thresholds, and scores it."""

    Params = Params
    starters = (Starter(STARTER, ["candles/*USDT-1h.parquet"], {"interval": "1h"}),)

    def train(self, job: Job) -> Trained:
        from tickpaper.training.export import with_contract

        params, windows = job.params, tuple(sorted(set(job.params.windows)))
        series = read_candles(job.inputs, job.warn, job.symbol, params.interval)
        interval = common_interval(series)
        horizon_ns, first = evaluation.HORIZON * INTERVALS_NS[interval], max(windows) - 1
        time_ns = np.concatenate([candles.close_ns[first:] for candles in series])
        moves = np.concatenate([np.diff(np.log(candles.bars["close"][first - 1 :])) for candles in series])
        split = split_by_time(time_ns, time_ns + horizon_ns, params)
        if np.count_nonzero(moves[split.train]) < len(split.train) / 10:
            raise InputError("the close hardly ever changes, so it cannot show what chance looks like")

        random = np.random.default_rng([params.seed, 4])
        noisy, labels = samples(BUILT_IN.values(), NOISY_ELEVEN, SCORED_SAMPLES, random)
        graph = _build_graph(job, unit_rows(random.permutation(noisy)))
        recall = model_recall(Model(graph), params.neurons_hold)
        job.say(f"Setting the thresholds on {params.walks:,} random walks made of the candles' moves.")
        calibration = calibrate_on_walks(recall, windows, params.walks, params.seed, moves[split.train])
        contract = Contract(
            kind=KIND,
            features=("close",),
            feature_version=FEATURE_VERSION,
            scaling="none",
            interval=interval,
            horizon_s=horizon_ns / 1e9,
            classes=tuple(BUILT_IN),
            trained_on=split.trained_on,
            symbols=tuple(candles.symbol for candles in series),
            extras=msgspec.to_builtins(Extras(BUILT_IN, params.neurons_hold, windows, calibration)),
        )
        scanner = Scanner(Model(with_contract(graph, contract)))
        results = {
            "noisy synthetic patterns": _synthetic_scores(recall, noisy, labels),
            "validation": _score_between(scanner, series, time_ns[split.validation]),
            "test": _score_between(scanner, series, time_ns[split.test]),
        }
        summary = f"{params.variant} Hopfield network for {len(BUILT_IN)} chart patterns, on {interval} bars"
        card = Card(summary=summary, results=results, notes=(evaluation.NOTE,))
        return Trained(graph, structs.replace(contract, card=card))

    def evaluate(self, model: Model, job: Job) -> Evaluation:
        scanner = Scanner(model)
        series = read_candles(job.inputs, job.warn, job.symbol, scanner.contract.interval)
        studies = [scan_candles(scanner, candles) for candles in series]
        rows = evaluation.prediction_rows(studies)
        return Evaluation(evaluation.score(scanner, studies), rows, (evaluation.NOTE,))


TRAINER = HopfieldTrainer()
