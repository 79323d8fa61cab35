"""One span of the input as files, for trainers that read their own."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, dropwhile, takewhile
from pathlib import Path
from typing import TypeVar

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

from tickpaper.data.candles import Candles
from tickpaper.data.candles.stored import HISTORY_VERSION, METADATA_KEY, HistoryMetadata
from tickpaper.data.content import TARDIS, read_start
from tickpaper.data.inputs import Inputs
from tickpaper.data.readers import is_csv, read_recording, stamp_and_payload
from tickpaper.datasets.rows import dataset_engine
from tickpaper.errors import ignore
from tickpaper.events import Trades
from tickpaper.replay.run import NOT_REPLAYED
from tickpaper.settings import Settings
from tickpaper.storage.lines import CutShortError, read_blocks
from tickpaper.storage.schema.tape import encode_record
from tickpaper.units import SECOND

Span = tuple[int, int]
Symbols = Collection[str] | None  # None: all
Item = TypeVar("Item")

_TOPIC = re.compile(rb'"topic": ?"[\w.]*\.(\w+)"')
_TRADES_HEADER = b"timestamp,symbol,side,size,price,trdmatchid,rpi\n"


def copy_candles(candles: Candles, span: Span, folder: Path) -> Path | None:
    """Those that closed within the span."""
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


class RecordingCopier:
    """Copies ever later spans. Owns the books as they stood when the latest began."""

    def __init__(self, inputs: Inputs, feed: Settings) -> None:
        self.since_ns = 0
        self._files = dict(enumerate(inputs.files))  # those that had not ended by then
        self._engine = dataset_engine(feed, None, Path())
        # Tardis's files start with their own books, and trade archives have none.
        self._events = iter(()) if all(map(is_csv, inputs.files)) else inputs.events()
        self._next = next(self._events, None)

    def copy(self, span: Span, folder: Path, symbols: Symbols) -> list[Path | None]:
        """The frames in a span are only changes, so the books go ahead of them."""
        self._advance(span[0])
        feeds = (feed for symbol, feed in self._engine.feeds.items() if symbols is None or symbol in symbols)
        books = (b"%d %b\n" % (span[0] - 1, encode_record(feed.carryover(span[0] - 1))) for feed in feeds)
        copies = [_write(books, folder / "start.tape.zst")]
        for number, file in list(self._files.items()):
            if (lines := _lines(file, span, symbols)) is None:
                del self._files[number]
            else:
                copies.append(_write(lines, folder / f"{number:06d}.{'csv' if is_csv(file) else 'tape'}.zst"))
        return copies

    def _advance(self, time_ns: int) -> None:
        self.since_ns, engine, event = time_ns, self._engine, self._next
        while event and event.time_ns < time_ns:
            if type(event) not in NOT_REPLAYED:
                engine.handle(event)
                engine.rows.clear()
            event = next(self._events, None)
        self._next = event


def _write(lines: Iterable[bytes], copy: Path) -> Path | None:
    count = 0
    with zstandard.open(copy, "wb") as out:
        for line in lines:
            out.write(line)
            count += 1
    return copy if count else None


def _lines(file: Path, span: Span, symbols: Symbols) -> Iterable[bytes] | None:
    """None if the file ends before the span."""
    if not is_csv(file):
        return _frame_lines(file, span, symbols)
    from_tardis = TARDIS in read_start(file, 2 * len(TARDIS))
    return (_tardis_lines if from_tardis else _trade_lines)(file, span, symbols)


def _during(items: Iterable[Item], span: Span, time_of: Callable[[Item], int]) -> Iterable[Item] | None:
    later = dropwhile(lambda item: time_of(item) < span[0], items)
    if (first := next(later, None)) is None:
        return None
    return takewhile(lambda item: time_of(item) < span[1], chain([first], later))


def _lines_during(file: Path, span: Span, time_of: Callable[[bytes], int]) -> Iterable[bytes] | None:
    """A line without a time has 0. Whole blocks are passed over by their last line."""

    def blocks() -> Iterator[list[bytes]]:
        with suppress(CutShortError):  # the replay of the same file is what reports it
            yield from filter(None, read_blocks(file, None))

    later = dropwhile(lambda block: 0 < time_of(block[-1]) < span[0], blocks())
    return _during(chain.from_iterable(later), span, time_of)


def _frame_lines(file: Path, span: Span, symbols: Symbols) -> Iterable[bytes] | None:
    def time_of(line: bytes) -> int:
        try:
            return stamp_and_payload(line)[0] or 0
        except ValueError:  # a torn last line
            return 0

    def is_wanted(line: bytes) -> bool:
        return symbols is None or not (topic := _TOPIC.search(line)) or topic[1].decode() in symbols

    return (lines := _lines_during(file, span, time_of)) and filter(is_wanted, lines)


def _tardis_lines(file: Path, span: Span, symbols: Symbols) -> Iterable[bytes] | None:
    """From the top, since its reader builds the book from the snapshot there."""

    def time_of(line: bytes) -> int:
        return 0 if TARDIS in line else int(b"".join(line.split(b",")[3:4]) or 0) * 1000

    def is_wanted(line: bytes) -> bool:
        return symbols is None or TARDIS in line or b"".join(line.split(b",")[1:2]).decode() in symbols

    lines = _lines_during(file, span, time_of) and _lines_during(file, (0, span[1]), time_of)
    return lines and filter(is_wanted, lines)


def _trade_lines(file: Path, span: Span, symbols: Symbols) -> Iterable[bytes] | None:
    """Written anew, since Bybit's archives differ in their columns and in the order of their rows."""
    if (frames := _during(read_recording(file, ignore), span, lambda frame: frame.time_ns)) is None:
        return None
    rows = (
        f"{frame.time_ns // SECOND}.{frame.time_ns % SECOND:09d},{frame.symbol},"
        f"{'Buy' if trade.size > 0 else 'Sell'},{abs(trade.size)},{trade.price},"
        f"{name},{trade.off_book:.0f}\n".encode()
        for frame in frames
        if isinstance(frame, Trades) and (symbols is None or frame.symbol in symbols)
        for name, trade in zip(frame.ids, frame.prints(), strict=True)
    )
    return chain([_TRADES_HEADER], rows)
