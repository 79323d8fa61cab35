"""A model's named inputs as a DataFrame, beside the move that followed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tickpaper.arrays import Array
from tickpaper.config.load import load_feed
from tickpaper.data.inputs import Inputs
from tickpaper.datasets.bar_rows import History, bar_blocks, check_horizon, history_of_bars, read_history
from tickpaper.datasets.rows import read_rows
from tickpaper.errors import InputError, Warn
from tickpaper.settings import ModelInputs, Settings

if TYPE_CHECKING:
    import pandas as pd


def read_inputs(
    paths: Sequence[Path] | Inputs,
    wanted: ModelInputs,
    horizon_s: float,
    warn: Warn,
    folder: Path = Path(),
    symbol: str | None = None,
    config: Path | None = None,
) -> "pd.DataFrame":
    """`time_ns`, `symbol`, the inputs and `return_bps`, in order of time, with NaN for what is not known.

    A row is a closed bar, or without an interval a book message. Relative plug-in files are under `folder`.
    With a window on the book, `stretch` is the same number for as long as a symbol's book has no gap.
    Books are followed as the `config`'s feed says.
    """
    symbols, feed = [symbol.upper()] if symbol else [], feed_settings(config)
    inputs = paths if isinstance(paths, Inputs) else open_inputs(paths, warn, wanted.names, symbols)
    if wanted.interval:
        check_horizon(horizon_s, wanted.interval)  # ahead of a long read
        return table_of_history(
            read_history(inputs, wanted, feed, folder), wanted, horizon_s, folder, symbols
        )
    return join_tables(book_tables(inputs, wanted, horizon_s, warn, folder, symbols, feed), wanted)


def feed_settings(config: Path | None) -> Settings:
    """What a config has to say about a dataset's rows: which depth they follow, and what counts as a gap."""
    if config is None:
        return Settings()
    feed = load_feed(config)
    return Settings(None, feed.depth, feed.stale_after_s)


def open_inputs(paths: Sequence[Path], warn: Warn, names: Sequence[str], symbols: Sequence[str]) -> Inputs:
    """One symbol names or picks the candles, unless one of the named inputs needs those of another too."""
    is_alone = len(symbols) == 1 and not any("USDT." in name for name in names)
    return Inputs(paths, warn, symbols[0].upper() if is_alone else None)


def bar_inputs(
    bars: Mapping[str, Array], wanted: ModelInputs, horizon_s: float, folder: Path = Path()
) -> "pd.DataFrame":
    """As `read_inputs`, from each symbol's bars at the inputs' interval."""
    assert wanted.interval
    return table_of_history(history_of_bars(bars, wanted.interval), wanted, horizon_s, folder)


def window_rows(table: "pd.DataFrame", wanted: ModelInputs) -> Array:
    """[decisions, window]: each time that a model would be asked, the row numbers that it is fed."""
    known = np.isfinite(table[list(wanted.names)].to_numpy()).all(axis=1)
    found, back = [np.empty((0, wanted.window), np.int64)], np.arange(1 - wanted.window, 1)
    for rows in table.groupby("stretch" if "stretch" in table else "symbol").indices.values():
        places = np.arange(len(rows))
        run = places - np.maximum.accumulate(np.where(known[rows], -1, places))
        found.append(rows[np.flatnonzero(run >= wanted.window)[:, None] + back])
    windows = np.concatenate(found)
    return windows[np.argsort(windows[:, -1])]


def table_of_history(
    history: History, wanted: ModelInputs, horizon_s: float, folder: Path, symbols: Sequence[str] = ()
) -> "pd.DataFrame":
    assert wanted.interval
    check_horizon(horizon_s, wanted.interval)
    tables = (
        _table(block.close_ns, block.symbol, block.values, block.moves_bps(horizon_s), wanted)
        for block in bar_blocks(history, wanted, folder, symbols)
    )
    return join_tables(tables, wanted)


def book_tables(
    inputs: Inputs,
    wanted: ModelInputs,
    horizon_s: float,
    warn: Warn,
    folder: Path,
    symbols: Sequence[str],
    feed: Settings,
) -> Iterator["pd.DataFrame"]:
    """The rows in blocks."""
    if inputs.candles:
        raise InputError(
            f"{inputs.files[0]} holds candles, and these inputs are of the book; set an interval"
        )
    for rows in read_rows(inputs, warn, [horizon_s], False, symbols, None, wanted, feed, folder):
        symbol = np.array(rows.symbols, object)[rows.symbol]
        table = _table(rows.time_ns, symbol, rows.named, rows.moves_bps[:, 0], wanted)
        yield table.assign(stretch=rows.stretch) if wanted.window > 1 else table


def join_tables(tables: Iterable["pd.DataFrame"], wanted: ModelInputs) -> "pd.DataFrame":
    import pandas as pd

    parts = list(tables) or [
        _table(np.empty(0, np.int64), "", np.empty((0, len(wanted.names))), np.empty(0), wanted)
    ]
    return pd.concat(parts).sort_values("time_ns", kind="stable", ignore_index=True)


def _table(
    time_ns: Array, symbol: Array | str, values: Array, move_bps: Array, wanted: ModelInputs
) -> "pd.DataFrame":
    import pandas as pd

    columns = dict(zip(wanted.names, values.T, strict=True))
    return pd.DataFrame({"time_ns": time_ns, "symbol": symbol, **columns, "return_bps": move_bps})
