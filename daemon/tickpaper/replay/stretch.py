"""One stretch of a live run's tape, played again from the checkpoint at its start."""

import zlib
from collections import Counter
from pathlib import Path

from msgspec import Struct, field

from tickpaper import events
from tickpaper.engine.engine import Engine
from tickpaper.errors import InputError, TickpaperError
from tickpaper.plugins.watchdog import interrupting_hangs
from tickpaper.replay.comparison import MARKET, Comparison
from tickpaper.storage.checkpoints import Checkpoint, read_checkpoint
from tickpaper.storage.folder import NewerFormatError, StateFolder
from tickpaper.storage.journal import Journal, SegmentSum
from tickpaper.storage.models import check_event
from tickpaper.storage.recovery import engine_at
from tickpaper.storage.snapshot import save_engine
from tickpaper.storage.tape import Segment, decode_line, first_event, list_segments, read_tape
from tickpaper.units import iso_time


class Proof(Struct):
    first_record: int
    records: int = 0
    rows: Counter[str] = field(default_factory=Counter)
    strategies: set[str] = field(default_factory=set)
    differing: dict[str, str] = field(default_factory=dict)  # each one's first difference
    altered: list[str] = field(default_factory=list)  # what is wrong with the tape's files
    made_by: list[dict[str, str]] = field(default_factory=list)  # versions
    lost_until: int = 0  # the record before which files were lost, as `recover` found

    @property
    def proved(self) -> list[str]:
        is_sound = not self.altered and MARKET not in self.differing
        return sorted(self.strategies - self.differing.keys()) if is_sound else []

    def add(self, later: "Proof") -> None:
        self.records += later.records
        self.rows += later.rows
        self.strategies |= later.strategies
        self.differing |= {
            name: first for name, first in later.differing.items() if name not in self.differing
        }
        self.altered += later.altered
        self.made_by += later.made_by


def unprovable(problem: object) -> TickpaperError:
    return TickpaperError(f"the run cannot be proved: {problem}")


class Stretch(Struct, frozen=True):
    """Between two checkpoints. None stands for the very beginning, and for the journal's end."""

    state_dir: Path
    start: Path | None
    end: Path | None
    size_bytes: int

    def run(self) -> Proof:
        folder = StateFolder(self.state_dir)
        with Journal(folder.journal) as journal, interrupting_hangs():
            try:
                start, end = (
                    read_checkpoint(path, journal) if path else None for path in (self.start, self.end)
                )
                return _Playback(folder, journal, start, end).prove()
            except NewerFormatError:
                raise
            except InputError as error:
                raise unprovable(error) from None


class _Playback:
    """Plays a tape into an engine, and keeps what is needed to tell whether its files were altered."""

    def __init__(
        self, folder: StateFolder, journal: Journal, start: Checkpoint | None, end: Checkpoint | None
    ) -> None:
        self._folder, self._start, self._end = folder, start, end
        with journal.transaction():  # one moment's view, while the daemon may go on writing
            self._end_record = end.records if end else journal.records()
            self._sums = journal.segments()
            self._comparison = Comparison(
                journal, start.row_counts if start else {}, end.row_counts if end else None
            )
        self._proof = Proof(
            start.records if start else 0, rows=self._comparison.rows, differing=self._comparison.differing
        )
        self._checksums: dict[Segment, int] = {}
        self._last_lines: dict[Segment, bytes] = {}
        self._overlong: list[Segment] = []

    def prove(self) -> Proof:
        engine, proof = engine_at(self._folder, self._start), self._proof
        self._play(engine)
        self._comparison.finish(engine)
        if self._end:
            self._check_handover(engine, self._end)
        self._check_files(self._sums)
        proof.records, proof.strategies = self._end_record - proof.first_record, set(engine.runners)
        return proof

    def _play(self, engine: Engine) -> None:
        end = self._end_record
        for segment, position, block in read_tape(
            self._folder.tape, self._proof.first_record, end, self._overlong.append
        ):
            lines = block[: max(end - position, 0)]
            if lines:
                self._play_block(engine, segment, position, lines)
            if len(lines) < len(block):
                self._overlong.append(segment)
                break

    def _play_block(self, engine: Engine, segment: Segment, position: int, lines: list[bytes]) -> None:
        self._checksums[segment] = zlib.crc32(b"".join(lines), self._checksums.get(segment, 0))
        self._last_lines[segment] = lines[-1]
        for number, line in enumerate(lines, position - segment.first_record + 1):
            try:
                event = decode_line(line)
            except ValueError as error:
                raise TickpaperError(f"the run differs: {segment.path}, line {number}: {error}") from None
            if type(event) is events.TapeHeader:
                self._proof.made_by.append(event.versions)
            if event:
                check_event(event, self._folder)
                engine.handle(event)
            if engine.rows:
                self._comparison.check(engine.take_rows())

    def _check_handover(self, engine: Engine, following: Checkpoint) -> None:
        """The next stretch starts from that checkpoint, so the two make one proof only if it is right."""
        replayed, when = save_engine(engine).runners, iso_time(engine.clock.now_ns)
        for name, stored in following.engine.runners.items():
            if name not in replayed or replayed[name].state.account != stored.state.account:
                self._proof.differing.setdefault(name, f"the account of {name} in the checkpoint of {when}")

    def _check_files(self, sums: dict[int, SegmentSum]) -> None:
        for segment, checksum in self._checksums.items():
            if segment.first_record not in sums or checksum != sums[segment.first_record].checksum:
                self._proof.altered.append(f"{segment.path} was altered")
            elif segment in self._overlong and self._was_closed(segment):
                self._proof.altered.append(f"{segment.path} was added to after it was closed")

    def _was_closed(self, segment: Segment) -> bool:
        """By a stop or a rotation. One that is open, or that a crash ended, may hold more than was used."""
        later = [
            other
            for other in list_segments(self._folder.tape)
            if other > segment and other.first_record in self._sums
        ]
        rotated = bool(later) and isinstance(first_event(later[0]), events.TapeHeader)
        return rotated or isinstance(decode_line(self._last_lines[segment]), events.Stopped)
