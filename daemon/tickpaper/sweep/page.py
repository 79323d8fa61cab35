"""A sweep's page, and the reports that it leads to."""

import shlex
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
from msgspec import structs

from tickpaper.report import chart_data, plots, wording
from tickpaper.report.build import build_report
from tickpaper.report.page import render, report_page
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.outputs import replacing
from tickpaper.sweep import findings
from tickpaper.sweep.effects import is_clear, is_tie
from tickpaper.sweep.ranking import Ranked, Ranking

PAGE, REPORTS = "results.html", "reports"
ROWS_ON_PAGE = 200
WITH_REPORTS = 25  # each costs a second pass over its run, so the rest get the command that writes one
MOST_DOTS = 1000


def write_page(ranking: Ranking, folder: Path) -> None:
    page = render(
        "tickpaper.sweep",
        "sweep.html",
        ranking=ranking,
        shown=ranking.variants[:ROWS_ON_PAGE],
        reports=_write_reports(ranking.variants[:WITH_REPORTS], folder),
        command=report_command,
        findings=findings,
        is_clear=is_clear,
        is_tie=is_tie,
        paths=_paths(ranking),
        persistence=_persistence(ranking) if ranking.walk_forward else None,
    )
    with replacing(folder / PAGE) as file:
        file.write(page.encode())


def report_command(variant: Ranked, run: str) -> str:
    return shlex.join(["tickpaper", "report", run, "--strategy", variant.name, "-o", f"{variant.name}.html"])


def _write_reports(variants: list[Ranked], folder: Path) -> dict[tuple[str, str], str]:
    """Returns each page's address, by variant and run. A run that was deleted to save space has none."""
    shutil.rmtree(folder / REPORTS, ignore_errors=True)
    by_run, addresses = defaultdict(list), {}
    for variant in variants:
        for run in variant.runs:
            by_run[run].append(variant)
    for run, own in by_run.items():
        if not (path := StateFolder(folder / run).journal).exists():
            continue
        with Journal(path) as journal:
            report = build_report(journal, [variant.name for variant in own])
        for variant in own:
            span = f".span-{variant.runs.index(run) + 2}" if len(variant.runs) > 1 else ""
            address = addresses[variant.name, run] = f"{REPORTS}/{variant.name}{span}.html"
            alone = structs.replace(
                report, strategies={findings.label(variant): report.strategies[variant.name]}
            )
            with replacing(folder / address) as file:
                file.write(report_page(alone, f"../{PAGE}").encode())
    return addresses


def _paths(ranking: Ranking) -> chart_data.Chart:
    curves = np.array([variant.curve for variant in ranking.variants])
    drawn = [chart_data.series("the first", "accent", curves[0].tolist(), width=2)]
    if len(curves) > 1:
        drawn[:0] = [
            chart_data.series("the others: highest", "gain", curves[1:].max(0).tolist(), width=1),
            chart_data.series("median", "muted", np.median(curves[1:], 0).round(4).tolist(), width=1),
            chart_data.series("lowest", "loss", curves[1:].min(0).tolist(), width=1),
        ]
    times = np.linspace(ranking.start_ns, ranking.end_ns, curves.shape[1]).astype(np.int64).tolist()
    return chart_data.over_time("The net PnL after the first span, over time", times, *drawn)


def _persistence(ranking: Ranking) -> plots.Plot:
    by_verdict = defaultdict(list)
    for variant in ranking.variants[:: len(ranking.variants) // MOST_DOTS + 1]:
        first, *later = [
            *([] if variant.first_span_pnl is None else [variant.first_span_pnl]),
            *variant.span_pnl,
        ]
        title = f"{findings.label(variant)}: {wording.signed(first)}, and then {wording.signed(sum(later))}"
        by_verdict[variant.verdict].append(plots.Dot(first, sum(later), title))
    every = [dot for dots in by_verdict.values() for dot in dots]
    return plots.Plot(
        "Each variant's net PnL in the first span that it traded, against the later ones",
        plots.Axis((dot.x for dot in every), "first span traded, USDT"),
        plots.Axis((dot.y for dot in every), "later spans, USDT"),
        [
            plots.Dots(wording.verdict_name(verdict), plots.VERDICT_COLOURS[verdict], dots)
            for verdict, dots in by_verdict.items()
        ],
    )
