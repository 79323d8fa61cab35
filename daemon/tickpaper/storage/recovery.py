"""Starting and recovering are one path: the newest sound checkpoint, then the tape after it."""

import zlib
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from tickpaper.engine.engine import Engine
from tickpaper.engine.summary import summarise_accounts
from tickpaper.errors import InputError
from tickpaper.plugins.loading import PluginLoader
from tickpaper.rows import Row
from tickpaper.storage.checkpoints import Checkpoint, list_checkpoints, read_checkpoint
from tickpaper.storage.folder import DamagedError, NewerFormatError, StateFolder, sync
from tickpaper.storage.journal import Journal, SegmentSum
from tickpaper.storage.models import check_event, check_files, check_pinned
from tickpaper.storage.restating import restatements
from tickpaper.storage.schema.tape import StoredRestatedAccount
from tickpaper.storage.snapshot import restore_engine
from tickpaper.storage.tape import Segment, check_format, decode_line, list_segments, read_tape, sum_up

MAX_CHECKED_BYTES = 512 * 1024 * 1024  # reading all of a larger journal would hold up the start


Tail = list[tuple[Segment, list[bytes]]]


class Recovered(NamedTuple):
    engine: Engine
    new_rows: list[Row]  # from records that were taped but not yet journalled
    restated: dict[str, StoredRestatedAccount]  # accounts on which the journal overrules the engine


def open_to_run(folder: StateFolder) -> Journal:
    """The journal, created or migrated. A folder that the daemon refuses is left as it was."""
    if folder.rebuilt.exists():
        raise DamagedError(f"the rebuilding of {folder.journal} was interrupted", folder.path)
    segments = list_segments(folder.tape)
    if segments or list_checkpoints(folder.checkpoints) or any(map(Path.exists, folder.journal_files[:2])):
        with Journal(folder.journal) as journal:
            if journal.facts().get("source") == "replay":
                raise InputError(f"{folder.path} holds a replay; give the daemon a state_dir of its own")
            if folder.journal.stat().st_size <= MAX_CHECKED_BYTES:
                journal.check_pages()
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


def catch_up(folder: StateFolder, journal: Journal, warn: Callable[[str], None]) -> tuple[Recovered, Tail]:
    """The engine as far as the journal goes, and the lines that were taped after that. It writes nothing."""
    try:
        return _catch_up(folder, journal, warn)
    except (NewerFormatError, DamagedError):
        raise
    except InputError as error:
        raise DamagedError(error, folder.path) from None


def _catch_up(folder: StateFolder, journal: Journal, warn: Callable[[str], None]) -> tuple[Recovered, Tail]:
    committed = journal.records()
    checkpoint = _latest_checkpoint(folder, journal, warn)
    _check_sums(folder, journal, checkpoint.records if checkpoint else 0)
    engine = engine_at(folder, checkpoint)
    tail: Tail = []
    for segment, position, lines in read_tape(
        folder.tape, checkpoint.records if checkpoint else 0, committed
    ):
        seen = max(committed - position, 0)
        play(engine, lines[:seen], folder)
        engine.take_rows()  # the journal has these
        sound = list(takewhile(_readable, lines[seen:]))
        if sound:
            tail.append((segment, sound))
        if len(sound) < len(lines[seen:]):
            break
    return Recovered(engine, [], restatements(engine, journal, checkpoint)), tail


def recover(folder: StateFolder, journal: Journal, warn: Callable[[str], None]) -> Recovered:
    recovered, tail = catch_up(folder, journal, warn)
    if recovered.restated:
        return recovered
    engine, sums = recovered.engine, journal.segments()
    with journal.transaction():
        for segment, lines in tail:
            sync(segment.path)
            play(engine, lines, folder)
            first, records, checksum = sums.get(segment.first_record, (segment.first_record, 0, 0))
            sums[first] = SegmentSum(first, records + len(lines), zlib.crc32(b"".join(lines), checksum))
            journal.set_segment(sums[first])
        rows = engine.take_rows()
        journal.append(rows)
        journal.set_accounts(summarise_accounts(engine))
        journal.set_facts(source="live", time_ns=engine.clock.now_ns)
    return Recovered(engine, rows, {})


def _check_sums(folder: StateFolder, journal: Journal, start: int) -> None:
    """Another file in a tape file's place would be played as if it were the run's."""
    sums = journal.segments()
    for segment in list_segments(folder.tape):
        own = sums.get(segment.first_record)
        if own and own.first_record + own.records > start and sum_up(segment, own.records) != own[1:]:
            raise InputError(f"{segment.path} was cut or altered")


def _latest_checkpoint(
    folder: StateFolder, journal: Journal, warn: Callable[[str], None]
) -> Checkpoint | None:
    for path in reversed(list_checkpoints(folder.checkpoints).values()):
        try:
            return read_checkpoint(path, journal)
        except DamagedError as error:
            warn(f"{error.problem}; falling back to the state before it, and the tape")
    return None


def _readable(line: bytes) -> bool:
    """A power cut can garble what was still being written."""
    try:
        decode_line(line)
    except ValueError:
        return False
    return True


def play(engine: Engine, lines: list[bytes], folder: StateFolder) -> None:
    for line in lines:
        try:
            event = decode_line(line)
        except ValueError as error:
            raise InputError(f"the tape in {folder.tape} has a damaged record: {error}") from None
        if event:
            check_event(event, folder)
            engine.handle(event)
