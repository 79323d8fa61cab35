"""What lies where in a state folder, and who may write to it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tickpaper.errors import InputError, TickpaperError


class NewerFormatError(InputError):
    def __init__(self, what: object, found: int, known: int) -> None:
        super().__init__(
            f"{what} has format {found}, and this tickpaper reads up to {known}; upgrade tickpaper to open it"
        )


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = path / "journal.sqlite"
        self.tape = path / "tape"
        self.checkpoints = path / "checkpoints"
        self.models = path / "models"
        self.retraining = path / "retraining"
        self.last_call = path / "last_call"
        self.control_socket = path / "control.sock"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The kernel frees the lock when its holder dies, so it is never left behind."""
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                problem = f"another tickpaper is using {self.path}; stop it, or set another state_dir"
                raise TickpaperError(problem) from None
            yield
        finally:
            os.close(descriptor)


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
