"""Where tasks run. Local processes and a Dask cluster both look like an Executor."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol

from tickpaper.compiling import show_compiling
from tickpaper.errors import InputError, TickpaperError

CONNECT_TIMEOUT_S = 10


class Task(Protocol):
    def run(self) -> Any: ...


class Workers(NamedTuple):
    size: int
    submit: Callable[[Task], Future[Any]]


def choose_workers(
    jobs: int | None, scheduler: str | None, say: Callable[[str], None]
) -> AbstractContextManager[Workers]:
    if jobs and scheduler:
        raise InputError("--jobs is for local processes; with --scheduler, the cluster's workers decide")
    return cluster_workers(scheduler, say) if scheduler else local_workers(jobs)


@contextmanager
def local_workers(jobs: int | None) -> Iterator[Workers]:
    """Each process is a pool of its own, since one that dies takes its whole pool down."""
    count = jobs or (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    pools: dict[int, ProcessPoolExecutor] = {}

    def run(task: Task) -> Any:
        thread = threading.get_ident()
        if thread not in pools:
            pools[thread] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker)
        try:
            return pools[thread].submit(task.run).result()
        except BrokenExecutor:
            del pools[thread]
            raise TickpaperError("its worker process died") from None

    others = multiprocessing.active_children()
    threads = ThreadPoolExecutor(count)
    try:
        yield Workers(count, lambda task: threads.submit(run, task))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for process in set(multiprocessing.active_children()) - set(others):
            process.kill()
        threads.shutdown()
        for pool in pools.values():
            pool.shutdown()


def _start_worker() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    show_compiling()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def cluster_workers(address: str, say: Callable[[str], None]) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask; in a clone of tickpaper, run: pip install '.[cluster]'"
        ) from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except ValueError as error:
        raise InputError(
            f"--scheduler {address} is not an address, such as tcp://host:8786: {error}"
        ) from None
    except OSError:
        raise TickpaperError(
            f"no Dask scheduler answers at {address}; start one with `dask scheduler`"
        ) from None
    with client:
        if not client.nthreads():
            say(f"Waiting for a worker. Start one with `dask worker {address} --nthreads 1`.")
            client.wait_for_workers(1)
        executor: Executor = client.get_executor(pure=False)
        yield Workers(sum(client.nthreads().values()), lambda task: executor.submit(_run, task))


def _run(task: Task) -> Any:
    return task.run()
