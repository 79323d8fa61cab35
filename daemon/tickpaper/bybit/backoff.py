"""How long to wait before trying Bybit again."""

import random
from collections.abc import Iterator

FIRST_WAIT_S = 0.25
LONGEST_WAIT_S = 30.0
BAN_WAIT_S = 600.0  # Bybit asks for ten minutes of silence after an HTTP 403
FORBIDDEN = "HTTP 403: Bybit blocks this country, or has banned this address for too many requests"


def waits() -> Iterator[float]:
    """Doubling and never ending. The jitter keeps many connections from returning at once."""
    wait_s = FIRST_WAIT_S
    while True:
        yield wait_s * random.uniform(0.5, 1)
        wait_s = min(2 * wait_s, LONGEST_WAIT_S)
