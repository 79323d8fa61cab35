"""Telling candle files from recordings, by their first bytes."""

import re
from pathlib import Path

from tickpaper.data.content import FEATHER, PARQUET, read_content
from tickpaper.errors import InputError

GLANCE_BYTES = 4096

_TAPE = re.compile(rb"^\s*\d+\s+\{", re.MULTILINE)
_FRAME = re.compile(rb'"(topic|op|success)"\s*:')
_TRADES = re.compile(rb"\b(side|buy|sell)\b[\"']?\s*[,;\t\n]")
_CANDLES = re.compile(rb'\b(open|close)\b|"(o|c)"\s*:|\[\s*\[(?:[^][,]+,){4}')


def holds_frames(path: Path) -> bool:
    """Whether it starts like a tape, or like bare frames."""
    head = read_content(path, GLANCE_BYTES)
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
