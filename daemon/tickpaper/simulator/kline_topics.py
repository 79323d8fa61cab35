"""Publishes `kline.{interval}.{symbol}`: the open bar now and then, and each close at once."""

import time
from collections.abc import Mapping

import msgspec

from .chart import INTERVAL_MS, Chart, span_of
from .market import Push

_UPDATE_MS = 1000
_LEAST_REAL_S = 0.1  # between updates, however fast the exchange's clock runs
_FIELDS = ("open", "high", "low", "close", "volume", "turnover")


class KlineTopics:
    """The kline topics of all symbols. It reads their charts, and remembers each topic's open bar."""

    def __init__(self, charts: Mapping[str, Chart]) -> None:
        self.charts = charts
        self.close_delay_ms = 0  # set by a fault
        self._spans: dict[str, tuple[int, int]] = {}  # the open bar of each topic ever subscribed
        self._update_ms, self._updated_s = 0, 0.0

    def serves(self, topic: str) -> bool:
        parts = topic.split(".")
        return len(parts) == 3 and parts[0] == "kline" and parts[1] in INTERVAL_MS and parts[2] in self.charts

    def subscribe(self, topic: str, now_ms: int) -> bytes | None:
        """Publish the topic from now on. Returns its open bar."""
        span = span_of(now_ms, topic.split(".")[1])
        self._spans.setdefault(topic, span)
        return self._frame(topic, span, now_ms) if self._spans[topic] == span else None

    def pushes(self, now_ms: int) -> list[Push]:
        update = now_ms >= self._update_ms and time.monotonic() - self._updated_s >= _LEAST_REAL_S
        if update:
            self._update_ms, self._updated_s = now_ms + _UPDATE_MS, time.monotonic()
        due = []
        for topic, span in self._spans.items():
            while span[1] + self.close_delay_ms <= now_ms:
                due.append((topic, span))
                span = self._spans[topic] = span_of(span[1], topic.split(".")[1])
            if update and now_ms < span[1]:
                due.append((topic, span))
        return [(topic, frame) for topic, span in due if (frame := self._frame(topic, span, now_ms))]

    def _frame(self, topic: str, span: tuple[int, int], now_ms: int) -> bytes | None:
        _, interval, symbol = topic.split(".")
        open_ms, next_ms = span
        candles = self.charts[symbol].candles(interval, open_ms, open_ms, 1, now_ms)
        if not candles:
            return None
        bar = {
            "start": open_ms,
            "end": next_ms - 1,
            "interval": interval,
            **dict(zip(_FIELDS, candles[0][1:], strict=True)),
            "confirm": now_ms >= next_ms,
            "timestamp": min(now_ms, next_ms - 1),
        }
        return msgspec.json.encode({"topic": topic, "type": "snapshot", "ts": now_ms, "data": [bar]})
