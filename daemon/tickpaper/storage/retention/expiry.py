"""Deletes the files that have outlived the retention."""

import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from tickpaper.errors import InputError
from tickpaper.storage.checkpoints import Checkpoint, list_checkpoints, read_checkpoint
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.models import pinned_in
from tickpaper.storage.tape import list_segments
from tickpaper.units import DAY

_HASH = re.compile("[0-9a-f]{64}")
LEAST_RETRAINING_AGE_NS = DAY  # so that the files of a fit under way are safe from a short retention


class Limit(NamedTuple):
    """`verify` and a start may need whatever came after the oldest checkpoint."""

    time_ns: int
    checkpoint: Checkpoint
    written_ns: int  # by the file system's clock


def expire_tapes(folder: StateFolder, journal: Journal, before_ns: int) -> Iterator[Path]:
    """Delete the oldest tape files that ended before then. The last two stay, for recovery."""
    for segment in list_segments(folder.tape)[:-2]:
        if segment.path.stat().st_mtime_ns >= before_ns:
            break
        journal.set_facts(expired_segment=segment.first_record)  # for `verify`
        segment.path.unlink()
        yield segment.path


def thinning_limit(folder: StateFolder, before_ns: int) -> Limit | None:
    """None while the tape reaches back to the run's beginning, or its oldest checkpoint cannot be read."""
    records, path = next(iter(list_checkpoints(folder.checkpoints).items()), (0, None))
    segments = list_segments(folder.tape)
    if not (path and records and segments and segments[0].first_record >= records):
        return None
    try:
        checkpoint = read_checkpoint(path, None)
    except InputError:
        return None
    return Limit(min(before_ns, checkpoint.engine.state.now_ns), checkpoint, path.stat().st_mtime_ns)


def expire_files(
    folder: StateFolder, journal: Journal, limit: Limit, retention_ns: int, in_use: Collection[str]
) -> None:
    """Models that nothing left can name, and the downloads of strategies that have stopped retraining."""
    state, counts = limit.checkpoint.engine.state, limit.checkpoint.row_counts
    names = [*in_use, *pinned_in((state.settings, state.lineages))]
    for table, column in (("epochs", "settings"), ("models", "sha256")):
        later = journal.db.execute(f"SELECT {column} FROM {table} WHERE rowid > ?", (counts.get(table, 0),))
        names += [text for (text,) in later]
    needed = set(_HASH.findall(" ".join(names)))
    # The tape can also name a file that was pinned and never served. That happens soon after the pinning.
    before_ns = limit.written_ns - retention_ns
    for home in folder.models.glob("?" * 64):
        if home.name not in needed and home.stat().st_mtime_ns < before_ns:
            shutil.rmtree(home)
    before_ns = limit.written_ns - max(retention_ns, LEAST_RETRAINING_AGE_NS)
    for path in list(folder.retraining.rglob("*")):
        if path.is_file() and path.stat().st_mtime_ns < before_ns:
            path.unlink()
