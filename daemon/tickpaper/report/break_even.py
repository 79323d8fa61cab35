"""The fee, latency or holding time at which a strategy would have broken even, as far as its run can tell."""

from itertools import pairwise

import numpy as np

from tickpaper.report import trades
from tickpaper.report.activity import Activity
from tickpaper.report.price_response import Markouts
from tickpaper.report.prices import Prices
from tickpaper.report.records import Rows, blocks, during
from tickpaper.report.results import BreakEven, Interval, Markout, Period, Trading
from tickpaper.report.tally import Tally
from tickpaper.report.wording import MIN_BETS_FOR_BREAK_EVEN, duration, number, signed
from tickpaper.units import MILLISECOND, SECOND

LATENCIES_MS = (0, 10, 25, 50, 100, 150, 250, 400, 600, 1000, 1500, 2500, 5000)
TICK_HOLDS_S = (1, 2, 5, 15, 60, 300, 900, 3600, 14_400)
BAR_HOLDS = (1, 2, 3, 5, 10, 20, 50)
CLEAR = 3.3  # standard errors; Student's t over 20 stretches, allowing for the several values that are tried
MOSTLY = 0.8  # of the value traded

Finding = tuple[float | None, str]


class Levers:
    """Prices the strategy's own orders again: as if they had come sooner or later, or been held longer."""

    def __init__(self, tally: Tally, bar_ns: int, has_book: bool, since_ns: int) -> None:
        self.window = window = tally.window
        self._tally, self._has_book, self._since_ns = tally, has_book, max(since_ns, window.start_ns)
        holds_ns = [bars * bar_ns for bars in BAR_HOLDS] if bar_ns else [s * SECOND for s in TICK_HOLDS_S]
        self._holds = Markouts(window, {duration(ns / SECOND): ns for ns in holds_ns})
        self._arrivals = Markouts(window, {f"{ms} ms": ms * MILLISECOND for ms in LATENCIES_MS})
        self._prompt_value = self._waited = 0.0  # of market orders, and that times their latency in ms

    def add(self, activity: Activity, prices: Prices) -> None:
        fills = activity.fills[during(activity.fills["time"], self._since_ns, self.window.end_ns)]
        if len(fills):
            drift = prices.drift(int(fills["time"][0]), self.window.end_ns)
            for block in blocks(fills):
                self._add_fills(block, prices, drift)

    def _add_fills(self, fills: Rows, prices: Prices, drift: float) -> None:
        entries = fills.compress(fills["qty"] * fills["position"] > 0)
        added = np.sign(entries["qty"]) * np.minimum(np.abs(entries["qty"]), np.abs(entries["position"]))
        mids = trades.fill_mids(entries)
        self._holds.add(prices, entries["time"], mids, added * mids, drift)
        if self._has_book:
            prompt = fills.compress(~fills["maker"] & (fills["decision_mid"] > 0))
            mids = trades.fill_mids(prompt)
            sent_ns = np.maximum(prompt["sent"], self.window.start_ns)
            value = prompt["qty"] * mids
            self._arrivals.add(prices, sent_ns, mids, value)
            self._prompt_value += float(np.abs(value).sum())
            self._waited += float(np.sum(np.abs(value) * (prompt["time"] - sent_ns))) / MILLISECOND

    def result(self, period: Period) -> BreakEven | None:
        trading = period.trading
        if not trading.fills:
            return None
        if period.independent_bets < MIN_BETS_FOR_BREAK_EVEN:
            few = f"Cannot tell from under {MIN_BETS_FOR_BREAK_EVEN} bets: the market's move would drown it."
            return BreakEven(None, None, None, {"fee, latency and holding time": few})
        fee, latency, hold = _fee(period.interval, trading), self._latency(trading), self._hold(trading)
        return BreakEven(
            fee[0], latency[0], hold[0], {"fee": fee[1], "latency": latency[1], "holding time": hold[1]}
        )

    def _latency(self, trading: Trading) -> Finding:
        if not self._has_book:
            return None, "Cannot tell without an order book. Replay a tape to see what latency costs."
        if self._since_ns > self.window.start_ns:
            return None, "Cannot tell, since its older prices have been thinned."
        if self._prompt_value < MOSTLY * trading.traded:
            return None, (
                "Cannot tell, since latency changes which of its resting orders and stops fill. "
                "Sweep broker.latency_ms to find out."
            )
        arrivals = self._arrivals.results()
        now_ms, net = self._waited / self._prompt_value, trading.net_pnl
        usdt_per_bps = self._prompt_value / 1e4
        # From its own latency outward: toward zero for a loss, and upward for a profit.
        tried = [one for one in arrivals if (one.horizon_s * 1000 > now_ms) == (net > 0)]
        tried = tried if net > 0 else tried[::-1]
        path = [(now_ms, net), *((one.horizon_s * 1000, net - one.mean_bps * usdt_per_bps) for one in tried)]
        now = f"{now_ms:,.0f} ms"
        for ((from_ms, before), (to_ms, after)), measured in zip(pairwise(path), tried, strict=True):
            if (after > 0) != (net > 0):
                if not _is_clear(measured, 1 if net > 0 else -1):
                    return None, f"Cannot tell: what a latency other than its {now} changes could be luck."
                even_ms = from_ms + (to_ms - from_ms) * before / (before - after)
                return even_ms, f"It would have broken even at about {even_ms:,.0f} ms. It had {now}."
        last_ms, last = path[-1]
        if net > 0:
            return None, f"It had {now}, and at {last_ms:,.0f} ms would still have made {signed(last)}."
        return None, f"No latency would do. It had {now}, and with none would have made {signed(last)}."

    def _hold(self, trading: Trading) -> Finding:
        """A maker is not credited with the spread, since holding longer need not earn it on the way out."""
        crossing = max(self._tally.cost_rate("spread", "depth") or 0.0, 0.0)
        cost_bps = 2e4 * (crossing + trading.fees / trading.traded)
        cost = f"the {number(cost_bps)} bps that a round trip costs it"
        measured = [one for one in self._holds.results() if one.standard_error_bps is not None]
        for one in measured:
            if one.mean_bps > cost_bps and _is_clear(one, 1):
                usual = (
                    f" Its median hold is {duration(trading.median_hold_s)}." if trading.round_trips else ""
                )
                return one.horizon_s, (
                    f"Held for {one.horizon}, its entries gained {number(one.mean_bps)} bps beyond the "
                    f"market's drift, before funding. That is the shortest hold tried that covers "
                    f"{cost}.{usual}"
                )
        too_short = None
        for one in measured:
            if not _is_clear(one, -1, cost_bps):
                break
            too_short = one.horizon
        if too_short:
            return (
                None,
                f"If each entry were closed after a fixed time, no time up to {too_short} would cover "
                f"{cost}. This run cannot tell whether a longer one would.",
            )
        return None, f"Cannot tell whether any hold covers {cost}: the moves after its entries could be luck."


def _is_clear(markout: Markout, side: int, of_bps: float = 0.0) -> bool:
    error = markout.standard_error_bps
    return error is not None and side * (markout.mean_bps - of_bps) > CLEAR * error


def _fee(interval: Interval, trading: Trading) -> Finding:
    paid = f"It paid {number(trading.fees / trading.traded * 1e4)} bps."
    low, even, high = (
        (pnl + trading.fees) / trading.traded * 1e4
        for pnl in (interval.low, interval.estimate, interval.high)
    )
    bearable = f"{number(low)} to {number(high)} bps"
    if low > 0:
        luck = f" Allowing for luck, it can bear {bearable}."
    else:
        luck = (
            f" This run cannot tell whether it can bear any fee: luck allows {bearable}." if high > 0 else ""
        )
    if even >= 0:
        return even, f"It would have broken even at {number(even)} bps a fill. {paid}{luck}"
    return even, f"It lost even before fees, and needed a rebate of {number(-even)} bps a fill. {paid}{luck}"
