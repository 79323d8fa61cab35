"""Where two runs of a strategy part: in their signals, in their fills, or in their costs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tickpaper.report.activity import Activity
from tickpaper.report.compare.results import Stage, StageName
from tickpaper.report.prices import Prices
from tickpaper.report.records import Floats, Rows, Times, during, level_at, total_at
from tickpaper.report.wording import moment, number, plural, price, signed
from tickpaper.units import MILLISECOND, NEVER, SECOND

Flags = NDArray[np.bool_]
Side = tuple[Activity, Prices]

SAME_EXPOSURE = 0.01
SAME_SIZE = 0.02  # of the larger, since a size follows from a price and the two may see other prices
SAME_PRICE = 1e-9
SAME_FEE_RATE = 1e-7
SAME_FUNDING = 0.01  # of the larger
FILL_SLACK_NS = 5 * SECOND  # by which twin orders may be sent further apart than their signals
TRADE = np.dtype([("sent", "i8"), ("time", "i8"), ("qty", "f8"), ("price", "f8")])


@dataclass
class _Count:
    compared: int = 0
    different: int = 0
    pnl: float = 0.0
    first: tuple[int, str] = (NEVER, "")

    def note(self, time_ns: int, what: str) -> None:
        self.first = min(self.first, (int(time_ns), what))

    def stage(self, summary: str, pnl: float) -> Stage:
        first_ns, what = self.first
        if first_ns == NEVER:
            return Stage(False, pnl, None, summary)
        return Stage(True, pnl, first_ns, f"{summary} The first was at {moment(first_ns)}: {what}.".strip())


class Parting:
    """Adds up symbol by symbol. Signals within `slack_ns` of each other count as given at the same time."""

    def __init__(self, start_ns: int, end_ns: int, slack_ns: int) -> None:
        self._start_ns, self._end_ns, self._slack_ns = start_ns, end_ns, slack_ns
        self._signals, self._fills, self._costs = _Count(), _Count(), _Count()
        self._twins = np.zeros(4)  # their count, their value, what B paid more for them, and its lag in ns
        self._fees = self._funding = 0.0

    def add(self, a: Side, b: Side) -> None:
        edges, apart = self._compare_signals(a[0], b[0])
        gained = np.diff(_pnl_at(*b, edges) - _pnl_at(*a, edges))
        times, costs = self._compare_costs(a[0], b[0])
        self._costs.pnl += float(costs.sum())
        self._signals.pnl += float(gained[apart].sum() - costs[_within(edges, apart, times)].sum())
        self._compare_fills(a[0], b[0], edges, apart)

    def stages(self, difference: float) -> dict[StageName, Stage]:
        signals, fills, costs = self._signals, self._fills, self._costs
        of_signals = (
            f"The two gave {plural(signals.compared, 'signal')} between them, "
            f"and {_lacking(signals)} in the other run."
        )
        of_fills = (
            f"Where their signals agree, the two filled {plural(fills.compared, 'order')} between them, and "
            f"{_lacking(fills)} of the same size and price."
        )
        twins, value, paid_more, lag_ns = self._twins.tolist()
        if twins and fills.different:
            paid = f"{number(abs(paid_more) / value * 1e4)} bps {'less' if paid_more < 0 else 'more'}"
            lag = f"{number(abs(lag_ns) / twins / MILLISECOND, 0)} ms {'earlier' if lag_ns < 0 else 'later'}"
            of_fills += f" On average B paid {paid} than A, and filled {lag}."
        of_costs = "Their fee rates and funding agree."
        if costs.first[0] != NEVER:
            of_costs = (
                f"Other fee rates account for {signed(self._fees)}, and funding for {signed(self._funding)}."
            )
        # Where one run lacks prices, a signal's gain shows late. Fills that all agree cannot have caused it.
        is_from_signals = signals.first[0] != NEVER and not fills.different
        by_signals = difference - costs.pnl if is_from_signals else signals.pnl
        return {
            "signals": signals.stage(of_signals, by_signals),
            "fills": fills.stage(of_fills, difference - costs.pnl - by_signals),
            "costs": costs.stage(of_costs, costs.pnl),
        }

    def _compare_signals(self, a: Activity, b: Activity) -> tuple[Times, Flags]:
        """Cuts the time at each signal. Returns the cuts, and which stretches are put down to the signals."""
        wishes = _wishes(a), _wishes(b)
        # A signal's own fills may bear its time, so a stretch begins just before it.
        moments = np.concatenate([times[during(times, self._start_ns, self._end_ns)] for times, _ in wishes])
        moments = np.unique(np.append(moments, self._start_ns + 1))
        in_a, in_b = (level_at(*wish, moments) for wish in wishes)
        lone = np.zeros(len(moments), bool)
        for own, other in (wishes, wishes[::-1]):
            span = during(own[0], self._start_ns, self._end_ns)
            times, values = own[0][span], own[1][span]
            unmatched = times[~_has_twin(times, values, *other, self._slack_ns)]
            lone |= np.isin(moments, unmatched)
            self._signals.compared += len(times)
            self._signals.different += len(unmatched)
        lasting = np.diff(moments, append=self._end_ns) > self._slack_ns
        differ = (np.abs(in_a - in_b) > SAME_EXPOSURE) & (lone | lasting)
        for row in np.flatnonzero(differ)[:1]:
            wanted = f"A wanted an exposure of {in_a[row]:.3g} in {a.symbol}, and B {in_b[row]:.3g}"
            self._signals.note(moments[row], wanted)
        # The stretch that follows holds the trades that bring them together again.
        return np.append(moments - 1, self._end_ns), differ | np.append(False, differ[:-1])

    def _compare_fills(self, a: Activity, b: Activity, edges: Times, apart: Flags) -> None:
        trades = [
            _trades(one.fills[during(one.fills["time"], self._start_ns, self._end_ns)]) for one in (a, b)
        ]
        for is_buy in (True, False):
            in_a, in_b = (own[(own["qty"] > 0) == is_buy] for own in trades)
            rows_a, rows_b = _pair_up(in_a["sent"], in_b["sent"], self._slack_ns + FILL_SLACK_NS)
            twin_a, twin_b = in_a[rows_a], in_b[rows_b]
            counted = ~(_within(edges, apart, twin_a["time"]) | _within(edges, apart, twin_b["time"]))
            twin_a, twin_b = twin_a[counted], twin_b[counted]
            value, dearer = np.sum(np.abs(twin_b["qty"]) * twin_a["price"]), twin_b["price"] - twin_a["price"]
            self._twins += [
                len(twin_a),
                value,
                np.sum(twin_b["qty"] * dearer),
                np.sum(twin_b["time"] - twin_a["time"]),
            ]
            unlike = ~(
                _alike(twin_a["qty"], twin_b["qty"], SAME_SIZE)
                & _alike(twin_a["price"], twin_b["price"], SAME_PRICE)
            )
            self._fills.compared += 2 * len(twin_a)
            self._fills.different += 2 * int(unlike.sum())
            if unlike.any():
                row = np.flatnonzero(unlike)[np.minimum(twin_a["time"], twin_b["time"])[unlike].argmin()]
                one, other = twin_a[row], twin_b[row]
                what = f"in {a.symbol}, A {_told(one)}, and B {_told(other)}"
                self._fills.note(min(one["time"], other["time"]), what)
            for name, own, rows in (("A", in_a, rows_a), ("B", in_b, rows_b)):
                alone = np.delete(own, rows)
                alone = alone[~_within(edges, apart, alone["time"])]
                self._fills.compared += len(alone)
                self._fills.different += len(alone)
                for one in np.sort(alone, order="time")[:1]:
                    self._fills.note(one["time"], f"in {a.symbol}, only {name} {_told(one)}")

    def _compare_costs(self, a: Activity, b: Activity) -> tuple[Times, Floats]:
        """When, and what, B gained by its fee rates and by other funding on the same position."""
        times, gains = [np.zeros(0, np.int64)], [np.zeros(0)]
        fills = [one.fills[during(one.fills["time"], self._start_ns, self._end_ns)] for one in (a, b)]
        # Liquidations, splits and the stand-ins for lost fills pay no ordinary fee.
        ordered = [own[~own["liquidated"] & ~own["split"] & (own["order"] > 0)] for own in fills]
        for liquidity, is_maker in (("maker", True), ("taker", False)):
            in_a, in_b = (own[own["maker"] == is_maker] for own in ordered)
            if len(in_a) and len(in_b):
                value_a, value_b = (np.abs(own["qty"]) * own["price"] for own in (in_a, in_b))
                latest = np.maximum(
                    np.searchsorted(in_a["time"], in_b["time"] + self._slack_ns, "right") - 1, 0
                )
                rate_a, rate_b = (in_a["fee"] / value_a)[latest], in_b["fee"] / value_b
                rows = np.flatnonzero(np.abs(rate_a - rate_b) > SAME_FEE_RATE)
                times.append(in_b["time"][rows])
                gains.append(((rate_a - rate_b) * value_b)[rows])
                self._fees += float(gains[-1].sum())
                for row in rows[:1]:
                    rates = f"{number(rate_a[row] * 1e4)} bps in A, and {number(rate_b[row] * 1e4)} in B"
                    self._costs.note(in_b["time"][row], f"a {liquidity} in {a.symbol} paid {rates}")
        paid = [one.funding[during(one.funding["time"], self._start_ns, self._end_ns)] for one in (a, b)]
        paid = [
            own[_alike(a.position_at(own["time"] - 1), b.position_at(own["time"] - 1), SAME_SIZE)]
            for own in paid
        ]
        when = np.unique(np.concatenate([own["time"] for own in paid]))
        gained = float(paid[1]["amount"].sum() - paid[0]["amount"].sum())
        if abs(gained) > max(0.005, SAME_FUNDING * max(np.abs(own["amount"]).sum() for own in paid)):
            in_a, in_b = (total_at(own, when + self._slack_ns) for own in paid)
            row = np.argmax(~_alike(in_a, in_b, SAME_FUNDING))
            self._costs.note(
                when[row], f"funding in {a.symbol} came to {in_a[row]:+.4g} in A, and {in_b[row]:+.4g} in B"
            )
            self._funding += gained
            times += [own["time"] for own in paid]
            gains += [-paid[0]["amount"], paid[1]["amount"]]
        return np.concatenate(times), np.concatenate(gains)


def _lacking(count: _Count) -> str:
    return f"{count.different:,} of these had no match" if count.different else "each had a match"


def _wishes(activity: Activity) -> tuple[Times, Floats]:
    """Each change of the exposure that it asked for, after its gates."""
    wanted = activity.signals["exposure"] * activity.signals["gate_scale"]
    changes = np.diff(wanted, prepend=0) != 0
    return activity.signals["time"][changes], wanted[changes]


def _has_twin(times: Times, values: Floats, other_times: Times, others: Floats, slack_ns: int) -> Flags:
    """Whether the other run wanted the same then, or in its signal just before or just after."""
    # Before its first signal it wanted nothing.
    began = np.concatenate([[-1, -1], other_times, [NEVER]])
    levels = np.concatenate([[np.nan, 0], others, [np.nan]])
    now = np.searchsorted(began, times, "right") - 1
    before, then, after = (np.abs(levels[now + shift] - values) <= SAME_EXPOSURE for shift in (-1, 0, 1))
    found: Flags = (
        then | (before & (times - began[now] <= slack_ns)) | (after & (began[now + 1] - times <= slack_ns))
    )
    return found


def _pnl_at(activity: Activity, prices: Prices, when: Times) -> Floats:
    paid = level_at(activity.fills["time"], activity.paid, when)
    return activity.position_at(when) * prices.last(when) - paid + total_at(activity.funding, when)


def _within(edges: Times, chosen: Flags, when: Times) -> Flags:
    return chosen[np.searchsorted(edges, when) - 1]


def _trades(fills: Rows) -> Rows:
    """Each order's fills as one trade, in the order sent, since a delay may change the order of filling."""
    fills = fills[np.lexsort((fills["qty"] > 0, fills["sent"]))]
    firsts = np.flatnonzero(
        (np.diff(fills["sent"], prepend=-1) != 0) | np.diff(fills["qty"] > 0, prepend=False)
    )
    trades = np.zeros(len(firsts), TRADE)
    trades["sent"], trades["time"] = fills["sent"][firsts], fills["time"][firsts]
    trades["qty"] = np.add.reduceat(fills["qty"], firsts)
    trades["price"] = np.add.reduceat(fills["qty"] * fills["price"], firsts) / trades["qty"]
    return trades


def _pair_up(a: Times, b: Times, slack_ns: int) -> tuple[Times, Times]:
    """The rows of those that are each other's nearest, and near enough."""
    if not (len(a) and len(b)):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    in_b, in_a = _nearest(b, a), _nearest(a, b)
    rows = np.flatnonzero((in_a[in_b] == np.arange(len(a))) & (np.abs(b[in_b] - a) <= slack_ns))
    return rows, in_b[rows]


def _nearest(times: Times, when: Times) -> Times:
    return np.searchsorted(times[:-1] + np.diff(times) // 2, when)


def _alike(a: Floats, b: Floats, share: float) -> Flags:
    return np.abs(a - b) <= share * np.maximum(np.abs(a), np.abs(b))


def _told(trade: Rows) -> str:
    qty, paid = float(trade["qty"]), float(trade["price"])
    return f"{'bought' if qty > 0 else 'sold'} {price(abs(qty))} at {price(paid)}"
