"""Checkpoints: the engine as it stood after a given record, so that a start need not replay everything."""

from collections.abc import Collection
from pathlib import Path

import msgspec
import zstandard
from msgspec import Struct

from tickpaper.records import Record
from tickpaper.storage.folder import DamagedError, NewerFormatError, write_atomically
from tickpaper.storage.journal import Journal
from tickpaper.storage.schema.checkpoint_steps import STEPS
from tickpaper.storage.schema.engine import StoredEngine
from tickpaper.storage.versions import versions

CHECKPOINT_FORMAT = len(STEPS) + 1
LATEST_KEPT = 2


class _Versioned(Struct):
    format: int


class _File(Record, frozen=True):
    format: int
    records: int
    versions: dict[str, str]
    row_counts: dict[str, int]
    engine: bytes


class Checkpoint(Struct, frozen=True):
    records: int
    versions: dict[str, str]
    row_counts: dict[str, int]  # of the journal's tables at that record
    engine: StoredEngine


def list_checkpoints(folder: Path) -> dict[int, Path]:
    """By record, oldest first."""
    return {int(path.stem): path for path in sorted(folder.glob("*.checkpoint")) if path.stem.isdecimal()}


def write_checkpoint(
    folder: Path, records: int, journal: Journal, engine: StoredEngine, made_by: dict[str, str] | None = None
) -> Path:
    packed = msgspec.msgpack.encode(engine)
    file = _File(CHECKPOINT_FORMAT, records, made_by or versions(), journal.row_counts(), packed)
    content = zstandard.ZstdCompressor(1, write_checksum=True).compress(msgspec.msgpack.encode(file))
    write_atomically(path := folder / f"{records:014d}.checkpoint", content)
    return path


def read_checkpoint(path: Path, journal: Journal | None) -> Checkpoint:
    """An older one is migrated in memory, with what it lacks taken from the journal."""
    try:
        content = zstandard.decompress(path.read_bytes())
        if (found := msgspec.msgpack.decode(content, type=_Versioned).format) > CHECKPOINT_FORMAT:
            raise NewerFormatError(path, found, CHECKPOINT_FORMAT)
        file = msgspec.msgpack.decode(content, type=_File)
        engine = msgspec.msgpack.decode(_migrated(file, journal), type=StoredEngine)
    except (zstandard.ZstdError, msgspec.DecodeError, KeyError, MemoryError, OverflowError) as error:
        raise DamagedError(f"{path} is damaged: {error}", path.parent.parent) from None
    if f"{file.records:014d}" != path.stem:
        raise DamagedError(f"{path} is damaged: it holds record {file.records}", path.parent.parent)
    return Checkpoint(file.records, file.versions, file.row_counts, engine)


def _migrated(file: _File, journal: Journal | None) -> bytes:
    if file.format == CHECKPOINT_FORMAT:
        return file.engine
    fields = msgspec.msgpack.decode(file.engine)
    opened_ns = journal.opening_times(0, file.row_counts["fills"]) if journal else {}
    for step in STEPS[file.format - 1 :]:
        fields = step(fields, opened_ns)
    return msgspec.msgpack.encode(fields)


def prune_checkpoints(folder: Path, segment_starts: Collection[int]) -> None:
    """Keep the latest few, and the one at the start of each tape file, from which `verify` can begin."""
    for records, path in list(list_checkpoints(folder).items())[:-LATEST_KEPT]:
        if records not in segment_starts:
            path.unlink(missing_ok=True)
