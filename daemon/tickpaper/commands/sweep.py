"""`sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tickpaper.commands.options import (
    DEFAULT_CONFIG,
    ConfigFile,
    InstrumentsFile,
    Jobs,
    Recordings,
    Scheduler,
)
from tickpaper.commands.terminal import print_table, progress_bar, say, warn

if TYPE_CHECKING:
    from tickpaper.sweep.ranking import Ranking

VARY_HELP = "A config key and its values: A,B,C, or with --random LOW..HIGH or log:LOW..HIGH. Repeatable."


def sweep(
    recordings: Recordings,
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="DIR", help="A folder for the results. Name it again to resume."),
    ],
    config: ConfigFile = DEFAULT_CONFIG,
    vary: Annotated[list[str] | None, Option(metavar="KEY=VALUES", help=VARY_HELP)] = None,
    strategy: Annotated[list[str] | None, Option(help="Sweep this one only. Repeatable.")] = None,
    random: Annotated[int | None, Option(min=1, help="Draw this many, instead of the whole grid.")] = None,
    seed: Annotated[int, Option(help="For --random.")] = 0,
    folds: Annotated[int, Option(min=1, max=50, help="How many out-of-sample spans follow the first.")] = 3,
    train: Annotated[
        str | None,
        Option(metavar="KIND", help="Before each span, train this, or a file.py:function, on the past."),
    ] = None,
    instruments: InstrumentsFile = None,
    symbol: Annotated[str | None, Option(help="Trade only this one; names candles that carry none.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Annotated[bool, Option("--json", help="Print the ranking as JSON.")] = False,
) -> None:
    """Replay many variants of a config, and rank them out of sample."""
    from tickpaper.sweep.search import combinations, read_axes
    from tickpaper.workers import choose_workers

    pool = choose_workers(jobs, scheduler, say)
    tried = combinations(read_axes(vary or ()), random, seed)

    from tickpaper.data.inputs import Inputs
    from tickpaper.sweep import findings
    from tickpaper.sweep.run import run_sweep
    from tickpaper.sweep.tasks import Plan
    from tickpaper.sweep.variants import make_variants

    variants, refused = make_variants(config, strategy or (), tried, train)
    if len(variants) + len(refused) < len(tried):
        warn("some of the values give the same settings, and those are run once")
    inputs = Inputs(recordings, lambda _: None, symbol)  # the replays give its warnings
    files = [file.absolute() for file in inputs.files]
    plan = Plan(files, instruments and instruments.absolute(), symbol, folds, train, output.absolute())
    ranking = run_sweep(plan, inputs, variants, refused, pool, say=say, warn=warn, progress_bar=progress_bar)
    for failure in findings.failures(ranking):
        warn(failure)
    if as_json:
        print((output / "results.json").read_text("utf-8"), end="")
    else:
        _print_ranking(ranking, output)


def _print_ranking(ranking: "Ranking", output: Path) -> None:
    from tickpaper.report import wording
    from tickpaper.report.results import SIMULATED
    from tickpaper.sweep import findings, outputs, page

    if ranking.simulated:
        print(SIMULATED)
    print(findings.headline(ranking), end="\n\n")
    print_table(*outputs.table(ranking), text_columns=len(outputs.keys_varied(ranking)) + 2)
    best = ranking.variants[0]
    print(f"\n{findings.label(best)} ranks first. {findings.belief(best)} {wording.finding(best)}")
    for sentence in findings.standing(ranking):
        print(f"  {sentence}")
    for caution in wording.cautions(best):
        print(f"  {caution}")
    for effect in ranking.effects:
        print(f"{findings.effect_title(ranking, effect)}: {findings.effect(effect)}")
    print("", *findings.footnotes(ranking), sep="\n")
    say(f"Wrote {output / page.PAGE}, which leads to each variant's report, with .csv and .json beside it.")


COMMANDS = {"Study": [sweep]}
