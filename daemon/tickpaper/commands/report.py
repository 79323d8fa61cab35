"""`report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tickpaper.commands.options import StateDir
from tickpaper.commands.terminal import print_table, say
from tickpaper.errors import InputError

if TYPE_CHECKING:
    from tickpaper.report.results import Report


def report(
    state_dir: StateDir,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE.html", help="Also write the full report.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print everything as JSON.")] = False,
    strategy: Annotated[list[str] | None, Option(help="Report on this one only. Repeatable.")] = None,
    trials: Annotated[
        int, Option(min=1, max=10**9, help="How many strategies you tried in all, counting other runs.")
    ] = 1,
) -> None:
    """Say whether each strategy has an edge after costs, and where the money went."""
    import msgspec

    from tickpaper.storage.folder import StateFolder
    from tickpaper.storage.journal import Journal
    from tickpaper.storage.outputs import replacing

    check_page(output)
    with Journal(StateFolder(state_dir).journal) as journal:
        from tickpaper.report.build import build_report

        found = build_report(journal, strategy or (), trials)
    if output:
        from tickpaper.report.page import report_page

        with replacing(output) as file:
            file.write(report_page(found).encode())
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(found)).decode())
    else:
        _print_summary(found)
        say(f"Wrote {output}." if output else "-o FILE.html writes the full report, with charts.")


def check_page(output: Path | None) -> None:
    from tickpaper.storage.outputs import check_output

    if output:
        if output.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"-o writes a page, so {output} must end in .html; --json prints JSON")
        check_output(output, ())


def _print_summary(found: "Report") -> None:
    from tickpaper.report import summary, wording
    from tickpaper.report.results import SIMULATED

    if not found.strategies:
        return print("This run has no strategies.")
    if found.simulated:
        print(SIMULATED)
    print(wording.headline(found), end="\n\n")
    print_table(*summary.verdicts(found), text_columns=2)
    print("", *summary.explanations(found), "", sep="\n")
    for table in (summary.money, summary.quoting, summary.legs, summary.trading):
        header, rows = table(found)
        if rows:
            print_table(header, rows)
            print()
    return print(*summary.footnotes(found), sep="\n")


COMMANDS = {"Study": [report]}
