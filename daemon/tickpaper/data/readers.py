"""One recording as events: a tape, bare JSON Lines, one of Bybit's archives, or a file from Tardis."""

import codecs
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import msgspec

from tickpaper.bybit.frames import DECODERS_BY_START, START_BYTES, sent_ms
from tickpaper.bybit.trade_archive import read_trade_archive
from tickpaper.data.content import TARDIS
from tickpaper.errors import InputError, Warn
from tickpaper.events import Event
from tickpaper.input_limits import MOST_BLANK_LINES, check_expansion
from tickpaper.storage.lines import CutShortError, read_blocks
from tickpaper.storage.tape import decode_record
from tickpaper.units import MILLISECOND, SECOND

Progress = Callable[[int], None]

# Receive times are nanoseconds, from 2001 to 2255.
EARLIEST_NS, LATEST_NS = 10**18, 9 * 10**18
STEP_BACK_NS = 10 * SECOND  # bare frames of different topics are up to 3 s out of order


def read_recording(path: Path, warn: Warn, on_progress: Progress | None = None) -> Iterator[Event]:
    """Events in order. A time that goes back is raised to the one before it."""
    blocks = _blocks(path, warn, on_progress)
    if not is_csv(path):
        return _read_frames(chain.from_iterable(blocks), path, warn)
    first = next(filter(None, blocks), [b""])
    if first[0].removeprefix(codecs.BOM_UTF8).startswith(TARDIS):
        from tickpaper.data.tardis import read_tardis  # Arrow is slow to import

        return read_tardis(first[0], chain([first[1:]], blocks), path, warn)
    return read_trade_archive(chain(first, chain.from_iterable(blocks)), str(path), warn)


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


def _read_frames(lines: Iterator[bytes], path: Path, warn: Warn) -> Iterator[Event]:
    last_ns, warned, quick_decoder = EARLIEST_NS, False, DECODERS_BY_START.get
    for number, line in enumerate(lines, 1):
        try:
            stamp, _, payload = line.partition(b" ")
            decode = quick_decoder(payload[:START_BYTES])
            if not (decode and stamp.isdigit() and last_ns <= (time_ns := int(stamp)) <= LATEST_NS):
                decode = decode_record
                found_ns, payload = stamp_and_payload(line)
                if not payload:
                    continue
                if found_ns is not None and found_ns < last_ns - STEP_BACK_NS and not warned:
                    warned = True
                    step = f"time goes back by {(last_ns - found_ns) / SECOND:.0f} s"
                    warn(f"{path}, line {number}: {step}, and is held still until it catches up")
                time_ns = max(last_ns, found_ns or 0)
            record = decode(time_ns, payload)
        except (ValueError, RecursionError) as error:
            problem = f"{path}, line {number}: {error}"
            whole = isinstance(error, msgspec.ValidationError)
            if whole or number == 1 or any(later.strip() for later in lines):
                raise InputError(problem) from None
            warn(f"{problem}; this torn last line is skipped")
            return
        last_ns = time_ns
        if isinstance(record, Event):
            yield record
