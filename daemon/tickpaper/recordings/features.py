"""The book features of recordings, as a table with a row per book message."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from tickpaper import events
from tickpaper.config.plugins import PluginLoader
from tickpaper.engine.engine import Engine
from tickpaper.errors import InputError
from tickpaper.events import Event
from tickpaper.market.features import FEATURE_NAMES
from tickpaper.market.market import Market
from tickpaper.recordings.readers import Warn
from tickpaper.recordings.replay import NOT_REPLAYED
from tickpaper.rows import Notice
from tickpaper.settings import Settings

ROWS_PER_BATCH = 65_536
SCHEMA = pa.schema(
    [("time_ns", pa.int64()), ("symbol", pa.string())]
    + [(name, pa.float64()) for name in ("mid", *FEATURE_NAMES)]
)


def updated_markets(stream: Iterable[Event], warn: Warn) -> Iterator[Market]:
    """The market after each message that left its book valid. This is the engine, with no strategies."""
    engine = Engine(PluginLoader(Path()))
    engine.handle(events.Configure(0, Settings()))
    vectors: dict[str, int] = {}
    for event in stream:
        if type(event) in NOT_REPLAYED:
            continue
        engine.handle(event)
        if isinstance(event, events.BookUpdate | events.Carryover):
            market = engine.listings[event.symbol].market
            if market.vectors != vectors.get(event.symbol, 0):
                vectors[event.symbol] = market.vectors
                yield market
        if engine.rows:
            for row in engine.take_rows():
                if isinstance(row, Notice) and row.event == "book_resync":
                    warn(row.describe())


def _batches(markets: Iterator[Market]) -> Iterator[pa.Table]:
    values = np.empty((ROWS_PER_BATCH, len(FEATURE_NAMES)))
    while True:
        times, symbols, mids = [], [], []
        for row, market in zip(range(ROWS_PER_BATCH), markets, strict=False):
            times.append(market.time_ns)
            symbols.append(market.symbol)
            mids.append(market.mid)
            values[row] = market.features
        if not times:
            return
        yield pa.table([times, symbols, mids, *values[: len(times)].T.copy()], schema=SCHEMA)


def write_features(stream: Iterable[Event], output: Path, warn: Warn) -> int:
    """Returns the number of rows. The output appears only once it is whole."""
    suffix = output.suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"{output} must end in .csv or .parquet")
    partial = output.with_name(f".{output.name}.partial")
    rows = 0
    try:
        with partial.open("wb") as file:
            bare = csv.WriteOptions(quoting_style="none", quoting_header="none")
            writer = csv.CSVWriter(file, SCHEMA, write_options=bare) if suffix == ".csv" else None
            with writer or parquet.ParquetWriter(file, SCHEMA) as table_writer:
                for batch in _batches(updated_markets(stream, warn)):
                    table_writer.write_table(batch)
                    rows += len(batch)
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)
    return rows
