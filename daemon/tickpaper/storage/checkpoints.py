"""Checkpoints: the engine as it stood after a given record, so that a start need not replay everything."""

from collections.abc import Collection
from pathlib import Path

import msgspec
import zstandard
from msgspec import Struct

from tickpaper.errors import InputError
from tickpaper.storage.folder import NewerFormatError, write_atomically

CHECKPOINT_FORMAT = 1
LATEST_KEPT = 2


class _Versioned(Struct):
    format: int


class Checkpoint(_Versioned):
    records: int
    versions: dict[str, str]
    row_counts: dict[str, int]  # of the journal's tables at that record
    engine: bytes


def list_checkpoints(folder: Path) -> dict[int, Path]:
    """By record, oldest first."""
    return {int(path.stem): path for path in sorted(folder.glob("*.checkpoint")) if path.stem.isdecimal()}


def write_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    content = zstandard.ZstdCompressor(1, write_checksum=True).compress(msgspec.msgpack.encode(checkpoint))
    write_atomically(folder / f"{checkpoint.records:014d}.checkpoint", content)


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        content = zstandard.decompress(path.read_bytes())
        if (found := msgspec.msgpack.decode(content, type=_Versioned).format) > CHECKPOINT_FORMAT:
            raise NewerFormatError(path, found, CHECKPOINT_FORMAT)
        return msgspec.msgpack.decode(content, type=Checkpoint)
    except (zstandard.ZstdError, msgspec.DecodeError, MemoryError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def prune_checkpoints(folder: Path, segment_starts: Collection[int]) -> None:
    """Keep the latest few, and the one at the start of each tape file, from which `verify` can begin."""
    for records, path in list(list_checkpoints(folder).items())[:-LATEST_KEPT]:
        if records not in segment_starts:
            path.unlink()
