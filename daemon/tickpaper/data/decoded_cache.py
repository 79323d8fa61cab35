"""Recordings as blocks of frames, kept on disk so that the next replay need not decode them again.

An entry is named by a hash of the file's content and of the code that reads it, so none can be stale.
"""

import hashlib
import os
import shutil
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, reduce
from itertools import islice
from operator import or_
from pathlib import Path
from typing import IO, Any, get_args

import msgspec
import zstandard
from isal.isal_zlib import crc32
from msgspec import Struct

import tickpaper
from tickpaper.data.readers import Progress, read_packed
from tickpaper.engine.restatement import Restate
from tickpaper.errors import InputError, Warn
from tickpaper.events import BarHistory, Carryover, Event, Kline, Liquidations
from tickpaper.runs.frames import FrameBlock, PackedFrames
from tickpaper.storage.schema.tape import OwnRecord, Translated

FRAMES_A_BLOCK = 8192
SMALLEST_KEPT_BYTES = 256 * 1024
USUAL_LIMIT_MB = 4000
LEAST_FREE_BYTES = 5_000_000_000  # a daemon on the same disk must not be braked for the sake of a cache
# Compressing triples what fits, but adds a tenth to a first replay. So it waits until room may be needed.
UNCOMPRESSED_SHARE = 0.25  # of the limit, for each process
_STARTED_S = time.time()
_HEAD = struct.Struct("<QII")  # of a part: its length, the checksum so far, and whether it is compressed
_OTHER_EVENTS = {Kline, Liquidations, BarHistory, Carryover, Restate, *get_args(OwnRecord)} - {
    *get_args(Translated)
}
_decode_others = msgspec.msgpack.Decoder(list[reduce(or_, _OTHER_EVENTS)]).decode  # type: ignore[misc]


class _Part(Struct):
    """A block, and what the reader said and how far it got while making it. The last part has no frames."""

    warnings: list[str] = []
    file_bytes: int = 0
    packed: PackedFrames | None = None
    others: bytes = b""


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tickpaper"  # noqa: PTH111
    return Path(os.environ.get("TICKPAPER_CACHE_DIR") or usual) / "recordings"


def read_frames(
    path: Path, warn: Warn, on_progress: Progress | None = None, cached: bool = True
) -> Iterator[Event]:
    """The events of `read_recording`, most of them in runs."""
    for part, block in _parts(path) if cached else _decoded(path):
        for warning in part.warnings:
            warn(warning)
        if on_progress:
            on_progress(part.file_bytes)
        if block:
            yield from block.runs()


def _parts(path: Path) -> Iterator[tuple[_Part, FrameBlock | None]]:
    limit = _limit_bytes()
    if not (limit and path.is_file() and SMALLEST_KEPT_BYTES <= path.stat().st_size <= limit):
        yield from _decoded(path)
        return
    entry, given = cache_folder() / _name_of(path), 0
    try:
        for each in _kept(entry):
            yield each
            given += 1
    except (OSError, struct.error, zstandard.ZstdError, msgspec.DecodeError, MemoryError, OverflowError):
        yield from islice(_keeping(path, entry, limit), given, None)  # there is none, or it is damaged


def _limit_bytes() -> int:
    text = os.environ.get("TICKPAPER_CACHE_MB") or str(USUAL_LIMIT_MB)
    if not text.isdecimal():
        raise InputError(
            f"TICKPAPER_CACHE_MB is {text!r}; give a whole number of megabytes, or 0 for no cache"
        )
    return int(text) * 1_000_000


@cache
def _reader_hash() -> bytes:
    sources = sorted(Path(tickpaper.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join([msgspec.__version__.encode(), *map(Path.read_bytes, sources)])).digest()


def _name_of(path: Path) -> str:
    """The path counts too: it can name the symbol, and warnings quote it."""
    with path.open("rb") as file:
        content = hashlib.file_digest(file, "sha256").digest()
    return hashlib.sha256(_reader_hash() + content + bytes(path)).hexdigest()


def _decoded(path: Path) -> Iterator[tuple[_Part, FrameBlock | None]]:
    part = _Part()

    def advance(size: int) -> None:
        part.file_bytes += size

    def warn(warning: str) -> None:
        part.warnings.append(warning)

    for block in read_packed(path, FRAMES_A_BLOCK, warn, advance):
        yield part, block
        part = _Part()
    yield part, None


def _kept(entry: Path) -> Iterator[tuple[_Part, FrameBlock | None]]:
    with entry.open("rb") as file:
        with suppress(OSError):
            entry.touch()
        so_far = 0
        while True:
            size, checksum, is_compressed = _HEAD.unpack(file.read(_HEAD.size))
            if (so_far := crc32(content := file.read(size), so_far)) != checksum:
                raise OSError("it is damaged")
            part = msgspec.msgpack.decode(
                zstandard.decompress(content) if is_compressed else content, type=_Part
            )
            yield part, FrameBlock(part.packed, _decode_others(part.others)) if part.packed else None
            if part.packed is None:
                return


def _keeping(path: Path, entry: Path, limit: int) -> Iterator[tuple[_Part, FrameBlock | None]]:
    """A cache that cannot be written is no fault."""
    writer = _Writer(entry, limit)
    try:
        for part, block in _decoded(path):
            if block:
                part.packed, part.others = block.packed, msgspec.msgpack.encode(block.others)
            writer.write(part)
            if block is None and _name_of(path) == entry.name:  # else it changed while it was being read
                writer.finish()
            yield part, block
    finally:
        writer.discard()


class _Writer:
    """Owns the unfinished file. It gives up at the first fault, and when there is no more room."""

    written_bytes = 0  # by all of this process's writers

    def __init__(self, entry: Path, limit: int) -> None:
        self._entry, self._limit, self._room, self._checksum = entry, limit, 0, 0
        self._file: IO[bytes] | None = None
        with suppress(OSError):
            entry.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._file = tempfile.NamedTemporaryFile(dir=entry.parent, prefix="partial-", delete=False)  # noqa: SIM115

    def write(self, part: _Part) -> None:
        if self._file is None:
            return
        content = msgspec.msgpack.encode(part)
        if is_compressed := _Writer.written_bytes >= UNCOMPRESSED_SHARE * self._limit:
            content = zstandard.compress(content, -1)
        _Writer.written_bytes += len(content)
        self._checksum = crc32(content, self._checksum)
        try:
            self._room -= len(content) + _HEAD.size
            if self._room < 0:
                self._room = _make_room(self._entry.parent, self._limit, len(content) + _HEAD.size)
            self._file.writelines([_HEAD.pack(len(content), self._checksum, is_compressed), content])
            self._file.flush()
        except OSError:
            self.discard()

    def finish(self) -> None:
        if self._file:
            with suppress(OSError):
                Path(self._file.name).replace(self._entry)

    def discard(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError):
                Path(file.name).unlink(missing_ok=True)
                file.close()


def _make_room(folder: Path, limit: int, needed: int) -> int:
    """Delete the least lately used, but none that this command has used. Returns the room left."""
    entries: list[tuple[Any, Path]] = [(path.stat(), path) for path in folder.iterdir()]
    room = limit - needed - sum(status.st_size for status, _ in entries)
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
        if room < 0 and status.st_mtime < _STARTED_S:
            path.unlink(missing_ok=True)
            room += status.st_size
    if room < 0 or shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
        raise OSError("the cache is full")
    return min(room, limit // 100)  # then it looks again, since other processes may be writing too
