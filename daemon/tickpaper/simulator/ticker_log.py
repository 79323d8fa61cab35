"""What a symbol's ticker has said so far. REST history is read from this, so the two always agree."""

from bisect import bisect_left
from decimal import Decimal

import msgspec

from .market import Json

MINUTE_MS = 60_000


class TickerLog:
    def __init__(self) -> None:
        self.settled_rates: dict[int, str] = {}  # by funding time in ms, oldest first
        self._fields: Json = {}
        self._latest: Json = {}
        self._minutes: list[int] = []
        self._marks: list[list[str]] = []  # open, high, low and close of each of those minutes

    def observe(self, frame: bytes) -> None:
        message = self._latest = msgspec.json.decode(frame)
        now_ms = int(message["ts"])
        # Settle before merging: the first frame past the boundary already holds the next interval's rate.
        funding_ms = int(self._fields.get("nextFundingTime") or 0)
        if 0 < funding_ms <= now_ms and self._fields.get("fundingRate"):
            self.settled_rates.setdefault(funding_ms, self._fields["fundingRate"])
        self._fields |= message["data"]
        if mark := self._fields.get("markPrice"):
            self._observe_mark(now_ms - now_ms % MINUTE_MS, mark)

    def snapshot(self) -> bytes:
        return msgspec.json.encode(self._latest | {"type": "snapshot", "data": self._fields})

    def mark_candles(self, interval_ms: int, start_ms: int, end_ms: int, limit: int) -> list[list[str]]:
        """The newest `limit` candles that open within the bounds, newest first."""
        candles: list[list[str]] = []
        opens_ms = end_ms - end_ms % interval_ms
        end = bisect_left(self._minutes, opens_ms + interval_ms)
        while end and len(candles) < limit:
            opens_ms = self._minutes[end - 1] // interval_ms * interval_ms
            if opens_ms < start_ms:
                break
            first = bisect_left(self._minutes, opens_ms)
            opens, highs, lows, closes = zip(*self._marks[first:end], strict=True)
            high, low = max(highs, key=Decimal), min(lows, key=Decimal)
            candles.append([str(opens_ms), opens[0], high, low, closes[-1]])
            end = first
        return candles

    def _observe_mark(self, minute_ms: int, mark: str) -> None:
        if not self._minutes or minute_ms > self._minutes[-1]:
            # A candle opens at the mark that stood at its first instant, which is what funding is paid on.
            standing = self._marks[-1][3] if self._marks else mark
            self._minutes.append(minute_ms)
            self._marks.append([standing] * 4)
        candle = self._marks[-1]
        candle[1:] = max(candle[1], mark, key=Decimal), min(candle[2], mark, key=Decimal), mark
