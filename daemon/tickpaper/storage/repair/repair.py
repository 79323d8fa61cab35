"""The order of a repair. A kill at any point leaves a folder that the same steps finish."""

import shutil
from contextlib import closing
from pathlib import Path

from tickpaper.errors import InputError, Warn
from tickpaper.plugins.watchdog import interrupting_hangs
from tickpaper.rows import DoubtRow, Fill, LedgerRow, Notice
from tickpaper.settings import Settings
from tickpaper.storage.checkpoints import list_checkpoints, read_checkpoint, write_checkpoint
from tickpaper.storage.folder import NewerFormatError, StateFolder, sync
from tickpaper.storage.journal import Journal
from tickpaper.storage.models import is_intact, pin_files
from tickpaper.storage.recovery import catch_up, play, recover
from tickpaper.storage.repair import survey
from tickpaper.storage.repair.books import doubts_of_lost_ending
from tickpaper.storage.repair.playback import Playback
from tickpaper.storage.repair.rebuild import Rebuild
from tickpaper.storage.repair.remains import Remains
from tickpaper.storage.repair.resume import resume
from tickpaper.storage.repair.survey import Landmark
from tickpaper.storage.schema.engine import StoredEngine
from tickpaper.storage.snapshot import save_engine
from tickpaper.storage.tape import TapeWriter, check_format, list_segments, sum_up
from tickpaper.units import SECOND, iso_time

NEVER_SHOWN_NS = SECOND  # a crash can leave this much tape that the journal never had


def repair(folder: StateFolder, tell: Warn, settings: Settings | None = None) -> bool:
    """Returns whether anything was wrong. `settings` name files from which lost copies are made again."""
    if not any(
        map(Path.exists, (*folder.journal_files[:2], folder.tape, folder.checkpoints, folder.rebuilt))
    ):
        raise InputError(f"{folder.path} is not a state folder: it has no journal, tape or checkpoint")
    with folder.locked(), interrupting_hangs():
        work = _Repair(folder, tell)
        work.run(settings)
        return work.found_fault


class _Repair:
    """Owns what has been said, until the journal has it."""

    def __init__(self, folder: StateFolder, tell: Warn) -> None:
        self.found_fault = False
        self._folder, self._tell = folder, tell
        self._unjournalled: list[str] = []

    def run(self, settings: Settings | None) -> None:
        folder = self._folder
        if folder.rebuilt.exists():
            self._say("An interrupted rebuilding of the journal is finished.")
            self._move_into_place()
        # Nothing is touched until every file is known to be of a format that we can read.
        for segment in list_segments(folder.tape)[-2:]:
            check_format(segment)
        landmarks, damaged = survey.survey_checkpoints(folder)
        fault = survey.journal_fault(folder)
        if self._is_replay(fault, landmarks):
            return
        self._set_checkpoints_aside(damaged, "is damaged")
        self._check_models(settings)
        if settings and fault:
            self._reopen_the_tape()
        if self._rebuild_if_needed(fault, landmarks):
            landmarks, _ = survey.survey_checkpoints(folder)
        if folder.journal.exists():
            self._mend_the_rest(landmarks)

    def _say(self, sentence: str) -> None:
        self.found_fault = True
        self._unjournalled.append(sentence)
        self._tell(sentence)

    def _take_notices(self, journal: Journal) -> list[Notice]:
        time_ns, said, self._unjournalled = journal.facts().get("time_ns", 0), self._unjournalled, []
        return [Notice(time_ns, "warning", "recovered", "", "", sentence) for sentence in said]

    def _set_aside(self, path: Path, why: str) -> None:
        self._say(f"{path} {why}. It is now under {self._folder.set_aside(path)}.")

    def _set_checkpoints_aside(self, records: list[int], why: str) -> None:
        paths = list_checkpoints(self._folder.checkpoints)
        for each in records:
            self._set_aside(paths[each], why)

    def _is_replay(self, fault: str | None, landmarks: list[Landmark]) -> bool:
        folder = self._folder
        if fault is None:
            with Journal(folder.journal, as_it_is=True) as journal:
                return bool(journal.facts()["source"] == "replay")
        if len(landmarks) == 1 and landmarks[0].records and not folder.tape.exists():
            raise InputError(f"{fault}. The folder holds a replay, which has no tape: run the replay again")
        return False

    def _check_models(self, settings: Settings | None) -> None:
        folder = self._folder
        for home in sorted(folder.models.glob("?" * 64)):
            names = [str(path.relative_to(folder.path)) for path in home.glob("*") if path.name != "partial"]
            if names and not any(is_intact(name, folder) for name in names):
                self._set_aside(home, "was altered")
        if settings:
            pin_files(settings, folder)

    def _rebuild_if_needed(self, fault: str | None, landmarks: list[Landmark]) -> bool:
        folder, trusted_until, is_ours = self._folder, 0, True
        if fault is None:
            with Journal(folder.journal, as_it_is=True) as journal:
                if survey.is_foreign(journal, folder, landmarks):
                    fault, is_ours = f"{folder.journal} is that of another run", False
                elif survey.is_behind(journal, folder, landmarks):
                    fault, trusted_until = f"{folder.journal} is older than the tape", journal.records()
                else:
                    return False
        elif not landmarks and not list_segments(folder.tape) and "held nothing" in fault:
            return False  # a first start was killed before it recorded anything
        self._say(f"{fault}, so it is rebuilt.")
        scratch = folder.rebuilt.with_suffix(".partial")
        shutil.rmtree(scratch, ignore_errors=True)  # ours, from an attempt that was killed
        scratch.mkdir()
        with (
            closing(Remains(folder if is_ours else None, scratch / "remains")) as remains,
            Journal(StateFolder(scratch).journal, writable=True) as journal,
        ):
            Rebuild(folder, journal, remains, self._say).run(landmarks, trusted_until)
            if not journal.records():
                self._say("Lost: everything, since no tape, checkpoint or row leads to any account.")
            fills = journal.db.execute("SELECT count(*) FROM fills WHERE purpose != 'recovered'").fetchone()[
                0
            ]
            until = iso_time(journal.facts()["time_ns"])
            self._say(f"The new journal has {fills:,} fills, and reaches {until}.")
            journal.append(self._take_notices(journal))
        scratch.rename(folder.rebuilt)
        sync(folder.path)
        self._move_into_place()
        return True

    def _move_into_place(self) -> None:
        """The journal goes last. So while it has not, whatever has its name is the old one."""
        folder, new = self._folder, StateFolder(self._folder.rebuilt)
        if new.journal.exists():
            moves = {
                path: folder.checkpoints / path.name for path in list_checkpoints(new.checkpoints).values()
            }
            if any(map(Path.exists, old := [*folder.journal_files, *moves.values()])):
                self._tell(f"What it replaces is now under {folder.set_aside(*old)}.")
            for path, to in (moves | {new.journal: folder.journal}).items():
                path.rename(to)
                sync(to.parent)
        shutil.rmtree(folder.rebuilt)

    def _mend_the_rest(self, landmarks: list[Landmark]) -> None:
        """Given a sound journal."""
        folder = self._folder
        with Journal(folder.journal, as_it_is=True) as journal:
            committed = journal.records()
            ours = [at.records for at in landmarks if at.records <= committed and survey.fits(at, journal)]
            strangers = [at.records for at in landmarks if at.records not in ours]
            self._set_checkpoints_aside(strangers, "is not of this run")
            tape = survey.survey_tape(folder, journal)
            later = [segment for segment in tape.damaged if segment.first_record > committed]
            lost_until = max(self._provable_from(journal, tape, ours), journal.facts().get("lost_until", 0))
            needs_lost_tape = any(one.first_record + one.records > max(ours, default=0) for one in tape.lost)
            unbooked = None if needs_lost_tape else self._try_a_start(journal)
            resumed = self._resume(journal, max(ours, default=None)) if unbooked is None else None
            last_ns = survey.last_taped_ns(folder, committed, tape.damaged) if later or resumed else 0
            doubts = self._lost_ending(journal, last_ns, bool(later))
        if unbooked:
            self._say(
                f"The journal's end lacked {unbooked:,} fills and ledger rows, which the tape has given."
            )
        if self._unjournalled:
            with Journal(folder.journal, writable=True) as journal:
                if unbooked:
                    recover(folder, journal, self._tell)
                with journal.transaction():
                    journal.append([*self._take_notices(journal), *doubts])
                    journal.set_facts(lost_until=committed if resumed else lost_until)
                if resumed and last_ns:
                    self._end_the_tape(journal)
                if resumed:
                    if old := list_checkpoints(folder.checkpoints).get(committed):
                        folder.set_aside(old)
                    write_checkpoint(folder.checkpoints, committed, journal, resumed)
        for segment in tape.damaged:
            why = "follows a hole in the tape" if segment in later else "is not as the journal knew it"
            self._set_aside(segment.path, why)

    def _end_the_tape(self, journal: Journal) -> None:
        """With an empty file. Strategies that are not as they were would make other fills of the rest."""
        folder, committed = self._folder, journal.records()
        folder.set_aside(*(one.path for one in list_segments(folder.tape) if one.first_record == committed))
        TapeWriter(folder.tape, committed, journal.facts().get("time_ns", 0)).close()

    def _reopen_the_tape(self) -> None:
        """With the config's files, a rebuild may get past where an earlier one had to end."""
        for last in list_segments(self._folder.tape)[-1:]:
            if not sum_up(last, 1)[0]:
                self._folder.set_aside(last.path)

    def _lost_ending(self, journal: Journal, last_ns: int, has_later_files: bool) -> list[DoubtRow]:
        """Tape beyond a hole shows that the run went on, but cannot be played without a checkpoint."""
        time_ns = journal.facts().get("time_ns", 0)
        query = "SELECT 1 FROM doubts WHERE kind = 'lost_ending' AND time_ns = ?"
        is_short = not has_later_files and last_ns - time_ns < NEVER_SHOWN_NS
        if is_short or journal.db.execute(query, (time_ns,)).fetchone():
            return []
        span = f"from {iso_time(time_ns)} to {iso_time(last_ns)} or later"
        self._say(
            f"Lost: every fill and result {span}. The tape has a hole, and no checkpoint or journal is left "
            "from after it. The accounts go back to the start of that time."
        )
        return doubts_of_lost_ending(journal, time_ns, span)

    def _provable_from(self, journal: Journal, tape: survey.TapeSurvey, checkpoints: list[int]) -> int:
        """The record before which `verify` can prove nothing, for reasons other than retention. Or 0."""
        for first, records, _ in tape.lost:
            self._say(
                f"Lost: the tape of records {first:,} to {first + records - 1:,}. `verify` begins after it."
            )
        lost_until = max((one.first_record + one.records for one in tape.lost), default=0)
        starts = [first for first in journal.needed_segments() if first >= lost_until]
        if starts and starts[0] and starts[0] not in checkpoints:
            lost_until = next((first for first in starts if first in checkpoints), journal.records())
            self._say(f"Lost: the checkpoint at record {starts[0]:,}. `verify` begins at {lost_until:,}.")
        return lost_until

    def _try_a_start(self, journal: Journal) -> int | None:
        """How many rows of money a start would add from the tape's end, or None if it would fail."""
        try:
            (engine, _, restated), tail = catch_up(self._folder, journal, self._tell)
            for _, lines in () if restated else tail:
                play(engine, lines, self._folder)
        except NewerFormatError:
            raise
        except InputError:
            return None
        return 0 if restated else sum(isinstance(row, Fill | LedgerRow) for row in engine.take_rows())

    def _resume(self, journal: Journal, latest: int | None) -> StoredEngine:
        folder = self._folder
        path = list_checkpoints(folder.checkpoints).get(-1 if latest is None else latest)
        checkpoint = read_checkpoint(path, journal) if path else None
        playback = Playback(folder, checkpoint)
        playback.play(journal.records(), lambda rows: None, journal.facts().get("time_ns", 0))
        since_ns = playback.engine.clock.now_ns
        waiting = resume(playback.engine, checkpoint, journal, folder)
        self._say("Accounts, positions, orders and stops are taken from the journal, which has every fill.")
        if playback.records < journal.records():
            since = f" after {iso_time(since_ns)}" if since_ns else ""
            self._say(f"Lost: what strategies learnt{since}, and any move of a trailing stop{since}.")
        if waiting:
            self._say(
                f"Lost: a model or plug-in file of {', '.join(waiting)}, and so what was learnt. At the next "
                "start the config's file takes over. Positions are closed only if it is another one."
            )
        return save_engine(playback.engine)
