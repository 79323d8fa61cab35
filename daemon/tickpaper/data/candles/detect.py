"""Telling candle files from recordings, by their first bytes."""

import re
from pathlib import Path

from tickpaper.data.content import FEATHER, PARQUET, TARDIS, read_start
from tickpaper.data.folders import MARKS
from tickpaper.errors import InputError

GLANCE_BYTES = 4096

FREQTRADE_RATES = re.compile(r"-funding_rate\.")
_TAPE = re.compile(rb"^\s*\d+\s+\{", re.MULTILINE)
_FRAME = re.compile(rb'"(topic|op|success)"\s*:')
_TRADES = re.compile(rb"\b(side|buy|sell)\b[\"']?\s*[,;\t\n]")
_ROW_OF_NUMBERS = re.compile(rb"^\d[^{\n]{0,40}([,;\t ]\d[\d.]*){4}", re.MULTILINE)
_BINANCE_TRADES = re.compile(
    rb"\A(\d+,([\d.e-]+,){3}(\d+,){1,2}(true|false)|.*is_buyer_maker)", re.IGNORECASE
)
_CANDLES = re.compile(rb'\b(open|close)\b|funding_?rate|"(o|c)"\s*:|\[\s*\[(?:[^][,]+,){4}')


def refuse_other_kinds(path: Path) -> None:
    head = read_start(path, GLANCE_BYTES)
    if _TAPE.search(head) or b'"topic"' in head or TARDIS in head:
        raise InputError(f"{path} is a recording, and this needs candles; `tickpaper history` gets them")
    if _BINANCE_TRADES.search(head):
        raise InputError(f"{path} is Binance's list of trades or aggTrades, not candles; use its klines")


def is_candle_file(path: Path) -> bool:
    """False for a folder or an unreadable file too: the reader of recordings explains those."""
    try:
        head = read_start(path, GLANCE_BYTES) if path.is_file() else b""
    except InputError:
        return False
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if head.startswith((PARQUET, FEATHER)) or suffixes & {".parquet", ".feather", ".xlsx", ".xls"}:
        return bool(head)
    text = head.replace(b"\0", b"").lower()
    if not text.strip() or TARDIS in text or _TAPE.search(text) or _FRAME.search(text):
        return False
    if _CANDLES.search(text) or FREQTRADE_RATES.search(path.name) or MARKS.search(path.name):
        return True
    return bool(suffixes & {".csv", ".tsv"} or _ROW_OF_NUMBERS.search(text)) and not _TRADES.search(text)
