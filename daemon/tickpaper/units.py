"""Time units, and the one way between floats, Decimals and text."""

from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

MILLISECOND = 1_000_000
SECOND = 1_000_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NEVER = 2**63 - 1

ZERO = Decimal(0)


def nanoseconds(seconds: float) -> int:
    return round(seconds * SECOND)


@lru_cache(maxsize=4096, typed=True)  # the same few prices and settings come up again and again
def exact(number: float) -> Decimal:
    """The decimal a float was parsed from. Exact up to 15 digits, which covers Bybit's prices and sizes."""
    return Decimal(repr(number))


def plain(number: Decimal) -> str:
    """A Decimal as text, with no exponent and no trailing zeros."""
    text = str(number)
    if "E" in text:
        text = f"{number:f}"
    return (text.rstrip("0").rstrip(".") if "." in text else text) if number else "0"


def iso_time(time_ns: int) -> str:
    return datetime.fromtimestamp(time_ns // SECOND, UTC).isoformat().replace("+00:00", "Z")
