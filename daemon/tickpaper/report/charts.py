"""The report's charts. No name that a user chose is drawn in them."""

from itertools import accumulate

import numpy as np
from matplotlib.figure import Figure

from tickpaper.report import wording
from tickpaper.report.drawing import (
    ACCENT,
    AMBER,
    GAIN,
    INK,
    LOSS,
    MUTED,
    WIDE,
    chart,
    legend_above,
    zero_line,
)
from tickpaper.report.results import ConfidenceBand, Curves, HealthPoint, Period, Quoting, StrategyReport

MARKOUT_LINES = {
    "signals": ("signals", ACCENT),
    "taker": ("taker fills", AMBER),
    "maker": ("maker fills", GAIN),
}


@chart
def equity(figure: Figure, strategy: StrategyReport) -> str:
    figure.set_size_inches(WIDE, 3.3)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    curves = strategy.curves
    times = np.array(curves.time_ns, "datetime64[ns]")
    zero_line(top)
    top.plot(times, curves.net_pnl, color=ACCENT, linewidth=1.8, label="net PnL", zorder=4)
    top.plot(times, curves.before_costs, color=AMBER, linewidth=1.1, label="before costs and funding")
    top.plot(times, curves.holding, color=MUTED, linewidth=0.9, label="holding")
    for epoch in strategy.epochs[1:]:
        top.axvline(np.array(epoch.start_ns, "datetime64[ns]"), color=MUTED, linewidth=0.8, linestyle=":")
    top.set(ylabel="USDT", xmargin=0)
    legend_above(top)
    bottom.fill_between(times, curves.drawdown, color=LOSS, alpha=0.45, linewidth=0)
    bottom.set(ylabel="drawdown", xmargin=0)
    bottom.locator_params("y", nbins=2)
    return "Net PnL and drawdown over time, beside holding"


@chart
def waterfall(figure: Figure, period: Period) -> str:
    amounts = {
        label: getattr(period.breakdown, part)
        for part, label in wording.PARTS.items()
        if part not in wording.RARE_PARTS or getattr(period.breakdown, part)
    }
    _draw_parts(figure, amounts, period.net_pnl)
    return "The parts of the net PnL"


@chart
def quoting(figure: Figure, parts: Quoting, net_pnl: float) -> str:
    _draw_parts(
        figure, {label: getattr(parts, part) for part, label in wording.QUOTING_PARTS.items()}, net_pnl
    )
    return "The spread that its quotes earned, and what became of it"


def _draw_parts(figure: Figure, amounts: dict[str, float], net_pnl: float) -> None:
    values = [*amounts.values(), net_pnl]
    starts = [*accumulate(values[:-2], initial=0.0), 0.0]
    colours = [*(GAIN if value > 0 else LOSS for value in amounts.values()), ACCENT]
    axes = figure.subplots()
    axes.use_sticky_edges = False
    axes.barh([*amounts, "net PnL"], values, 0.62, starts, color=colours)
    for row, value in enumerate(values):
        place = axes.get_yaxis_transform()
        axes.annotate(
            wording.signed(value), (1, row), (58, 0), place, "offset points", ha="right", va="center"
        )
    axes.axvline(0, color=MUTED, linewidth=0.8)
    axes.invert_yaxis()
    axes.tick_params("y", labelcolor=INK, grid_linewidth=0)
    axes.locator_params("x", nbins=5)
    axes.set_xlabel("USDT")


@chart
def inventory(figure: Figure, curves: Curves) -> str:
    axes = figure.subplots()
    times = np.array(curves.time_ns, "datetime64[ns]")
    for label, held, colour in (("long", curves.most_long, GAIN), ("short", curves.most_short, LOSS)):
        axes.fill_between(times, held, step="pre", color=colour, alpha=0.55, linewidth=0, label=label)
    zero_line(axes)
    axes.set(ylabel="USDT", xmargin=0)
    legend_above(axes)
    return "The value held long and short over time"


@chart
def legs(figure: Figure, curves: Curves) -> str:
    axes = figure.subplots()
    times = np.array(curves.time_ns, "datetime64[ns]")
    zero_line(axes)
    axes.plot(times, np.array(curves.long_pnl), color=GAIN, linewidth=1.1, label="long")
    axes.plot(times, np.array(curves.short_pnl), color=LOSS, linewidth=1.1, label="short")
    axes.plot(times, curves.net_pnl, color=ACCENT, linewidth=1.8, label="net PnL")
    axes.plot(times, curves.market, color=MUTED, linewidth=0.9, label="market's part")
    axes.set(ylabel="USDT", xmargin=0)
    legend_above(axes)
    return "The PnL of the long and the short leg, and the market's part, over time"


@chart
def markouts(figure: Figure, period: Period) -> str:
    axes = figure.subplots()
    zero_line(axes)
    ticks: dict[float, str] = {}
    for kind, (label, colour) in MARKOUT_LINES.items():
        if points := period.markouts[kind]:
            seconds = [point.horizon_s for point in points]
            mean = np.array([point.mean_bps for point in points])
            margin = 2 * np.array([point.standard_error_bps for point in points], float)
            axes.fill_between(seconds, mean - margin, mean + margin, color=colour, alpha=0.15, linewidth=0)
            axes.plot(seconds, mean, "o:", color=colour, linewidth=1, markerfacecolor="none")
            axes.plot(seconds, np.where(np.isnan(margin), np.nan, mean), "o-", color=colour, label=label)
            ticks |= {point.horizon_s: point.horizon for point in points}
    axes.set(xscale="log", ylabel="bps, before fees")
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.minorticks_off()
    legend_above(axes)
    return "The mean move of the mid after signals and fills"


@chart
def health(figure: Figure, points: list[HealthPoint]) -> str:
    axes = figure.subplots()
    times = np.array([point.time_ns for point in points], "datetime64[ns]")
    axes.plot(times, [point.log_loss for point in points], color=ACCENT, label="model")
    axes.plot(times, [point.prior_log_loss for point in points], color=MUTED, label="class prior")
    axes.set_ylabel("log loss")
    legend_above(axes)
    return "The model's log loss and the prior's over time"


@chart
def confidence(figure: Figure, bands: list[ConfidenceBand]) -> str:
    left, right = figure.subplots(1, 2)
    stated = [band.mean_confidence for band in bands]
    most = max(band.signals for band in bands)
    left.plot([0, 1], [0, 1], color=MUTED, linewidth=0.8, linestyle=":")
    sizes = [10 + 60 * band.signals / most for band in bands]
    left.scatter(stated, [band.hit_rate for band in bands], sizes, color=ACCENT, clip_on=False)
    left.set(xlim=(0, 1), ylim=(0, 1), xlabel="confidence", ylabel="share that were right")
    returns = [band.mean_return_bps for band in bands]
    right.bar(stated, returns, 0.05, color=[GAIN if value > 0 else LOSS for value in returns])
    right.set(xlim=(0, 1.05), xlabel="confidence", ylabel="mean return, bps")
    zero_line(right)
    return "How often signals were right, and what they returned, by their confidence"
