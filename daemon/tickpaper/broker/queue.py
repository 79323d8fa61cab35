"""Queue models: how much of a real print reaches a resting paper order.

A paper order is not in the book, so its place is inferred from the displayed size at its price and from the
prints there. Prints take from the front in every model. The models differ on the two things a feed does not
tell: whether a cancel was ahead of the order, and whether size shown just after it joined came before it.
"""

import math
from typing import Self

import msgspec
import numpy as np

from tickpaper.broker.queue_guesses import DUST, kernels, new_guesses

LevelChange = list[float]
"""`[age_ns, book_ms, book_seq, size]`. The size is NaN while the price is outside the visible depth."""

BOOK_PERIOD_NS = 20_000_000
MAX_HELD_CHANGES = 64  # Over a second of book messages, which is how late a print may arrive.
MAX_UNSHOWN_PRINTS = 64


def book_shows_trade(book_ms: float, book_seq: float, trade_ms: float, trade_seq: float) -> bool:
    """Whether a book message was made after a trade, whichever of the two was received first."""
    return trade_seq <= book_seq if trade_seq and book_seq else trade_ms <= book_ms


class _Queue(msgspec.Struct):
    """Merges level changes and prints back into the exchange's order, so that no trade counts twice."""

    ahead: float  # Infinite, like `level`, until the price has been seen.
    level: float  # The displayed size, less the prints that it does not show yet.
    book_ms: int  # With `book_seq`, the last book message applied.
    book_seq: int
    blind_ns: int  # The age of the book that the order joined; 0 once that no longer matters.
    book_period_ns: int
    ordinary_size: float  # Of one order. 0 if there is nothing to tell it from.
    largest_size: float  # The scale of the rounding error in `ahead`.
    held_changes: list[LevelChange] = []  # Not applied yet, because an earlier print may still arrive.
    unshown_prints: list[tuple[int, int, float]] = []  # (trade_ms, trade_seq, size)

    @classmethod
    def join(
        cls,
        now_ns: int,
        size: float,
        book_ns: int,
        book_ms: int,
        book_seq: int,
        ordinary_size: float = 0.0,
        book_period_ns: int = BOOK_PERIOD_NS,
    ) -> Self:
        """Join behind `size`, as shown by the last book message (NaN: beyond the visible depth).

        `ordinary_size` is the upper quartile of the symbol's recent print sizes, or 0 if there were
        none. Many prints are fragments of an order, so their median understates an order's size.
        """
        visible = not math.isnan(size)
        return cls(
            ahead=size if visible else math.inf,
            level=size if visible else math.inf,
            book_ms=book_ms,
            book_seq=book_seq,
            blind_ns=max(0, now_ns - book_ns),
            book_period_ns=book_period_ns,
            ordinary_size=ordinary_size,
            largest_size=size if visible else 0.0,
        )

    def traded_before_joining(self, size: float, price_through: bool, trade_ms: int, trade_seq: int) -> None:
        """Shorten the queue by a print that came before the order but after the book it joined."""
        if not book_shows_trade(self.book_ms, self.book_seq, trade_ms, trade_seq):
            self._take_from_front(math.inf if price_through else size, trade_ms, trade_seq)

    def on_levels(self, changes: list[LevelChange]) -> None:
        """Take the level's changes, oldest first, in batches of any size. The rows are kept, not copied."""
        held = self.held_changes
        held += changes
        if len(held) > MAX_HELD_CHANGES:
            self._apply_held(len(held) - MAX_HELD_CHANGES)

    def on_trade(self, age_ns: int, size: float, price_through: bool, trade_ms: int, trade_seq: int) -> float:
        """Return how much of a print at or through the order's price reaches the order."""
        if book_shows_trade(self.book_ms, self.book_seq, trade_ms, trade_seq):
            return 0.0  # Older than the order, or so late that it has already been counted as a cancel.
        held = self.held_changes
        earlier = len(held)
        while earlier and book_shows_trade(held[earlier - 1][1], held[earlier - 1][2], trade_ms, trade_seq):
            earlier -= 1
        if earlier:
            self._apply_held(earlier)
        if size > self.level and not price_through and (share_before := self._share_before(age_ns)):
            # It met an order that no book has shown yet, and that may have come before this one.
            self._add_around(min(size - self.level, self.ordinary_size), share_before)

        self.largest_size = max(self.largest_size, size, self.level if self.level < math.inf else 0.0)
        dust = DUST * self.largest_size
        ahead = 0.0 if price_through or self.ahead <= dust else self.ahead
        self._take_from_front(math.inf if price_through else size, trade_ms, trade_seq)
        if ahead and size - ahead <= dust:
            return 0.0
        self.blind_ns = 0  # The order is at the front, whatever the next book message shows.
        return size - ahead

    def _take_from_front(self, size: float, trade_ms: int, trade_seq: int) -> None:
        self.ahead = self.ahead - size if self.ahead > size else 0.0
        self.level = self.level - size if self.level > size else 0.0
        unshown = self.unshown_prints
        if len(unshown) == MAX_UNSHOWN_PRINTS or (unshown and unshown[-1][:2] == (trade_ms, trade_seq)):
            trade_ms, trade_seq, earlier_size = unshown.pop()
            size += earlier_size
        unshown.append((trade_ms, trade_seq, size))

    def _apply_held(self, count: int) -> None:
        changes = self.held_changes[:count]
        del self.held_changes[:count]
        self.book_ms, self.book_seq = int(changes[-1][1]), int(changes[-1][2])
        if self.unshown_prints:
            self._deduct_unshown_prints(changes)
        if self.level == math.inf:
            # Nothing says who came first, so all that is there when the price comes into view is ahead.
            changes = [change for change in changes if not math.isnan(change[3])]
            self.blind_ns = 0
            if not changes:
                return
            self.ahead = self.level = changes[0][3]
        if self.blind_ns:
            # The first message after the join also covers the moments just before it.
            age_ns, _, _, size = changes[0]
            if size > self.level * (1 + DUST) and (share_before := self._share_before(age_ns)):
                self._add_around(size - self.level, share_before)
            self.blind_ns = 0
        self._follow(changes)

    def _share_before(self, age_ns: float) -> float:
        """Of the time up to now that no book message has covered, the share that preceded the join."""
        before_ns = min(self.blind_ns, self.book_period_ns - age_ns)
        return before_ns / (before_ns + max(0, age_ns)) if before_ns > 0 else 0.0

    def _deduct_unshown_prints(self, changes: list[LevelChange]) -> None:
        unshown = self.unshown_prints
        for index, (age_ns, book_ms, book_seq, size) in enumerate(changes):
            while unshown and book_shows_trade(book_ms, book_seq, unshown[0][0], unshown[0][1]):
                del unshown[0]
            if not unshown:
                return
            if size > 0.0:
                traded = sum(print_size for _, _, print_size in unshown)
                changes[index] = [age_ns, book_ms, book_seq, max(0.0, size - traded)]

    def _add_around(self, added: float, share_before: float) -> None:
        """Update `ahead` and `level` for size added over a period of which a share preceded the join."""
        raise NotImplementedError

    def _follow(self, changes: list[LevelChange]) -> None:
        """Update `ahead` and `level`. Prints are already deducted, so every decrease is a cancel."""
        raise NotImplementedError


class PessimisticQueue(_Queue, tag="pessimistic"):
    """Whoever may have come first did, and cancels are behind the order for as long as they can be."""

    def _add_around(self, added: float, share_before: float) -> None:
        self.ahead += added
        self.level += added

    def _follow(self, changes: list[LevelChange]) -> None:
        ahead, level = self.ahead, self.level
        for _, _, _, size in changes:
            if size >= 0.0:  # Not NaN.
                level = size
                if size < ahead:
                    ahead = size
        self.ahead, self.level = ahead, level


class OptimisticQueue(_Queue, tag="optimistic"):
    """Only the size displayed at the join is ahead of the order, and every cancel comes out of it."""

    def _add_around(self, added: float, share_before: float) -> None:
        self.level += added

    def _follow(self, changes: list[LevelChange]) -> None:
        ahead, level = self.ahead, self.level
        for _, _, _, size in changes:
            if size >= 0.0:  # Not NaN.
                if size < level:
                    ahead -= level - size
                level = size
        self.ahead, self.level = max(0.0, ahead), level


class EstimatedQueue(_Queue, tag="estimate"):
    """Keeps many guesses at the queue, and stands where the middle one does.

    There are none until the level changes, nor once the order is known to be at the front.
    """

    guesses: bytearray = bytearray()
    changes_seen: int = 0

    def _add_around(self, added: float, share_before: float) -> None:
        self.ahead = kernels().add_around(self._started_guesses(), added, share_before, self.ordinary_size)
        self.level += added

    def _follow(self, changes: list[LevelChange]) -> None:
        if self.guesses or self.ahead:
            sizes = np.array([change[3] for change in changes], np.float64)
            self.ahead, self.level, self.changes_seen = kernels().follow(
                self._started_guesses(), sizes, self.level, self.changes_seen, self.ordinary_size
            )
        else:
            self.level = next((size for *_, size in reversed(changes) if size >= 0.0), self.level)

    def _take_from_front(self, size: float, trade_ms: int, trade_seq: int) -> None:
        dust = DUST * self.largest_size
        if size - self.ahead > dust:
            self.guesses.clear()
        super()._take_from_front(size, trade_ms, trade_seq)
        if self.guesses:
            self.ahead = kernels().trade_ahead(self.guesses, size, dust)

    def _started_guesses(self) -> bytearray:
        if not self.guesses:
            self.guesses = new_guesses(self.ahead, self.ordinary_size)
        return self.guesses


Queue = PessimisticQueue | OptimisticQueue | EstimatedQueue
QUEUE_MODELS: dict[str, type[Queue]] = {
    "pessimistic": PessimisticQueue,
    "optimistic": OptimisticQueue,
    "estimate": EstimatedQueue,
}
