"""One side of a generated order book."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable

OCCUPANCY = 0.7  # share of the prices that hold an order
REACH_TICKS = 1700  # with that occupancy, comfortably over 1,000 levels


class Ladder:
    """Levels in whole ticks and lots, best first.

    A key is the price for asks and the negated price for bids, so both sides ascend and share this code.
    """

    def __init__(self, best_key: int, uniform: Callable[[], float], draw_lots: Callable[[], int]) -> None:
        self._uniform = uniform
        self._draw_lots = draw_lots
        self.keys = [best_key]
        self.lots = [draw_lots()]
        self._far_key = best_key
        self.move_best(best_key)

    def set(self, key: int, lots: int) -> None:
        """Give a level a new size; zero removes it."""
        if key > self._far_key:
            return
        keys = self.keys
        index = bisect_left(keys, key)
        if index < len(keys) and keys[index] == key:
            if lots:
                self.lots[index] = lots
            else:
                del keys[index], self.lots[index]
        elif lots:
            keys.insert(index, key)
            self.lots.insert(index, lots)

    def move_best(self, best_key: int) -> None:
        """Make this the best price: clear what is ahead of it, and quote what has come within reach."""
        keys, lots = self.keys, self.lots
        far_key = best_key + REACH_TICKS
        if best_key < 0:
            far_key = min(far_key, -1)  # no bid at or below zero
        keys[:0], lots[:0] = self._quote(best_key, min(keys[0], far_key))
        far_keys, far_lots = self._quote(max(self._far_key + 1, best_key), far_key + 1)
        keys += far_keys
        lots += far_lots
        self._far_key = far_key
        first, end = bisect_left(keys, best_key), bisect_right(keys, far_key)
        del keys[end:], lots[end:], keys[:first], lots[:first]
        if not keys or keys[0] != best_key:
            self.set(best_key, self._draw_lots())

    def _quote(self, first_key: int, end_key: int) -> tuple[list[int], list[int]]:
        uniform, draw_lots = self._uniform, self._draw_lots
        keys = [key for key in range(first_key, end_key) if uniform() < OCCUPANCY]
        return keys, [draw_lots() for _ in keys]
