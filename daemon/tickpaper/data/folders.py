"""The files that a folder stands for: a state folder's tape, or what another program has downloaded."""

import re
from collections.abc import Sequence
from pathlib import Path

from tickpaper.data.symbols import symbol_in
from tickpaper.errors import InputError, Warn
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.tape import list_segments

SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".feather", ".tape", ".gz", ".xz", ".zst", ".zip"}
_MARKS = "mark or index prices"
# Freqtrade, Binance and Tardis keep these beside the rest, often in the same columns. Only the path tells.
_NOT_REPLAYED = {
    _MARKS: r"-\d+[mhdw]-(mark|index|premiumIndex)\.[^/]*$|/((mark|index)Price|premiumIndex)Klines/",
    "checksums or margin tiers": r"\.CHECKSUM$|leverage_tiers[^/]*$",
    "liquidations or quotes": r"_(liquidations|quotes|book_ticker|book_snapshot_\d+)_\d{4}-[^/]*$",
    "Binance's trades, quotes or metrics": r"-(aggTrades|trades|book(Ticker|Depth)|metrics)-[\d-]+\.zip$",
    "Binance's dated futures": r"USDT?_\d{6}-\d+[a-z]+-\d{4}-[\d-]+\.(zip|csv)$",
    "Freqtrade's trades": r"-trades\.(feather|parquet|json)[^/]*$",
}
_INTERVAL = re.compile(r"-(\d+)(s|m|h|d|w|M|[Mm]o)(?=[-.])(?!-funding_rate)")
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_MONTH_S = 2_592_000


def find_files(paths: Sequence[Path], warn: Warn) -> list[Path]:
    files = [file for path in paths for file in _files(Path(path), warn)]
    for kind, pattern in _NOT_REPLAYED.items():
        if aside := [file for file in files if re.search(pattern, file.absolute().as_posix())]:
            if len(aside) == len(files) and kind == _MARKS:
                warn(f"{aside[0]} holds {kind}, at which nothing traded")
                continue
            if len(aside) == len(files):
                raise InputError(
                    f"{aside[0]} holds {kind}, which are not replayed; give candles or a recording"
                )
            warn(f"left out {len(aside):,} file(s) of {kind}, such as {aside[0].name}")
            files = sorted(set(files) - set(aside), key=files.index)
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
    return _one_series_each(in_usdt or found, warn)


def _one_series_each(files: list[Path], warn: Warn) -> list[Path]:
    """Of a symbol's candles, the perpetual's come before the spot pair's, and then the finest."""
    ranks: dict[Path, tuple[bool, int]] = {}
    best: dict[str | None, tuple[bool, int]] = {}
    for file in files:
        where, symbol = file.absolute().as_posix(), symbol_in(file.name)
        if (named := _INTERVAL.search(file.name)) and not re.search("|".join(_NOT_REPLAYED.values()), where):
            is_spot = not re.search(r"-futures\.|/futures/", where)
            ranks[file] = is_spot, int(named[1]) * _SECONDS.get(named[2], _MONTH_S)
            best[symbol] = min(ranks[file], best.get(symbol, ranks[file]))
    if others := {file for file, rank in ranks.items() if rank != best[symbol_in(file.name)]}:
        warn(f"left out {len(others):,} file(s) of coarser or spot candles, such as {min(others).name}")
    return [file for file in files if file not in others]
