"""Trying again after a failure that may pass."""

import time
from collections.abc import Callable
from itertools import islice
from typing import TypeVar

from tickpaper.bybit.backoff import BAN_WAIT_S, waits
from tickpaper.bybit.rest import BadParameterError, RestError

RETRIES = 5

Result = TypeVar("Result")


def with_retries(attempt: Callable[[], Result], warn: Callable[[str], None]) -> Result:
    for wait_s in islice(waits(), RETRIES):
        try:
            return attempt()
        except RestError as error:
            if isinstance(error, BadParameterError) or error.wait_s >= BAN_WAIT_S:
                raise
            wait_s = max(wait_s, error.wait_s)
            warn(f"{error}; trying again in {wait_s:.1f} s")
            time.sleep(wait_s)
    return attempt()
