"""Telling candle files from recordings, by their first bytes."""

import gzip
import lzma
import re
import zipfile
import zlib
from pathlib import Path

import zstandard

from tickpaper.errors import InputError

PARQUET, FEATHER, ZIP = b"PAR1", b"ARROW1", b"PK\x03\x04"
GLANCE_BYTES = 4096
UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, zstandard.ZstdError)

_TAPE = re.compile(rb"^\s*\d+\s+\{", re.MULTILINE)
_FRAME = re.compile(rb'"(topic|op|success)"\s*:')
_TRADES = re.compile(rb"\b(side|buy|sell)\b[\"']?\s*[,;\t\n]")
_CANDLES = re.compile(rb'\b(open|close)\b|"(o|c)"\s*:|\[\s*\[(?:[^][,]+,){4}')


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


def holds_frames(content: bytes) -> bool:
    """Whether it starts like a tape, or like bare frames."""
    head = content[:GLANCE_BYTES]
    return bool(_TAPE.search(head)) or b'"topic"' in head


def is_candle_file(path: Path) -> bool:
    """False for a folder or an unreadable file too: the reader of recordings explains those."""
    try:
        head = read_content(path, GLANCE_BYTES) if path.is_file() else b""
    except InputError:
        return False
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if head.startswith((PARQUET, FEATHER)) or suffixes & {".parquet", ".feather", ".xlsx", ".xls"}:
        return bool(head)
    text = head.replace(b"\0", b"").lower()
    if not text.strip() or _TAPE.search(text) or _FRAME.search(text):
        return False
    if _CANDLES.search(text):
        return True
    return bool(suffixes & {".csv", ".tsv"}) and not _TRADES.search(text)
