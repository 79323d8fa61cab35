"""The net PnL split as a market maker would ask for it, and as a portfolio's manager would."""

import numpy as np
from numpy.typing import NDArray

from tickpaper.grid import ADVERSE_AFTER_NS
from tickpaper.report import trades
from tickpaper.report.activity import Activity
from tickpaper.report.benchmark import by_side
from tickpaper.report.prices import Prices
from tickpaper.report.records import Floats, Times, during, level_at
from tickpaper.report.results import Leg, Legs, Quoting
from tickpaper.report.tally import Tally
from tickpaper.units import SECOND


class QuoteTally:
    """Regroups the breakdown around the fills of quotes."""

    def __init__(self, tally: Tally, candle_ns: int) -> None:
        self._tally = tally
        self._horizon_ns = candle_ns or ADVERSE_AFTER_NS
        self._fills = 0
        self._traded = self._spread = self._adverse = 0.0

    def add(self, activity: Activity, prices: Prices) -> None:
        window = self._tally.window
        fills = activity.fills[during(activity.fills["time"], window.start_ns, window.end_ns)]
        fills = fills[fills["quote"]]
        mids = trades.fill_mids(fills)
        later = prices.last(np.minimum(fills["time"] + self._horizon_ns, window.end_ns))
        self._fills += len(fills)
        self._traded += float(np.sum(np.abs(fills["qty"]) * fills["price"]))
        self._spread += float(np.sum(fills["qty"] * (mids - fills["price"])))
        self._adverse += float(np.sum(fills["qty"] * (later - mids)))

    def result(self) -> Quoting | None:
        if not self._fills:
            return None
        tally, parts = self._tally, self._tally.breakdown()
        return Quoting(
            fills=self._fills,
            traded=self._traded,
            horizon_s=self._horizon_ns / SECOND,
            spread_earned=self._spread,
            adverse_selection=self._adverse,
            inventory=parts.mid_move + parts.delay - self._adverse,
            fees=parts.fees,
            funding=parts.funding,
            other=parts.spread + parts.depth - self._spread + parts.liquidation + parts.mark_to_mid,
            most_long=float(tally.held[0].max()),
            most_short=float(tally.held[1].min()),
        )


class LegTally:
    """Keeps a portfolio's long positions and its short ones as two accounts."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self.paths = np.zeros((2, len(tally.grid)))  # of PnL at the mid: long, and short

    def add(self, activity: Activity, prices: Prices) -> None:
        grid, fills, funding = self._tally.grid, activity.fills, activity.funding
        mids = prices.last(grid)
        was_long = _was_long(activity, funding["time"])
        sides = zip(self.paths, by_side(fills["position"]), (was_long, ~was_long), strict=True)
        for path, position, is_own in sides:
            # A fill that flips the position is shared by the two, and so is its fee.
            qty = np.diff(position, prepend=0)
            paid = np.cumsum(qty * (fills["price"] + fills["fee"] / fills["qty"]))
            pnl = level_at(fills["time"], position, grid) * mids - level_at(fills["time"], paid, grid)
            pnl += level_at(funding["time"], np.cumsum(funding["amount"] * is_own), grid)
            path += pnl - pnl[0]

    def result(self) -> Legs:
        tally = self._tally
        figures: Floats = np.column_stack([self.paths[:, -1], tally.market.sides, tally.held.mean(axis=1)])
        long, short = (Leg(pnl, market, pnl - market, held) for pnl, market, held in figures.tolist())
        parts = tally.breakdown()
        return Legs(long, short, parts.liquidation + parts.mark_to_mid)


def _was_long(activity: Activity, when: Times) -> NDArray[np.bool_]:
    """Of the last position there was, since funding that is owed from a gap may be booked when flat."""
    holding = activity.fills[activity.fills["position"] != 0]
    return level_at(holding["time"], holding["position"], when - 1) > 0
