"""One symbol's downloaded candles: an unbroken stretch of what Bybit has, which grows at either end."""

from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tickpaper.arrays import Array
from tickpaper.bars.bar import PRICE_COLUMNS, REST_COLUMNS, empty_bars
from tickpaper.data.candles.stored import (
    HISTORY_VERSION,
    METADATA_KEY,
    HistoryMetadata,
    decode_metadata,
)
from tickpaper.errors import InputError
from tickpaper.storage.outputs import check_output, replacing

COLUMNS = (*PRICE_COLUMNS, *sorted(REST_COLUMNS))
TIME = pa.timestamp("ns", "UTC")


class CandleFile:
    def __init__(self, folder: Path, symbol: str, interval: str) -> None:
        self.symbol, self.interval = symbol, interval
        # 1M and 1m would be one file where case is ignored.
        self.path = folder / f"{symbol}-{interval.replace('M', 'mo')}.parquet"
        self._blocks: list[Array] = []  # oldest first, none empty
        self._funding: dict[int, float] = {}
        self._unsaved = False
        check_output(self.path, ())
        if self.path.exists():
            self._load()

    def __len__(self) -> int:
        return sum(map(len, self._blocks))

    @property
    def first_open_ns(self) -> int:
        return int(self._blocks[0]["open_ns"][0])

    @property
    def last_open_ns(self) -> int:
        return int(self._blocks[-1]["open_ns"][-1])

    def add(self, bars: Array, funding: list[tuple[int, float]]) -> None:
        """`bars` come just before or just after those held."""
        self._funding |= funding
        later = self._blocks and bars["open_ns"][0] > self.last_open_ns
        self._blocks.insert(len(self._blocks) if later else 0, bars)
        self._unsaved = True

    def save(self) -> None:
        if not self._unsaved:
            return
        self._blocks = [bars := np.concatenate(self._blocks)]
        metadata = HistoryMetadata(HISTORY_VERSION, self.symbol, self.interval, sorted(self._funding.items()))
        table = pa.table(
            {"time": pa.array(bars["open_ns"], TIME)}
            | {name: pa.array(bars[name], from_pandas=True) for name in COLUMNS},
            metadata={METADATA_KEY: msgspec.json.encode(metadata)},
        )
        with replacing(self.path) as file:
            pq.write_table(table, file, compression="zstd")
        self._unsaved = False

    def _load(self) -> None:
        mend = "move it away, or name another folder with -o"
        try:
            table = pq.read_table(self.path)
            stored = decode_metadata(self.path, table.schema.metadata or {})
            if stored is None or (stored.symbol, stored.interval) != (self.symbol, self.interval):
                raise InputError(f"{self.path} is not a download of these candles; {mend}")
            bars = empty_bars(len(table))
            bars["open_ns"] = table["time"].cast(TIME).cast(pa.int64()).to_numpy()
            for name in COLUMNS:
                bars[name] = table[name].to_numpy()
        except (pa.ArrowException, KeyError, OSError) as error:
            raise InputError(f"{self.path} is damaged ({error}); {mend}") from None
        self._blocks, self._funding = [bars] if len(bars) else [], dict(stored.funding)
