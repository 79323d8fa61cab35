"""Queue models: how much of a real print reaches a resting paper order."""

import math
from typing import Self

import msgspec


class _Queue(msgspec.Struct):
    ahead: float
    book_ms: int
    book_seq: int

    @classmethod
    def join(cls, now_ns: int, size: float, book_ns: int, book_ms: int, book_seq: int) -> Self:
        return cls(math.inf if math.isnan(size) else size, book_ms, book_seq)

    def traded_before_joining(self, size: float, price_through: bool, trade_ms: int, trade_seq: int) -> None:
        self.ahead = 0.0 if price_through else max(0.0, self.ahead - size)

    def on_levels(self, changes: list[list[float]]) -> None:
        for change in changes:
            if change[3] < self.ahead:
                self.ahead = change[3]

    def on_trade(self, age_ns: int, size: float, price_through: bool, trade_ms: int, trade_seq: int) -> float:
        if trade_seq <= self.book_seq if trade_seq and self.book_seq else trade_ms < self.book_ms:
            return 0.0
        consumed = 0.0 if price_through else min(size, self.ahead)
        self.ahead = 0.0 if price_through else self.ahead - consumed
        return size - consumed


class PessimisticQueue(_Queue, tag="pessimistic"):
    pass


class OptimisticQueue(_Queue, tag="optimistic"):
    pass


class EstimatedQueue(_Queue, tag="estimate"):
    pass


Queue = PessimisticQueue | OptimisticQueue | EstimatedQueue
QUEUE_MODELS: dict[str, type[Queue]] = {
    "pessimistic": PessimisticQueue,
    "optimistic": OptimisticQueue,
    "estimate": EstimatedQueue,
}
