"""One recording as events: a tape, bare JSON Lines, one of Bybit's archives, or a file from Tardis."""

import codecs
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

import msgspec

from tickpaper.bybit.frames import DECODERS_BY_START, START_BYTES, sent_ms
from tickpaper.bybit.trade_archive import read_trade_archive
from tickpaper.data.content import TARDIS
from tickpaper.data.usual_lines import STAMP_DIGITS, usual_block
from tickpaper.errors import InputError, Warn
from tickpaper.events import Event
from tickpaper.input_limits import MOST_BLANK_LINES, check_expansion
from tickpaper.runs.frames import FrameBlock
from tickpaper.runs.packing import pack_frames, sort_events
from tickpaper.storage.lines import BLOCK_BYTES, CutShortError, read_blocks
from tickpaper.storage.tape import decode_record
from tickpaper.units import MILLISECOND, SECOND

Progress = Callable[[int], None]

# Receive times are nanoseconds, from 2001 to 2255.
EARLIEST_NS, LATEST_NS = 10**18, 9 * 10**18
MOST_BYTES_AT_ONCE = 16 * 1024 * 1024
STEP_BACK_NS = 10 * SECOND  # bare frames of different topics are up to 3 s out of order


def read_recording(path: Path, warn: Warn, on_progress: Progress | None = None) -> Iterator[Event]:
    """Events in order. A time that goes back is raised to the one before it."""
    blocks = _blocks(path, warn, on_progress)
    if not is_csv(path):
        return _FrameReader(blocks, path, warn).events()
    first = next(filter(None, blocks), [b""])
    if first[0].removeprefix(codecs.BOM_UTF8).startswith(TARDIS):
        from tickpaper.data.tardis import read_tardis  # Arrow is slow to import

        return read_tardis(first[0], chain([first[1:]], blocks), path, warn)
    return read_trade_archive(chain(first, chain.from_iterable(blocks)), str(path), warn)


def read_packed(path: Path, count: int, warn: Warn, on_progress: Progress | None) -> Iterator[FrameBlock]:
    """The same events, about `count` at a time. A replay that ends before a fault does not hear of it."""
    if is_csv(path):
        return _packed(read_recording(path, warn, on_progress), count)
    return _FrameReader(_gathered(_blocks(path, warn, on_progress), count), path, warn).packed()


def _packed(reader: Iterator[Event], count: int) -> Iterator[FrameBlock]:
    while True:
        events: list[Event] = []
        try:
            events.extend(islice(reader, count))
        except InputError:
            yield pack_frames(*sort_events(events))
            raise
        if not events:
            return
        yield pack_frames(*sort_events(events))


def _gathered(blocks: Iterator[list[bytes]], count: int) -> Iterator[list[bytes]]:
    lines: list[bytes] = []
    size = 0
    try:
        for block in blocks:
            lines += block
            size += BLOCK_BYTES + sum(map(len, block[:1]))  # only the first line can reach beyond a block
            if len(lines) >= count or size >= MOST_BYTES_AT_ONCE:
                yield lines
                lines, size = [], 0
    except InputError:
        yield lines
        raise
    yield lines


def is_csv(path: Path) -> bool:
    return ".csv" in (suffix.lower() for suffix in path.suffixes[-2:])


def _blocks(path: Path, warn: Warn, on_progress: Progress | None) -> Iterator[list[bytes]]:
    """A recording may be of any length, so long as it holds something."""
    packed = unpacked = blank_lines = 0

    def count(size: int) -> None:
        nonlocal packed
        packed += size
        if on_progress:
            on_progress(size)

    try:
        for lines in read_blocks(path, count):
            check_expansion(path, packed, unpacked)
            unpacked += sum(map(len, lines))
            blank_lines = 0 if any(map(bytes.strip, lines)) else blank_lines + len(lines)
            if blank_lines > MOST_BLANK_LINES:
                raise InputError(
                    f"{path} has more than the limit of {MOST_BLANK_LINES:,} blank lines in a row"
                )
            yield lines
    except CutShortError as error:
        warn(f"{error}; this torn last line is skipped")


def stamp_and_payload(line: bytes) -> tuple[int | None, bytes]:
    """The receive time is None for a blank line, or a bare reply."""
    line = line.removeprefix(codecs.BOM_UTF8).strip()
    if not line or line.startswith(b"{"):
        time_ms = sent_ms(line) if line else None
        return None if time_ms is None else time_ms * MILLISECOND, line
    stamp, *payload = line.split(maxsplit=1)
    if not payload or not stamp.isdigit():
        raise ValueError("expected `<receive time, ns> <frame>`, or a frame alone")
    if not EARLIEST_NS <= int(stamp) <= LATEST_NS:
        raise msgspec.ValidationError(f"the receive time {int(stamp)} is not in nanoseconds since 1970")
    return int(stamp), payload[0]


class _FrameReader:
    """Owns how far a tape, or a file of bare frames, has been read."""

    def __init__(self, blocks: Iterator[list[bytes]], path: Path, warn: Warn) -> None:
        self._blocks, self._path, self._warn = blocks, path, warn
        self._last_ns, self._line_count, self._has_warned = EARLIEST_NS, 0, False

    def events(self) -> Iterator[Event]:
        return chain.from_iterable(map(self._line_by_line, self._blocks))

    def packed(self) -> Iterator[FrameBlock]:
        for lines in filter(None, self._blocks):
            if block := usual_block(lines, self._last_ns, LATEST_NS):
                self._last_ns, self._line_count = int(lines[-1][:STAMP_DIGITS]), self._line_count + len(lines)
                yield block
            else:
                yield from _packed(self._line_by_line(lines), len(lines))

    def _line_by_line(self, block: list[bytes]) -> Iterator[Event]:
        lines, last_ns, quick_decoder = iter(block), self._last_ns, DECODERS_BY_START.get
        for number, line in enumerate(lines, self._line_count + 1):
            try:
                stamp, _, payload = line.partition(b" ")
                decode = quick_decoder(payload[:START_BYTES])
                if not (decode and stamp.isdigit() and last_ns <= (time_ns := int(stamp)) <= LATEST_NS):
                    decode = decode_record
                    found_ns, payload = stamp_and_payload(line)
                    if not payload:
                        continue
                    if found_ns is not None and found_ns < last_ns - STEP_BACK_NS:
                        self._warn_of_step(number, last_ns - found_ns)
                    time_ns = max(last_ns, found_ns or 0)
                record = decode(time_ns, payload)
            except (ValueError, RecursionError) as error:
                self._refuse_unless_torn(number, error, chain(lines, chain.from_iterable(self._blocks)))
                return
            last_ns = time_ns
            if isinstance(record, Event):
                yield record
        self._last_ns, self._line_count = last_ns, self._line_count + len(block)

    def _warn_of_step(self, number: int, back_ns: int) -> None:
        if not self._has_warned:
            self._has_warned = True
            step = f"time goes back by {back_ns / SECOND:.0f} s"
            self._warn(f"{self._path}, line {number}: {step}, and is held still until it catches up")

    def _refuse_unless_torn(self, number: int, error: Exception, later_lines: Iterator[bytes]) -> None:
        problem = f"{self._path}, line {number}: {error}"
        if isinstance(error, msgspec.ValidationError) or number == 1 or any(map(bytes.strip, later_lines)):
            raise InputError(problem) from None
        self._warn(f"{problem}; this torn last line is skipped")
