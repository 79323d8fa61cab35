"""The training process. It answers each request on stdin with a model, or with why there is none."""

import os
import resource
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Thread
from typing import IO

import msgspec

from tickpaper.compiling import show_compiling
from tickpaper.errors import TickpaperError
from tickpaper.plugins.faults import FAULTS, describe
from tickpaper.retraining.messages import Failed, FitRequest, Fitted
from tickpaper.settings import Retrain
from tickpaper.training.refit import Refitter

MAX_REASON_LENGTH = 1000


def main() -> None:
    # A trainer that prints, or asks for input, must not get into the conversation.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    show_compiling()
    lines, refitter = SimpleQueue[bytes](), Refitter()
    Thread(target=_listen, args=(requests, lines), daemon=True).start()
    while True:
        reply = _answer(refitter, msgspec.json.decode(lines.get(), type=FitRequest))
        replies.write(msgspec.json.encode(reply) + b"\n")
        replies.flush()


def _listen(requests: IO[bytes], lines: SimpleQueue[bytes]) -> None:
    """The pipe closes when our parent dies, however it dies. We go too, with all that we started."""
    for line in requests:
        lines.put(line)
    os.killpg(os.getpid(), signal.SIGKILL)


def _answer(refitter: Refitter, request: FitRequest) -> Fitted | Failed:
    try:
        with _limited(request.retrain):
            return refitter.fit(request)
    except TickpaperError as error:
        if error.__cause__:
            traceback.print_exception(error.__cause__)
        reason = str(error)
    except MemoryError:
        reason = f"the fit needs more than max_memory_mb = {request.retrain.max_memory_mb:g}"
    except FAULTS as error:
        traceback.print_exc()
        reason = describe(error)
    return Failed(reason[:MAX_REASON_LENGTH].encode(errors="replace").decode())


@contextmanager
def _limited(retrain: Retrain) -> Iterator[None]:
    """The kernel enforces both, so they hold for a trainer that is stuck in compiled code."""
    before, most = resource.getrlimit(resource.RLIMIT_DATA)
    wanted = round(retrain.max_memory_mb * 1e6)
    resource.setrlimit(
        resource.RLIMIT_DATA, (wanted if most == resource.RLIM_INFINITY else min(wanted, most), most)
    )
    signal.setitimer(signal.ITIMER_REAL, retrain.max_fit_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        resource.setrlimit(resource.RLIMIT_DATA, (before, most))


if __name__ == "__main__":
    main()
