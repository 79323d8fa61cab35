"""The latest trade frames of a symbol: to drop repeats, and to know what the book does not show yet."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, Protocol

from tickpaper.events import Print, Trades, pack_print

FRAMES_KEPT = 128


class PassedTrades(Protocol):
    """Frames that are made only if they are looked at, the latest first."""

    time_ns: int
    exchange_ms: int

    def __iter__(self) -> Iterator[Trades]: ...


def _is_shown(frame: Trades | PassedTrades, book_stamp: tuple[int, int, int]) -> bool:
    return frame.time_ns < book_stamp[0] and frame.exchange_ms < book_stamp[1]


class RecentTrades:
    def __init__(self, frames: Iterable[Trades] = ()) -> None:
        self._frames: deque[Trades | PassedTrades] = deque(frames, maxlen=FRAMES_KEPT)
        self._has_passed = False
        self._unshown: tuple[object, object, list[Print]] = None, None, []  # the orders of one moment all ask

    def __bool__(self) -> bool:
        return bool(self._frames)

    def __iter__(self) -> Iterator[Trades]:
        """The latest first."""
        frames: Any = reversed(self._frames)
        if self._has_passed:
            frames = chain.from_iterable((each,) if type(each) is Trades else each for each in frames)
        return islice(frames, FRAMES_KEPT)

    @property
    def latest_ms(self) -> int:
        return self._frames[-1].exchange_ms if self._frames else 0

    def add_passed(self, passed: PassedTrades) -> None:
        self._frames.append(passed)
        self._has_passed = True

    def admit(self, trades: Trades) -> Trades | None:
        """The frame without the prints already seen, or None if that leaves nothing."""
        frames = self._frames
        if frames and trades.first_ms <= frames[-1].exchange_ms:
            seen: set[str] = set()
            for earlier in self:
                if earlier.exchange_ms < trades.first_ms:
                    break
                seen.update(earlier.ids)
            seen.discard("")
            if not seen.isdisjoint(trades.ids):
                new = [pair for pair in zip(trades.ids, trades.prints(), strict=True) if pair[0] not in seen]
                if not new:
                    return None
                ids = [trade_id for trade_id, _ in new]
                message = b"".join(pack_print(*trade) for _, trade in new)
                first_ms = int(new[0][1].exchange_ms)
                trades = Trades(trades.time_ns, trades.symbol, first_ms, trades.exchange_ms, ids, message)
        frames.append(trades)
        return trades

    def not_in_book(self, stamp: tuple[int, int, int]) -> list[Print]:
        """Prints that took visible orders after the book's last message was made, oldest first."""
        if not self._frames or _is_shown(latest := self._frames[-1], stamp):
            return []
        if latest is not self._unshown[0] or stamp != self._unshown[1]:
            self._unshown = latest, stamp, self._find_unshown(stamp)
        return self._unshown[2]

    def _find_unshown(self, stamp: tuple[int, int, int]) -> list[Print]:
        found: list[Print] = []
        book_ns, book_ms, book_sequence = stamp
        for frame in self:
            if _is_shown(frame, stamp):
                break
            arrived_later = frame.time_ns >= book_ns
            for trade in reversed(list(frame.prints())):
                if trade.sequence and book_sequence:
                    later = trade.sequence > book_sequence
                else:
                    later = trade.exchange_ms > book_ms or (trade.exchange_ms == book_ms and arrived_later)
                if later and not trade.off_book:
                    found.append(trade)
        return found[::-1]
