"""Which of a state folder's files are sound, and which belong to its run."""

import sqlite3
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from tickpaper.storage.checkpoints import list_checkpoints, read_checkpoint
from tickpaper.storage.folder import DamagedError, StateFolder
from tickpaper.storage.journal import Journal, SegmentSum
from tickpaper.storage.tape import Segment, list_segments, sum_up, whole_lines
from tickpaper.units import NEVER


class Landmark(NamedTuple):
    """What is needed of each sound checkpoint, without holding its engine."""

    records: int
    time_ns: int
    row_counts: dict[str, int]


BEGINNING = Landmark(0, 0, {})


def survey_checkpoints(folder: StateFolder) -> tuple[list[Landmark], list[int]]:
    """The sound ones, oldest first, and the records of those that are not."""
    sound, damaged = [], []
    for records, path in list_checkpoints(folder.checkpoints).items():
        try:
            checkpoint = read_checkpoint(path, None)
        except (DamagedError, IsADirectoryError):
            damaged.append(records)
        else:
            sound.append(Landmark(records, checkpoint.engine.state.now_ns, checkpoint.row_counts))
    return sound, damaged


def journal_fault(folder: StateFolder) -> str | None:
    """Why the journal cannot be trusted as far as it goes, if it cannot."""
    try:
        with Journal(folder.journal, as_it_is=True) as journal:
            journal.check_pages()
            journal.accounts(), journal.row_counts(), journal.records()
            return None if "source" in journal.facts() else f"{folder.journal} held nothing of this run"
    except DamagedError as error:
        return error.problem
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            raise
        return f"{folder.journal} is damaged: {error}"


def fits(landmark: Landmark, journal: Journal) -> bool:
    """Whether the rows that a checkpoint counted came before it, and the journal's others after it."""
    for table in ("epochs", "equity", "fills"):
        query = f"SELECT time_ns FROM {table} WHERE rowid {{}} ? ORDER BY rowid {{}} LIMIT 1"
        count = (landmark.row_counts.get(table, 0),)
        (before_ns,) = journal.db.execute(query.format("<=", "DESC"), count).fetchone() or (0,)
        (after_ns,) = journal.db.execute(query.format(">", "ASC"), count).fetchone() or (NEVER,)
        if not before_ns <= landmark.time_ns <= after_ns:
            return False
    return True


def matches(segment: Segment, journalled: SegmentSum | None) -> bool:
    return journalled is not None and sum_up(segment, journalled.records) == journalled[1:]


def is_foreign(journal: Journal, folder: StateFolder, landmarks: list[Landmark]) -> bool:
    """Whether the tape and the checkpoints both speak against the journal."""
    sums, segments = journal.segments(), list_segments(folder.tape)
    later = [landmark for landmark in landmarks if landmark.records]
    if not segments or not sums or any(matches(one, sums.get(one.first_record)) for one in segments):
        return False
    began_ns = journal.db.execute("SELECT min(time_ns) FROM epochs").fetchone()[0] or 0
    began_before_the_tape = segments[0].first_record == 0 and segments[0].started_ns > began_ns > 0
    return bool(later) and (began_before_the_tape or not any(fits(one, journal) for one in later))


def is_behind(journal: Journal, folder: StateFolder, landmarks: list[Landmark]) -> bool:
    """Whether the run went on after the journal's end, as when an older copy has been put in its place."""
    committed = journal.records()
    if any(landmark.records > committed and fits(landmark, journal) for landmark in landmarks):
        return True
    segments = list_segments(folder.tape)
    for segment, following in pairwise(segments):
        if segment.first_record <= committed < following.first_record:
            length = following.first_record - segment.first_record
            return sum_up(segment, length)[0] == length
    return False


def last_taped_ns(folder: StateFolder, committed: int, damaged: list[Segment]) -> int:
    """How far the run is known to have got, by the tape from the journal's end on. Or 0."""
    segments = list_segments(folder.tape)
    later = [segment.started_ns for segment in segments if segment.first_record > committed]
    last_ns = 0
    for segment in [one for one in segments if one.first_record <= committed and one not in damaged][-1:]:
        records = segment.first_record
        for lines in whole_lines(segment):
            if (records := records + len(lines)) > committed and lines:
                with suppress(ValueError):
                    last_ns = int(lines[-1].partition(b" ")[0])
    return max([last_ns, *later])


class TapeSurvey(NamedTuple):
    lost: list[SegmentSum]  # that the journal covers and no file holds, leaving out those already known
    damaged: list[Segment]  # or not of this run


def survey_tape(folder: StateFolder, journal: Journal) -> TapeSurvey:
    sums, committed = journal.segments(), journal.records()
    sound, damaged = set(), []
    for segment in list_segments(folder.tape):
        first = segment.first_record
        if first not in sound and matches(segment, sums.get(first)):
            sound.add(first)
        elif first != committed:  # there, it is a crash's leftover, which the next start deals with
            damaged.append(segment)
    return TapeSurvey(
        [one for first, one in journal.needed_segments().items() if first not in sound], damaged
    )
