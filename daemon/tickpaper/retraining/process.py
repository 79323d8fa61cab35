"""Has models fitted by another process, so that nothing a trainer does can harm the engine."""

import os
import select
import signal
import subprocess
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

import msgspec

from tickpaper.events import FitFailed, NewModel
from tickpaper.retraining.messages import Failed, FitRequest, Fitted
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.models import pin_model

START_UP_S = 120  # the worker enforces the limit on time itself, once it has started
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
NICER_BY = 10  # a tenth of a contested core; at the very lowest, a busy machine would starve every fit

_decode_reply = msgspec.json.Decoder(Fitted | Failed).decode


class TrainingProcess:
    """Owns one worker, which starts with the first fit, and again after one has killed it.

    What trainers print goes to `log`, or else to our own stderr.
    """

    def __init__(self, log: Path | None = None, in_background: bool = False) -> None:
        self._log = log
        self._in_background = in_background
        self._worker: subprocess.Popen[bytes] | None = None

    def fit(self, request: FitRequest, since_ns: int) -> NewModel | FitFailed:
        """Blocks until the model is checked and pinned. The caller sets the event's time."""
        try:
            reply = self._ask(request)
            if isinstance(reply, Fitted):
                pinned = pin_model(reply.model, StateFolder(Path(request.state_dir)))
                return NewModel(0, request.key, since_ns, request.cutoff_ns, pinned, *reply.trained_on)
        except OSError as error:
            reply = Failed(str(error))
        return FitFailed(0, request.key, since_ns, request.cutoff_ns, reply.reason)

    def kill(self) -> None:
        """With whatever it started. Another thread may call this, to end a fit."""
        if (worker := self._worker) and worker.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        worker, self._worker = self._worker, None
        if worker:
            with suppress(BrokenPipeError), worker:
                pass

    def _ask(self, request: FitRequest) -> Fitted | Failed:
        retrain = request.retrain
        worker = self._worker = self._worker or self._start()
        assert worker.stdin and worker.stdout
        with suppress(BrokenPipeError):
            worker.stdin.write(msgspec.json.encode(request) + b"\n")
            worker.stdin.flush()
        answered = select.select([worker.stdout], [], [], retrain.max_fit_s + START_UP_S)[0]
        if answered and (line := worker.stdout.readline()).endswith(b"\n"):
            reply: Fitted | Failed = _decode_reply(line)
            return reply
        self.close()
        if not answered or worker.returncode == -signal.SIGALRM:
            return Failed(f"the fit was stopped after max_fit_s = {retrain.max_fit_s:g}")
        how = signal.strsignal(-worker.returncode) if worker.returncode < 0 else f"status {worker.returncode}"
        return Failed(f"the training process died ({how}), with max_memory_mb = {retrain.max_memory_mb:g}")

    def _start(self) -> "subprocess.Popen[bytes]":
        if self._log:
            self._log.parent.mkdir(parents=True, exist_ok=True)
        # So that what a feature imports in this process, it can import in that one.
        importable = os.pathsep.join(map(os.path.abspath, sys.path))
        with self._log.open("wb") if self._log else nullcontext() as output:
            # A group of its own, but our session: Linux weighs priorities only within a session.
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "tickpaper.training.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                env=ONE_THREAD | os.environ | {"PYTHONPATH": importable},
                process_group=0,
            )
        if self._in_background:
            os.setpriority(os.PRIO_PROCESS, worker.pid, os.nice(0) + NICER_BY)
        return worker
