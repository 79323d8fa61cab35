"""`compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tickpaper.commands.options import AsJson
from tickpaper.commands.report import check_page
from tickpaper.commands.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from tickpaper.report.compare.results import Comparison


def compare(
    a: Annotated[Path, Argument(metavar="A", help="The state folder of a run or a replay.")],
    b: Annotated[Path, Argument(metavar="B", help="Another, or the same one.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE.html", help="Also write a page with both curves.")
    ] = None,
    as_json: AsJson = False,
    strategy: Annotated[str | None, Option(help="Only this strategy of A.")] = None,
    against: Annotated[
        str | None, Option(help="Set it beside this strategy of B, whatever its name.")
    ] = None,
) -> None:
    """Set two runs side by side: their settings, the difference in PnL, and where they part."""
    from tickpaper.storage.folder import StateFolder
    from tickpaper.storage.journal import Journal
    from tickpaper.storage.outputs import replacing

    check_page(output)
    with Journal(StateFolder(a).journal) as journal_a, Journal(StateFolder(b).journal) as journal_b:
        from tickpaper.report.compare import build, outputs

        found = build.compare(journal_a, journal_b, strategy, against)
    if output:
        with replacing(output) as file:
            file.write(outputs.comparison_page(found).encode())
    if as_json:
        print_json(found)
    else:
        _print_summary(found)
        say(f"Wrote {output}." if output else "-o FILE.html draws both curves.")


def _print_summary(found: "Comparison") -> None:
    from tickpaper.report import wording
    from tickpaper.report.compare import outputs
    from tickpaper.report.results import SIMULATED

    if found.a.simulated or found.b.simulated:
        print(SIMULATED)
    print(f"A is {outputs.describe(found.a)}\nB is {outputs.describe(found.b)}")
    for pair in found.pairs:
        shared = pair.shared
        print(f"\n{outputs.title(pair)}: {outputs.finding(shared) if shared else outputs.NO_SHARED_TIME}")
        for caution in outputs.cautions(pair):
            print(f"  {caution}")
        if pair.settings:
            print()
            print_table(*outputs.settings(pair), text_columns=3)
        else:
            print(f"  {outputs.SAME_SETTINGS}")
        if shared and not shared.parts_at:
            print(f"  {outputs.parting(shared)}")
        elif shared:
            print()
            print_table(*outputs.outcomes(shared))
            print(f"\n{outputs.parting(shared)}")
            for name, stage in shared.stages.items():
                print(f"  {name}, {wording.signed(stage.pnl)}: {stage.detail}")
    print(f"\nIn USDT. {wording.allowance(found.trials)}")


COMMANDS = {"Study": [compare]}
