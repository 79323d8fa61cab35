"""`tickpaper weights`."""

import sys
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Option

from tickpaper import iso_time
from tickpaper.commands import StateDir, check_output, read_learners, replacing, say


def weights(
    state_dir: StateDir,
    output: Annotated[Path | None, Option("--output", "-o", help="A .json file, or else stdout.")] = None,
    strategy: Annotated[str | None, Option(help="Which one, if several learn.")] = None,
    symbol: Annotated[str | None, Option(help="Which one, if there are several.")] = None,
    warm_start: Annotated[
        bool, Option("--warm-start", help="Every symbol, with the optimiser's state, for `warm_start`.")
    ] = False,
) -> None:
    """Export what the online learner has learned, for its `model` or `warm_start` key."""
    if output:
        check_output(output, state_dir.glob("journal.*"))
    name, by_symbol, span = read_learners(state_dir, strategy, symbol, several=warm_start)
    learner = next(iter(by_symbol.values()))
    exported = learner.export_warm_start(by_symbol, span) if warm_start else learner.export_weights()
    content = msgspec.json.encode(exported) + b"\n"
    if output:
        with replacing(output) as file:
            file.write(content)
    else:
        sys.stdout.buffer.write(content)
    say(f"Exported {name} on {', '.join(by_symbol)}, as of {iso_time(span[1])}.")
