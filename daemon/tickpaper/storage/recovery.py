"""Starting and recovering are one path: the newest sound checkpoint, then the tape after it."""

import zlib
from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

import msgspec

from tickpaper.engine.engine import Engine
from tickpaper.engine.snapshot import restore_engine
from tickpaper.engine.summary import summarise_accounts
from tickpaper.errors import InputError
from tickpaper.plugins.loading import PluginLoader
from tickpaper.rows import Row
from tickpaper.storage.checkpoints import list_checkpoints, read_checkpoint
from tickpaper.storage.folder import NewerFormatError, StateFolder, sync
from tickpaper.storage.journal import Journal, SegmentSum
from tickpaper.storage.tape import Segment, check_format, decode_line, list_segments, read_tape


class Recovered(NamedTuple):
    engine: Engine
    new_rows: list[Row]  # from records that were taped but not yet journalled
    restated: dict[str, str]  # accounts on which the journal overrules the engine


def recover(folder: StateFolder, journal: Journal, warn: Callable[[str], None]) -> Recovered:
    committed = journal.records()
    _check_origin(folder, journal)
    engine, start = _latest_engine(folder, committed, warn)
    tail: list[tuple[Segment, list[bytes]]] = []
    for segment, position, lines in read_tape(folder.tape, start, committed):
        seen = max(committed - position, 0)
        _play(engine, lines[:seen])
        engine.rows.clear()  # the journal has these
        sound = list(takewhile(_readable, lines[seen:]))
        if sound:
            tail.append((segment, sound))
        if len(sound) < len(lines[seen:]):
            break

    # The same code gives the same accounts. After an upgrade it may not, and then the journal stands.
    replayed = {account.strategy: account.state for account in summarise_accounts(engine)}
    if restated := {
        name: state for name, state in journal.account_states().items() if replayed.get(name) != state
    }:
        return Recovered(engine, [], restated)

    sums = journal.segments()
    with journal.transaction():
        for segment, lines in tail:
            sync(segment.path)
            _play(engine, lines)
            first, records, checksum = sums.get(segment.first_record, (segment.first_record, 0, 0))
            sums[first] = SegmentSum(first, records + len(lines), zlib.crc32(b"".join(lines), checksum))
            journal.set_segment(sums[first])
        rows = engine.take_rows()
        journal.append(rows)
        journal.set_accounts(summarise_accounts(engine))
        journal.set_facts(source="live")
    return Recovered(engine, rows, {})


def _check_origin(folder: StateFolder, journal: Journal) -> None:
    source = journal.facts().get("source")
    if source == "replay":
        raise InputError(f"{folder.path} holds a replay; give the daemon a state_dir of its own")
    if source is None and list_segments(folder.tape):
        raise InputError(f"{folder.path} has a tape but its journal is missing; restore it, or move the tape")
    for segment in list_segments(folder.tape)[-2:]:  # the last may be empty
        check_format(segment)


def _latest_engine(folder: StateFolder, committed: int, warn: Callable[[str], None]) -> tuple[Engine, int]:
    plugins = PluginLoader(folder.path)
    for records, path in reversed(list_checkpoints(folder.checkpoints).items()):
        if records > committed:
            raise InputError(
                f"{folder.journal} is older than {path}; restore a journal that matches the tape"
            )
        try:
            return restore_engine(read_checkpoint(path).engine, plugins), records
        except NewerFormatError:
            raise
        except (InputError, msgspec.DecodeError) as error:
            warn(f"{error}; falling back to the state before it, and the tape")
    return Engine(plugins), 0


def _readable(line: bytes) -> bool:
    """A power cut can garble what was still being written."""
    try:
        decode_line(line)
    except ValueError:
        return False
    return True


def _play(engine: Engine, lines: list[bytes]) -> None:
    for line in lines:
        if event := decode_line(line):
            engine.handle(event)
