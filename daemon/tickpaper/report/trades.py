"""What one strategy's fills in one symbol cost, and the bets that they make up."""

import numpy as np

from tickpaper.report.records import Floats, Rows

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
    found = []
    opened_ns, peak, size, held = 0, 0.0, 0.0, 0.0
    columns = (fills[name].tolist() for name in ("time", "position", "price"))
    for time_ns, position, price in zip(*columns, strict=True):
        if peak and position / peak <= 0.5:
            found.append((opened_ns, time_ns, size))
            peak = 0.0
        if abs(position) > abs(peak or held) or position * held < 0:
            opened_ns = opened_ns if peak else time_ns
            peak, size = position, abs(position) * price
        held = position
    if peak:
        found.append((opened_ns, end_ns, size))
    return np.array(found, BET)


def count_independent(all_bets: Rows) -> float:
    """Bets held at the same time count once, and a few large or long ones outweigh many small ones."""
    by_end = all_bets[np.argsort(all_bets["closed"], kind="stable")]
    firsts, free_ns = [], -1
    spans = zip(by_end["opened"].tolist(), by_end["closed"].tolist(), strict=True)
    for index, (opened_ns, closed_ns) in enumerate(spans):
        if opened_ns >= free_ns:
            firsts.append(index)
            free_ns = closed_ns
    if not firsts:
        return 0.0
    # Every bet up to the next first overlaps this one, as a pair's second leg does, and is pooled with it.
    risk = np.add.reduceat(by_end["size"] ** 2 * (by_end["closed"] - by_end["opened"] + 1), firsts)
    # Kish's effective sample size, with each pool weighted by the variance that it brings.
    return min(float(len(firsts)), float(risk.sum() ** 2 / np.sum(risk**2)))
