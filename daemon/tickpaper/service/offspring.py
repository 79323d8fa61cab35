"""Processes that a plug-in forks, as a `Pool` does. Each would keep the daemon's lock and port."""

import os
import signal
from threading import Thread


def tie_forks_to_this_process() -> None:
    """They obey signals again, which the daemon only notes, and end when it does."""
    reading, writing = os.pipe()
    parent = os.getpid()

    def end_with_parent() -> None:
        os.read(reading, 1)
        os._exit(1)

    def in_child() -> None:
        if os.getppid() == parent:
            os.close(writing)
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        Thread(target=end_with_parent, daemon=True).start()

    os.register_at_fork(after_in_child=in_child)
