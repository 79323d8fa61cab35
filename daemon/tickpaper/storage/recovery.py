"""Starting and recovering are one path: the newest sound checkpoint, then the tape after it."""

import zlib
from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

from tickpaper.engine.engine import Engine
from tickpaper.engine.summary import summarise_accounts
from tickpaper.errors import InputError
from tickpaper.plugins.loading import PluginLoader
from tickpaper.rows import Row
from tickpaper.storage.checkpoints import Checkpoint, list_checkpoints, read_checkpoint
from tickpaper.storage.folder import NewerFormatError, StateFolder, sync
from tickpaper.storage.journal import Journal, SegmentSum
from tickpaper.storage.models import check_event, check_files, check_pinned
from tickpaper.storage.restating import restatements
from tickpaper.storage.schema.tape import StoredRestatedAccount
from tickpaper.storage.snapshot import restore_engine
from tickpaper.storage.tape import Segment, check_format, decode_line, list_segments, read_tape


class Recovered(NamedTuple):
    engine: Engine
    new_rows: list[Row]  # from records that were taped but not yet journalled
    restated: dict[str, StoredRestatedAccount]  # accounts on which the journal overrules the engine


def open_to_run(folder: StateFolder) -> Journal:
    """The journal, created or migrated. A folder that the daemon refuses is left as it was."""
    source = None
    if folder.journal.exists():
        with Journal(folder.journal) as journal:
            source = journal.facts().get("source")
    segments = list_segments(folder.tape)
    if source == "replay":
        raise InputError(f"{folder.path} holds a replay; give the daemon a state_dir of its own")
    if source is None and segments:
        raise InputError(f"{folder.path} has a tape but its journal is missing; restore it, or move the tape")
    for segment in segments[-2:]:  # the last may be empty
        check_format(segment)
    return Journal(folder.journal, writable=True)


def engine_at(folder: StateFolder, checkpoint: Checkpoint | None) -> Engine:
    """None stands for the very beginning."""
    plugins = PluginLoader(folder.path)
    if checkpoint is None:
        return Engine(plugins)
    check_pinned(checkpoint.engine.state.settings, folder)
    check_files([each.model for each in checkpoint.engine.state.lineages.values() if each.model], folder)
    return restore_engine(checkpoint.engine, plugins)


def recover(folder: StateFolder, journal: Journal, warn: Callable[[str], None]) -> Recovered:
    committed = journal.records()
    checkpoint = _latest_checkpoint(folder, journal, warn)
    engine = engine_at(folder, checkpoint)
    tail: list[tuple[Segment, list[bytes]]] = []
    for segment, position, lines in read_tape(
        folder.tape, checkpoint.records if checkpoint else 0, committed
    ):
        seen = max(committed - position, 0)
        _play(engine, lines[:seen], folder)
        engine.take_rows()  # the journal has these
        sound = list(takewhile(_readable, lines[seen:]))
        if sound:
            tail.append((segment, sound))
        if len(sound) < len(lines[seen:]):
            break
    if restated := restatements(engine, journal, checkpoint):
        return Recovered(engine, [], restated)

    sums = journal.segments()
    with journal.transaction():
        for segment, lines in tail:
            sync(segment.path)
            _play(engine, lines, folder)
            first, records, checksum = sums.get(segment.first_record, (segment.first_record, 0, 0))
            sums[first] = SegmentSum(first, records + len(lines), zlib.crc32(b"".join(lines), checksum))
            journal.set_segment(sums[first])
        rows = engine.take_rows()
        journal.append(rows)
        journal.set_accounts(summarise_accounts(engine))
        journal.set_facts(source="live")
    return Recovered(engine, rows, {})


def _latest_checkpoint(
    folder: StateFolder, journal: Journal, warn: Callable[[str], None]
) -> Checkpoint | None:
    for records, path in reversed(list_checkpoints(folder.checkpoints).items()):
        if records > journal.records():
            mend = "restore a journal that matches the tape"
            raise InputError(f"{folder.journal} is older than {path}; {mend}")
        try:
            return read_checkpoint(path, journal)
        except NewerFormatError:
            raise
        except InputError as error:
            warn(f"{error}; falling back to the state before it, and the tape")
    return None


def _readable(line: bytes) -> bool:
    """A power cut can garble what was still being written."""
    try:
        decode_line(line)
    except ValueError:
        return False
    return True


def _play(engine: Engine, lines: list[bytes], folder: StateFolder) -> None:
    for line in lines:
        if event := decode_line(line):
            check_event(event, folder)
            engine.handle(event)
