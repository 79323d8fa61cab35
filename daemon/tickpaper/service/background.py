"""Work that frames must not wait for: off the event loop, or on it a little at a time."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import Future
from contextvars import copy_context
from threading import Thread
from typing import TypeVar

from tickpaper.errors import InputError

Result = TypeVar("Result")
Item = TypeVar("Item")


async def in_turns(items: Iterable[Item], size: int) -> AsyncIterator[list[Item]]:
    """The items as they are now, `size` at a time. The sockets are read in between."""
    listed = list(items)
    for at in range(0, len(listed), size):
        yield listed[at : at + size]
        await asyncio.sleep(0)


async def in_background(work: Callable[[], Result]) -> Result:
    """On a daemon thread, so that a slow request never holds up a stop. Not for writing state."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        except SystemExit as error:  # would end this thread alone, and leave the caller waiting
            future.set_exception(InputError(f"a plug-in tried to end the process: {error}"))

    Thread(target=copy_context().run, args=[run], daemon=True).start()
    return await asyncio.wrap_future(future)
