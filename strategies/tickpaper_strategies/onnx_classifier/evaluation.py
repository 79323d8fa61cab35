"""`evaluate` for a model on named inputs: a regressor, or a classifier of two or three classes."""

from typing import Annotated

import numpy as np
from msgspec import UNSET, Meta, structs

from tickpaper import Array, InputError
from tickpaper.bars import INTERVALS_NS
from tickpaper.datasets import (
    CLASSES,
    check_definitions,
    default_threshold_bps,
    label_moves,
    load_features,
    read_inputs,
    resolve_inputs,
    window_rows,
)
from tickpaper.serving import Metrics, Model, Scores
from tickpaper.training import Evaluation, Job, class_shares, classification_metrics
from tickpaper_strategies.onnx_classifier.layout import ModelKeys
from tickpaper_strategies.onnx_classifier.predictor import Predictor
from tickpaper_strategies.onnx_classifier.scoring import BINS, directions, shares_by_bin, trading_metrics
from tickpaper_strategies.onnx_classifier.strategy import DEFAULT_CONFIDENCE, DEFAULT_HORIZON_S, Confidence

ThresholdBps = Annotated[float, Meta(ge=0, le=10_000)]

COSTS = (
    "Gross bps are mid to mid, with no latency. A taker's round trip on Bybit costs 11 bps and the spread."
)
ROUND_TRIP_BPS = 11.0
VALUES_AT_ONCE = 4_000_000


class ScoringParams(ModelKeys, frozen=True):
    """The labels default to the contract's. The rest are the strategy's keys."""

    horizon_s: Annotated[float, Meta(ge=0.01, le=1e8)] | None = None
    threshold_bps: ThresholdBps | None = None
    min_confidence: Confidence = DEFAULT_CONFIDENCE


def evaluate(model: Model, job: Job) -> Evaluation:
    params: ScoringParams = job.params
    predictor = Predictor(model, params)
    need, contract = predictor.layout.need, model.contract
    if job.config is None and (own := [name for name in need.names if "." in name.rpartition("USDT.")[2]]):
        raise InputError(f"{own[0]} comes from a config's [features]; name that config with -c")
    features = load_features(job.config) if job.config else {}
    wanted = resolve_inputs(need.names, need.interval, need.window, features)
    check_definitions(need.definitions, wanted)
    one_step_s = INTERVALS_NS[need.interval] / 1e9 if need.interval else DEFAULT_HORIZON_S
    horizon_s = params.horizon_s or (contract.horizon_s if contract else None) or one_step_s
    simple = "return_1" if need.interval else "imbalance"
    with_simple = structs.replace(wanted, names=tuple(dict.fromkeys([*wanted.names, simple])))
    table = read_inputs(job.inputs, with_simple, horizon_s, job.warn, symbol=job.symbol, config=job.config)
    windows, values = window_rows(table, wanted), table[list(wanted.names)].to_numpy()
    windows = windows[table["time_ns"].to_numpy()[windows[:, -1]] >= job.since_ns]
    table = table.iloc[windows[:, -1]]
    move_bps = table["return_bps"].to_numpy()
    if np.isnan(move_bps).all():
        raise InputError(f"no row has every input and a price {horizon_s:g} s later; give a longer input")
    parts = np.array_split(windows, min(windows.size * values.shape[1] // VALUES_AT_ONCE + 1, len(windows)))
    answers = np.concatenate([predictor.predict_rows(values[part]) for part in parts])
    failed = np.isnan(answers[:, 0])
    if not (scored := ~np.isnan(move_bps) & ~failed).any():
        raise InputError(f"{model.name} gave no answer of use for any labelled row")
    if failed.any():
        job.warn(f"{failed.sum():,} of {len(failed):,} inferences gave no answer of use, and are not scored")

    hint = np.nan_to_num(table[simple].to_numpy()[scored])
    if predictor.is_regressor:
        scores, columns, note = _of_forecasts(answers[:, 0], move_bps, scored, {simple: hint}, params)
    else:
        is_binary = predictor.layout.predicts == "up_probability"
        scores, columns, note = _of_classes(answers, move_bps, scored, {simple: hint}, params, is_binary)
    notes = [
        f"{note} in {horizon_s:g} s.",
        "The baselines are fitted to these very rows, which favours them.",
        COSTS,
    ]
    rows = {"time_ns": table["time_ns"].to_numpy(), "symbol": table["symbol"].to_numpy(object), **columns}
    return Evaluation(scores, rows, notes)


def _of_forecasts(
    forecast_bps: Array, move_bps: Array, scored: Array, hints: dict[str, Array], params: ScoringParams
) -> tuple[Scores, dict[str, Array], str]:
    entry_bps, moves = ROUND_TRIP_BPS if params.entry_bps is UNSET else params.entry_bps, move_bps[scored]

    def signals(forecast: Array) -> Array:
        return np.where(np.abs(forecast) > entry_bps, np.sign(forecast), 0).astype(int)

    def metrics(forecast: Array) -> Metrics:
        errors, called = forecast - moves, (forecast != 0) & (moves != 0)
        return {
            "rmse_bps": float(np.sqrt(np.mean(errors**2))),
            "mae_bps": float(np.abs(errors).mean()),
            "r2": float(1 - (errors @ errors) / (moves @ moves)) if moves.any() else None,
            "correlation": float(np.corrcoef(forecast, moves)[0, 1])
            if np.ptp(forecast) and np.ptp(moves)
            else None,
            "direction_accuracy": float((forecast * moves > 0)[called].mean()) if called.any() else None,
        } | trading_metrics(signals(forecast), moves)

    baselines = {"zero": np.zeros_like(moves), "mean": np.full_like(moves, moves.mean())}
    for name, hint in hints.items():
        design = np.column_stack([np.ones_like(hint), hint])
        baselines[name] = design @ np.linalg.lstsq(design, moves)[0]
    scores = Scores(
        metrics(forecast_bps[scored]), {name: metrics(each) for name, each in baselines.items()}, len(moves)
    )
    columns = {"predicted_bps": forecast_bps, "signal": signals(forecast_bps), "return_bps": move_bps}
    return scores, columns, f"A signal is a forecast of over {entry_bps:g} bps"


def _of_classes(
    probabilities: Array,
    move_bps: Array,
    scored: Array,
    hints: dict[str, Array],
    params: ScoringParams,
    is_binary: bool,
) -> tuple[Scores, dict[str, Array], str]:
    threshold_bps = params.threshold_bps
    if threshold_bps is None:
        threshold_bps = 0.0 if is_binary else default_threshold_bps(move_bps)
    all_labels, moves = label_moves(move_bps, threshold_bps), move_bps[scored]
    labels = (all_labels[scored] == CLASSES.index("BUY")).astype(int) if is_binary else all_labels[scored]

    def metrics(given: Array) -> Metrics:
        given = np.broadcast_to(given, (len(labels), given.shape[-1]))
        signals = directions(np.insert(given, 1, 0.0, axis=1) if is_binary else given, params.min_confidence)
        return classification_metrics(given, labels) | trading_metrics(signals, moves)

    prior = class_shares(labels, 2 if is_binary else len(CLASSES))
    baselines = {"class_prior": metrics(prior)}
    for name, hint in hints.items():
        bins = np.searchsorted(np.quantile(hint, np.arange(1, BINS) / BINS), hint)
        baselines[name] = metrics(shares_by_bin(bins, labels, prior)[bins])
    own = probabilities[scored]
    columns = {
        **{f"p_{name.lower()}": column for name, column in zip(CLASSES, probabilities.T, strict=True)},
        "signal": directions(probabilities, params.min_confidence),
        "return_bps": move_bps,
        "label": np.array(["SELL", "SELL" if is_binary else "HOLD", "BUY", ""], object)[all_labels],
    }
    note = f"A label is a {'rise' if is_binary else 'move'} of over {threshold_bps:.3g} bps"
    return Scores(metrics(own[:, ::2] if is_binary else own), baselines, len(labels)), columns, note
