"""Falls from a peak, with their dates."""

import numpy as np

from tickpaper.report.records import Floats, Times
from tickpaper.report.results import Drawdown
from tickpaper.report.verdict import ROUNDING_USDT

LISTED = 5
LEAST_USDT = 0.005


def deepest_drawdowns(times: Times, equity: Floats) -> list[Drawdown]:
    """Deepest first. Each lasts from a peak until the equity is above it, so none overlaps another."""
    peaks = np.maximum.accumulate(equity)
    falls = peaks - equity
    starts = np.flatnonzero(np.diff(peaks, prepend=-np.inf) > ROUNDING_USDT)
    depths = np.maximum.reduceat(falls, starts)
    found = []
    for index in np.argsort(-depths, kind="stable")[:LISTED].tolist():
        if depths[index] >= LEAST_USDT:
            start, end = starts[index], starts[index + 1] if index + 1 < len(starts) else None
            found.append(
                Drawdown(
                    depth=float(depths[index]),
                    depth_pct=100 * float(depths[index] / peaks[start]) if peaks[start] > 0 else 0.0,
                    peak_ns=int(times[start]),
                    trough_ns=int(times[start + falls[start:end].argmax()]),
                    recovered_ns=None if end is None else int(times[end]),
                )
            )
    return found
