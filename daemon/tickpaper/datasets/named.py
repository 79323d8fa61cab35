"""A model's named inputs as a DataFrame, beside the move that followed."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tickpaper.arrays import Array
from tickpaper.data.inputs import Inputs
from tickpaper.datasets.bar_rows import BarBlock, bar_blocks, check_horizon, history_of_bars, read_history
from tickpaper.datasets.rows import read_rows
from tickpaper.errors import InputError, Warn
from tickpaper.settings import ModelInputs, Settings

if TYPE_CHECKING:
    import pandas as pd

Part = tuple[Array, Array, Array, Array, Array]  # times, symbols, inputs, moves and stretches


def read_inputs(
    paths: Sequence[Path] | Inputs,
    wanted: ModelInputs,
    horizon_s: float,
    warn: Warn,
    folder: Path = Path(),
    symbol: str | None = None,
) -> "pd.DataFrame":
    """`time_ns`, `symbol`, the inputs and `return_bps`, in order of time, with NaN for what is not known.

    A row is a closed bar, or without an interval a book message. Relative plug-in files are under `folder`.
    With a window on the book, `stretch` is the same number for as long as a symbol's book has no gap.
    """
    symbols = [symbol.upper()] if symbol else []
    inputs = paths if isinstance(paths, Inputs) else open_inputs(paths, warn, wanted, symbols)
    if wanted.interval:
        check_horizon(horizon_s, wanted.interval)
        history = read_history(inputs, wanted, Settings(), folder)
        return _of_bars(bar_blocks(history, wanted, folder, symbols), wanted, horizon_s)
    if inputs.candles:
        raise InputError(
            f"{inputs.files[0]} holds candles, and these inputs are of the book; set an interval"
        )
    parts = [
        (
            rows.time_ns,
            np.array(rows.symbols, object)[rows.symbol],
            rows.named,
            rows.moves_bps[:, 0],
            rows.stretch,
        )
        for rows in read_rows(inputs, warn, [horizon_s], symbols=symbols, named=wanted, folder=folder)
    ]
    return _frame(parts, wanted)


def open_inputs(
    paths: Sequence[Path], warn: Warn, wanted: ModelInputs | None, symbols: Sequence[str]
) -> Inputs:
    """One symbol names or picks the candles, unless an input needs those of another too."""
    names = wanted.names if wanted else ()
    is_alone = len(symbols) == 1 and not any("USDT." in name for name in names)
    return Inputs(paths, warn, symbols[0] if is_alone else None)


def bar_inputs(
    bars: Mapping[str, Array], wanted: ModelInputs, horizon_s: float, folder: Path = Path()
) -> "pd.DataFrame":
    """As `read_inputs`, from each symbol's bars at the inputs' interval."""
    assert wanted.interval
    check_horizon(horizon_s, wanted.interval)
    return _of_bars(bar_blocks(history_of_bars(bars, wanted.interval), wanted, folder), wanted, horizon_s)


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


def _of_bars(blocks: Iterable[BarBlock], wanted: ModelInputs, horizon_s: float) -> "pd.DataFrame":
    parts = [
        (
            time_ns := block.close_ns,
            np.full(len(time_ns), block.symbol, object),
            block.values,
            block.moves_bps(horizon_s),
            time_ns,
        )
        for block in blocks
    ]
    return _frame(parts, wanted)


def _frame(parts: list[Part], wanted: ModelInputs) -> "pd.DataFrame":
    import pandas as pd

    none = np.empty(0, np.int64)
    empty = (none, np.empty(0, object), np.empty((0, len(wanted.names))), np.empty(0), none)
    time_ns, symbol, values, move_bps, stretch = map(np.concatenate, zip(empty, *parts, strict=True))
    columns = {"time_ns": time_ns, "symbol": symbol, **dict(zip(wanted.names, values.T, strict=True))}
    columns["return_bps"] = move_bps
    if wanted.window > 1 and not wanted.interval:
        columns["stretch"] = stretch
    return pd.DataFrame(columns).sort_values("time_ns", kind="stable", ignore_index=True)
