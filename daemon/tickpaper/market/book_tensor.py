"""The book as a model's input. Datasets and strategies fill it with this one kernel."""

from collections.abc import Callable

import numpy as np

from tickpaper.arrays import Array
from tickpaper.kernels import bind, kernel

LEVELS = 20
BOOK_SHAPE = (2, LEVELS)
BOOK_COLUMNS = tuple(f"{side}_{level}" for side in ("bid", "ask") for level in range(1, LEVELS + 1))
PRICED_LEVELS = 50
# Level by level, in the order that DeepLOB reads.
LEVEL_COLUMNS = tuple(
    f"{side}_{figure}_{level}"
    for level in range(1, PRICED_LEVELS + 1)
    for side in ("ask", "bid")
    for figure in ("price", "size")
)


@kernel
def _fill(bids: Array, asks: Array, out: Array) -> None:
    total = 0.0
    for side in (bids, asks):
        for level in range(min(len(side), LEVELS)):
            total += side[level, 1]
    for level in range(LEVELS):
        out[level] = bids[level, 1] / total if level < len(bids) else 0.0
        out[LEVELS + level] = asks[level, 1] / total if level < len(asks) else 0.0


def book_filler(out: Array) -> Callable[[Array, Array, Array], None]:
    """What to call with `(market.bids, market.asks, out)`, where `out` is 40 floats in a row.

    It writes each side's sizes, best first, as shares of all 40. A missing level is 0.
    """
    side = np.zeros((LEVELS, 2))
    side.flags.writeable = False
    return bind(_fill, side, side, out)


def fill_levels(bids: Array, asks: Array, out: Array) -> Array:
    """In the order of LEVEL_COLUMNS. A missing level has no price, and a size of 0."""
    levels = out.reshape(PRICED_LEVELS, 2, 2)
    for place, side in enumerate((asks[:PRICED_LEVELS], bids[:PRICED_LEVELS])):
        levels[: len(side), place] = side
        levels[len(side) :, place] = (np.nan, 0.0)
    return out
