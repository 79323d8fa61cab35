"""A dataset as Arrow tables, and as a CSV or Parquet file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from tickpaper.arrays import Array
from tickpaper.data.inputs import Inputs
from tickpaper.data.readers import Progress, Warn
from tickpaper.datasets.book_tensor import BOOK_COLUMNS
from tickpaper.datasets.labels import CLASSES, NO_LABEL, default_threshold_bps, label_moves
from tickpaper.datasets.profile import TAKER_FEE_BPS, Profile
from tickpaper.datasets.rows import Rows, read_rows
from tickpaper.errors import InputError
from tickpaper.market.features import FEATURE_NAMES, FEATURE_VERSION
from tickpaper.storage.outputs import replacing

DATASET_FORMAT = 1
SURVEYED_HORIZONS_S = (1.0, 10.0, 60.0)  # when none is asked for


@dataclass(frozen=True)
class Recipe:
    """The columns beyond `time_ns`, `symbol`, `mid` and the raw features."""

    normalised: bool = False
    book: bool = False
    horizons_s: Sequence[float] = ()
    threshold_bps: float | None = None
    symbols: Sequence[str] = ()
    fee_bps: float = TAKER_FEE_BPS

    def __post_init__(self) -> None:
        for name, bps in (("threshold", self.threshold_bps or 0), ("fee", self.fee_bps)):
            if not 0 <= bps <= 10_000:
                raise InputError(f"the {name} must be from 0 to 10,000 bps, not {bps:g}")


def _column(values: Array, present: Array | None = None) -> pa.Array:
    """By buffers, since `pa.array` imports pandas, which takes longer than a short recording does."""
    valid = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def _texts(names: list[str], positions: Array) -> pa.Array:
    encoded = [name.encode() for name in names]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    known = pa.StringArray.from_buffers(len(names), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
    return known.take(_column(positions))


class Dataset:
    """Read `tables()` or `write` once. After that, `profile` and `thresholds_bps` are complete."""

    def __init__(
        self, inputs: Inputs, recipe: Recipe, warn: Warn, on_progress: Progress | None = None
    ) -> None:
        self._recipe = recipe
        self._labelled_s = sorted(set(recipe.horizons_s))
        self.horizons_s = self._labelled_s or SURVEYED_HORIZONS_S
        self.profile = Profile(self.horizons_s, recipe.fee_bps)
        self.thresholds_bps = dict.fromkeys(self.horizons_s, recipe.threshold_bps)
        self._blocks = read_rows(inputs, warn, self.horizons_s, recipe.book, recipe.symbols, on_progress)
        floats = ["mid", *FEATURE_NAMES]
        floats += [f"z_{name}" for name in FEATURE_NAMES if recipe.normalised]
        floats += BOOK_COLUMNS if recipe.book else ()
        fields = [
            ("time_ns", pa.int64()),
            ("symbol", pa.string()),
            *((name, pa.float64()) for name in floats),
        ]
        for horizon_s in self._labelled_s:
            fields += [
                (f"return_bps_{horizon_s:.15g}s", pa.float64()),
                (f"label_{horizon_s:.15g}s", pa.int8()),
            ]
        self.schema = pa.schema(fields)

    def tables(self) -> Iterator[pa.Table]:
        for block in self._blocks:
            labels = self._label(block)
            self.profile.add(block, labels)
            columns = [_column(block.time_ns), _texts(block.symbols, block.symbol)]
            columns += map(_column, (block.mid, *block.raw.T))
            served = chain(block.normalised.T if self._recipe.normalised else (), block.book.T)
            columns += (_column(values, block.warm) for values in served)
            for index in range(len(self._labelled_s)):
                known = labels[:, index] != NO_LABEL
                columns += [_column(block.moves_bps[:, index], known), _column(labels[:, index], known)]
            yield pa.Table.from_arrays(columns, schema=self.schema)

    def write(self, output: Path) -> None:
        if output.suffix.lower() not in (".csv", ".parquet"):
            raise InputError(f"{output} must end in .csv or .parquet")
        with replacing(output) as file:
            if output.suffix.lower() == ".csv":
                from pyarrow import csv

                bare = csv.WriteOptions(quoting_style="none", quoting_header="none")
                with csv.CSVWriter(file, self.schema, write_options=bare) as writer:
                    for table in self.tables():
                        writer.write_table(table)
            else:
                from pyarrow import parquet

                with parquet.ParquetWriter(file, self.schema, use_dictionary=["symbol"]) as writer:
                    for table in self.tables():
                        writer.write_table(table)
                    writer.add_key_value_metadata({"tickpaper": self._description()})

    def _label(self, block: Rows) -> Array:
        """A threshold that was not given comes from the first block that has moves, and then stays."""
        labels = np.empty(block.moves_bps.shape, np.int8)
        for index, (horizon_s, threshold_bps) in enumerate(self.thresholds_bps.items()):
            moves_bps = block.moves_bps[:, index]
            if threshold_bps is None and not np.isnan(moves_bps).all():
                threshold_bps = self.thresholds_bps[horizon_s] = default_threshold_bps(moves_bps)
            labels[:, index] = label_moves(moves_bps, threshold_bps or 0.0)
        return labels

    def _description(self) -> bytes:
        return msgspec.json.encode(
            {
                "format": DATASET_FORMAT,
                "feature_version": FEATURE_VERSION,
                "classes": CLASSES,
                "thresholds_bps": {f"{s:.15g}s": self.thresholds_bps[s] for s in self._labelled_s},
            }
        )
