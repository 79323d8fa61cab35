"""What other threads may know of the daemon."""

import time

from tickpaper.service.status import Status
from tickpaper.service.verdicts import Sheet

STALLED_AFTER_S = 15


class Board:
    """Where the daemon posts each status once the records behind it are on disk."""

    def __init__(self, status: Status) -> None:
        self.verdicts = Sheet()
        self.post(status)

    def post(self, status: Status) -> None:
        self.status, self.posted_at = status, time.monotonic()

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.posted_at

    @property
    def alive(self) -> bool:
        return self.age_s < STALLED_AFTER_S
