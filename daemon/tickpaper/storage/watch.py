"""Notices what is done to a state folder behind the daemon's back, and puts back what it still has open."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tickpaper.config.file import model_files
from tickpaper.rows import Level
from tickpaper.storage.checkpoints import list_checkpoints
from tickpaper.storage.folder import DamagedError, StateFolder, is_at, remedy, status_of, write_atomically
from tickpaper.storage.journal import Journal
from tickpaper.storage.tape import TapeWriter, list_segments


class Finding(NamedTuple):
    level: Level
    event: str
    detail: str


class _Seen(NamedTuple):
    inode: int
    size: int
    changed_ns: int


def _seen(path: Path) -> _Seen:
    found = status_of(path)
    return _Seen(found.st_ino, found.st_size, found.st_mtime_ns) if found else _Seen(0, 0, 0)


def _restored(path: Path) -> Finding:
    return Finding(
        "warning", "file_restored", f"{path} was removed or replaced, and is written again in full"
    )


class FolderWatch:
    """Owns what the daemon's files were like when it last wrote. A look costs a dozen `stat` calls."""

    def __init__(self, folder: StateFolder, journal: Journal) -> None:
        self._folder, self._journal = folder, journal
        self._journal_files = self._see_journal()
        self._sizes = {one.path: one.path.stat().st_size for one in list_segments(folder.tape)}
        self._checkpoint: tuple[Path, _Seen] | None = None
        self._checkpoints = self._see_checkpoints()
        self._listings: list[_Seen] = []
        self._models: dict[str, dict[Path, BinaryIO]] = {}
        self._cut_tape: TapeWriter | None = None

    def close(self) -> None:
        self.hold_models(())

    def hold_models(self, names: Collection[str]) -> None:
        """An open file outlives its name."""
        for name in self._models.keys() - names:
            for file in self._models.pop(name).values():
                file.close()
        for name in set(names) - self._models.keys():
            if (path := self._folder.path / name).is_file():
                self._models[name] = {each: each.open("rb") for each in model_files(path)}

    def wrote_journal(self) -> None:
        """If it was removed or cut during the write, what was seen before stands, for the next look."""
        before, now = self._journal_files, self._see_journal()
        same_files = [one.inode for one in before] == [one.inode for one in now]
        if same_files and now[0].size >= min(before[0].size, self._journal.size_bytes()):
            self._journal_files = now

    def closed_tape(self, tape: TapeWriter) -> None:
        self._sizes[tape.segment.path] = _seen(tape.segment.path).size

    def forget_tape(self, path: Path) -> None:
        self._sizes.pop(path, None)

    def wrote_checkpoint(self, path: Path) -> None:
        self._checkpoint, self._checkpoints = (path, _seen(path)), self._see_checkpoints()

    def look(self, tape: TapeWriter | None, records: int) -> Iterator[Finding]:
        """After any finding, the next start needs a new checkpoint and a new tape file."""
        if self._folder.lost_its_lock():
            self._folder.lock()
            yield from self._set_aside(
                [
                    path
                    for path, size in self._see_checkpoints().items()
                    if self._checkpoints.get(path) != size
                ]
            )
        yield from self._look_at_journal()
        if tape:
            yield from self._look_at_open_tape(tape)
        for files in self._models.values():
            for path, file in files.items():
                if not is_at(file.fileno(), path):
                    yield from self._put_back(path, files)
        # The names in a folder change with each checkpoint, so a closed file that is cut is found by then.
        if (listings := [_seen(self._folder.tape), _seen(self._folder.checkpoints)]) != self._listings:
            yield from self._look_at_closed_files(tape, records)
            self._listings = listings

    def _see_checkpoints(self) -> dict[Path, int]:
        return {path: _seen(path).size for path in list_checkpoints(self._folder.checkpoints).values()}

    def _see_journal(self) -> list[_Seen]:
        main, wal, shared = map(_seen, self._folder.journal_files)
        return [main, wal, shared._replace(size=0, changed_ns=0)]  # readers write to that one

    def _look_at_journal(self) -> Iterator[Finding]:
        before, now = self._journal_files, self._see_journal()
        if [one.inode for one in before] != [one.inode for one in now]:
            self._folder.set_aside(*self._folder.journal_files)
            self._journal.write_again()
            self._journal_files = self._see_journal()
            yield _restored(self._folder.journal)
        elif before != now:
            # Ours would answer from its cache. It may be harmless, as when someone adds an index.
            with Journal(self._folder.journal) as reader:
                reader.check_pages()
                if reader.records() != self._journal.records():
                    raise DamagedError(f"{reader.path} was overwritten", self._folder.path)
            self._journal_files = now

    def _look_at_open_tape(self, tape: TapeWriter) -> Iterator[Finding]:
        path = tape.segment.path
        if not tape.is_in_place():
            self._folder.set_aside(path)
            tape.write_again()
            yield _restored(path)
        if tape is not self._cut_tape and tape.was_altered():
            self._cut_tape = tape
            yield self._lost(f"{path} was cut or overwritten")

    def _put_back(self, path: Path, files: dict[Path, BinaryIO]) -> Iterator[Finding]:
        old = files[path]
        if is_gone := not path.exists():  # another in its place was pinned by us, or is refused by its hash
            write_atomically(path, os.pread(old.fileno(), os.fstat(old.fileno()).st_size, 0))
        files[path] = path.open("rb")
        old.close()
        if is_gone:
            yield _restored(path)

    def _look_at_closed_files(self, tape: TapeWriter | None, records: int) -> Iterator[Finding]:
        if lost := [path for path, size in self._sizes.items() if _seen(path).size != size]:
            for path in lost:
                del self._sizes[path]
            more = f", as were {len(lost) - 1} more" if lost[1:] else ""
            yield self._lost(f"{lost[0]} was removed or altered{more}")
        if self._checkpoint and _seen(path := self._checkpoint[0]) != self._checkpoint[1]:
            self._checkpoint = None
            yield Finding(
                "warning", "file_restored", f"{path} was removed or altered, so a new one is written"
            )
        open_from, sums = tape.segment.first_record if tape else records, self._journal.segments()
        strangers = [
            path
            for first, path in list_segments(self._folder.tape)
            if path not in self._sizes and first != open_from and first not in sums
        ]
        strangers += [path for at, path in list_checkpoints(self._folder.checkpoints).items() if at > records]
        yield from self._set_aside(strangers)

    def _set_aside(self, strangers: list[Path]) -> Iterator[Finding]:
        """A start would take them for this run's."""
        if strangers:
            home = self._folder.set_aside(*strangers)
            yield Finding("warning", "file_restored", f"files that are not of this run are now under {home}")

    def _lost(self, problem: str) -> Finding:
        effect = "the journal has every fill, and trading goes on"
        mend = f"`verify` fails until you put it back, or stop the daemon and {remedy(self._folder.path)}"
        return Finding("error", "file_lost", f"{problem}; {effect}. {mend}")
