"""`features`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tickpaper.commands.options import Recordings
from tickpaper.commands.terminal import progress_bar, say, warn
from tickpaper.errors import InputError


def features(
    recordings: Recordings, output: Annotated[Path, Option("--output", "-o", help="A .csv or .parquet file.")]
) -> None:
    """Write the 13 book features, a row per book message."""
    from tickpaper.recordings.features import write_features
    from tickpaper.recordings.inputs import Inputs

    inputs = Inputs(recordings, warn)
    if output.exists() and any(output.samefile(file) for file in inputs.files):
        raise InputError(f"{output} is one of the inputs; name another output")
    with progress_bar("Computing", inputs.total_bytes) as advance:
        rows = write_features(inputs.events(advance), output, warn)
    say(
        f"Wrote {rows:,} rows to {output}."
        if rows
        else f"warning: the input has no order book; {output} has no rows"
    )


COMMANDS = {"Study": [features]}
