"""A file's bytes, unpacked."""

import gzip
import lzma
import zipfile
import zlib
from pathlib import Path

import zstandard

from tickpaper.errors import InputError

PARQUET, FEATHER, ZIP = b"PAR1", b"ARROW1", b"PK\x03\x04"
TARDIS = b"exchange,symbol,timestamp,local_timestamp,"
UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, zstandard.ZstdError)


def read_content(path: Path, limit: int = -1) -> bytes:
    """The file's bytes, or its first `limit`, unpacked."""
    try:
        match path.suffix.lower():
            case ".zip":
                with zipfile.ZipFile(path) as archive:
                    members = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
                    if len(members) != 1:
                        raise InputError(f"{path} holds {len(members)} files; unpack it and name them")
                    return archive.open(members[0]).read(limit)
            case ".gz":
                with gzip.open(path) as packed:
                    return packed.read(limit)
            case ".xz":
                with lzma.open(path) as squeezed:
                    return squeezed.read(limit)
            case ".zst":
                with zstandard.open(path) as stream:
                    return bytes(stream.read(limit))
            case _:
                with path.open("rb") as file:
                    return file.read(limit)
    except UNREADABLE as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None
