"""Several downloads at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from threading import Event
from typing import TypeVar

from tickpaper.bybit.rest import CALLS_AT_ONCE

Result = TypeVar("Result")
Advance = Callable[[int], None]


def run_together(
    jobs: Iterable[Callable[[Advance], Result]], advance: Advance | None = None, at_once: int = CALLS_AT_ONCE
) -> list[Result]:
    """In the order given. After a failure or Ctrl-C, each job stops when it next reports progress."""
    stopping = Event()

    def report(amount: int) -> None:
        if stopping.is_set():
            raise CancelledError
        if advance:
            advance(amount)

    with ThreadPoolExecutor(at_once) as pool:
        futures = [pool.submit(job, report) for job in jobs]
        try:
            for future in as_completed(futures):
                future.result()
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]
