"""Files that a user asked for: never in place of an input, and whole or not at all."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from tickpaper.errors import InputError


def check_output(output: Path, inputs: Iterable[Path]) -> None:
    """Call it before the long work, so that a slip in the name does not cost that work."""
    if output.is_dir():
        raise InputError(f"{output} is a folder; name a file to write")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is one of the inputs; name another output")
    folder = next(parent for parent in output.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write {output}: {folder} is not a folder that you can write to")


@contextmanager
def replacing(output: Path) -> Iterator[BinaryIO]:
    """What is written takes the name `output` only when the block ends well."""
    output.parent.mkdir(parents=True, exist_ok=True)
    partial = output.with_name(f".{output.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)


def write_csv(output: Path, columns: Mapping[str, Any]) -> None:
    import pandas as pd

    with replacing(output) as file:
        pd.DataFrame(columns).to_csv(file, index=False)
