"""What a closed bar holds, and Bybit's intervals."""

from datetime import UTC, datetime
from functools import cache

import numpy as np

from tickpaper.arrays import Array
from tickpaper.units import DAY, MINUTE, SECOND

PRICE_COLUMNS = ("open", "high", "low", "close", "volume")
# NaN where the source lacks them. Each is what was known when the bar closed.
OPTIONAL_COLUMNS = (
    "taker_buy_volume",
    "funding_rate",  # the latest rate, not a payment
    "open_interest",
    "long_short_ratio",
    "long_liquidations",
    "short_liquidations",
)
# The stream lacks these as history files have them, so a live bar that needs one waits for REST.
REST_COLUMNS = frozenset({"funding_rate", "open_interest", "long_short_ratio"})
BAR = np.dtype([("open_ns", "i8")] + [(name, "f8") for name in PRICE_COLUMNS + OPTIONAL_COLUMNS])

MAX_WARM_UP = 20_000
MONTH = "1M"
INTERVALS_NS = {
    **{f"{minutes}m": minutes * MINUTE for minutes in (1, 3, 5, 15, 30)},
    **{f"{hours}h": hours * 60 * MINUTE for hours in (1, 2, 4, 6, 12)},
    "1d": DAY,
    "1w": 7 * DAY,
    MONTH: 30 * DAY,  # nominal: a month's bar follows the calendar
}
_MONDAY_NS = 4 * DAY
_EMPTY_BAR = np.array(
    tuple(np.nan if name in OPTIONAL_COLUMNS else 0 for name in BAR.names or ()), BAR
).tobytes()


def empty_bars(count: int) -> Array:
    return np.frombuffer(bytearray(_EMPTY_BAR) * count, BAR)


def with_only(bars: Array, columns: tuple[str, ...]) -> Array:
    """A read-only copy in which every other optional column is NaN.

    Files hold columns that the daemon fetches only on request, so a replay must hide what was not requested.
    """
    cells = np.frombuffer(bytearray(bars.tobytes())).reshape(len(bars), -1)
    cells[:, _hidden_cells(columns)] = np.nan
    cells.flags.writeable = False
    return np.frombuffer(cells, BAR)


@cache
def _hidden_cells(columns: tuple[str, ...]) -> slice | list[int]:
    names = BAR.names or ()
    if not columns:
        return slice(names.index(OPTIONAL_COLUMNS[0]), None)  # the common case, and much the quickest
    return [names.index(name) for name in OPTIONAL_COLUMNS if name not in columns]


def still_bars(count: int) -> Array:
    """A window in which nothing moves. A model run on it in `setup` is compiled before the first bar."""
    bars = np.ones(count, BAR)
    bars.flags.writeable = False
    return bars


def bar_open_ns(time_ns: int, interval: str) -> int:
    """When the bar that holds this moment opened. Weeks start on Monday, and all of it is UTC."""
    if interval == MONTH:
        moment = datetime.fromtimestamp(time_ns // SECOND, UTC)
        return int(datetime(moment.year, moment.month, 1, tzinfo=UTC).timestamp()) * SECOND
    origin_ns = _MONDAY_NS if interval == "1w" else 0
    return time_ns - (time_ns - origin_ns) % INTERVALS_NS[interval]


def bar_close_ns(open_ns: int, interval: str) -> int:
    if interval == MONTH:
        return bar_open_ns(open_ns + 35 * DAY, MONTH)
    return open_ns + INTERVALS_NS[interval]
