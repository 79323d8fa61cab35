"""`train dual_attention` and `evaluate`."""

from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from tickpaper.bars import BAR_FEATURE_VERSION, INTERVALS_NS
from tickpaper.datasets import common_interval, read_candles
from tickpaper.serving import Card, Contract, Model
from tickpaper.training import Evaluation, Job, Starter, Trained, Trainer, TrainParams, split_by_time
from tickpaper_strategies.dual_attention import scoring
from tickpaper_strategies.dual_attention.samples import make_samples
from tickpaper_strategies.dual_attention.strategy import STARTER
from tickpaper_strategies.dual_attention.windows import (
    KIND,
    BarsAhead,
    Layout,
    Lookback,
    Segments,
    Tolerance,
    Window,
    Windows,
)

FEATURES = (
    *("return_1", "return_5", "sma_distance_50", "price_position"),
    *("bar_body", "bar_range", "volatility_ratio", "relative_volume"),
)


class Params(TrainParams, frozen=True, kw_only=True):
    interval: str | None = None  # by default, that of the candles
    features: Annotated[tuple[str, ...], Meta(min_length=1)] = FEATURES
    window: Window = 32
    lookback: Lookback = 128
    segments: Segments = 4
    tolerance: Tolerance = 3.0
    horizon: BarsAhead = 8
    trend_bars: BarsAhead = 32
    attention: bool = True
    hidden: Annotated[int, Meta(ge=2, le=256)] = 24
    frequency_weight: Annotated[float, Meta(ge=0, le=1)] = 0.7
    trend_weight: Annotated[float, Meta(ge=0, le=100)] = 0.25
    cost_bps: Annotated[float, Meta(ge=0, le=1000)] = 7.0  # of one order: the actor's fee and slippage
    choose_on: Literal["validation", "training"] = "validation"  # the article's way is "training"
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 4e-3
    batch_size: Annotated[int, Meta(ge=1)] = 128

    def __post_init__(self) -> None:
        if len(set(self.features)) < len(self.features):
            raise ValueError("features names the same one twice")


class DualAttentionTrainer(Trainer):
    """Fits and scores the forecaster and its actor, as one graph."""

    Params = Params
    starters = (Starter(STARTER, ["candles/*USDT-1h.parquet"], {"batch_size": 256, "learning_rate": 2e-3}),)

    def train(self, job: Job) -> Trained:
        params = job.params
        series = read_candles(job.inputs, job.warn, job.symbol, params.interval)
        layout = msgspec.convert(params, Layout, from_attributes=True)
        interval = common_interval(series)
        samples = make_samples(series, Windows(params.features, layout, interval), job)
        split = split_by_time(samples.time_ns, samples.known_ns, params)
        training, validation, test = map(samples.take, (split.train, split.validation, split.test))
        layout = msgspec.structs.replace(layout, usual_duration=float(np.median(training.trend[:, 1])))

        from tickpaper_strategies.dual_attention.fitting import fit_and_export

        fitted = fit_and_export(
            training, training if params.choose_on == "training" else validation, layout, job
        )
        model, windows = Model(fitted.graph), Windows(params.features, layout, interval)
        on_validation, on_test = (scoring.evaluate(model, windows, part) for part in (validation, test))
        card = Card(
            summary=f"forecasts {layout.horizon} bars of {interval} and the coming trend"
            + ("" if layout.attention else ", without attention"),
            results={"validation": on_validation.scores, "test": on_test.scores},
            notes=(*on_test.notes, *fitted.notes),
        )
        contract = Contract(
            kind=KIND,
            features=params.features,
            feature_version=BAR_FEATURE_VERSION,
            scaling="none",
            interval=interval,
            horizon_s=layout.horizon * INTERVALS_NS[interval] / 1e9,
            trained_on=split.trained_on,
            symbols=tuple(np.unique(training.symbol).tolist()),
            extras=msgspec.to_builtins(layout),
            card=card,
        )
        return Trained(fitted.graph, contract)

    def evaluate(self, model: Model, job: Job) -> Evaluation:
        windows = Windows.of(model)
        series = read_candles(job.inputs, job.warn, job.symbol, windows.interval)
        return scoring.evaluate(model, windows, make_samples(series, windows, job))


TRAINER = DualAttentionTrainer()
