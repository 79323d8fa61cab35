"""Replays and datasets as pandas tables. docs/strategies.md shows how to use them."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa

from tickpaper.config.in_memory import config_from
from tickpaper.config.load import load_config
from tickpaper.data.inputs import Inputs
from tickpaper.datasets.opening import make_dataset, open_for
from tickpaper.datasets.table import Recipe
from tickpaper.replay import replay as replays
from tickpaper.report import trips
from tickpaper.report.records import Records
from tickpaper.storage.export import MONEY_COLUMNS, QUERIES
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal

__all__ = ["Tables", "features", "read", "replay"]

AnyPath = str | PathLike[str]


@dataclass(frozen=True, repr=False)
class Tables:
    """The tables of `tickpaper export`. Money is in floats here, and `time` is `time_ns` in UTC."""

    accounts: pd.DataFrame
    signals: pd.DataFrame
    orders: pd.DataFrame
    fills: pd.DataFrame
    ledger: pd.DataFrame
    equity: pd.DataFrame
    refusals: pd.DataFrame
    health: pd.DataFrame
    notices: pd.DataFrame
    trips: pd.DataFrame

    def __repr__(self) -> str:
        return f"Tables({', '.join(f'{name}: {len(table):,} rows' for name, table in vars(self).items())})"


def _paths(inputs: AnyPath | Sequence[AnyPath]) -> list[Path]:
    return [Path(path).expanduser() for path in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]


def _names(symbols: str | Sequence[str]) -> list[str]:
    return [symbols] if isinstance(symbols, str) else list(symbols)


def read(state_dir: AnyPath) -> Tables:
    """The journal of a run or a replay. Works while the daemon runs."""
    with Journal(StateFolder(Path(state_dir).expanduser()).journal) as journal, journal.transaction():
        tables = {"trips": pd.DataFrame(trips.closed_trips(Records(journal.db)), columns=trips.COLUMNS)}
        for field in (field for field in fields(Tables) if field.name in QUERIES):
            table = pd.read_sql_query(QUERIES[field.name], journal.db)
            table = table.astype(dict.fromkeys(MONEY_COLUMNS.intersection(table.columns), float))
            if "time_ns" in table:
                table.insert(0, "time", pd.to_datetime(table["time_ns"], unit="ns", utc=True))
            tables[field.name] = table
    return Tables(**tables)


def replay(
    inputs: AnyPath | Sequence[AnyPath],
    config: AnyPath | Mapping[str, Any] = "config.toml",
    *,
    instruments: AnyPath | None = None,
    symbols: str | Sequence[str] = (),
    state_dir: AnyPath | None = None,
) -> Tables:
    """`tickpaper replay`. The config is a file, or a dict of its shape in which a `kind` can be a class.

    Nothing is left on disk unless `state_dir` names a new folder. Bad input raises `tickpaper.InputError`.
    """
    chosen = _names(symbols)
    with ExitStack() as stack:
        if isinstance(config, Mapping):
            loaded = stack.enter_context(config_from(config))
        else:
            loaded = load_config(_paths(config)[0])
        [folder] = _paths(state_dir or stack.enter_context(TemporaryDirectory()))
        recordings = Inputs(_paths(inputs), warnings.warn, chosen[0] if len(chosen) == 1 else None)
        catalogue = _paths(instruments)[0] if instruments else None
        if replays.replay(recordings, loaded, folder, warnings.warn, catalogue, chosen).approximate:
            warnings.warn("fills are approximate, since the input has no order book", stacklevel=2)
        return read(folder)


def features(
    inputs: AnyPath | Sequence[AnyPath],
    *,
    normalised: bool = False,
    book: bool = False,
    horizons_s: Sequence[float] = (),
    threshold_bps: float | None = None,
    symbols: str | Sequence[str] = (),
    config: AnyPath | None = None,
    interval: str | None = None,
    levels: int = 0,
    named: Sequence[str] = (),
) -> pd.DataFrame:
    """`tickpaper features`, in memory."""
    recipe = Recipe(
        normalised,
        book,
        horizons_s,
        threshold_bps,
        _names(symbols),
        Recipe.fee_bps,
        interval,
        levels,
        _names(named),
    )
    opened = open_for(_paths(inputs), recipe, _paths(config)[0] if config else None, warnings.warn)
    dataset = make_dataset(*opened, warnings.warn)
    return pa.concat_tables([dataset.schema.empty_table(), *dataset.tables()]).to_pandas()
