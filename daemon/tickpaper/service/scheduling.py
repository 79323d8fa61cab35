"""Lets a frame interrupt whatever else has the engine's core, such as the tape's compression or a fit."""

import ctypes
import os
import platform
import struct

SLICE_NS = 100_000  # the least that Linux allows
SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # the system call, which Python does not offer
RESET_ON_FORK = 1
_ATTRIBUTES = struct.Struct("IIQiIQQQ")  # size, policy, flags, nice, priority, slice, and two for deadlines


def ask_for_short_slices() -> None:
    """For this thread alone, and not for what it starts. Its share of the core stays the same.

    Since Linux 6.12, a thread that wakes goes ahead of one with longer slices. Older versions ignore this.
    """
    number = SCHED_SETATTR.get(platform.machine())
    if number and os.sched_getscheduler(0) == os.SCHED_OTHER:  # any other policy is the operator's choice
        wanted = _ATTRIBUTES.pack(
            _ATTRIBUTES.size, os.SCHED_OTHER, RESET_ON_FORK, os.nice(0), 0, SLICE_NS, 0, 0
        )
        ctypes.CDLL(None).syscall(number, 0, wanted, 0)
