"""Formations drawn over the prices, and the returns that followed them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import matplotlib
import numpy as np
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from tickpaper import Array
from tickpaper_strategies.hopfield_patterns.study import EVERY_BAR, Outcome, Scanned

INK, MUTED, RULE = "#22262b", "#8a929c", "#e6e8eb"
COLOURS = {1: "#0b72b9", -1: "#d9590b"}
COLUMNS, SHEET_CLOSE_UPS, PAGE_CLOSE_UPS = 4, 12, 20
WIDTH_INCHES, PRICES_INCHES, CLOSE_UP_INCHES, RETURN_INCHES = 14.0, 3.0, 2.2, 0.28
STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,
    "timezone": "UTC",
    "date.converter": "concise",
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "legend.frameon": False,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left", "bottom")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}

Returns = Mapping[str, Mapping[int, Outcome]]
Sighting = tuple[Scanned, int]  # and the bar at which a formation was first seen


def _times(study: Scanned) -> Array:
    return study.candles.close_ns.view("datetime64[ns]")


def _draw_prices(axes: Any, study: Scanned) -> None:
    candles, times, closes = study.candles, _times(study), study.candles.bars["close"]
    axes.plot(times, closes, color=MUTED, linewidth=0.6)
    for side, colour in COLOURS.items():
        ends = [bar for bar, found in study.formations.items() if found.side == side]
        covered = np.zeros(len(closes), bool)
        for bar in ends:
            covered[bar + 1 - study.formations[bar].length : bar + 1] = True
        axes.plot(times, np.where(covered, closes, np.nan), color=colour, linewidth=1.3)
        axes.plot(
            times[ends],
            closes[ends],
            "^" if side > 0 else "v",
            color=colour,
            markersize=5,
            mec="white",
            mew=0.4,
        )
    axes.set_title(
        f"{candles.symbol}, {candles.interval} closes (UTC). Formations: {len(study.formations):,}"
    )
    axes.margins(x=0.01)


def _draw_returns(panel: Any, returns: Returns) -> None:
    panel.suptitle(
        "Mean return after each pattern, before costs, with its 95% interval (hollow: too few for one). "
        "The dashed line is the mean after every bar.",
        x=0.005,
        ha="left",
        fontsize=10,
    )
    horizons = list(returns[EVERY_BAR])
    for axes, horizon in zip(
        panel.subplots(1, len(horizons), sharey=True, squeeze=False)[0], horizons, strict=True
    ):
        for row, outcomes in enumerate(returns.values()):
            if (found := outcomes[horizon]).mean_bps is not None:
                face = INK if found.margin_bps is not None else "white"
                axes.errorbar(
                    found.mean_bps, row, xerr=found.margin_bps, fmt="o", color=INK, mfc=face, ms=4, lw=1
                )
        axes.axvline(returns[EVERY_BAR][horizon].mean_bps or 0, color=MUTED, linestyle="--", linewidth=1)
        axes.set_xlabel(f"bps after {horizon} bars")
        axes.set_yticks(
            range(len(returns)), [f"{name} ({by[horizons[0]].count:,})" for name, by in returns.items()]
        )
        axes.set_ylim(len(returns) - 0.5, -0.5)


def _draw_close_up(axes: Any, study: Scanned, bar: int) -> None:
    """Bars are counted from the one at which it was seen. What came after is shaded."""
    found = study.formations[bar]
    start, after = 1 - found.length, found.length // 2
    bars = study.candles.bars[bar + start : bar + after + 1]
    at, colour = start + np.arange(len(bars)), COLOURS[found.side]
    ranges = [[(x, low), (x, high)] for x, low, high in zip(at, bars["low"], bars["high"], strict=True)]
    axes.add_collection(LineCollection(ranges, colors=MUTED, linewidths=0.6))
    axes.axvspan(0, after, color=RULE, alpha=0.5, linewidth=0)
    axes.plot(at, bars["close"], color=INK, linewidth=0.8)
    axes.plot(at[found.points], bars["close"][found.points], "o-", color=colour, linewidth=1.5, markersize=3)
    if found.neckline:
        places, prices = zip(*found.neckline, (after - start, found.neckline[-1][1]), strict=True)
        axes.plot(start + np.array(places), prices, "--", color=colour, linewidth=1)
    seen = np.datetime_as_string(_times(study)[bar], "m").replace("T", " ")
    title = f"{found.pattern}, correlation {found.correlation:.2f}\n{study.candles.symbol} {seen}"
    axes.set_title(title, fontsize=9, y=1)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(4))


def _draw_close_ups(panel: Any, sightings: Sequence[Sighting], rows: int, title: str) -> None:
    panel.suptitle(
        f"{title} Dashed: the neckline. Shaded: the bars after it was seen.", x=0.005, ha="left", fontsize=10
    )
    grid = panel.add_gridspec(rows, COLUMNS)
    for place, (study, bar) in enumerate(sightings):
        _draw_close_up(panel.add_subplot(grid[divmod(place, COLUMNS)]), study, bar)


def _sheet(studies: Sequence[Scanned], returns: Returns, latest: Sequence[Sighting]) -> Figure:
    rows = -(-len(latest) // COLUMNS)
    heights = [PRICES_INCHES * len(studies), 1 + RETURN_INCHES * len(returns)]
    heights += [0.4 + CLOSE_UP_INCHES * rows] if latest else []
    figure = Figure((WIDTH_INCHES, sum(heights)), layout="constrained")
    panels: Any = figure.subfigures(len(heights), height_ratios=heights, hspace=0.03)
    for axes, study in zip(panels[0].subplots(len(studies), squeeze=False)[:, 0], studies, strict=True):
        _draw_prices(axes, study)
    keys = [Line2D([], [], color=colour, marker="^" if side > 0 else "v") for side, colour in COLOURS.items()]
    panels[0].axes[0].legend(
        keys, ["calls a rise", "calls a fall"], loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2
    )
    _draw_returns(panels[1], returns)
    if latest:
        _draw_close_ups(panels[2], latest, rows, "The latest formations.")
    return figure


def _pages(sightings: Sequence[Sighting]) -> Iterator[Figure]:
    rows = PAGE_CLOSE_UPS // COLUMNS
    for start in range(0, len(sightings), PAGE_CLOSE_UPS):
        page = sightings[start : start + PAGE_CLOSE_UPS]
        # Fixed margins, since a constrained layout draws each page twice.
        figure = Figure((WIDTH_INCHES, CLOSE_UP_INCHES * rows))
        figure.subplots_adjust(0.05, 0.03, 0.99, 0.91, wspace=0.25, hspace=0.5)
        _draw_close_ups(
            figure, page, rows, f"Formations {start + 1} to {start + len(page)} of {len(sightings)}."
        )
        yield figure


def draw(studies: Sequence[Scanned], returns: Returns, file: BinaryIO, file_format: str) -> None:
    """An image has close-ups of the latest formations, and a PDF has pages with all of them."""
    sightings = [(study, bar) for study in studies for bar in study.formations]
    sightings.sort(key=lambda sighting: -sighting[0].candles.close_ns[sighting[1]])
    with matplotlib.rc_context(STYLE):
        if file_format != "pdf":
            _sheet(studies, returns, sightings[:SHEET_CLOSE_UPS]).savefig(file, format=file_format, dpi=110)
            return
        with PdfPages(file) as pdf:
            _sheet(studies, returns, ()).savefig(pdf, format="pdf")
            for page in _pages(sightings):
                page.savefig(pdf, format="pdf")
