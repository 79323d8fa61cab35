"""A dataset as Arrow tables, and as a CSV or Parquet file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from tickpaper.arrays import Array
from tickpaper.data.inputs import Inputs
from tickpaper.data.readers import Progress
from tickpaper.datasets.labels import CLASSES, NO_LABEL, default_threshold_bps, label_moves
from tickpaper.datasets.profile import TAKER_FEE_BPS, FeatureHealth, HorizonMoves, Profile
from tickpaper.datasets.rows import read_rows
from tickpaper.datasets.survey import ColumnSurvey
from tickpaper.errors import InputError, Warn
from tickpaper.market.book_tensor import BOOK_COLUMNS, LEVEL_COLUMNS, PRICED_LEVELS
from tickpaper.market.features import FEATURE_NAMES, FEATURE_VERSION
from tickpaper.plugins.inputs import Z_NAMES, resolve_inputs
from tickpaper.settings import FeatureSettings, ModelInputs, Settings
from tickpaper.storage.outputs import replacing

DATASET_FORMAT = 1
SURVEYED_HORIZONS_S = (1.0, 10.0, 60.0)  # when none is asked for


@dataclass(frozen=True)
class Recipe:
    """The columns beyond `time_ns`, `symbol`, the price and the built-in features."""

    normalised: bool = False
    book: bool = False
    horizons_s: Sequence[float] = ()
    threshold_bps: float | None = None
    symbols: Sequence[str] = ()
    fee_bps: float = TAKER_FEE_BPS
    interval: str | None = None
    levels: int = 0
    inputs: Sequence[str] = ()
    features: Mapping[str, FeatureSettings] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)

    def __post_init__(self) -> None:
        for name, bps in (("threshold", self.threshold_bps or 0), ("fee", self.fee_bps)):
            if not 0 <= bps <= 10_000:
                raise InputError(f"the {name} must be from 0 to 10,000 bps, not {bps:g}")
        if not 0 <= self.levels <= PRICED_LEVELS:
            raise InputError(f"the levels must be from 0 to {PRICED_LEVELS}, not {self.levels}")

    def named(self, built_in: Sequence[str], interval: str | None) -> ModelInputs | None:
        """Those columns, then every plug-in's, then the rest that are asked for."""
        own = [f"{name}.{column}" for name, feature in self.features.items() for column in feature.columns]
        names = list(dict.fromkeys([*built_in, *own, *self.inputs]))
        return resolve_inputs(names, interval, 1, self.features) if names else None


def as_column(values: Array, present: Array | None = None) -> pa.Array:
    """By buffers, since `pa.array` imports pandas, which takes longer than a short recording does."""
    valid = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def as_texts(names: list[str], positions: Array) -> pa.Array:
    encoded = [name.encode() for name in names]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    known = pa.StringArray.from_buffers(len(names), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
    return known.take(as_column(positions))


class Dataset(ABC):
    """Read `tables()` or `write` once. After that, the survey and `thresholds_bps` are complete."""

    feature_version: int

    def __init__(
        self, recipe: Recipe, named: ModelInputs | None, floats: Sequence[str], surveyed_s: Sequence[float]
    ) -> None:
        self.recipe, self.named = recipe, named
        self.rows = 0
        self._span: tuple[int, int] | None = None
        self._labelled_s = sorted(set(recipe.horizons_s))
        self.horizons_s = self._labelled_s or surveyed_s
        self.thresholds_bps = dict.fromkeys(self.horizons_s, recipe.threshold_bps)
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

    @abstractmethod
    def tables(self) -> Iterator[pa.Table]: ...

    @abstractmethod
    def health(self) -> Iterator[FeatureHealth]: ...

    @abstractmethod
    def moves(self) -> Iterator[HorizonMoves]:
        """Horizons at which no row of a symbol has a label are left out."""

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

    def label(self, moves_bps: Array) -> Array:
        """A threshold that was not given comes from the first block that has moves, and then stays."""
        labels = np.empty(moves_bps.shape, np.int8)
        for index, (horizon_s, threshold_bps) in enumerate(self.thresholds_bps.items()):
            column = moves_bps[:, index]
            if threshold_bps is None and not np.isnan(column).all():
                threshold_bps = self.thresholds_bps[horizon_s] = default_threshold_bps(column)
            labels[:, index] = label_moves(column, threshold_bps or 0.0)
        return labels

    def finish(self, time_ns: Array, columns: list[pa.Array], moves_bps: Array, labels: Array) -> pa.Table:
        self.rows += len(time_ns)
        self._span = (self._span[0] if self._span else int(time_ns[0]), int(time_ns[-1]))
        for index in range(len(self._labelled_s)):
            known = labels[:, index] != NO_LABEL
            columns += [as_column(moves_bps[:, index], known), as_column(labels[:, index], known)]
        return pa.Table.from_arrays(columns, schema=self.schema)

    def _description(self) -> bytes:
        return msgspec.json.encode(
            {
                "format": DATASET_FORMAT,
                "feature_version": self.feature_version,
                "classes": CLASSES,
                "thresholds_bps": {f"{s:.15g}s": self.thresholds_bps[s] for s in self._labelled_s},
                "interval": self.recipe.interval,
                "definitions": self.named.definitions if self.named else {},
                "span_ns": self._span,
            }
        )


class BookDataset(Dataset):
    feature_version = FEATURE_VERSION

    def __init__(
        self, inputs: Inputs, recipe: Recipe, warn: Warn, on_progress: Progress | None = None
    ) -> None:
        floats = ["mid", *FEATURE_NAMES, *(Z_NAMES if recipe.normalised else ())]
        floats += BOOK_COLUMNS if recipe.book else ()
        levels = LEVEL_COLUMNS[: 4 * recipe.levels]
        others = [name for name in recipe.inputs if name not in floats]
        named = replace(recipe, inputs=others).named(levels, None)
        names = named.names if named else ()
        super().__init__(recipe, named, [*floats, *names], SURVEYED_HORIZONS_S)
        self._profile = Profile(self.horizons_s, recipe.fee_bps)
        self._surveyed = [place for place, name in enumerate(names) if name not in LEVEL_COLUMNS]
        self._survey = ColumnSurvey([*FEATURE_NAMES, *(names[place] for place in self._surveyed)])
        self._blocks = read_rows(
            inputs, warn, self.horizons_s, recipe.book, recipe.symbols, on_progress, named, recipe.settings
        )

    def health(self) -> Iterator[FeatureHealth]:
        return chain(self._profile.health(), islice(self._survey.health(), len(FEATURE_NAMES), None))

    def moves(self) -> Iterator[HorizonMoves]:
        return self._profile.moves()

    def tables(self) -> Iterator[pa.Table]:
        for block in self._blocks:
            labels = self.label(block.moves_bps)
            self._profile.add(block, labels)
            for symbol, rows in block.by_symbol() if self._surveyed else ():
                self._survey.add(symbol, np.hstack([block.raw[rows], block.named[rows][:, self._surveyed]]))
            columns = [as_column(block.time_ns), as_texts(block.symbols, block.symbol)]
            columns += map(as_column, (block.mid, *block.raw.T))
            served = chain(block.normalised.T if self.recipe.normalised else (), block.book.T)
            columns += (as_column(values, block.warm) for values in served)
            columns += (as_column(values, np.isfinite(values)) for values in block.named.T)
            yield self.finish(block.time_ns, columns, block.moves_bps, labels)
