"""The scenarios as a picture: the fan of paths, and where they end beside real outcomes."""

from typing import Any, BinaryIO

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tickpaper_strategies.flow.scenarios import Scenarios

FLOW, REAL, LOSS = "#2563a8", "#555555", "#b3372f"
PATHS_DRAWN = 25
BINS = 60
STYLE: Any = {
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def _fan(axes: Axes, scenarios: Scenarios) -> None:
    pnl = np.pad(scenarios.pnl, ((0, 0), (1, 0)))
    bars = np.arange(pnl.shape[1])
    for share, alpha in ((98, 0.12), (90, 0.2), (50, 0.35)):
        low, high = np.percentile(pnl, [50 - share / 2, 50 + share / 2], axis=0)
        axes.fill_between(bars, low, high, color=FLOW, alpha=alpha, linewidth=0, label=f"{share}% of paths")
    axes.plot(bars, pnl[:PATHS_DRAWN].T, color=FLOW, linewidth=0.5, alpha=0.6)
    axes.set(title="Sampled paths", xlabel=f"Bars of {scenarios.summary.interval} ahead", ylabel="PnL, USDT")
    axes.set_xlim(0, bars[-1])
    axes.locator_params(axis="x", integer=True)
    axes.legend(loc="upper left")


def _outcomes(axes: Axes, scenarios: Scenarios) -> None:
    summary, final, real = scenarios.summary, scenarios.pnl[:, -1], scenarios.real_pnl
    ends = [np.percentile(outcomes, [0.1, 99.9]) for outcomes in (final, real) if len(outcomes)]
    edges = np.linspace(np.min(ends), np.max(ends), BINS + 1)
    axes.stairs(
        np.histogram(final, edges)[0] / len(final),
        edges,
        fill=True,
        color=FLOW,
        alpha=0.45,
        label="Flow, from now",
    )
    if len(real):
        label = f"Real, {len(real):,} past runs"
        axes.stairs(np.histogram(real, edges)[0] / len(real), edges, color=REAL, linewidth=1.2, label=label)
    for level, dashes in zip(summary.levels, (":", "--", "-."), strict=False):
        label = f"Value at risk, {level.confidence_pct:g}%"
        axes.axvline(-level.model.value_at_risk, color=LOSS, linestyle=dashes, linewidth=1, label=label)
    axes.set(title=f"After {summary.bars} bars", xlabel="PnL, USDT", ylabel="Share of outcomes", yscale="log")
    axes.legend(loc="upper right")


def draw(scenarios: Scenarios, title: str, file: BinaryIO, file_format: str) -> None:
    with matplotlib.rc_context(STYLE):
        figure = Figure((11, 4.4), dpi=130, layout="constrained")
        figure.suptitle(title, parse_math=False, wrap=True)
        left, right = figure.subplots(1, 2)
        _fan(left, scenarios)
        _outcomes(right, scenarios)
        figure.savefig(file, format=file_format)
