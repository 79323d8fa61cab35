"""The tape: every input the engine had, a line each, in numbered zstd files."""

import os
import re
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import zstandard

from tickpaper.bybit.frames import Reply, decode_frame
from tickpaper.errors import InputError
from tickpaper.events import Event
from tickpaper.storage.folder import DamagedError, NewerFormatError, is_at, sync
from tickpaper.storage.lines import read_blocks
from tickpaper.storage.schema.tape import decode_own_record
from tickpaper.units import SECOND, iso_time

TAPE_FORMAT = 3
OWN_RECORD = b'{"tickpaper"'
_HEADER = b'{"tickpaper":"header"'
COMPRESSION_LEVEL = 1  # on frames, levels 2 and 3 take longer and are no smaller
# It is compressed in pieces, with a breath after each, in which frames that wait for the same core go first.
MOST_PIECES, LEAST_LINES_A_PIECE, BREATH_S = 10, 50, 1e-5
_SEGMENT_NAME = re.compile(r"(\d{14})-\w+\.tape\.zst")


class _Versioned(msgspec.Struct):
    format: int


_decode_format = msgspec.json.Decoder(_Versioned).decode


def decode_record(time_ns: int, payload: bytes) -> Event | Reply | None:
    if not payload.startswith(OWN_RECORD):
        return decode_frame(time_ns, payload)
    # A newer header may have keys that we would refuse, so its format is read first.
    if payload.startswith(_HEADER) and (found := _decode_format(payload).format) > TAPE_FORMAT:
        raise NewerFormatError("the tape", found, TAPE_FORMAT)
    record = decode_own_record(payload)
    return record if record.time_ns == time_ns else msgspec.structs.replace(record, time_ns=time_ns)


class Segment(NamedTuple):
    """One file of the tape. Records are numbered from 0 across all files."""

    first_record: int
    path: Path

    @property
    def started_ns(self) -> int:
        """To the second."""
        return int(datetime.fromisoformat(re.split("[-.]", self.path.name)[1]).timestamp()) * SECOND


def list_segments(folder: Path) -> list[Segment]:
    names = (_SEGMENT_NAME.fullmatch(path.name) for path in folder.glob("*.tape.zst"))
    return sorted(Segment(int(name[1]), folder / name[0]) for name in names if name)


def read_tape(
    folder: Path, start: int, needed: int, on_overlap: Callable[[Segment], None] | None = None
) -> Iterator[tuple[Segment, int, list[bytes]]]:
    """Blocks of whole lines from record `start` on, each with its file and its first record's number.

    Records before `needed` must be there. After it, what a crash tore off the end was never shown to
    anyone, and is passed over. `on_overlap` hears of a file that runs on past the start of the next.
    """
    segments = list_segments(folder)
    position = start
    for segment, following in zip(segments, [*segments[1:], None], strict=False):
        end = following.first_record if following else None
        if end is not None and end <= position:
            continue
        if segment.first_record > position:
            break
        at = segment.first_record
        try:
            for lines in read_blocks(segment.path):
                if lines and not lines[-1].endswith(b"\n"):
                    lines.pop()
                wanted = lines[max(position - at, 0) : None if end is None else max(end - at, 0)]
                at += len(lines)
                if on_overlap and end is not None and at > end:
                    on_overlap(segment)
                if wanted:
                    yield segment, position, wanted
                    position += len(wanted)
        except NewerFormatError:
            raise
        except InputError as error:
            if position < (needed if end is None else end):
                raise DamagedError(error, folder.parent) from None
    if position < needed:
        problem = f"the tape in {folder} lacks record {position}, though the journal reaches {needed}"
        raise DamagedError(problem, folder.parent)


def whole_lines(segment: Segment) -> Iterator[list[bytes]]:
    """In blocks, as far as the file can be read."""
    with suppress(InputError):
        for lines in read_blocks(segment.path):
            yield lines if not lines or lines[-1].endswith(b"\n") else lines[:-1]


def sum_up(segment: Segment, most: int) -> tuple[int, int]:
    """How many records the file holds, up to `most`, and their CRC-32."""
    records = checksum = 0
    for block in whole_lines(segment):
        lines = block[: most - records]
        records, checksum = records + len(lines), zlib.crc32(b"".join(lines), checksum)
        if records == most:
            break
    return records, checksum


def decode_line(line: bytes) -> Event | None:
    """One of our own tape's lines, which are known to be well formed."""
    stamp, _, payload = line.partition(b" ")
    record = decode_record(int(stamp), payload)
    return record if isinstance(record, Event) else None


def first_event(segment: Segment) -> Event | None:
    return decode_line(next(chain.from_iterable(read_blocks(segment.path))))


def check_format(segment: Segment) -> None:
    """Read the file's header, which a start from a checkpoint skips. Damage is for `read_tape` to judge."""
    try:
        for line in islice(chain.from_iterable(read_blocks(segment.path)), 3):  # it may come third
            decode_line(line)
    except NewerFormatError:
        raise
    except (InputError, ValueError):
        pass


class TapeWriter:
    """One new file. A restart never appends to an old one, whose end may be torn."""

    def __init__(self, folder: Path, first_record: int, time_ns: int) -> None:
        folder.mkdir(exist_ok=True)
        # A crash's leftover, with no record in the journal. If the clock went back, it would hide this file.
        for leftover in folder.glob(f"{first_record:014d}-*.tape.zst"):
            leftover.unlink()
        started = re.sub("[-:]", "", iso_time(time_ns))
        self.segment = Segment(first_record, folder / f"{first_record:014d}-{started}.tape.zst")
        self.records = self.checksum = 0
        self._file = self.segment.path.open("a+b")  # so that after a cut, its size is wrong for good
        self._size = self._packed_checksum = 0
        self._changed_ns = os.fstat(self._file.fileno()).st_mtime_ns
        self._compressor = zstandard.ZstdCompressor(COMPRESSION_LEVEL, write_checksum=True).compressobj()
        sync(folder)

    def append(self, lines: list[bytes]) -> None:
        """On return the lines are on disk, and a reader can decompress them."""
        step, packed, checksum = max(len(lines) // MOST_PIECES + 1, LEAST_LINES_A_PIECE), [], self.checksum
        for at in range(0, len(lines), step):
            if at:
                time.sleep(BREATH_S)
            text = b"".join(lines[at : at + step])
            packed += [
                self._compressor.compress(text),
                self._compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK),
            ]
            checksum = zlib.crc32(text, checksum)
        self._write(b"".join(packed))
        self.records, self.checksum = self.records + len(lines), checksum

    def is_in_place(self) -> bool:
        return is_at(self._file.fileno(), self.segment.path)

    def was_altered(self) -> bool:
        found = os.fstat(self._file.fileno())
        if found.st_size != self._size or found.st_mtime_ns == self._changed_ns:
            return found.st_size != self._size
        self._changed_ns = found.st_mtime_ns
        return zlib.crc32(os.pread(self._file.fileno(), self._size, 0)) != self._packed_checksum

    def write_again(self) -> None:
        """To its path, from the open file, which has been deleted or moved."""
        self.segment.path.parent.mkdir(exist_ok=True)
        old, self._file = self._file, self.segment.path.open("a+b")
        with old:
            old.seek(0)
            shutil.copyfileobj(old, self._file)
        self._write(b"")
        sync(self.segment.path.parent)

    def close(self) -> None:
        with self._file:
            self._write(self._compressor.flush())

    def _write(self, compressed: bytes) -> None:
        self._file.write(compressed)
        self._file.flush()
        self._changed_ns = os.fstat(self._file.fileno()).st_mtime_ns
        self._size += len(compressed)
        self._packed_checksum = zlib.crc32(compressed, self._packed_checksum)
        os.fsync(self._file.fileno())
