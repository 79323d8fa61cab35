"""What one strategy's fills in one symbol cost, and the bets that they make up."""

import numpy as np

from tickpaper.kernels import kernel
from tickpaper.report.records import Floats, Rows, Times
from tickpaper.report.spool import Spool

SLICES = 64  # of time, each of whose bets are read at once
BET = np.dtype([("opened", "i8"), ("closed", "i8"), ("size", "f8")])
# When the last pool's first bet ended, that pool's risk so far, and the sums of the risks before it.
POOLS = np.dtype([("count", "i8"), ("free_ns", "i8"), ("last", "f8"), ("total", "f8"), ("squares", "f8")])


def fill_mids(fills: Rows) -> Floats:
    mids: Floats = (fills["bid"] + fills["ask"]) / 2
    return mids


def execution_costs(fills: Rows) -> dict[str, float]:
    """The steps from the mid at the decision to the price paid, and then the fee. Losses are negative."""
    qty, price, mid = fills["qty"], fills["price"], fill_mids(fills)
    decided = np.where(fills["decision_mid"] > 0, fills["decision_mid"], mid)
    touch = np.where(fills["maker"], price, np.where(qty > 0, fills["ask"], fills["bid"]))
    return {
        "delay": float(np.sum(qty * (decided - mid))),
        "spread": float(np.sum(qty * (mid - touch))),
        "depth": float(np.sum(qty * (touch - price))),
        "fees": float(np.sum(-fills["fee"])),
    }


def bets(fills: Rows, end_ns: int) -> Rows:
    """A bet lasts from when a position grows until it is cut to half of its peak, or less.

    Unlike a round trip, this also counts the decisions of a strategy that is never flat.
    """
    found = np.empty(len(fills), BET)
    columns = (np.ascontiguousarray(fills[name]) for name in ("time", "position", "price"))
    return found[: _find_bets(found, end_ns, *columns)]


@kernel
def _find_bets(found: Rows, end_ns: int, times: Times, positions: Floats, prices: Floats) -> int:
    """Returns how many there are."""
    count, peak, held = 0, 0.0, 0.0
    for row in range(len(times)):
        position = positions[row]
        if peak and position / peak <= 0.5:
            found[count - 1]["closed"], peak = times[row], 0.0
        if abs(position) > abs(peak if peak else held) or position * held < 0:
            if not peak:
                found[count]["opened"], found[count]["closed"] = times[row], end_ns
                count += 1
            peak, found[count - 1]["size"] = position, abs(position) * prices[row]
        held = position
    return count


class Bets:
    """All the bets of a stretch of time, of which there may be more than memory holds."""

    def __init__(self, start_ns: int, end_ns: int) -> None:
        self._start_ns, self._slice_ns = start_ns, (end_ns - start_ns) // SLICES + 1
        self._by_end: Spool[int] = Spool(BET)

    def add(self, more: Rows) -> None:
        self._by_end.share_out(more, (more["closed"] - self._start_ns) // self._slice_ns, range(SLICES))

    def count_independent(self) -> float:
        """Bets held at the same time count once, and a few large or long ones outweigh many small ones."""
        pools = np.zeros(1, POOLS)
        pools["free_ns"] = -1
        for key in sorted(self._by_end.keys):
            own = self._by_end.read(key)
            _pool(own, np.argsort(own["closed"], kind="stable"), pools)
        count, _, last, total, squares = pools[0].tolist()
        # Kish's effective sample size, with each pool weighted by the variance that it brings.
        return float(min(count, (total + last) ** 2 / (squares + last**2))) if count else 0.0


@kernel
def _pool(bets: Rows, by_end: Times, state: Rows) -> None:
    """A bet that overlaps the last pool's first, as a pair's second leg does, joins that pool."""
    pools = state[0]
    for row in by_end:
        bet = bets[row]
        if bet["opened"] >= pools["free_ns"]:
            pools["count"] += 1
            pools["total"] += pools["last"]
            pools["squares"] += pools["last"] ** 2
            pools["free_ns"], pools["last"] = bet["closed"], 0.0
        pools["last"] += bet["size"] ** 2 * (bet["closed"] - bet["opened"] + 1)
