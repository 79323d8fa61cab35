"""Forecast errors beside the baselines. Returns are scored, never prices: any price forecast looks right."""

import numpy as np

from tickpaper import Array
from tickpaper.serving import Model, Scores
from tickpaper.training import Evaluation
from tickpaper_strategies.dual_attention.samples import Samples
from tickpaper_strategies.dual_attention.windows import LOG_DURATION, SLOPE, Layout, Windows

BASELINES_NOTE = (
    "zero forecasts no move; alternating_slope reverses the last segment, and last_slope continues it. "
    "No costs are counted here: `tickpaper replay` and `report` do that."
)


def _rms(errors: Array) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _direction_accuracy(forecast: Array, actual: Array) -> float:
    """Where either is zero, the row counts as half right."""
    return float(0.5 + np.mean(np.sign(forecast) * np.sign(actual)) / 2)


def _metrics(
    returns_bps: Array, slope_bps: Array, duration: Array, samples: Samples
) -> dict[str, float | None]:
    move, actual = returns_bps.sum(axis=1, dtype=float), samples.returns_bps.sum(axis=1)
    return {
        "rmse_bps": _rms(move - actual),
        "mae_bps": float(np.abs(move - actual).mean()),
        "direction_accuracy": _direction_accuracy(move, actual),
        "next_bar_rmse_bps": _rms(returns_bps[:, 0] - samples.returns_bps[:, 0]),
        "slope_rmse_bps": _rms(slope_bps - samples.trend[:, 0]),
        "slope_direction_accuracy": _direction_accuracy(slope_bps, samples.trend[:, 0]),
        "duration_mae_bars": float(np.abs(duration - samples.trend[:, 1]).mean()),
    }


def _baselines(samples: Samples, layout: Layout) -> dict[str, dict[str, float | None]]:
    last = samples.segments[:, -1]
    slope = last[:, SLOPE] * samples.scale_bps[:, 0]
    duration = np.minimum(np.exp(last[:, LOG_DURATION]), layout.trend_bars)
    lines = {
        "zero": (np.zeros_like(slope), np.full_like(slope, layout.usual_duration)),
        "alternating_slope": (-slope, duration),
        "last_slope": (slope, duration),
    }
    return {
        name: _metrics(np.repeat(line[0][:, None], layout.horizon, axis=1), *line, samples)
        for name, line in lines.items()
    }


def evaluate(model: Model, windows: Windows, samples: Samples) -> Evaluation:
    layout = windows.layout
    returns_bps, trend, by_feature, by_step, _ = model.run_rows(
        *samples.inputs, np.zeros_like(samples.scale_bps)
    )
    slope_bps, duration = trend.T
    scores = Scores(
        _metrics(returns_bps, slope_bps, duration, samples), _baselines(samples, layout), len(trend)
    )
    rows = {
        "time_ns": samples.time_ns,
        "symbol": samples.symbol,
        "forecast_bps": returns_bps.sum(axis=1),
        "actual_bps": samples.returns_bps.sum(axis=1),
        "forecast_slope_bps": slope_bps,
        "actual_slope_bps": samples.trend[:, 0],
        "forecast_duration_bars": duration,
        "actual_duration_bars": samples.trend[:, 1],
    }
    # Neighbouring forecasts share most of their outcome, and symbols move together.
    apart = max(len(np.unique(samples.time_ns)) // layout.horizon, 1)
    notes = [
        f"Moves are over {layout.horizon} bars of {windows.interval}. With {apart:,} that do not overlap, "
        f"chance alone can put direction_accuracy {min(apart**-0.5, 0.5):.3f} from 0.5.",
        BASELINES_NOTE,
    ]
    if not layout.attention:
        return Evaluation(scores, rows, notes)
    rows |= {f"attention_{name}": shares for name, shares in zip(windows.features, by_feature.T, strict=True)}
    attention = {
        "features": dict(zip(windows.features, by_feature.mean(axis=0, dtype=float).tolist(), strict=True)),
        "steps": by_step.mean(axis=0, dtype=float).tolist(),
    }
    return Evaluation(scores, rows, notes, {"attention": attention})
