"""At which moment of a candle replay each settlement of funding is charged."""

import numpy as np

from tickpaper.arrays import Array
from tickpaper.data.candles.breaks import follows_a_hole
from tickpaper.data.candles.funding import unknown_settlements
from tickpaper.data.candles.marks import funding_marks
from tickpaper.data.candles.series import Candles
from tickpaper.instruments import Instrument
from tickpaper.units import MINUTE

Columns = dict[str, Array]


def funding_columns(candles: Candles, contract: Instrument | None) -> tuple[Columns, Columns]:
    """For each candle: what its close charges, and what fell due in a hole before it, if there are holes.

    Either is charged before the orders that follow can fill.
    """
    open_ns, close_ns = np.ascontiguousarray(candles.bars["open_ns"]), candles.close_ns
    known = candles.settlements(contract.funding_interval_min * MINUTE) if contract else candles.funding
    unknown_ns = unknown_settlements(known, int(open_ns[0]), int(close_ns[-1]))
    has_hole = follows_a_hole(open_ns, close_ns)
    latest_rate = np.r_[0.0, known["rate"]][np.searchsorted(known["time_ns"], close_ns, "right")]

    def is_in_a_hole(times_ns: Array) -> Array:
        rows = np.searchsorted(close_ns, times_ns)
        return np.asarray(has_hole.take(rows, mode="clip") & (times_ns <= open_ns.take(rows, mode="clip")))

    def columns(in_holes: bool) -> Columns:
        own = known[is_in_a_hole(known["time_ns"]) == in_holes]
        own_unknown_ns = unknown_ns[is_in_a_hole(unknown_ns) == in_holes]
        return {
            "funding_rate": _by_candle(close_ns, own["time_ns"], own["rate"]),
            "unknown_settlements": _by_candle(close_ns, own_unknown_ns),
            "last_funding_rate": latest_rate,
            "funding_mark": funding_marks(candles.marks, own, close_ns),
        }

    times_ns = known["time_ns"]
    inner = known[np.searchsorted(open_ns, times_ns) > np.searchsorted(close_ns, times_ns, "right")]
    at_closes = columns(False) | {"inner_funding_rate": _by_candle(close_ns, inner["time_ns"], inner["rate"])}
    return at_closes, columns(True) if has_hole.any() else {}


def _by_candle(close_ns: Array, times_ns: Array, amounts: Array | None = None) -> Array:
    """Each goes to the first close at or after it."""
    return np.bincount(np.searchsorted(close_ns, times_ns), amounts, len(close_ns))
