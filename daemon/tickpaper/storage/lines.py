"""Lines from a plain or compressed file, in blocks and in bounded memory."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import zstandard
from isal import isal_zlib

from tickpaper.errors import InputError
from tickpaper.input_limits import LINE
from tickpaper.units import NEVER

BLOCK_BYTES = 256 * 1024
GZIP_FORMAT, GZIP_SIP_BYTES = 31, 32 * 1024
ZSTD_SIP_BYTES = 1024  # small, because four bytes can stand for 128 KiB

_DAMAGE: tuple[Any, ...] = (
    isal_zlib.error,
    zlib.error,
    zipfile.BadZipFile,
    RuntimeError,  # from zipfile, for a password or an unknown method
    ValueError,  # and for a damaged name or offset
    zstandard.ZstdError,
)


class CutShortError(InputError):
    """A compressed file ends early, as when its writer was killed. All that it held has been given."""


class _GzipStream:
    """Gives all that precedes a torn end. isal's own reader holds some of it back."""

    def __init__(self, raw: io.BufferedReader) -> None:
        self._raw = raw
        self._member = isal_zlib.decompressobj(GZIP_FORMAT)

    def read1(self, size: int) -> bytes:
        while True:
            if self._member.eof:
                packed = self._member.unused_data.lstrip(b"\0") or self._raw.read(GZIP_SIP_BYTES).lstrip(
                    b"\0"
                )
                if not packed:
                    return b""
                self._member = isal_zlib.decompressobj(GZIP_FORMAT)
            else:
                packed = self._member.unconsumed_tail or self._raw.read(GZIP_SIP_BYTES)
            if text := self._member.decompress(packed, size):
                return text
            if not packed and not self._member.eof:
                raise EOFError


class _ZstdStream:
    """Gives all that precedes a torn or damaged end. zstandard's own reader holds some of it back."""

    _decompress: Callable[[bytes], bytes]
    _skip: int  # of what has been given already, after a restart

    def __init__(self, raw: io.BufferedReader) -> None:
        self._raw = raw
        self._given = 0
        self._restart(careful_from=NEVER)

    def read1(self, size: int) -> bytes:
        text, raw = b"", self._raw
        while len(text) < size // 4:
            at = raw.tell()
            careful = at >= self._careful_from
            if (careful and text) or not (compressed := raw.read(1 if careful else ZSTD_SIP_BYTES)):
                break
            try:
                more = self._decompress(compressed)
            except zstandard.ZstdError:
                if careful:
                    raise
                self._restart(careful_from=at)
                continue
            text += more[self._skip :]
            self._given += max(len(more) - self._skip, 0)
            self._skip = max(self._skip - len(more), 0)
        return text

    def _restart(self, careful_from: int) -> None:
        """An error takes the sound part of its sip with it, so that sip is read again byte by byte."""
        self._raw.seek(0)
        self._careful_from, self._skip = careful_from, self._given
        self._decompress = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress


def _streams(path: Path, raw: io.BufferedReader, stack: ExitStack) -> Iterator[Any]:
    suffix = path.suffix.lower()
    if suffix == ".gz":
        yield _GzipStream(raw)
    elif suffix == ".zst":
        yield _ZstdStream(raw)
    elif suffix == ".zip":
        archive = stack.enter_context(zipfile.ZipFile(raw))
        for name in sorted(archive.namelist()):
            if not name.endswith("/") and not name.startswith("__MACOSX/"):
                yield stack.enter_context(archive.open(name))
    else:
        yield raw


def _pieces(stream: Any) -> Iterator[bytes]:
    """One sip of zstd can be 32 MiB, and as short lines that would take many times as much memory."""
    while text := stream.read1(BLOCK_BYTES):
        yield from (text[at : at + BLOCK_BYTES] for at in range(0, len(text), BLOCK_BYTES))


def read_blocks(path: Path, on_progress: Callable[[int], None] | None = None) -> Iterator[list[bytes]]:
    """Each line keeps its newline, so only the last can be without. Progress is in bytes of the file."""
    line_count = position = 0
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(path.open("rb"))
            for stream in _streams(path, raw, stack):
                rest = b""
                for block in _pieces(stream):
                    lines = io.BytesIO(block).readlines()
                    lines[0] = rest + lines[0]
                    LINE.check(f"{path}, line {line_count + 1}", len(lines[0]))
                    rest = b"" if block.endswith(b"\n") else lines.pop()
                    line_count += len(lines)
                    yield lines
                    if on_progress:
                        on_progress(raw.tell() - position)
                        position = raw.tell()
                if rest:
                    line_count += 1
                    yield [rest]
    except EOFError:
        raise CutShortError(f"{path} ends in the middle of line {line_count + 1}") from None
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged after line {line_count}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
