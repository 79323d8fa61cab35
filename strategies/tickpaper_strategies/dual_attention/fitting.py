"""Fits the forecaster, then the actor on top of it, and exports both as one graph."""

from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tickpaper.training import Job
from tickpaper.training.export import export_onnx
from tickpaper.training.fitting import fit, minibatches, tensor
from tickpaper_strategies.dual_attention.actor import Actor, Experience, fit_actor, market_policy
from tickpaper_strategies.dual_attention.network import Forecast, Forecaster, frequency_loss
from tickpaper_strategies.dual_attention.samples import Samples
from tickpaper_strategies.dual_attention.strategy import OUTPUTS
from tickpaper_strategies.dual_attention.windows import Layout

LARGEST_TARGET = 10.0  # volatilities; a jump after a dead window would outweigh all other rows
ROWS_PER_EPOCH = 32_768  # windows overlap, so a whole pass over a long history is too coarse to stop on
ROWS_AT_ONCE = 1024
LEAST_SHRINKAGE = 0.05  # above zero, so that a forecast keeps its direction
TOLERANCE_BPS = 1e-3


class Fitted(NamedTuple):
    graph: bytes
    notes: list[str]


class _Rows(NamedTuple):
    features: Tensor
    segments: Tensor
    returns: Tensor
    trend: Tensor


class Served(nn.Module):
    """Undoes the window's normalisation, so that the outputs are in the market's terms."""

    def __init__(self, forecaster: Forecaster, actor: Actor, shrinkage: float, trend_bars: int) -> None:
        super().__init__()
        self.forecaster, self.actor, self.shrinkage, self.trend_bars = (
            forecaster,
            actor,
            shrinkage,
            trend_bars,
        )

    def forward(
        self, features: Tensor, segments: Tensor, scale_bps: Tensor, cost_bps: Tensor
    ) -> tuple[Tensor, ...]:
        forecast = self.forecaster(features, segments)
        slope, log_duration = forecast.trend[:, :1], forecast.trend[:, 1:]
        return (
            forecast.returns * self.shrinkage * scale_bps,
            torch.cat([slope * scale_bps, log_duration.exp().clamp(1, self.trend_bars)], dim=1),
            forecast.feature_attention,
            forecast.step_attention,
            market_policy(self.actor, forecast.encoding, scale_bps, cost_bps),
        )


def _normalised(samples: Samples, job: Job) -> _Rows:
    trend = np.hstack([samples.trend[:, :1] / samples.scale_bps, np.log(samples.trend[:, 1:])])
    targets = (
        values.clip(-LARGEST_TARGET, LARGEST_TARGET)
        for values in (samples.returns_bps / samples.scale_bps, trend)
    )
    return _Rows(*(tensor(values, job) for values in (samples.features, samples.segments, *targets)))


@torch.no_grad()
def _forecast(forecaster: Forecaster, rows: _Rows) -> Forecast:
    parts = map(
        forecaster, torch.split(rows.features, ROWS_AT_ONCE), torch.split(rows.segments, ROWS_AT_ONCE)
    )
    return Forecast(*map(torch.cat, zip(*parts, strict=True)))


def _fit_forecaster(training: _Rows, validation: _Rows, layout: Layout, job: Job) -> tuple[Forecaster, bool]:
    """Also returns whether it beat the zero forecast on validation."""
    params = job.params
    forecaster = Forecaster(training.features.shape[1], layout, params.hidden)

    def loss(forecast: Forecast, returns: Tensor, trend: Tensor) -> Tensor:
        of_trend = params.trend_weight * (forecast.trend - trend).square().mean()
        total: Tensor = frequency_loss(forecast.returns - returns, params.frequency_weight) + of_trend
        return total

    found = fit(
        forecaster,
        job,
        lambda: islice(minibatches(job, *training), max(ROWS_PER_EPOCH // params.batch_size, 1)),
        lambda batch: loss(forecaster(*batch[:2]), *batch[2:]),
        lambda: loss(_forecast(forecaster, validation), validation.returns, validation.trend),
    )
    return forecaster, found.best_epoch > 0


def _shrinkage(forecast: Tensor, actual: Tensor) -> float:
    """How much of a forecast move came true, by least squares. Costs are weighed against only that part."""
    move = forecast.sum(dim=1)
    share = (move @ actual.sum(dim=1) / (move @ move)).nan_to_num()
    return float(share.clamp(LEAST_SHRINKAGE, 1))


def fit_and_export(training: Samples, validation: Samples, layout: Layout, job: Job) -> Fitted:
    rows, held_out = _normalised(training, job), _normalised(validation, job)
    job.say(f"Fitting the forecaster to {len(rows.features):,} windows.")
    forecaster, learned = _fit_forecaster(rows, held_out, layout, job)
    shrinkage = _shrinkage(_forecast(forecaster, held_out).returns, held_out.returns)

    def experience(samples: Samples, normalised: _Rows) -> Experience:
        # Rewards are not clipped as targets are: the account would bear the whole of a jump.
        columns = (samples.scale_bps, samples.returns_bps[:, :1] / samples.scale_bps, samples.continues)
        return Experience(_forecast(forecaster, normalised).encoding, *(tensor(x, job) for x in columns))

    job.say("Fitting the actor and the critic.")
    actor, actor_trades = fit_actor(experience(training, rows), experience(validation, held_out), job)
    job.say("Exporting.")
    inputs = validation.inputs._asdict() | {
        "cost_bps": np.full_like(validation.scale_bps, job.params.cost_bps)
    }
    served = Served(forecaster, actor, shrinkage, layout.trend_bars)
    span, cost_bps = job.params.choose_on, job.params.cost_bps
    notes = [
        f"Return forecasts are multiplied by {shrinkage:.2f}, as fitted on {span}."
        if learned
        else f"No epoch beat the zero forecast on {span}, so it forecasts zero and its attention is noise."
    ]
    if not actor_trades:
        notes.append(f"The actor stays flat: at {cost_bps:g} bps an order, nothing beat that on {span}.")
    return Fitted(export_onnx(served, inputs, OUTPUTS, tolerance=TOLERANCE_BPS), notes)
