"""Faults that cannot be caused from outside a process. Each runs in the daemon's, before it starts."""

import asyncio
import os
import resource
import signal
import sys
import time
from itertools import count
from pathlib import Path

from msgspec.structs import replace


def break_feed_task():
    from tickpaper.bybit.connection import Connection

    async def broken(self):
        await asyncio.sleep(0.3)
        raise RuntimeError("the heartbeat broke")

    Connection._keep_alive = broken


def hurry_backoff():
    from tickpaper.bybit import backoff

    backoff.FIRST_WAIT_S = backoff.LONGEST_WAIT_S = 0.005


def shrink_bus():
    from tickpaper.service import bus

    bus.MAX_FRAMES = 0


def step_wall_clock(seconds):
    """On SIGUSR1."""
    steps_ns, true_ns = [], time.time_ns
    signal.signal(signal.SIGUSR1, lambda *_: steps_ns.append(round(seconds * 1e9)))
    time.time_ns = lambda: true_ns() + sum(steps_ns)


def limit_file_size(size_bytes):
    """Writes then stop part-way, as on a disk that is quite full."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, size_bytes))


def pose_as_older_version():
    """One that reckoned differently: it doubled the taker's fee."""
    from tickpaper.engine.roster import Roster
    from tickpaper.storage.versions import versions

    versions()["tickpaper"] = "0.0.1"
    update = Roster.update_instruments

    def doubled(self, instruments):
        update(self, tuple(replace(each, taker_fee_rate=2 * each.taker_fee_rate) for each in instruments))

    Roster.update_instruments = doubled


def pose_as_older_package():
    from tickpaper.storage.versions import versions

    versions()["onnxruntime"] = "0.0.1"


def pose_as_newer_format(module, constant):
    """Wherever the constant has been imported."""
    newer = getattr(sys.modules[module], constant) + 1
    for name, loaded in list(sys.modules.items()):
        if name.startswith("tickpaper.") and hasattr(loaded, constant):
            setattr(loaded, constant, newer)


def die_at_sync(folder, number):
    """kill -9 inside a write: at the n-th fsync under this folder's name, having torn the file's end off."""
    fsync, left = os.fsync, [number]

    def deadly(descriptor):
        path = Path(f"/proc/self/fd/{descriptor}").readlink()
        if path.parent.name == folder:
            left[0] -= 1
            if not left[0]:
                os.truncate(path, max(path.stat().st_size - 7 * (number % 2), 0))
                os.kill(os.getpid(), signal.SIGKILL)
        fsync(descriptor)

    os.fsync = deadly


def die_in_migration(number):
    """kill -9 as SQLite begins the n-th statement of a writer's opening."""
    from tickpaper.storage.journal import Journal

    migrate, statements = Journal._migrate, count(1)

    def deadly(self, version):
        self.db.set_trace_callback(lambda _: next(statements) == number and _die())
        migrate(self, version)
        _die()

    Journal._migrate = deadly


def die_at_move(number):
    """kill -9 just before the n-th file is renamed, if there are that many."""
    rename, replace, moves = os.rename, os.replace, count(1)

    def deadly(move):
        return lambda *paths: _die() if next(moves) == number else move(*paths)

    os.rename, os.replace = deadly(rename), deadly(replace)


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def shifted_clock(link):
    """Ahead by as many nanoseconds as a symbolic link says, which two processes can share."""
    true_ns = time.time_ns
    return lambda: true_ns() + int(link.readlink().name)


def follow_shifted_clock(link):
    time.time_ns = shifted_clock(link)


def die_in_a_swap(moment):
    """kill -9 once a new model is "pinned", or once it is "taped" and the journal has not heard of it."""
    from tickpaper.retraining import process
    from tickpaper.storage.tape import TapeWriter

    pin_model, append = process.pin_model, TapeWriter.append

    def pin_and_die(content, folder):
        pin_model(content, folder)
        os.kill(os.getpid(), signal.SIGKILL)

    def append_and_die(self, lines):
        append(self, lines)
        if any(b'"new_model"' in line for line in lines):
            os.kill(os.getpid(), signal.SIGKILL)

    if moment == "pinned":
        process.pin_model = pin_and_die
    else:
        TapeWriter.append = append_and_die


def hurry_notifications():
    from tickpaper.service import judge
    from tickpaper.service.notify import notifier, outbox

    notifier.LOOK_EVERY_S = outbox.GATHER_S = 0.1
    judge.FIRST_LOOK_S = 600


def hurry_verdicts():
    from tickpaper.service import judge

    judge.FIRST_LOOK_S = 1


def be_impatient():
    """With plug-ins, so that a test need not wait ten seconds for each."""
    from tickpaper.plugins import guard, watchdog
    from tickpaper.service import plugin_watch, slow_plugins

    guard.Guard.patience_s, watchdog.LOOK_EVERY_S, plugin_watch.RESISTS_FOR_S = 0.4, 0.05, 30
    slow_plugins.STOPPED_AT_S = 2


def never_look_at_hooks():
    from tickpaper.plugins import watchdog

    watchdog.LOOK_EVERY_S = 3600


def forbid_interruptions():
    from tickpaper.plugins.guard import Guard

    Guard.patience_s, Guard.note_hang = 2, lambda *_: os._exit(9)
