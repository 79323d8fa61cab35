"""What the exchange needs from a market, generated or recorded."""

from collections.abc import Callable
from typing import Any, Protocol

from .past import Past

Json = dict[str, Any]
Push = tuple[str, bytes]  # topic, frame
Clock = Callable[[], int]  # UTC nanoseconds


class Playback(Protocol):
    """One run of a market. Its state never gets ahead of the pushes it has handed out."""

    waits_for_clients: bool

    def now_ns(self) -> int:
        """The time that this market's frames are stamped with."""

    def next_due_s(self) -> float | None:
        """Market seconds from the start to the next pushes, or None at the end."""

    def advance(self) -> list[Push]:
        """Move to that moment and return its pushes."""

    def serves(self, topic: str) -> bool: ...

    def book_snapshot(self, topic: str) -> bytes | None:
        """The book that the topic's next delta applies to, or None before there is one."""

    def change_tick_size(self, symbol: str, tick_size: str) -> list[Push]:
        """Move the symbol to another price grid, and return the pushes that announce it."""

    def hold_still(self, symbol: str, still: bool) -> None:
        """While it is still, nothing trades and the book does not change."""

    def reprice(self, symbol: str, price_ratio: float, size_ratio: float) -> list[Push]:
        """Multiply the symbol's prices and its open interest, and return the pushes that show the book."""


class Market(Protocol):
    """A source of instruments, live frames and history for the exchange to serve."""

    def instruments_reply(self) -> Json: ...

    def play(self, clock: Clock) -> Playback: ...

    def pasts(self, start_ms: int) -> dict[str, Past]:
        """For each symbol with streams, what came before a playback that starts then."""

    def archive_frames(self, symbol: str, day_ms: int) -> list[bytes]:
        """Depth-200 book and trade frames for that day's archives. Empty if there are none."""


def envelope(result: Json, now_ms: int, ret_code: int = 0, ret_msg: str = "OK") -> Json:
    return {"retCode": ret_code, "retMsg": ret_msg, "result": result, "retExtInfo": {}, "time": now_ms}


def symbol_of(topic: str) -> str:
    return topic.rpartition(".")[2]


def is_book(topic: str) -> bool:
    return topic.startswith("orderbook.")
