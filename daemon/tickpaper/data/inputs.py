"""Several recordings, or several candle files, as one stream merged by time."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile
from operator import attrgetter
from pathlib import Path

from tickpaper.data.bookless import candle_events
from tickpaper.data.candles import is_candle_file, read_candles
from tickpaper.data.content import TARDIS, read_start
from tickpaper.data.decoded_cache import read_frames
from tickpaper.data.folders import find_files
from tickpaper.data.readers import Progress, is_csv, read_recording
from tickpaper.errors import InputError, Warn
from tickpaper.events import BookUpdate, Carryover, Event, Instruments, TapeHeader, Ticker, Trades, one_by_one
from tickpaper.instruments import Instrument
from tickpaper.runs.frames import FrameRun
from tickpaper.storage.tape import list_segments
from tickpaper.units import NEVER

GLANCE_EVENTS = 300
ALWAYS = (0, NEVER)


def _refuse_several_exchanges(files: Sequence[Path]) -> None:
    """Tardis downloads them all to one folder, and a symbol's books would be merged."""
    heads = (read_start(file, 1000).splitlines() for file in files if is_csv(file))
    exchanges = {lines[1].split(b",")[0] for lines in heads if len(lines) > 1 and TARDIS in lines[0]}
    if len(exchanges) > 1:
        names = b" and ".join(sorted(exchanges)).decode(errors="replace")
        raise InputError(f"the input has Tardis's files of {names}; name those of one exchange")


def _cut(stream: Iterator[Event], time_ns: int) -> Iterator[Event]:
    for event in stream:
        yield from event.cut(time_ns) if type(event) is FrameRun else (event,)


class Inputs:
    """Takes a glance at the start of each file, so that mistakes are found before a long run.

    `symbol` names candles that carry no name. `span` is the part to trade, from and to in nanoseconds: what
    comes before it only warms up books, features and bars.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        warn: Warn,
        symbol: str | None = None,
        span: tuple[int, int] | None = None,
        cached: bool = True,
    ) -> None:
        self.files = find_files(paths, warn)
        self.total_bytes = sum(file.stat().st_size for file in self.files)
        self.symbol, self.span = symbol, span or ALWAYS
        self.symbols: set[str] = set()  # seen in that glance
        self.book_symbols: set[str] = set()
        self.carried_instruments: set[str] = set()
        self.simulated = False
        self._has_trades = False
        self._warn, self._cached = warn, cached
        self._first: dict[Path, Event] = {}
        self._check_files()

        candle_files = [file for file in self.files if is_candle_file(file)]
        if 0 < len(candle_files) < len(self.files):
            raise InputError(f"{candle_files[0]} holds candles, which cannot be mixed with recordings")
        self.candles = read_candles(candle_files, warn, symbol) if candle_files else []
        self.symbols.update(candles.symbol for candles in self.candles)
        if not candle_files:
            _refuse_several_exchanges(self.files)
        for file in () if candle_files else self.files:
            for event in islice(read_recording(file, lambda _: None), GLANCE_EVENTS):
                self._first.setdefault(file, event)
                self._note(event)

    @property
    def trades_only(self) -> bool:
        return self._has_trades and not self.book_symbols and not self.carried_instruments

    @property
    def first_ns(self) -> int:
        """Where the files begin, whatever the span."""
        starts = [int(candles.bars["open_ns"][0]) for candles in self.candles]
        return min(starts or [event.time_ns for event in self._first.values()], default=0)

    def events(self, on_progress: Progress | None = None) -> Iterator[Event]:
        """Of recordings."""
        return one_by_one(self.runs(on_progress))

    def runs(self, on_progress: Progress | None = None) -> Iterator[Event]:
        """The same events, many at once wherever files do not overlap. No run crosses an end of the span."""
        if self.candles:
            raise InputError(f"{self.files[0]} holds candles, and this needs a recording of the book")
        stream, (start_ns, end_ns) = self._merged(on_progress), self.span
        if self.span == ALWAYS:
            return stream
        for time_ns in (start_ns, end_ns):
            stream = _cut(stream, time_ns)
        return takewhile(lambda event: event.time_ns < end_ns, stream)

    def _merged(self, on_progress: Progress | None) -> Iterator[Event]:
        # Ties go by start and name, so that the order of the arguments does not matter.
        files = sorted(self._first, key=lambda file: (self._first[file].time_ns, file.name))
        files = self.files if len(self.files) == 1 else files
        while files:
            stream, files = read_frames(files[0], self._warn, on_progress, self._cached), files[1:]
            next_ns = self._first[files[0]].time_ns if files else NEVER
            for event in stream:
                if (event.last_ns if type(event) is FrameRun else event.time_ns) > next_ns:
                    later = (self._opened_late(file, on_progress) for file in files)
                    yield from heapq.merge(
                        one_by_one(chain([event], stream)), *later, key=attrgetter("time_ns")
                    )
                    return
                yield event

    def candle_events(
        self, intervals: list[str], instruments: Sequence[Instrument], on_progress: Progress | None = None
    ) -> Iterator[Event]:
        """With the bars of each of `intervals`."""
        bytes_each = self.total_bytes / sum(len(candles.bars) for candles in self.candles)
        on_candles = on_progress and (lambda count: on_progress(round(count * bytes_each)))
        return candle_events(self.candles, intervals, self.span, on_candles, instruments)

    def _check_files(self) -> None:
        seen: set[Path] = set()
        for file in self.files:
            if file.resolve() in seen:
                raise InputError(f"{file} is given more than once")
            seen.add(file.resolve())
            # A crash can leave one of our own tape files empty.
            if not file.stat().st_size and not list_segments(file.parent):
                raise InputError(f"{file} is empty")

    def _opened_late(self, file: Path, on_progress: Progress | None) -> Iterator[Event]:
        """A file stays shut until the merge reaches it, so that a year of files needs no more memory."""
        yield self._first[file]
        yield from islice(one_by_one(read_frames(file, self._warn, on_progress, self._cached)), 1, None)

    def _note(self, event: Event) -> None:
        if isinstance(event, TapeHeader):
            self.simulated |= event.simulated
        elif isinstance(event, Instruments):
            self.carried_instruments.update(instrument.symbol for instrument in event.instruments)
        elif isinstance(event, BookUpdate | Trades | Ticker | Carryover):
            self.symbols.add(event.symbol)
            self._has_trades |= isinstance(event, Trades)
            if isinstance(event, BookUpdate | Carryover):
                self.book_symbols.add(event.symbol)
