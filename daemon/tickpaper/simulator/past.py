"""What a symbol did before the exchange started."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

Rows = np.ndarray[Any, Any]  # oldest first: open time in ms, open, high, low, close, volume, turnover
Samples = list[tuple[int, float]]  # newest first: time in ms, value

NO_ROWS: Rows = np.empty((0, 7))


class Past(Protocol):
    """One symbol's history, as the REST endpoints ask for it."""

    step_ms: int  # no finer candles can be made
    end_ms: int  # trades count from here on
    last_price: float | None  # where the trades take over, if they carry on from it

    def rows(self, start_ms: int, end_ms: int, interval_ms: int, now_ms: int) -> Rows:
        """Candles no coarser than the interval that open from `start_ms` and before `end_ms`."""

    def funding(self, start_ms: int, end_ms: int, limit: int) -> Samples: ...

    def open_interest(self, period_ms: int, start_ms: int, end_ms: int, limit: int) -> Samples: ...

    def long_share(self, period_ms: int, start_ms: int, end_ms: int, limit: int) -> Samples: ...


def merge_rows(rows: Rows, opens_ms: Rows) -> Rows:
    """One row for each run of rows that belong to the same coarser candle."""
    if not len(rows):
        return rows
    first = np.flatnonzero(np.diff(opens_ms, prepend=-1))
    last = np.append(first[1:], len(rows)) - 1
    high, low = np.maximum.reduceat(rows[:, 2], first), np.minimum.reduceat(rows[:, 3], first)
    totals = np.add.reduceat(rows[:, 5:], first)
    return np.column_stack([opens_ms[first], rows[first, 1], high, low, rows[last, 4], totals])


class GivenPast:
    """Candles of one interval as (open time in ms, open, high, low, close, volume), and values by time in ms.

    What lies ahead of the exchange's clock comes out as the clock reaches it, in place of the trades.
    """

    last_price: float | None = None

    def __init__(
        self,
        candles: Iterable[Sequence[float]] = (),
        *,
        funding: Mapping[int, float] | None = None,
        open_interest: Mapping[int, float] | None = None,
        long_share: Mapping[int, float] | None = None,
    ) -> None:
        rows = np.array(sorted(map(tuple, candles)), float).reshape(-1, 6)
        self._rows = np.column_stack([rows, rows[:, 4] * rows[:, 5]])
        self.step_ms = int(np.diff(rows[:, 0]).min()) if len(rows) > 1 else 60_000
        self.end_ms = int(rows[-1, 0]) + self.step_ms if len(rows) else 0
        self._funding, self._open_interest, self._long_share = (
            sorted((values or {}).items(), reverse=True) for values in (funding, open_interest, long_share)
        )

    def rows(self, start_ms: int, end_ms: int, interval_ms: int, now_ms: int) -> Rows:
        first, end = np.searchsorted(self._rows[:, 0], [start_ms, min(end_ms, now_ms + 1)])
        rows = self._rows[first:end].copy()
        if len(rows) and rows[-1, 0] + self.step_ms > now_ms:  # unfinished, so only its open is known
            rows[-1, 2:5], rows[-1, 5:] = rows[-1, 1], 0
        return rows

    def funding(self, start_ms: int, end_ms: int, limit: int) -> Samples:
        return _within(self._funding, 1, start_ms, end_ms)[:limit]

    def open_interest(self, period_ms: int, start_ms: int, end_ms: int, limit: int) -> Samples:
        return _within(self._open_interest, period_ms, start_ms, end_ms)[:limit]

    def long_share(self, period_ms: int, start_ms: int, end_ms: int, limit: int) -> Samples:
        return _within(self._long_share, period_ms, start_ms, end_ms)[:limit]


def _within(samples: Samples, period_ms: int, start_ms: int, end_ms: int) -> Samples:
    return [(ms, value) for ms, value in samples if start_ms <= ms <= end_ms and ms % period_ms == 0]
