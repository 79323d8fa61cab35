"""`train` and `evaluate` for the conditional flow of the next return."""

import warnings
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta
from scipy import special

from tickpaper import Array, InputError
from tickpaper.bars import INTERVALS_NS
from tickpaper.datasets import common_interval, read_candles
from tickpaper.serving import Card, Contract, Model, Scores
from tickpaper.training import Evaluation, Job, Starter, Trained, Trainer, split_by_time
from tickpaper_strategies.flow import forecast
from tickpaper_strategies.flow.conditions import (
    CONDITION_NAMES,
    CONDITIONS_VERSION,
    MOVES,
    WARM_UP_BARS,
    condition_table,
    moves_of,
)
from tickpaper_strategies.flow.forecast import TraderExtras
from tickpaper_strategies.flow.params import Degrees, FlowParams, Weight, Width
from tickpaper_strategies.flow.scoring import density_metrics
from tickpaper_strategies.flow.trader import STARTER

NODES = 10
LEAST_ROWS_FOR_BASELINES = 30
BASELINE_NOTE = (
    "Both baselines are fitted to the scored returns themselves, symbol by symbol, which favours them. "
    "student_t is scaled by a GARCH(1,1) volatility."
)


class TraderParams(FlowParams, frozen=True, kw_only=True):
    interval: str | None = None  # by default the candles' own
    hidden: Width = 32
    degrees: Degrees = 5.0
    steps: Annotated[int, Meta(ge=1, le=64)] = 2
    batch_size: Annotated[int, Meta(ge=1)] = 512
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.003
    weight_decay: Weight = 0.1
    kinetic_weight: Weight = 0.01


class Examples(NamedTuple):
    time_ns: Array
    known_ns: Array
    symbol: Array
    conditions: Array
    returns: Array  # of the next bar

    def take(self, rows: Array) -> "Examples":
        return Examples(*(column[rows] for column in self))


def read_examples(job: Job, interval: str | None) -> tuple[Examples, str]:
    series = read_candles(job.inputs, job.warn, job.symbol, interval)
    parts, interval = [], common_interval(series)
    for candles in series:
        if (count := len(candles.bars) - WARM_UP_BARS) < 1:
            raise InputError(
                f"{candles.symbol} has {len(candles.bars)} bars of {interval}, and one prediction "
                f"needs {WARM_UP_BARS + 1}; give more candles"
            )
        moves, close_ns = moves_of(candles.bars), candles.close_ns
        table, symbols = condition_table(moves, close_ns)[:-1], np.full(count, candles.symbol)
        parts.append((close_ns[MOVES:-1], close_ns[MOVES + 1 :], symbols, table, moves[0, MOVES:]))
    return Examples(*map(np.concatenate, zip(*parts, strict=True))), interval


def _extras(degrees: float | None) -> TraderExtras:
    def in_base(normal: Array) -> list[float]:
        points = normal if degrees is None else special.stdtrit(degrees, special.ndtr(normal))
        return [float(point) for point in points]

    nodes, weights = special.roots_hermitenorm(NODES)
    low, high = in_base(special.ndtri([0.05, 0.95]))
    return TraderExtras(degrees, in_base(nodes), (weights / weights.sum()).tolist(), (low, high))


def _baselines(returns: Array) -> dict[str, Array]:
    """For one symbol, each baseline's log density and whether its 90% interval held the return."""
    from arch import arch_model
    from scipy import stats

    deviation = returns.std()
    with warnings.catch_warnings(action="ignore"):
        garch = arch_model(returns / deviation, dist="t", rescale=False).fit(disp="off", show_warning=False)
    degrees = garch.params["nu"]
    scale = deviation * garch.conditional_volatility * np.sqrt(1 - 2 / degrees)
    laws = {
        "gaussian": stats.norm(returns.mean(), deviation),
        "student_t": stats.t(degrees, deviation * garch.params["mu"], scale),
    }
    return {
        name: np.array([law.logpdf(returns), abs(law.cdf(returns) - 0.5) <= 0.45])
        for name, law in laws.items()
    }


def _scores(results: dict[str, Array], rows: Array) -> Scores:
    metrics = {
        name: density_metrics(log_density[rows], 1) | {"coverage_90": float(covered[rows].mean())}
        for name, (log_density, covered) in results.items()
    }
    return Scores(metrics.pop("model"), metrics, int(rows.sum()))


def _evaluation(model: Model, extras: TraderExtras, examples: Examples) -> Evaluation:
    conditions, returns = examples.conditions, examples.returns
    log_density = forecast.log_density(model, conditions, returns)
    low, high = forecast.decode_points(model, conditions, list(extras.interval_90)).T
    at_nodes = forecast.decode_points(model, conditions, extras.nodes)
    mean, variance = forecast.moments(at_nodes, np.array(extras.weights))

    results = {"model": np.array([log_density, (low <= returns) & (returns <= high)])}
    symbols = {str(symbol): examples.symbol == symbol for symbol in np.unique(examples.symbol)}
    notes = [f"Baselines need {LEAST_ROWS_FOR_BASELINES} returns of each symbol, and not all the same."]
    if all(rows.sum() >= LEAST_ROWS_FOR_BASELINES and np.ptp(returns[rows]) for rows in symbols.values()):
        notes = [BASELINE_NOTE]
        for rows in symbols.values():
            for name, values in _baselines(returns[rows]).items():
                results.setdefault(name, np.empty((2, len(returns))))[:, rows] = values
    columns = {
        "time_ns": examples.time_ns,
        "symbol": examples.symbol,
        "log_return": returns,
        "log_density": log_density,
        "mean": mean,
        "deviation": np.sqrt(variance),
        "quantile_05": low,
        "quantile_95": high,
    }
    by_symbol = {symbol: _scores(results, rows) for symbol, rows in symbols.items()}
    return Evaluation(_scores(results, np.full(len(returns), True)), columns, notes, {"symbols": by_symbol})


class TraderTrainer(Trainer):
    """Fits and scores the density of the next bar's return."""

    Params = TraderParams
    starters = (Starter(STARTER, ["candles/*USDT-1h.parquet"]),)

    def train(self, job: Job) -> Trained:
        from tickpaper.training.export import export_onnx
        from tickpaper_strategies.flow.fitting import fit_density
        from tickpaper_strategies.flow.networks import ReturnDensity

        params: TraderParams = job.params
        examples, interval = read_examples(job, params.interval)
        split = split_by_time(examples.time_ns, examples.known_ns, params)
        training, held_out = examples.take(split.train), examples.take(split.validation)
        if not training.returns.any():
            raise InputError("the price never moves in the training span; give other candles")
        network = ReturnDensity(training.conditions, training.returns, params)
        note = fit_density(network, job, [examples.conditions, examples.returns], split)
        inputs = {
            "conditions": held_out.conditions,
            "next_return": held_out.returns,
            "noise": np.random.default_rng(0).normal(size=len(held_out.returns)),
        }
        graph = export_onnx(network, inputs, ["log_density", "drawn_return"])

        model, extras = Model(graph), _extras(params.base_degrees)
        validation, test = (_evaluation(model, extras, examples.take(rows)) for rows in split[1:3])
        card = Card(
            summary=f"the density of the next {interval} bar's log return",
            results={"validation": validation.scores, "test": test.scores},
            notes=(note, *test.notes),
        )
        contract = Contract(
            kind=forecast.KIND,
            features=CONDITION_NAMES,
            feature_version=CONDITIONS_VERSION,
            interval=interval,
            horizon_s=INTERVALS_NS[interval] / 1e9 if interval in INTERVALS_NS else None,
            trained_on=split.trained_on,
            symbols=tuple(np.unique(examples.symbol).tolist()),
            extras=msgspec.to_builtins(extras),
            card=card,
        )
        return Trained(graph, contract)

    def evaluate(self, model: Model, job: Job) -> Evaluation:
        examples, _ = read_examples(job, forecast.trader_contract(model).interval)
        return _evaluation(model, model.extras(TraderExtras), examples)


TRAINER = TraderTrainer()
