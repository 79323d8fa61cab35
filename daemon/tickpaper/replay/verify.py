"""Proves a run: plays its inputs again, and compares every row with the journal's."""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain, pairwise, takewhile
from pathlib import Path

import msgspec

from tickpaper import events
from tickpaper.data.inputs import ALWAYS, Inputs
from tickpaper.data.readers import Progress
from tickpaper.errors import InputError, TickpaperError, ignore
from tickpaper.replay.comparison import Comparison
from tickpaper.replay.run import Recipe, Run
from tickpaper.replay.stretch import Proof, Stretch, unprovable
from tickpaper.storage.checkpoints import list_checkpoints, read_checkpoint
from tickpaper.storage.folder import StateFolder, remedy
from tickpaper.storage.journal import Journal
from tickpaper.storage.models import check_event, check_pinned
from tickpaper.storage.tape import Segment, first_event, list_segments
from tickpaper.storage.versions import changed_since, versions
from tickpaper.units import SECOND, iso_time

RunAll = Callable[[list[Stretch]], Iterable[Proof]]  # in order


class DiffersError(TickpaperError):
    def __init__(self, proof: Proof) -> None:
        self.proof = proof
        differences = "\n".join([*proof.differing.values(), *proof.altered])
        # What an older version left in a plug-in's state can first show long after the upgrade.
        changed = dict.fromkeys(change for then in proof.made_by for change in changed_since(then))
        if changed and proof.differing:
            super().__init__(
                f"this stretch was made by another version ({'; '.join(changed)}), so this one cannot prove "
                f"it. Use that version, or --since-upgrade to prove the rest. First: {differences}"
            )
        else:
            super().__init__(f"the run differs: {differences}")


def one_by_one(stretches: list[Stretch]) -> Iterable[Proof]:
    return map(Stretch.run, stretches)


def verify(
    folder: StateFolder,
    since_upgrade: bool = False,
    on_progress: Progress | None = None,
    span: tuple[int, int] = ALWAYS,
    run_all: RunAll = one_by_one,
) -> Proof:
    """`span` is in nanoseconds, and is widened to whole tape files."""
    with Journal(folder.journal) as journal:
        facts = journal.facts()
        if facts.get("source") != "replay":
            proof = _joined(_stretches(folder, journal, since_upgrade, span), run_all, on_progress)
            proof.lost_until = facts.get("lost_until", 0)
        elif span == ALWAYS:
            proof = _verify_replay(
                folder, journal, msgspec.json.decode(facts["recipe"], type=Recipe), on_progress
            )
        else:
            raise InputError(
                f"{folder.path} holds a replay, which is verified whole; leave out --since and --until"
            )
    if proof.differing or proof.altered:
        raise DiffersError(proof)
    return proof


def _verify_replay(
    folder: StateFolder, journal: Journal, recipe: Recipe, on_progress: Progress | None
) -> Proof:
    try:
        check_pinned(recipe.settings, folder)
        for fit in recipe.fits or ():
            check_event(fit, folder)
    except InputError as error:
        raise unprovable(error) from None
    # A proof rests on the files themselves. So it also shows if the replay was misled by its cache.
    inputs = Inputs([Path(file) for file in recipe.files], ignore, recipe.symbol, recipe.span, cached=False)
    run, comparison = Run(recipe, folder), Comparison(journal, {})
    for rows in run.play(inputs, on_progress):
        comparison.check(rows)
    comparison.finish(run.engine)
    return Proof(
        0, run.events, comparison.rows, set(run.engine.runners), comparison.differing, [], [recipe.versions]
    )


def _joined(stretches: list[Stretch], run_all: RunAll, on_progress: Progress | None) -> Proof:
    whole = None
    for stretch, proof in zip(stretches, run_all(stretches), strict=True):
        whole = whole or Proof(proof.first_record)
        whole.add(proof)
        if on_progress:
            on_progress(stretch.size_bytes)
    if whole is None:
        raise InputError("there is nothing to verify in that range")
    return whole


def _stretches(
    folder: StateFolder, journal: Journal, since_upgrade: bool, span: tuple[int, int]
) -> list[Stretch]:
    """A new one begins at each rotation. At a start, recovery may have overruled the checkpoint."""
    segments, checkpoints = list_segments(folder.tape), list_checkpoints(folder.checkpoints.absolute())
    if lost_until := journal.facts().get("lost_until", 0):
        segments = [each for each in segments if each.first_record >= lost_until]
        if not segments:
            raise unprovable(
                f"what its first {lost_until:,} records need was lost, and there is no tape since"
            )
    if not segments:
        return [Stretch(folder.path, None, None, 0)]
    if span[0] > min(span[1], journal.facts().get("time_ns", 0)) or span[1] < segments[0].started_ns:
        began, ended = iso_time(segments[0].started_ns), iso_time(journal.facts().get("time_ns", 0))
        raise InputError(f"there is nothing to verify in that range: the tape runs from {began} to {ended}")

    @cache
    def is_ours(segment: Segment) -> bool:
        path = checkpoints.get(segment.first_record)
        return path is not None and read_checkpoint(path, journal).versions == versions()

    starts = [each for each in segments if each.first_record in checkpoints or not each.first_record]
    starts = [*takewhile(is_ours, reversed(starts))][::-1] if since_upgrade else starts
    if not starts:
        mend = "" if since_upgrade else f"; {remedy(folder.path)}"
        raise TickpaperError(f"{folder.path} has no checkpoint from which this version could start{mend}")
    # A file's name has its time to the second, so it may have begun up to a second later.
    first = max((each for each in starts if each.started_ns + SECOND <= span[0]), default=starts[0])
    if not since_upgrade and not span[0]:
        _refuse_lost_files(journal, first)
    cuts = (each for each in starts if each > first and _follows_a_rotation(each) and is_ours(each))
    stretches = []
    for start, end in pairwise(chain([first], cuts, [None])):
        if start is None or start.started_ns > span[1]:
            break
        files = [each.path for each in segments if start <= each and (end is None or each < end)]
        ends = [
            checkpoints[each.first_record] if each and each.first_record else None for each in (start, end)
        ]
        stretches.append(
            Stretch(folder.path.absolute(), ends[0], ends[1], sum(file.stat().st_size for file in files))
        )
    return stretches


def _follows_a_rotation(segment: Segment) -> bool:
    try:
        return isinstance(first_event(segment), events.TapeHeader)
    except (InputError, ValueError, StopIteration):
        return False  # it is empty or damaged, which playing it will tell


def _refuse_lost_files(journal: Journal, first: Segment) -> None:
    if lost := [record for record in journal.needed_segments() if record < first.first_record]:
        problem = f"the tape file that starts at record {lost[0]} is missing or has no checkpoint"
        mend = f"put it back, or {remedy(journal.path.parent)} to go on without it"
        raise unprovable(
            f"{problem}, and no retention expired it; {mend}. --since-upgrade proves what is left"
        )
