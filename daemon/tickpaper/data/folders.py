"""The files that a folder stands for: a state folder's tape, or what another program has downloaded."""

import re
from collections.abc import Sequence
from pathlib import Path

from tickpaper.data.symbols import symbol_in
from tickpaper.errors import InputError, Warn
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.tape import list_segments

SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".feather", ".tape", ".gz", ".xz", ".zst", ".zip"}
MARKS = re.compile(r"-\d+[mhdw]-mark\.[^/]*$|/markPriceKlines/")
NAMED_INTERVAL = re.compile(r"-\d+(s|m|h|d|w|M|[Mm]o)(?=[-.])(?!-funding_rate)")
# Freqtrade, Binance and Tardis keep these beside the rest, often in the same columns. Only the path tells.
_NOT_REPLAYED = {
    "index prices": r"-\d+[mhdw]-(index|premiumIndex)\.[^/]*$|/(indexPrice|premiumIndex)Klines/",
    "checksums or margin tiers": r"\.CHECKSUM$|leverage_tiers[^/]*$",
    "liquidations or quotes": r"[_/](liquidations|quotes|book_ticker|book_snapshot_\d+)"
    r"(_\d{4}-|/\d{4}/\d\d/\d\d/)[^/]*$",
    "Binance's trades, quotes or metrics": r"-(aggTrades|trades|book(Ticker|Depth)|metrics)-[\d-]+\.zip$",
    "Binance's dated futures": r"USDT?_\d{6}-\d+[a-z]+-\d{4}-[\d-]+\.(zip|csv)$",
    "Freqtrade's trades": r"-trades\.(feather|parquet|json)[^/]*$",
}


def find_files(paths: Sequence[Path], warn: Warn) -> list[Path]:
    files = [file for path in paths for file in _files(Path(path), warn)]
    for kind, pattern in _NOT_REPLAYED.items():
        if aside := {file for file in files if re.search(pattern, file.absolute().as_posix())}:
            if len(aside) == len(files):
                raise InputError(
                    f"{min(aside)} holds {kind}, which are not replayed; give candles or a recording"
                )
            warn(f"left out {len(aside):,} file(s) of {kind}, such as {min(aside).name}")
            files = [file for file in files if file not in aside]
    return files


def _files(path: Path, warn: Warn) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    if segments := list_segments(path) or list_segments(StateFolder(path).tape):
        return [segment.path for segment in segments]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in SUFFIXES and not file.name.startswith(".") and symbol_in(file.name)
    ]
    if not found or StateFolder(path).journal.exists():
        raise InputError(
            f"{path} is a folder with no tape in it, and no files named by symbol; name the files"
        )
    in_usdt = [file for file in found if (symbol_in(file.name) or "").endswith("USDT")]
    if in_usdt and (others := sorted(set(found) - set(in_usdt))):
        warn(f"left out {len(others):,} file(s) of pairs that are not in USDT, such as {others[0].name}")
    return _without_spot(in_usdt or found, warn)


def _without_spot(files: list[Path], warn: Warn) -> list[Path]:
    """A spot pair's candles count only where its perpetual has none."""
    spot, has_perpetual = set(), set()
    for file in files:
        where = file.absolute().as_posix()
        if not NAMED_INTERVAL.search(file.name) or re.search(
            "|".join([MARKS.pattern, *_NOT_REPLAYED.values()]), where
        ):
            continue
        if re.search(r"-futures\.|/futures/", where):
            has_perpetual.add(symbol_in(file.name))
        else:
            spot.add(file)
    if others := {file for file in spot if symbol_in(file.name) in has_perpetual}:
        warn(f"left out {len(others):,} file(s) of spot candles, such as {min(others).name}")
    return [file for file in files if file not in others]
