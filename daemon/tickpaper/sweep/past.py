"""Copies of the input that end at a given moment. A trainer that is shown only these cannot look ahead."""

from collections import deque
from contextlib import suppress
from itertools import chain, takewhile
from pathlib import Path

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

from tickpaper.data.candles import Candles
from tickpaper.data.candles.stored import HISTORY_VERSION, METADATA_KEY, HistoryMetadata
from tickpaper.data.content import TARDIS, read_content
from tickpaper.data.inputs import Inputs
from tickpaper.data.readers import is_csv, stamp_and_payload
from tickpaper.errors import InputError
from tickpaper.storage.lines import CutShortError, read_blocks


def time_range(inputs: Inputs) -> tuple[int, int]:
    if inputs.candles:
        first_ns = min(int(candles.bars["open_ns"][0]) for candles in inputs.candles)
        return first_ns, max(int(candles.close_ns[-1]) for candles in inputs.candles)
    events = inputs.events()
    if (first := next(events, None)) is None:
        raise InputError(f"{inputs.files[0]} holds no market data")
    return first.time_ns, deque(chain([first], events), 1)[0].time_ns


def copy_until(inputs: Inputs, end_ns: int, folder: Path) -> list[Path]:
    if inputs.candles:
        copies = [_copy_candles(candles, end_ns, folder) for candles in inputs.candles]
    else:
        copies = [
            _copy_lines(file, end_ns, folder / f"{n}.{'csv' if is_csv(file) else 'tape'}.zst")
            for n, file in enumerate(inputs.files)
        ]
    return [copy for copy in copies if copy]


def _copy_lines(file: Path, end_ns: int, copy: Path) -> Path | None:
    from_tardis = is_csv(file) and TARDIS in read_content(file, 2 * len(TARDIS))

    def is_past(line: bytes) -> bool:
        if from_tardis:
            return TARDIS in line or int(b"".join(line.split(b",")[3:4]) or 0) * 1000 < end_ns
        return (stamp_and_payload(line)[0] or 0) < end_ns

    lines = 0
    # A torn last line ends the copy. The replay of the same file is what reports it.
    with zstandard.open(copy, "wb") as out, suppress(CutShortError, ValueError):
        for line in takewhile(is_past, chain.from_iterable(read_blocks(file, None))):
            out.write(line)
            lines += 1
    return copy if lines else None


def _copy_candles(candles: Candles, end_ns: int, folder: Path) -> Path | None:
    frame = pd.DataFrame(candles.bars[candles.close_ns <= end_ns]).dropna(axis="columns", how="all")
    if len(frame) < 2:
        return None
    frame.insert(0, "time", pd.to_datetime(frame.pop("open_ns"), utc=True))
    funding = candles.funding[candles.funding["time_ns"] < end_ns].tolist()
    metadata = HistoryMetadata(HISTORY_VERSION, candles.symbol, candles.interval, funding)
    table = pa.Table.from_pandas(frame).replace_schema_metadata({METADATA_KEY: msgspec.json.encode(metadata)})
    copy = folder / f"{candles.symbol}-{candles.interval}.parquet"
    pq.write_table(table, copy)
    return copy
