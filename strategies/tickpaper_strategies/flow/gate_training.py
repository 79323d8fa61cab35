"""`train` and `evaluate` for the gate's joint density, on recordings or on candles."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from tickpaper import FEATURE_NAMES, Array, InputError, nanoseconds
from tickpaper.bars import BAR_FEATURE_VERSION, FLOW_FEATURES, feature_table, missing_columns, warm_up
from tickpaper.datasets import common_interval, is_candle_file, read_candles, read_rows
from tickpaper.serving import Card, Contract, Model, Scores
from tickpaper.training import Evaluation, Job, Starter, Trained, Trainer, split_by_time
from tickpaper_strategies.flow import gate
from tickpaper_strategies.flow.gate import GateExtras
from tickpaper_strategies.flow.gaussian import Gaussian, volatility_divisors
from tickpaper_strategies.flow.params import FlowParams
from tickpaper_strategies.flow.scoring import density_metrics, run_blocks
from tickpaper_strategies.flow.thresholds import Rule, scales_of

# vpin moves so slowly that its z-score tells how long the daemon has run, not what the market is doing.
BOOK_FEATURES = tuple(name for name in FEATURE_NAMES if name != "vpin")
BOOK_NOISE = 0.3
VALIDATION_QUANTILES = 999
LEAST_ROWS_FOR_HINDSIGHT = 100


class GateParams(FlowParams, frozen=True, kw_only=True):
    interval: str | None = None  # of bars; by default the candles' own
    sample_every_s: Annotated[float, Meta(ge=0.001, le=3600)] = 0.1  # of a book
    noise: Annotated[float, Meta(ge=0.01, le=2)] = BOOK_NOISE  # dequantises a book's z-scores


class Vectors(NamedTuple):
    """Each symbol's rows are in order of time."""

    time_ns: Array
    symbol: Array
    features: Array
    interval: str | None

    def take(self, rows: Array) -> "Vectors":
        return Vectors(self.time_ns[rows], self.symbol[rows], self.features[rows], self.interval)


def _are_candles(inputs: Sequence[Path]) -> bool:
    candles = [path for path in inputs if is_candle_file(path)]
    if candles and (others := [path for path in inputs if path not in candles]):
        raise InputError(f"{candles[0]} holds candles and {others[0]} does not; give one sort of input")
    return bool(candles)


def _joined(parts: list[tuple[Array, str, Array]], interval: str | None, needed: str) -> Vectors:
    if not sum(len(time_ns) for time_ns, _, _ in parts):
        raise InputError(f"the input is too short: the first score needs {needed}")
    times, symbols, features = zip(*parts, strict=True)
    names = np.repeat(symbols, [len(time_ns) for time_ns in times])
    return Vectors(np.concatenate(times), names, np.concatenate(features), interval)


def bar_vectors(job: Job, names: Sequence[str], interval: str | None) -> Vectors:
    series = read_candles(job.inputs, job.warn, job.symbol, interval)
    parts, interval = [], common_interval(series)
    for candles in series:
        if missing := missing_columns(candles.bars, names):
            raise InputError(f"the candles of {candles.symbol} have no {missing[0]}, which the gate needs")
        table = feature_table(candles.bars, names)
        known = np.isfinite(table).all(1)
        parts.append((candles.close_ns[known], candles.symbol, table[known]))
    return _joined(parts, interval, f"{warm_up(names)} bars of {interval}")


def book_vectors(job: Job, names: Sequence[str], every_s: float) -> Vectors:
    """The books that a gate would score: the first of each period, and the first after a gap."""
    period_ns, columns = nanoseconds(every_s), [FEATURE_NAMES.index(name) for name in names]
    parts, latest = [], dict[str, Array]()
    for block in read_rows(job.inputs, job.warn, symbols=[job.symbol] if job.symbol else ()):
        for symbol, rows in block.by_symbol():
            if len(rows := rows[block.warm[rows]]):
                periods = (block.time_ns[rows] - gate.phase_ns(symbol, period_ns)) // period_ns
                turns = np.column_stack([periods, block.stretch[rows]])
                due = rows[np.diff(turns, axis=0, prepend=latest.get(symbol, -1)).any(1)]
                latest[symbol] = turns[-1:]
                parts.append((block.time_ns[due], symbol, block.normalised[due][:, columns]))
    return _joined(parts, None, "an order book that has warmed up")


def _evaluation(model: Model, extras: GateExtras, vectors: Vectors, rule: Rule) -> Evaluation:
    features, dimensions = vectors.features, vectors.features.shape[1]
    scores = run_blocks(model, "log_likelihood", features)
    baselines = {
        name: Gaussian(*map(np.array, stored)).log_density(features)
        for name, stored in extras.gaussians.items()
    }
    scales, hindsight = np.empty(len(scores)), np.full(len(scores), np.nan)
    for symbol in np.unique(vectors.symbol):
        rows = vectors.symbol == symbol
        scales[rows] = scales_of(scores[rows], extras.validation_scores, rule)
        if rows.sum() >= LEAST_ROWS_FOR_HINDSIGHT:
            hindsight[rows] = Gaussian.fit(features[rows], noise=extras.noise).log_density(features[rows])
    notes = [f"The shares are those of a gate with block_pct = {rule.block_pct:g}."]
    if np.isfinite(hindsight).all():
        baselines["gaussian_in_hindsight"] = hindsight
        notes.append("gaussian_in_hindsight is fitted to the scored rows themselves, symbol by symbol.")
    shares = {"blocked_share": float(np.mean(scales == 0)), "halved_share": float(np.mean(scales % 1 > 0))}
    return Evaluation(
        Scores(
            density_metrics(scores, dimensions) | shares,
            {name: density_metrics(values, dimensions) for name, values in baselines.items()},
            len(scores),
        ),
        {"time_ns": vectors.time_ns, "symbol": vectors.symbol, "log_density": scores, "scale": scales},
        notes,
    )


class GateTrainer(Trainer):
    """Fits and scores the density of the book's or the bars' features."""

    Params = GateParams
    EvaluateParams = Rule
    starters = (
        Starter(
            gate.STARTERS["book"],
            ["tapes/binance-*.tape.gz"],
            {"hidden": 32, "kinetic_weight": 0.02, "learning_rate": 0.005},
            ["Fitted to a few minutes of Binance books. Train one on your own recordings."],
        ),
        Starter(gate.STARTERS["bars"], ["candles/*USDT-1h.parquet"], {"epochs": 60, "patience": 20}),
    )

    def starter_for(self, inputs: Sequence[Path]) -> Path:
        return gate.STARTERS["bars" if _are_candles(inputs) else "book"]

    def train(self, job: Job) -> Trained:
        from tickpaper.training.export import export_onnx
        from tickpaper_strategies.flow.fitting import fit_density
        from tickpaper_strategies.flow.networks import JointDensity

        params: GateParams = job.params
        names: tuple[str, ...]
        if on_bars := _are_candles(job.inputs):
            names, noise, vectors = FLOW_FEATURES, 0.0, bar_vectors(job, FLOW_FEATURES, params.interval)
        elif params.interval:
            raise InputError("interval is for candles, and the input is a recording; leave it out")
        else:
            names, noise = BOOK_FEATURES, params.noise
            vectors = book_vectors(job, names, params.sample_every_s)
        split = split_by_time(vectors.time_ns, vectors.time_ns, params)
        training = vectors.features[split.train]
        if not np.ptp(training, axis=0).any():
            raise InputError("the features never change in the training span; give livelier data")
        gaussians = {"gaussian": Gaussian.fit(training, noise=noise)}
        if on_bars:
            gaussians["volatility_scaled_gaussian"] = Gaussian.fit(training, volatility_divisors(names))
        network = JointDensity(list(gaussians.values())[-1], params)
        note = fit_density(network, job, [vectors.features], split, noise)
        held_out = vectors.features[split.validation]
        graph = export_onnx(network, {"features": held_out}, ["log_likelihood"], tolerance=1e-3)

        model, shares = Model(graph), np.arange(1, VALIDATION_QUANTILES + 1) / (VALIDATION_QUANTILES + 1)
        extras = GateExtras(
            np.quantile(run_blocks(model, "log_likelihood", held_out), shares).round(3).tolist(),
            noise,
            {name: (a.tolist(), b.tolist(), c.tolist()) for name, (a, b, c) in gaussians.items()},
        )
        validation, test = (_evaluation(model, extras, vectors.take(rows), Rule()) for rows in split[1:3])
        card = Card(
            summary=f"the joint density of {len(names)} features of {vectors.interval or 'the order'} "
            + ("bars" if on_bars else "book"),
            results={"validation": validation.scores, "test": test.scores},
            notes=(note, *test.notes),
        )
        contract = Contract(
            kind=gate.KIND,
            features=names,
            feature_version=BAR_FEATURE_VERSION if on_bars else gate.BOOK_FEATURE_VERSION,
            scaling="in_graph" if on_bars else "running",
            interval=vectors.interval,
            trained_on=split.trained_on,
            symbols=tuple(np.unique(vectors.symbol).tolist()),
            extras=msgspec.to_builtins(extras),
            card=card,
        )
        return Trained(graph, contract)

    def evaluate(self, model: Model, job: Job) -> Evaluation:
        contract = gate.gate_contract(model)
        if _are_candles(job.inputs) != bool(contract.interval):
            wanted = f"candles of {contract.interval} or finer" if contract.interval else "order books"
            raise InputError(f"{model.name} scores {wanted}, which {job.inputs[0]} does not hold")
        if contract.interval:
            vectors = bar_vectors(job, contract.features, contract.interval)
        else:
            vectors = book_vectors(job, contract.features, gate.EVERY_S)
        return _evaluation(model, model.extras(GateExtras), vectors, job.params)


TRAINER = GateTrainer()
