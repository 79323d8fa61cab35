"""All the bars of one interval that a file holds, so that a replay can show windows without copying each."""

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.bar import BAR, with_only

BARS_AHEAD = 2048


class BarTable:
    def __init__(self, interval: str, bars: Array, close_ns: Array) -> None:
        self.interval = interval
        self.bars = np.ascontiguousarray(bars, BAR).view()
        self.bars.flags.writeable = False
        self.close_ns = np.ascontiguousarray(close_ns)
        self._shown: dict[tuple[str, ...], tuple[int, int, Array]] = {}

    def shown(self, start: int, end: int, columns: tuple[str, ...]) -> Array:
        """These rows, as `with_only` gives them."""
        first, last, rows = self._shown.get(columns) or (0, 0, self.bars)
        if not first <= start < end <= last:
            first, last = start, end + BARS_AHEAD
            rows = with_only(self.bars[first:last], columns)
            self._shown[columns] = first, last, rows
        return rows[start - first : end - first]
