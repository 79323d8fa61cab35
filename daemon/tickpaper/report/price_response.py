"""What the price did after each signal and fill: markouts, confidence, and what was blocked."""

import math
from collections import defaultdict

import numpy as np

from tickpaper.kernels import kernel
from tickpaper.report.activity import Activity, Window
from tickpaper.report.durations import Durations
from tickpaper.report.prices import Prices
from tickpaper.report.records import Floats, Rows, Times, blocks, during
from tickpaper.report.results import Blocked, ConfidenceBand, Markout, RestingOrders
from tickpaper.units import SECOND, nanoseconds

TICK_HORIZONS = {
    f"{seconds:g} s" if seconds < 60 else f"{seconds / 60:g} min": nanoseconds(seconds)
    for seconds in (0.1, 0.3, 1, 5, 15, 60, 300)
}
BAR_HORIZONS = (1, 2, 3, 5, 10, 20)
CLUSTERS = 20  # neighbouring markouts overlap, so the error comes from how these stretches of time differ
MIN_CLUSTERS = 5
BANDS = 10
LONGEST_EXPIRY_S = 4e9  # longer than any run, and short enough to add to a time


def horizons(bar_ns: int) -> dict[str, int]:
    bars = {f"{bars} bar{'s' * (bars > 1)}": bars * bar_ns for bars in BAR_HORIZONS}
    return bars if bar_ns else TICK_HORIZONS


class Markouts:
    """The weighted mean move in a trade's favour, at each horizon."""

    def __init__(self, window: Window, horizons_ns: dict[str, int]) -> None:
        self._start_ns = window.start_ns
        self._cluster_ns = (window.end_ns - window.start_ns) // CLUSTERS + 1
        self._horizons = horizons_ns
        self._sums = np.zeros((len(horizons_ns), 3, CLUSTERS))

    def add(
        self, prices: Prices, times: Times, from_price: Floats, signed_weight: Floats, drift: float = 0.0
    ) -> None:
        """`drift` is a return in each nanosecond that is not to the trades' credit."""
        horizons_ns = list(self._horizons.values())
        for when, prices_then, weights in zip(*map(blocks, (times, from_price, signed_weight)), strict=True):
            cluster = np.clip((when - self._start_ns) // self._cluster_ns, 0, CLUSTERS - 1)
            later, prices_then = prices.seen(when, horizons_ns), np.ascontiguousarray(prices_then)
            for sums, horizon_ns, own in zip(self._sums, horizons_ns, later, strict=True):
                _add_moves(sums, cluster, prices_then, own, weights, drift * horizon_ns)

    def results(self) -> list[Markout]:
        found = []
        for (counts, weights, moves), (name, horizon_ns) in zip(
            self._sums, self._horizons.items(), strict=True
        ):
            if clusters := np.count_nonzero(counts):
                mean, error = float(moves.sum() / weights.sum()), None
                if clusters >= MIN_CLUSTERS and horizon_ns <= self._cluster_ns:
                    scatter = np.sum((moves - mean * weights) ** 2) * clusters / (clusters - 1)
                    error = math.sqrt(scatter) / float(weights.sum())
                found.append(Markout(name, horizon_ns / SECOND, int(counts.sum()), mean, error))
        return found


@kernel
def _add_moves(
    sums: Floats, cluster: Times, from_price: Floats, later: Floats, signed_weight: Floats, drift: float
) -> None:
    """To each cluster's count, weight and weighted move, where the later price is known."""
    for row in range(len(cluster)):
        move_bps = (later[row] / from_price[row] - 1 - drift) * 1e4
        if not math.isnan(move_bps):
            sums[0, cluster[row]] += 1
            sums[1, cluster[row]] += abs(signed_weight[row])
            sums[2, cluster[row]] += signed_weight[row] * move_bps


class PriceResponse:
    def __init__(self, window: Window, bar_ns: int) -> None:
        self.window = window
        self.signals = 0
        self._markouts = {kind: Markouts(window, horizons(bar_ns)) for kind in ("signals", "taker", "maker")}
        self._bands = np.zeros((4, BANDS))
        self._blocked: dict[int, Floats] = defaultdict(lambda: np.zeros(5))
        self._resting = np.zeros(3)  # how many orders, their value, and the value that filled
        self._waits = Durations()

    def add(self, activity: Activity, prices: Prices) -> None:
        signals, fills, resting, refusals = (
            rows[during(rows["time"], self.window.start_ns, self.window.end_ns)]
            for rows in (activity.signals, activity.fills, activity.resting, activity.refusals)
        )
        self.signals += len(signals)
        self._resting += [len(resting), resting["value"].sum(), resting["filled_value"].sum()]
        self._waits.add(resting["wait_ns"][resting["wait_ns"] >= 0])
        signed_value = fills["qty"] * fills["price"]
        for kind, own in (("taker", ~fills["maker"]), ("maker", fills["maker"])):
            self._markouts[kind].add(prices, fills["time"][own], fills["price"][own], signed_value[own])
        for blocker, times in zip(*np.unique(refusals["blocker"], return_counts=True), strict=True):
            self._blocked[int(blocker)][1] += times

        replaced_ns = np.append(signals["time"], self.window.end_ns)[1:]
        is_call = (signals["exposure"] != 0) & (signals["mid"] > 0)
        for block, until_ns, chosen in zip(*map(blocks, (signals, replaced_ns, is_call)), strict=True):
            calls = block.compress(chosen)
            self._markouts["signals"].add(prices, calls["time"], calls["mid"], np.sign(calls["exposure"]))
            self._add_confidence(calls, until_ns[chosen], prices)
        is_blocked = is_call & (signals["blocker"] >= 0)
        self._add_blocked(signals.compress(is_blocked), replaced_ns[is_blocked], prices)

    def _add_confidence(self, calls: Rows, replaced_ns: Times, prices: Prices) -> None:
        """A signal is scored at its own expiry, or failing that when the next one replaces it."""
        lasts_ns = np.minimum(calls["expires_s"], LONGEST_EXPIRY_S) * SECOND
        expiry_ns = calls["time"] + lasts_ns.round().astype(np.int64)
        [later] = prices.seen(np.where(calls["expires_s"] > 0, expiry_ns, replaced_ns))
        known = ~np.isnan(later)
        move_bps = (np.sign(calls["exposure"]) * (later / calls["mid"] - 1) * 1e4)[known]
        confidence = calls["confidence"][known]
        band = np.minimum((confidence * BANDS).astype(int), BANDS - 1)
        self._bands += [np.bincount(band, w, BANDS) for w in (None, confidence, move_bps > 0, move_bps)]

    def _add_blocked(self, calls: Rows, replaced_ns: Times, prices: Prices) -> None:
        for blocker in np.unique(calls["blocker"]).tolist():
            mine = calls["blocker"] == blocker
            own, until_ns = calls[mine], replaced_ns[mine]
            move = prices.last(until_ns) / own["mid"] - 1
            share = np.where(own["gate_scale"] < 1, 1 - own["gate_scale"], 1)
            withheld = own["exposure"] * share * self.window.notional
            # A blocked signal that follows straight on from another trades only the difference.
            follows = own["time"][1:] == until_ns[:-1]
            same_side = follows & (withheld[1:] * withheld[:-1] > 0)
            kept = np.minimum(np.abs(withheld[1:]), np.abs(withheld[:-1]))[same_side]
            traded = 2 * (np.abs(withheld).sum() - kept.sum())
            move_bps = np.sum(np.sign(withheld) * move) * 1e4
            self._blocked[blocker] += [len(own), 0, move_bps, np.sum(withheld * move), traded]

    def markouts(self) -> dict[str, list[Markout]]:
        return {kind: markouts.results() for kind, markouts in self._markouts.items()}

    def confidence(self) -> list[ConfidenceBand]:
        return [
            ConfidenceBand(int(count), confidence / count, hits / count, move_bps / count)
            for count, confidence, hits, move_bps in self._bands.T.tolist()
            if count
        ]

    def blocked(self, names: list[str], cost_rate: float | None) -> dict[str, Blocked]:
        found = {}
        for blocker, sums in self._blocked.items():
            signals, refusals, move_bps, earned, traded = sums.tolist()
            mean_bps = move_bps / signals if signals else None
            after_costs = None if cost_rate is None else earned - traded * cost_rate
            found[names[blocker]] = Blocked(int(signals), int(refusals), mean_bps, earned, after_costs)
        return dict(sorted(found.items()))

    def resting_orders(self) -> RestingOrders | None:
        placed, value, filled_value = self._resting.tolist()
        if not placed:
            return None
        return RestingOrders(
            int(placed), self._waits.count / placed, filled_value / value, self._waits.median_s
        )
