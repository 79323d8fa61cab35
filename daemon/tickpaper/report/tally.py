"""One strategy's money over one window of time, added up symbol by symbol."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import fft

from tickpaper.report import trades
from tickpaper.report.prices import Prices
from tickpaper.report.records import Floats, Records, Rows, Times, during, level_at, total_at
from tickpaper.report.results import Breakdown, Trading
from tickpaper.report.verdict import Evidence, variance_of_total
from tickpaper.units import MILLISECOND, SECOND

MAX_STEPS = 50_000
# Each divides a day, and up to an hour divides an hour, so that periodic returns fall on the grid.
STEPS_NS = (250 * MILLISECOND, *(s * SECOND for s in (1, 5, 15, 60, 300, 900, 3600, 21_600, 86_400)))
ROUNDING_USDT = 1e-6


@dataclass(frozen=True)
class Window:
    """What happened after `start_ns`, up to and including `end_ns`."""

    strategy: str
    start_ns: int
    end_ns: int
    notional: float
    net_pnl: float | None = None  # as the account has it; without it, positions are valued at the mid

    @property
    def seconds(self) -> float:
        return (self.end_ns - self.start_ns) / SECOND


class Activity:
    """All that one strategy did in one symbol."""

    def __init__(self, records: Records, strategy: str, symbol: str, end_ns: int) -> None:
        self.symbol = symbol
        self.signals = records.signals.of(strategy, symbol)
        self.refusals = records.refusals.of(strategy, symbol)
        self.resting = records.resting.of(strategy, symbol)
        self.fills = records.fills.of(strategy, symbol)
        self.funding = records.funding.of(strategy, symbol)
        self.stops = records.stops.get(strategy, [])
        self.trips = trades.round_trips(self.fills, self.funding)
        self.bets = trades.bets(self.fills, end_ns)


class Tally:
    """The paths hold a value for each moment of `grid`, and those of PnL start at zero."""

    def __init__(self, window: Window, liquidations: Rows) -> None:
        self.window = window
        length_ns = window.end_ns - window.start_ns
        step_ns = next((step for step in STEPS_NS if length_ns <= step * MAX_STEPS), STEPS_NS[-1])
        inside = np.arange((window.start_ns + 1) // step_ns + 1, -(-window.end_ns // step_ns)) * step_ns
        self.grid: Times = np.concatenate([[window.start_ns], inside, [window.end_ns]])
        self.at_mid = _from_zero(total_at(liquidations, self.grid))
        self.from_prices, self.from_drift, self.holding, self.gross = np.zeros((4, len(self.grid)))
        self.shifted = np.zeros(len(inside) + 1)  # the price PnL of the same positions, moved in time
        self.mean_net_exposure = 0.0
        self.parts: dict[str, float] = defaultdict(float, liquidation=float(self.at_mid[-1]))
        self.symbols: dict[str, Trading] = {}
        self._trips = [np.zeros(0, trades.TRIP)]
        self._bets = [np.zeros(0, trades.BET)]

    def add(self, activity: Activity, prices: Prices) -> None:
        window, grid, fills = self.window, self.grid, activity.fills
        mids = prices.last(grid)
        exposure = level_at(fills["time"], fills["position"], grid) * mids
        funding = _from_zero(total_at(activity.funding, grid))
        paid = level_at(fills["time"], np.cumsum(fills["qty"] * fills["price"] + fills["fee"]), grid)
        paid_at_mid = level_at(fills["time"], np.cumsum(fills["qty"] * trades.fill_mids(fills)), grid)
        net, from_prices = _from_zero(exposure - paid) + funding, _from_zero(exposure - paid_at_mid)
        self.at_mid += net
        self.from_prices += from_prices
        self.gross += np.abs(exposure)
        self._add_comparisons(exposure[:-1], mids, activity.stops)

        fills = fills[during(fills["time"], window.start_ns, window.end_ns)]
        costs = trades.execution_costs(fills)
        mid_move = float(from_prices[-1]) - costs["delay"]
        for part, amount in (costs | {"mid_move": mid_move, "funding": float(funding[-1])}).items():
            self.parts[part] += amount
        trips = activity.trips[during(activity.trips["closed"], window.start_ns, window.end_ns)]
        self._trips.append(trips)
        traded = float(np.sum(np.abs(fills["qty"]) * fills["price"]))
        self.symbols[activity.symbol] = _trading(
            float(net[-1]), len(fills), traded, 0.0 - costs["fees"], trips, exposure
        )
        bets = activity.bets
        bets = bets[(bets["closed"] > window.start_ns) & (bets["opened"] <= window.end_ns)]
        bets["opened"] = np.maximum(bets["opened"], window.start_ns)
        bets["closed"] = np.minimum(bets["closed"], window.end_ns)
        self._bets.append(bets)

    def _add_comparisons(self, exposure: Floats, mids: Floats, stops: list[tuple[int, int]]) -> None:
        """Steps spent stopped and flat are left out, or they would pass for a choice to stay out."""
        self.mean_net_exposure += float(exposure.mean())
        counted = np.ones(len(exposure), bool)
        for from_ns, to_ns in stops:
            counted &= (self.grid[:-1] < from_ns) | (self.grid[1:] > to_ns) | (exposure != 0)
        moves = np.diff(mids) * counted
        returns = moves / mids[:-1]
        self.holding[1:] += self.window.notional * np.cumsum(moves) / mids[0]
        if not returns.any():
            return
        # Averaged over the steps in which the price moved, so that a long outage does not outweigh them.
        average = float(exposure[returns != 0].mean())
        self.from_drift[1:] += average * np.cumsum(returns)
        exposure, returns = exposure[counted], returns[counted]
        shifted = fft.irfft(np.conj(fft.rfft(exposure)) * fft.rfft(returns), len(returns))
        # Symbols may differ in their counted steps, so each is shifted by the same share of its own.
        shifted = shifted[np.arange(len(counted)) * len(shifted) // len(counted)]
        self.shifted += shifted - shifted.mean() + average * returns.sum()

    @property
    def net_pnl(self) -> float:
        return float(self.at_mid[-1]) if self.window.net_pnl is None else self.window.net_pnl

    @property
    def net(self) -> Floats:
        """The path at the mid, with the account's own figure at its end."""
        return np.append(self.at_mid[:-1], self.net_pnl)

    def breakdown(self) -> Breakdown:
        parts = {name: self.parts[name] + 0.0 for name in Breakdown.__struct_fields__}
        left = self.net_pnl - math.fsum(parts.values())
        parts["mid_move" if abs(left) < ROUNDING_USDT else "mark_to_mid"] += left
        return Breakdown(**parts)

    def trading(self) -> Trading:
        each = self.symbols.values()
        fills, traded = sum(own.fills for own in each), math.fsum(own.traded for own in each)
        fees = 0.0 - self.parts["fees"]
        return _trading(self.net_pnl, fills, traded, fees, np.concatenate(self._trips), self.gross)

    def cost_rate(self, *parts: str) -> float | None:
        """These parts of the breakdown, as a share of the value traded."""
        traded = sum(own.traded for own in self.symbols.values())
        return -sum(self.parts[part] for part in parts) / traded if traded else None

    def evidence(self) -> Evidence:
        net, from_prices, from_drift = np.diff(self.net), np.diff(self.from_prices), np.diff(self.from_drift)
        return Evidence(
            self.net_pnl,
            variance_of_total(net, from_prices),
            self.net_pnl - float(self.from_drift[-1]),
            variance_of_total(net - from_drift, from_prices - from_drift),
            trades.count_independent(np.concatenate(self._bets)),
            self.window.seconds,
            float(self.gross[-1]) * max(self.cost_rate("spread", "depth", "fees") or 0.0, 0.0),
        )


def _from_zero(path: Floats) -> Floats:
    return path - float(path[0])


def _trading(
    net_pnl: float, fills: int, traded: float, fees: float, trips: Rows, exposure: Floats
) -> Trading:
    pnl = trips["pnl"]
    lost = -float(pnl[pnl < 0].sum())
    return Trading(
        net_pnl=net_pnl,
        fills=fills,
        traded=traded,
        fees=fees,
        break_even_fee_bps=(net_pnl + fees) / traded * 1e4 if traded else None,
        round_trips=len(trips),
        win_rate=float(np.mean(pnl > 0)) if len(trips) else None,
        profit_factor=float(pnl[pnl > 0].sum()) / lost if lost else None,
        median_hold_s=float(np.median(trips["closed"] - trips["opened"])) / SECOND if len(trips) else None,
        time_in_market=float(np.mean(exposure != 0)),
    )
