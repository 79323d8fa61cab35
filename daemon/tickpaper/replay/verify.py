"""Proves a run: plays its tape again, and compares every row with the journal's."""

import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec

from tickpaper import events
from tickpaper.data.inputs import Inputs
from tickpaper.data.readers import Progress
from tickpaper.engine.engine import Engine
from tickpaper.errors import InputError, TickpaperError
from tickpaper.replay.comparison import Comparison, DiffersError
from tickpaper.replay.run import Recipe, Run
from tickpaper.storage.checkpoints import Checkpoint, list_checkpoints, read_checkpoint
from tickpaper.storage.folder import NewerFormatError, StateFolder
from tickpaper.storage.journal import Journal, SegmentSum
from tickpaper.storage.models import check_event, check_pinned
from tickpaper.storage.recovery import engine_at
from tickpaper.storage.tape import Segment, decode_line, first_event, list_segments, read_tape
from tickpaper.storage.versions import changed_since, versions


class Proof(msgspec.Struct):
    first_record: int
    records: int
    rows: Counter[str]


def verify(folder: StateFolder, since_upgrade: bool = False, on_progress: Progress | None = None) -> Proof:
    with Journal(folder.journal) as journal:
        facts = journal.facts()
        if facts.get("source") == "replay":
            recipe = msgspec.json.decode(facts["recipe"], type=Recipe)
            return _verify_replay(folder, journal, recipe, on_progress)
        return _verify_live(folder, journal, since_upgrade, on_progress)


def _blamed(error: DiffersError, made_by: Iterable[dict[str, str]]) -> DiffersError:
    """What an older version left in a plug-in's state can first show long after the upgrade."""
    changed = dict.fromkeys(change for then in made_by for change in changed_since(then))
    if not changed:
        return DiffersError(f"the run differs: {error}")
    return DiffersError(
        f"this stretch was made by another version ({'; '.join(changed)}), so this one cannot prove it. "
        f"Use that version, or --since-upgrade to prove the rest. The first difference: {error}"
    )


def _unprovable(problem: object) -> TickpaperError:
    return TickpaperError(f"the run cannot be proved: {problem}")


def _verify_replay(
    folder: StateFolder, journal: Journal, recipe: Recipe, on_progress: Progress | None
) -> Proof:
    try:
        check_pinned(recipe.settings, folder)
        for fit in recipe.fits or ():
            check_event(fit, folder)
    except InputError as error:
        raise _unprovable(error) from None
    inputs = Inputs([Path(file) for file in recipe.files], lambda _: None, recipe.symbol, recipe.span)
    run, comparison = Run(recipe, folder), Comparison(journal, {})
    try:
        for rows in run.play(inputs, on_progress):
            comparison.check(rows)
        comparison.finish(run.engine)
    except DiffersError as error:
        raise _blamed(error, [recipe.versions]) from None
    return Proof(0, run.events, comparison.rows)


def _starting_point(folder: StateFolder, journal: Journal, since_upgrade: bool) -> Checkpoint | None:
    """None for the very beginning. Otherwise the checkpoint at the start of a tape file."""
    starts = [segment.first_record for segment in list_segments(folder.tape)]
    if not starts or (starts[0] == 0 and not since_upgrade):
        return None
    paths = [path for records, path in list_checkpoints(folder.checkpoints).items() if records in starts]
    found = None
    for path in reversed(paths) if since_upgrade else paths[:1]:
        checkpoint = read_checkpoint(path, journal)
        if since_upgrade and checkpoint.versions != versions():
            break
        found = checkpoint
    if found is None:
        raise TickpaperError(f"{folder.path} has no checkpoint from which this version could start")
    return found


def _verify_live(
    folder: StateFolder, journal: Journal, since_upgrade: bool, on_progress: Progress | None
) -> Proof:
    checkpoint = _starting_point(folder, journal, since_upgrade)
    start, expired = checkpoint.records if checkpoint else 0, journal.facts().get("expired_segment", -1)
    lost = [first for first in journal.segments() if expired < first < start]
    if lost and not since_upgrade:
        problem = f"the tape file that starts at record {lost[0]} is missing, and no retention expired it"
        raise _unprovable(f"{problem}; --since-upgrade proves what is left")
    with journal.transaction():  # one moment's view, while the daemon may go on writing
        end, sums = journal.records(), journal.segments()
        comparison = Comparison(journal, checkpoint.row_counts if checkpoint else {})
    playback = _Playback(folder, comparison, on_progress)
    try:
        engine = engine_at(folder, checkpoint)
        playback.play(engine, start, end)
        comparison.finish(engine)
    except NewerFormatError:
        raise
    except DiffersError as error:
        raise _blamed(error, playback.made_by) from None
    except InputError as error:
        raise _unprovable(error) from None
    playback.check_files(sums)
    return Proof(start, end - start, comparison.rows)


class _Playback:
    """Plays a tape into an engine, and keeps what is needed to tell whether its files were altered."""

    def __init__(self, folder: StateFolder, comparison: Comparison, on_progress: Progress | None) -> None:
        self.made_by: list[dict[str, str]] = []
        self._folder = folder
        self._comparison = comparison
        self._on_progress = on_progress
        self._checksums: dict[Segment, int] = {}
        self._last_lines: dict[Segment, bytes] = {}
        self._overlong: list[Segment] = []

    def play(self, engine: Engine, start: int, end: int) -> None:
        for segment, position, block in read_tape(self._folder.tape, start, end, self._overlong.append):
            lines = block[: max(end - position, 0)]
            if lines:
                self._play_block(engine, segment, position, lines)
            if len(lines) < len(block):
                self._overlong.append(segment)
                break

    def check_files(self, sums: dict[int, SegmentSum]) -> None:
        for segment, checksum in self._checksums.items():
            if segment.first_record not in sums or checksum != sums[segment.first_record].checksum:
                problem = f"{segment.path} was altered, though no decision changed with it"
                raise DiffersError(f"the run differs: {problem}")
            if segment in self._overlong and self._was_closed(segment):
                raise DiffersError(f"the run differs: {segment.path} was added to after it was closed")

    def _play_block(self, engine: Engine, segment: Segment, position: int, lines: list[bytes]) -> None:
        if self._on_progress and segment not in self._checksums:
            self._on_progress(segment.path.stat().st_size)
        self._checksums[segment] = zlib.crc32(b"".join(lines), self._checksums.get(segment, 0))
        self._last_lines[segment] = lines[-1]
        for number, line in enumerate(lines, position - segment.first_record + 1):
            try:
                event = decode_line(line)
            except ValueError as error:
                raise DiffersError(f"{segment.path}, line {number}: {error}") from None
            if type(event) is events.TapeHeader:
                self.made_by.append(event.versions)
            if event:
                check_event(event, self._folder)
                engine.handle(event)
            if engine.rows:
                self._comparison.check(engine.take_rows())

    def _was_closed(self, segment: Segment) -> bool:
        """By a stop or a rotation. One that is open, or that a crash ended, may hold more than was used."""
        later = [other for other in self._checksums if other > segment]
        rotated = bool(later) and isinstance(first_event(later[0]), events.TapeHeader)
        return rotated or isinstance(decode_line(self._last_lines[segment]), events.Stopped)
