"""Blocking work off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from threading import Thread
from typing import TypeVar

from tickpaper.errors import InputError

Result = TypeVar("Result")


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
