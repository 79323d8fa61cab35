"""A ranking as a table, as JSON and CSV, and as a page with charts."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from matplotlib.figure import Figure

from tickpaper.report import wording
from tickpaper.report.doubts import swing
from tickpaper.report.drawing import ACCENT, MUTED, VERDICT_COLOURS, chart, legend_above, zero_line
from tickpaper.report.page import render
from tickpaper.report.stops import stop_flags
from tickpaper.report.summary import Table
from tickpaper.report.wording import number, signed
from tickpaper.storage.export import as_text, write_csv
from tickpaper.storage.outputs import replacing
from tickpaper.sweep.folder import SweepFolder, write_json
from tickpaper.sweep.ranking import Ranking
from tickpaper.sweep.variants import Failure
from tickpaper.units import SECOND

ROWS_IN_TERMINAL, ROWS_ON_PAGE = 25, 200
IN_SAMPLE = (
    "Caution: a variant marked in sample has a model or gate that was trained on this input. "
    "That flatters it, so it is never called an edge. Sweep later data, or use --train."
)
RANKED_LAST = "Variants that were stopped in any span, and then those that held no position, rank last."


def spelled(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def keys_varied(ranking: Ranking) -> list[str]:
    return list(dict.fromkeys(key for variant in ranking.variants for key in variant.values))


def describe(failure: Failure) -> str:
    values = (f"{key}={spelled(value)}" for key, value in failure.values.items())
    return f"{' '.join([failure.strategy, *values])} failed: {failure.error}"


def headline(ranking: Ranking) -> str:
    length = wording.duration((ranking.end_ns - ranking.start_ns) / SECOND)
    span = f"from {wording.moment(ranking.start_ns)} to {wording.moment(ranking.end_ns)} UTC"
    ranked = f"{wording.plural(len(ranking.variants), 'variant')}, ranked on {length}"
    if ranking.in_sample:
        return f"{ranked}, {span}. In sample: {ranking.in_sample:,} of them."
    if not ranking.out_of_sample:
        return f"{ranked}, {span}."
    return f"{ranked} out of sample, {span}."


def footnotes(ranking: Ranking) -> Iterator[str]:
    yield wording.allowance(ranking.trials)
    if ranking.walk_forward and len(ranking.variants) > 1:
        made = signed(sum(pick.pnl for pick in ranking.walk_forward))
        spans = wording.plural(len(ranking.walk_forward), "span")
        switching = "Without hindsight, switching" if ranking.out_of_sample else "Switching"
        yield f"{switching} to the leader so far before each span made {made} over {spans}."
    if any(variant.stops or not variant.independent_bets for variant in ranking.variants):
        yield RANKED_LAST
    if ranking.in_sample:
        yield IN_SAMPLE
    if ranking.approximate_fills:
        yield wording.APPROXIMATE


def table(ranking: Ranking) -> Table:
    keys = keys_varied(ranking)
    header = ["variant", *keys, "verdict", "net PnL", "interval", "deflated Sharpe", "round trips"]
    return header, [
        [
            variant.name,
            *(spelled(variant.values.get(key, "")) for key in keys),
            wording.flagged_verdict(variant),
            signed(variant.net_pnl),
            wording.bounds(variant.interval),
            number(variant.deflated_sharpe),
            number(variant.round_trips, 0),
        ]
        for variant in ranking.variants[:ROWS_IN_TERMINAL]
    ]


def write_outputs(ranking: Ranking, folder: Path) -> None:
    write_json(SweepFolder(folder).results, ranking)
    with replacing(folder / "results.csv") as file:
        file.write(_as_csv(ranking).encode())
    page = render(
        "tickpaper.sweep",
        "sweep.html",
        ranking=ranking,
        shown=ranking.variants[:ROWS_ON_PAGE],
        keys=keys_varied(ranking),
        spelled=spelled,
        headline=headline(ranking),
        footnotes=footnotes(ranking),
        failures=[describe(failure) for failure in ranking.failures],
        paths=_paths(ranking),
        persistence=_persistence(ranking) if ranking.walk_forward else None,
    )
    with replacing(folder / "results.html") as file:
        file.write(page.encode())


def _as_csv(ranking: Ranking) -> str:
    keys, out = keys_varied(ranking), io.StringIO()
    figures = ("verdict", "net_pnl", "deflated_sharpe", "independent_bets", "round_trips", "first_span_pnl")
    notes = ("interval_low", "interval_high", "caveats", "stops", "worse_usdt", "better_usdt", "simulated")
    rows: list[list[object]] = [["name", "strategy", *keys, *figures, *notes]]
    for variant in ranking.variants:
        values = [variant.values.get(key, "") for key in keys]
        values = [value if type(value) in (int, float) else spelled(value) for value in values]
        found = [getattr(variant, figure) for figure in figures]
        found += [variant.interval.low, variant.interval.high, wording.caveat_flags(variant)]
        found += [stop_flags(variant.stops), *swing(variant.caveats), int(ranking.simulated)]
        rows.append([variant.name, variant.strategy, *values, *found])
    header, *cells = ([as_text(cell) for cell in row] for row in rows)
    write_csv(out, map(str, header), cells)
    return out.getvalue()


@chart
def _paths(figure: Figure, ranking: Ranking) -> str:
    axes = figure.subplots()
    best, *others = ranking.variants
    times = np.linspace(ranking.start_ns, ranking.end_ns, len(best.curve)).astype("datetime64[ns]")
    zero_line(axes)
    axes.plot(times, best.curve, color=ACCENT, linewidth=1.8, label="ranked first", zorder=4)
    for index, variant in enumerate(others[:: len(others) // ROWS_ON_PAGE + 1]):
        label = "" if index else "the others"
        axes.plot(times, variant.curve, color=MUTED, alpha=0.45, linewidth=0.7, label=label)
    axes.set(ylabel="USDT", xmargin=0)
    legend_above(axes)
    return "Each variant's net PnL after the first span, over time"


@chart
def _persistence(figure: Figure, ranking: Ranking) -> str:
    axes = figure.subplots()
    zero_line(axes)
    for verdict, colour in VERDICT_COLOURS.items():
        spans = [
            variant.span_pnl
            if variant.first_span_pnl is None
            else [variant.first_span_pnl, *variant.span_pnl]
            for variant in ranking.variants
            if variant.verdict == verdict
        ]
        if spans:
            first, later = [pnl[0] for pnl in spans], [sum(pnl[1:]) for pnl in spans]
            axes.plot(first, later, "o", color=colour, alpha=0.8, label=wording.verdict_name(verdict))
    axes.set(xlabel="first span traded, USDT", ylabel="later spans, USDT")
    legend_above(axes)
    return "Each variant's net PnL in the first span that it traded, against the later ones"
