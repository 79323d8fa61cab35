"""Several recordings as one stream, merged by time."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from pathlib import Path

from tickpaper.errors import InputError
from tickpaper.events import BookUpdate, Carryover, Event, Instruments, Ticker, Trades
from tickpaper.recordings.readers import Progress, Warn, read_recording
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.tape import list_segments

GLANCE_EVENTS = 300


def _files(path: Path) -> list[Path]:
    """A state folder, or its tape folder, stands for its tape."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    segments = list_segments(path) or list_segments(StateFolder(path).tape)
    if not segments:
        raise InputError(f"{path} is a folder with no tape in it; name the files to read")
    return [segment.path for segment in segments]


class Inputs:
    """Takes a glance at the start of each file, so that mistakes are found before a long run."""

    def __init__(self, paths: Sequence[Path], warn: Warn) -> None:
        self.files = [file for path in paths for file in _files(path)]
        self.total_bytes = sum(file.stat().st_size for file in self.files)
        self.symbols: set[str] = set()  # seen in that glance
        self.book_symbols: set[str] = set()
        self.carried_instruments: set[str] = set()
        self._warn = warn
        self._first: dict[Path, Event] = {}
        seen: set[Path] = set()
        for file in self.files:
            if file.resolve() in seen:
                raise InputError(f"{file} is given more than once")
            seen.add(file.resolve())
            if not file.stat().st_size and not list_segments(file.parent):
                raise InputError(f"{file} is empty")
            for event in islice(read_recording(file, lambda _: None), GLANCE_EVENTS):
                self._first.setdefault(file, event)
                self._note(event)

    def events(self, on_progress: Progress | None = None) -> Iterator[Event]:
        if len(self.files) == 1:
            return read_recording(self.files[0], self._warn, on_progress)
        # Ties go by start and name, so that the order of the arguments does not matter.
        files = sorted(self._first, key=lambda file: (self._first[file].time_ns, file.name))
        return heapq.merge(
            *(self._opened_late(file, on_progress) for file in files), key=attrgetter("time_ns")
        )

    def _opened_late(self, file: Path, on_progress: Progress | None) -> Iterator[Event]:
        """A file stays shut until the merge reaches it, so that a year of files needs no more memory."""
        yield self._first[file]
        yield from islice(read_recording(file, self._warn, on_progress), 1, None)

    def _note(self, event: Event) -> None:
        if isinstance(event, Instruments):
            self.carried_instruments.update(instrument.symbol for instrument in event.instruments)
        elif isinstance(event, BookUpdate | Trades | Ticker | Carryover):
            self.symbols.add(event.symbol)
            if isinstance(event, BookUpdate):
                self.book_symbols.add(event.symbol)
