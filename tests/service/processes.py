"""tickpaper commands as real processes, forked from one that has already loaded the code and the kernels.

That saves the two seconds of imports which each of some hundred starts would cost.
"""

import multiprocessing
import os
import sys
from functools import cache
from itertools import count
from multiprocessing import forkserver
from pathlib import Path
from typing import NamedTuple
from unittest import mock

PATIENCE_S = 60
_numbers = count()


class Ended(NamedTuple):
    status: int
    stdout: str
    stderr: str


@cache
def _context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "service.preload"])
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    with mock.patch.dict(os.environ, PYTHONPATH=path, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"):
        forkserver.ensure_running()
    return context


def clean_environment():
    """The tester's own proxy and service manager must not hear from the processes under test."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and name != "NOTIFY_SOCKET"
    }


def _main(arguments, environment, outputs, sabotage):
    from tickpaper.cli import main

    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    if sabotage:
        sabotage()
    sys.argv = ["tickpaper", *arguments]
    main()


class Command:
    """`sabotage` runs in the new process first, and must come from service.sabotage."""

    def __init__(self, scratch, *arguments, environment=None, sabotage=None):
        number = next(_numbers)
        self.stdout, self.stderr = outputs = [scratch / f"{number}.stdout", scratch / f"{number}.stderr"]
        for path in outputs:
            path.touch()
        settings = (list(map(str, arguments)), clean_environment() | (environment or {}), outputs, sabotage)
        self.process = _context().Process(target=_main, args=settings, daemon=True)
        self.process.start()

    def signal(self, number):
        if self.process.is_alive():
            os.kill(self.process.pid, number)

    def wait(self, patience_s=PATIENCE_S):
        self.process.join(patience_s)
        if self.process.is_alive():
            self.process.kill()
            raise AssertionError(f"it did not end:\n{self.stderr.read_text()[-3000:]}")
        return Ended(self.process.exitcode, self.stdout.read_text(), self.stderr.read_text())
