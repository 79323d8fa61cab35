"""One symbol's candles: its past, then the trades sent. The stream and REST both read this, so they agree."""

from bisect import bisect_left
from operator import itemgetter

import msgspec
import numpy as np

from .past import Past, Rows, merge_rows
from .ticker_log import MINUTE_MS

_DAY_MS = 1440 * MINUTE_MS
_MONDAY_MS = 4 * _DAY_MS
INTERVAL_MS = {
    **{str(minutes): minutes * MINUTE_MS for minutes in (1, 3, 5, 15, 30, 60, 120, 240, 360, 720)},
    "D": _DAY_MS,
    "W": 7 * _DAY_MS,
    "M": 31 * _DAY_MS,  # at most
}


class _Trade(msgspec.Struct):
    T: int
    p: float
    v: float


class _Trades(msgspec.Struct):
    data: list[_Trade]


_decode_trades = msgspec.json.Decoder(_Trades, strict=False).decode


def _opens(times_ms: Rows, interval: str) -> Rows:
    if interval == "M":
        return times_ms.astype("i8").astype("M8[ms]").astype("M8[M]").astype("M8[ms]").astype("i8")
    opens: Rows = times_ms - (times_ms - _MONDAY_MS) % INTERVAL_MS[interval]
    return opens


def span_of(time_ms: int, interval: str) -> tuple[int, int]:
    """When the candle that holds this moment opens, and when the next does."""
    open_ms = int(_opens(np.array([time_ms]), interval)[0])
    return open_ms, int(_opens(np.array([open_ms + INTERVAL_MS[interval]]), interval)[0])


class Chart:
    """As on Bybit, a candle opens at the close before it, and one without trades is flat."""

    def __init__(self, past: Past) -> None:
        self.past = past
        self._minutes: list[list[float]] = []
        if past.last_price is not None:
            self._open_minute(past.end_ms, past.last_price)

    def observe(self, frame: bytes) -> None:
        try:
            trades = _decode_trades(frame).data
        except msgspec.DecodeError:  # a tape may hold anything
            return
        for trade in trades:
            if self.past.end_ms > trade.T:
                continue
            if not self._minutes:
                self._open_minute(trade.T, trade.p)
            self._reach(trade.T)
            minute = self._minutes[-1]
            minute[2:5] = max(minute[2], trade.p), min(minute[3], trade.p), trade.p
            minute[5] += trade.v
            minute[6] += trade.v * trade.p

    def candles(self, interval: str, start_ms: int, end_ms: int, limit: int, now_ms: int) -> list[list[str]]:
        """The newest `limit` that open within the bounds, newest first. The newest may be unfinished."""
        self._reach(now_ms)
        if end_ms < max(start_ms, 0) or start_ms > now_ms:
            return []
        first_ms = span_of(max(start_ms, 0) - 1, interval)[1]
        until_ms = span_of(min(end_ms, now_ms), interval)[1]
        near_ms = max(first_ms, span_of(until_ms - limit * INTERVAL_MS[interval], interval)[0])
        rows = self._between(interval, near_ms, until_ms, now_ms)
        if len(rows) < limit and near_ms > first_ms:  # there are gaps
            rows = self._between(interval, first_ms, until_ms, now_ms)
        return [[f"{row[0]:.0f}", *map(_decimal, row[1:])] for row in rows[::-1][:limit].tolist()]

    def _between(self, interval: str, start_ms: int, end_ms: int, now_ms: int) -> Rows:
        first, end = (bisect_left(self._minutes, ms, key=itemgetter(0)) for ms in (start_ms, end_ms))
        rows = np.array(self._minutes[first:end]).reshape(-1, 7)
        if INTERVAL_MS[interval] % self.past.step_ms == 0:
            rows = np.concatenate([self.past.rows(start_ms, end_ms, INTERVAL_MS[interval], now_ms), rows])
        return merge_rows(rows, _opens(rows[:, 0], interval))

    def _open_minute(self, time_ms: float, price: float) -> None:
        self._minutes.append([time_ms - time_ms % MINUTE_MS, price, price, price, price, 0, 0])

    def _reach(self, time_ms: int) -> None:
        while self._minutes and (next_ms := self._minutes[-1][0] + MINUTE_MS) <= time_ms:
            self._open_minute(next_ms, self._minutes[-1][4])


def _decimal(number: float) -> str:
    """Twelve digits drop the noise of summing floats."""
    return np.format_float_positional(number, precision=12, fractional=False, trim="-")
