"""A file's bytes, unpacked."""

import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import zstandard

from tickpaper.errors import InputError
from tickpaper.input_limits import SizeLimit, Unpacker

PARQUET, FEATHER, ZIP = b"PAR1", b"ARROW1", b"PK\x03\x04"
TARDIS = b"exchange,symbol,timestamp,local_timestamp,"
# zipfile raises RuntimeError for a password or an unknown method, and ValueError for a damaged name.
_ZIP_DAMAGE = (zipfile.BadZipFile, RuntimeError, ValueError)
_UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, *_ZIP_DAMAGE)


def read_content(path: Path, limit: SizeLimit) -> bytes:
    with _reading(path):
        return limit.read(path, _UNPACKERS.get(path.suffix.lower()))


def read_start(path: Path, size: int) -> bytes:
    unpack = _UNPACKERS.get(path.suffix.lower())
    with _reading(path), unpack(path) if unpack else path.open("rb") as stream:
        return stream.read(size)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:  # the member keeps the file open
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        if len(members) != 1:
            raise InputError(f"{path} holds {len(members)} files; unpack it and name them")
        return archive.open(members[0])


_UNPACKERS: dict[str, Unpacker] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".zst": zstandard.open,
    ".zip": _only_member,
}
