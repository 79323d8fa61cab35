"""Which old prices, signals and equity samples a report needs in order to reach the same verdict."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpaper.grid import STEPS_NS, Times, grid_of, inside_steps, step_for
from tickpaper.units import MINUTE

LONGEST_STEP_NS = MINUTE

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Window = tuple[int, int]  # from and to: a strategy's life or one of its epochs, either of which is judged


def _grid_near(window: Window, step_ns: int, from_ns: int, to_ns: int) -> Times:
    """The part of the window's grid that covers these times."""
    start_ns = max(window[0], (from_ns // step_ns - 1) * step_ns)
    return grid_of(start_ns, min(window[1], (to_ns // step_ns + 2) * step_ns), step_ns)


def _overlapping(windows: Iterable[Window], from_ns: int, to_ns: int) -> list[Window]:
    return [(start, end) for start, end in windows if start <= to_ns and end >= from_ns]


def price_moments(windows: Iterable[Window], times: Times) -> Times:
    """Every grid's moments. A window that grows only moves on to grids that are part of its own."""
    from_ns, to_ns = int(times.min()), int(times.max())
    grids = [
        _grid_near(window, step_for(window[1] - window[0]), from_ns, to_ns)
        for window in _overlapping(windows, from_ns, to_ns)
    ]
    return np.concatenate([np.unique(-(-times // LONGEST_STEP_NS)) * LONGEST_STEP_NS, *grids])


def sizing_moments(windows: Iterable[Window], from_ns: int, to_ns: int) -> Times:
    """Where the benchmark asks for a strategy's size, on each grid that a window has or may come to have."""
    moments = [
        inside_steps(_grid_near(window, step_ns, from_ns, to_ns))
        for window in _overlapping(windows, from_ns, to_ns)
        for step_ns in STEPS_NS
        if step_ns >= step_for(window[1] - window[0])
    ]
    return np.concatenate([[to_ns], *moments])


def pick_prices(points: NDArray[Any], moments: Times) -> NDArray[Any]:
    """The lowest, the highest and the last between each two moments, and both edges of every gap."""
    mids, times = points["mid"], np.maximum.accumulate(points["time"])
    spans = np.searchsorted(np.unique(moments), times)
    firsts = np.flatnonzero(np.diff(spans, prepend=-1))
    keep = np.isnan(mids)
    keep |= np.roll(keep, 1) | np.roll(keep, -1)
    keep[0] = keep[firsts - 1] = True
    for signed in (mids, -mids):
        keep[np.lexsort((signed, spans))[firsts]] = True
    kept: NDArray[Any] = points[keep]
    return kept


def pick_signals(
    times: Times, exposures: Floats, ready: Flags, sized: Flags, moments: Times, stopped_ns: Times
) -> Flags:
    """Of one strategy in one symbol. `stopped_ns` are its failures, each ended by its next signal."""
    keep = np.zeros(len(times), bool)
    keep[[0, -1]] = True
    if len(of_sized := np.flatnonzero(sized)):
        keep[of_sized[np.maximum(np.searchsorted(times[of_sized], moments, "right") - 1, 0)]] = True
        keep[of_sized[0]] = True
    if len(of_ready := np.flatnonzero(ready)):  # when it began, and whether it ever changed its mind
        keep[of_ready[[0, int(np.argmax(exposures[of_ready] != exposures[of_ready[0]]))]]] = True
    keep[np.minimum(np.searchsorted(times, stopped_ns, "right"), len(times) - 1)] = True
    return keep


def pick_equity(times: Times, equity: Floats, breaks_ns: Times) -> Flags:
    """The ends, the extremes and the deepest fall, on each side of the start of an epoch."""
    keep = np.isin(times, breaks_ns)
    spans = np.searchsorted(np.unique(breaks_ns), times)
    for span in np.unique(spans[~keep]):
        own = np.flatnonzero((spans == span) & ~keep)
        values = equity[own]
        trough = int(np.argmax(np.maximum.accumulate(values) - values))
        extremes = values.argmin(), values.argmax(), values[: trough + 1].argmax()
        keep[own[[0, -1, trough, *map(int, extremes)]]] = True
    return keep
