"""What one strategy's fills in one symbol cost, and the bets that they make up."""

from collections.abc import Iterator

import numpy as np

from tickpaper.report.records import Floats, Rows
from tickpaper.report.spool import Spool

SLICES = 64  # of time, each of whose bets are read at once
BET = np.dtype([("opened", "i8"), ("closed", "i8"), ("size", "f8")])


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
    return np.fromiter(_bets(fills, end_ns), BET)


def _bets(fills: Rows, end_ns: int) -> Iterator[tuple[int, int, float]]:
    opened_ns, peak, size, held = 0, 0.0, 0.0, 0.0
    columns = (np.ascontiguousarray(fills[name]).data for name in ("time", "position", "price"))
    for time_ns, position, price in zip(*columns, strict=True):
        if peak and position / peak <= 0.5:
            yield opened_ns, time_ns, size
            peak = 0.0
        if abs(position) > abs(peak or held) or position * held < 0:
            opened_ns = opened_ns if peak else time_ns
            peak, size = position, abs(position) * price
        held = position
    if peak:
        yield opened_ns, end_ns, size


class Bets:
    """All the bets of a stretch of time, of which there may be more than memory holds."""

    def __init__(self, start_ns: int, end_ns: int) -> None:
        self._start_ns, self._slice_ns = start_ns, (end_ns - start_ns) // SLICES + 1
        self._by_end: Spool[int] = Spool(BET)

    def add(self, more: Rows) -> None:
        self._by_end.share_out(more, (more["closed"] - self._start_ns) // self._slice_ns, range(SLICES))

    def count_independent(self) -> float:
        """Bets held at the same time count once, and a few large or long ones outweigh many small ones."""
        risks: list[Rows] = [np.zeros(1)]
        free_ns = -1
        for key in sorted(self._by_end.keys):
            own = self._by_end.read(key)
            own = own.take(np.argsort(own["closed"], kind="stable"))
            # Every bet up to the next first overlaps this one, as a pair's second leg does, and joins it.
            is_first = np.zeros(len(own), bool)
            for row, (opened_ns, closed_ns) in enumerate(
                zip(own["opened"].tolist(), own["closed"].tolist(), strict=True)
            ):
                if opened_ns >= free_ns:
                    is_first[row], free_ns = True, closed_ns
            pools = np.bincount(is_first.cumsum(), own["size"] ** 2 * (own["closed"] - own["opened"] + 1))
            risks[-1][-1] += pools[0]
            risks += [pools[1:]] if len(pools) > 1 else []
        risk = np.concatenate(risks)[1:]
        # Kish's effective sample size, with each pool weighted by the variance that it brings.
        return min(float(len(risk)), float(risk.sum() ** 2 / np.sum(risk**2))) if len(risk) else 0.0
