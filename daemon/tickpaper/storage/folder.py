"""What lies where in a state folder, and who may write to it."""

import fcntl
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from tickpaper.errors import InputError, TickpaperError


class NewerFormatError(InputError):
    def __init__(self, what: object, found: int, known: int) -> None:
        super().__init__(
            f"{what} has format {found}, and this tickpaper reads up to {known}; upgrade tickpaper to open it"
        )


def remedy(state_dir: Path) -> str:
    return f"run `tickpaper recover {shlex.quote(str(state_dir))}`"


class DamagedError(InputError):
    """A fault in a state folder that `recover` mends."""

    def __init__(self, problem: object, state_dir: Path) -> None:
        super().__init__(f"{problem}; {remedy(state_dir)}")
        self.problem = str(problem)


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = path / "journal.sqlite"
        self.journal_files = [path / f"journal.sqlite{suffix}" for suffix in ("", "-wal", "-shm")]
        self.tape = path / "tape"
        self.checkpoints = path / "checkpoints"
        self.models = path / "models"
        self.retraining = path / "retraining"
        self.last_call = path / "last_call"
        self.control_socket = path / "control.sock"
        self.aside = path / "set-aside"
        self.rebuilt = path / "rebuilt"  # a new journal and its checkpoints, on their way into place
        self._lock: int | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The kernel frees the lock when its holder dies, so it is never left behind."""
        self.lock()
        try:
            yield
        finally:
            self._unlock()

    def lock(self) -> None:
        """Lock the folder that has this path now, in place of any that had it before."""
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            problem = f"another tickpaper is using {self.path}; stop it, or set another state_dir"
            raise TickpaperError(problem) from None
        if self._lock is None:
            self._lock = descriptor
        else:
            os.dup2(descriptor, self._lock, inheritable=False)  # in one step, since another thread reads it
            os.close(descriptor)

    def lost_its_lock(self) -> bool:
        return self._lock is not None and not is_at(self._lock, self.path)

    def free_bytes(self) -> int:
        """By way of the lock, which is there even while the folder's name is not."""
        disk = os.statvfs(self.path if self._lock is None else self._lock)
        return disk.f_bavail * disk.f_frsize

    def set_aside(self, *paths: Path) -> Path:
        """Move those that exist into a folder named by the time, where nothing is overwritten."""
        moves = {path: path.relative_to(self.path) for path in paths if os.path.lexists(path)}
        stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        homes = (self.aside / (f"{stamp}-{number}" if number else stamp) for number in count())
        home = next(home for home in homes if not any(os.path.lexists(home / to) for to in moves.values()))
        for path, to in moves.items():
            (home / to).parent.mkdir(parents=True, exist_ok=True)
            path.rename(home / to)
            sync((home / to).parent)
        return home

    def _unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def status_of(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_at(descriptor: int, path: Path) -> bool:
    """Whether an open file still goes by this name."""
    found = status_of(path)
    return found is not None and os.path.samestat(found, os.fstat(descriptor))


def sync(path: Path) -> None:
    """Make a file's content, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, content: bytes) -> None:
    """A reader finds the whole file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name("partial")
    partial.write_bytes(content)
    sync(partial)
    partial.replace(path)
    sync(path.parent)
