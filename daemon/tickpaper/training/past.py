"""Copies of the input that hold one span of it. A trainer that is shown only these cannot look ahead."""

import re
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import chain, dropwhile, takewhile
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
from tickpaper.engine.engine import Engine
from tickpaper.errors import InputError
from tickpaper.events import Configure
from tickpaper.plugins.loading import PluginLoader
from tickpaper.replay.run import NOT_REPLAYED
from tickpaper.settings import Settings
from tickpaper.storage.lines import CutShortError, read_blocks
from tickpaper.storage.schema.tape import encode_record

_TOPIC = re.compile(rb'"topic": ?"[\w.]*\.(\w+)"')


def time_range(inputs: Inputs) -> tuple[int, int]:
    if inputs.candles:
        first_ns = min(int(candles.bars["open_ns"][0]) for candles in inputs.candles)
        return first_ns, max(int(candles.close_ns[-1]) for candles in inputs.candles)
    events = inputs.events()
    if (first := next(events, None)) is None:
        raise InputError(f"{inputs.files[0]} holds no market data")
    return first.time_ns, deque(chain([first], events), 1)[0].time_ns


def copy_between(
    inputs: Inputs, span: tuple[int, int], folder: Path, symbols: Collection[str] | None = None
) -> list[Path]:
    """The candles that closed within the span, or the frames received in it, of these symbols or of all."""
    if inputs.candles:
        chosen = [candles for candles in inputs.candles if symbols is None or candles.symbol in symbols]
        copies = [_copy_candles(candles, span, folder) for candles in chosen]
    else:
        start = folder / "start.tape.zst"
        copies = [] if all(map(is_csv, inputs.files)) else [_copy_markets(inputs, span[0], symbols, start)]
        copies += [
            _copy_lines(file, span, symbols, folder / f"{number:06d}.{'csv' if is_csv(file) else 'tape'}.zst")
            for number, file in enumerate(inputs.files)
        ]
    return [copy for copy in copies if copy]


def _write(lines: Iterable[bytes], copy: Path) -> Path | None:
    count = 0
    # A torn last line ends the copy. The replay of the same file is what reports it.
    with zstandard.open(copy, "wb") as out, suppress(CutShortError, ValueError):
        for line in lines:
            out.write(line)
            count += 1
    return copy if count else None


def _copy_markets(inputs: Inputs, start_ns: int, symbols: Collection[str] | None, copy: Path) -> Path | None:
    """The books as they stood when the span began, since the frames in it are only changes."""
    engine = Engine(PluginLoader(Path()))
    engine.handle(Configure(0, Settings(None if symbols is None else tuple(symbols))))
    for event in takewhile(lambda event: event.time_ns < start_ns, inputs.events()):
        if type(event) not in NOT_REPLAYED:
            engine.handle(event)
            engine.rows.clear()
    markets = (encode_record(feed.carryover(start_ns - 1)) for feed in engine.feeds.values())
    return _write((b"%d %b\n" % (start_ns - 1, market) for market in markets), copy)


def _copy_lines(
    file: Path, span: tuple[int, int], symbols: Collection[str] | None, copy: Path
) -> Path | None:
    from_tardis = is_csv(file) and TARDIS in read_content(file, 2 * len(TARDIS))

    def time_of(line: bytes) -> int:
        if from_tardis:
            return 0 if TARDIS in line else int(b"".join(line.split(b",")[3:4]) or 0) * 1000
        return stamp_and_payload(line)[0] or 0

    def is_wanted(line: bytes) -> bool:
        return symbols is None or not (topic := _TOPIC.search(line)) or topic[1].decode() in symbols

    lines: Iterable[bytes] = chain.from_iterable(read_blocks(file, None))
    if not from_tardis:  # its reader builds the book, and needs the file from its snapshot on
        lines = dropwhile(lambda line: time_of(line) < span[0], lines)
    return _write(filter(is_wanted, takewhile(lambda line: time_of(line) < span[1], lines)), copy)


def _copy_candles(candles: Candles, span: tuple[int, int], folder: Path) -> Path | None:
    start_ns, end_ns = span
    frame = pd.DataFrame(candles.bars[(candles.close_ns > start_ns) & (candles.close_ns <= end_ns)])
    frame = frame.dropna(axis="columns", how="all")
    if len(frame) < 2:
        return None
    frame.insert(0, "time", pd.to_datetime(frame.pop("open_ns"), utc=True))
    funding = [paid for paid in candles.funding.tolist() if start_ns <= paid[0] < end_ns]
    metadata = HistoryMetadata(HISTORY_VERSION, candles.symbol, candles.interval, funding)
    table = pa.Table.from_pandas(frame).replace_schema_metadata({METADATA_KEY: msgspec.json.encode(metadata)})
    copy = folder / f"{candles.symbol}-{candles.interval}.parquet"
    pq.write_table(table, copy)
    return copy
