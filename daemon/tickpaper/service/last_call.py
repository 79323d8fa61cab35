"""Which plug-in is running, kept where the next start can read it however this process ends.

A kill or a power cut can also come in the middle of a hook, so being there is not yet proof.
"""

import faulthandler
import mmap
import os
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from threading import main_thread
from typing import NamedTuple, NoReturn

from tickpaper.plugins.faults import OUR_FOLDER

# The file's first page has these slots of padded text. What the process wrote as it died follows.
PAGE = 4096
SLOT = 512
IN_HOOK, IN_LOADING, STUCK, SUSPECT = (slice(SLOT * place, SLOT * (place + 1)) for place in range(4))
NOBODY = b" " * SLOT
STRIKES = 3  # deaths in a row inside one plug-in that count as proof
NATIVE_HANG_CPU_S = 9


class Culprit(NamedTuple):
    key: str  # in the config
    cause: str
    was_loading: bool


def as_slot(text: str) -> bytes:
    return text.encode().ljust(SLOT)[:SLOT]


def _place_of(traceback: str) -> str:
    """The outermost file that is not ours, below the guard, is the plug-in's."""
    dying = traceback.rpartition("Current thread")[2].partition("\n\n")[0].partition("/plugins/guard.py")[0]
    places = re.findall(r'File "(.*)", line (\d+)', dying)
    places = [(file, line) for file, line in places if not file.startswith(OUR_FOLDER)]
    own = [f" ({PurePath(file).name}, line {line})" for file, line in places if file == places[-1][0]]
    return own[0] if own else ""


class LastCall:
    """Owns the file. `culprit` is the plug-in that ended the process before this one, if any did."""

    def __init__(self, path: Path) -> None:
        left = path.read_bytes() if path.exists() else b""
        self.culprit, suspect = _judge(left)
        path.write_bytes(NOBODY * (PAGE // SLOT))
        self._path, self._exit_now = path, os._exit
        self._file = path.open("a+b", buffering=0)
        self.slots = mmap.mmap(self._file.fileno(), PAGE)
        self.slots[SUSPECT] = as_slot(suspect)

    @contextmanager
    def noting_deaths(self) -> Iterator[None]:
        """`os._exit` and a SIGKILL to itself leave no trace, so they are made to leave one."""
        exit_now, kill, own_pid = self._exit_now, os.kill, os.getpid()

        def noted_exit(status: int) -> NoReturn:
            if os.getpid() == own_pid:
                self._note(f"os._exit({status})")
            exit_now(status)

        def noted_kill(pid: int, number: int) -> None:
            if pid == own_pid == os.getpid() and number == signal.SIGKILL:
                self._note("it sent itself SIGKILL")
            kill(pid, number)

        os._exit, os.kill = noted_exit, noted_kill
        faulthandler.enable(self._file)
        faulthandler.register(signal.SIGVTALRM, self._file, chain=True)
        self.show_life()  # a hook may hang before the watchdog's first look
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            faulthandler.unregister(signal.SIGVTALRM)
            faulthandler.disable()
            os._exit, os.kill = exit_now, kill
            self.slots.close()
            self._file.close()
            self._path.unlink(missing_ok=True)

    def show_life(self) -> None:
        """Compiled code that keeps the interpreter's lock shuts out all Python, so the kernel must end it."""
        signal.setitimer(signal.ITIMER_VIRTUAL, NATIVE_HANG_CPU_S)

    def end_for_a_hang(self) -> NoReturn:
        """From another thread. The signal leaves the stack in the file, as when the kernel sends it."""
        signal.pthread_kill(main_thread().ident or 0, signal.SIGVTALRM)
        time.sleep(0.25)
        self._exit_now(1)

    def _note(self, how: str) -> None:
        self._file.write(f"Fatal Python error: {how}\n".encode())
        faulthandler.dump_traceback(self._file, all_threads=False)


def _judge(left: bytes) -> tuple[Culprit | None, str]:
    """The culprit, and the suspect to remember for the next start."""
    in_hook, loading, stuck, suspect, last_words = (
        left[part].decode(errors="replace").strip()
        for part in (IN_HOOK, IN_LOADING, STUCK, SUSPECT, slice(PAGE, None))
    )
    strikes = 1 + suspect.count("|") if suspect.lstrip("|") == in_hook else 1
    if last_words and (loading or in_hook):
        how = re.match("Fatal Python error: (.*)", last_words)
        what = f"it ended the process: {how[1]}" if how else "it hung in compiled code, ending the daemon"
        return Culprit(loading or in_hook, what + _place_of(last_words), bool(loading)), ""
    if in_hook and stuck == in_hook:
        return Culprit(in_hook, "the process ended while one of its hooks was not returning", False), ""
    if in_hook and strikes >= STRIKES:
        return Culprit(in_hook, f"the process ended inside it {strikes} times in a row", False), ""
    return None, "|" * strikes + in_hook if in_hook else ""
