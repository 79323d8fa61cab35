"""One strategy's money over one window of time, added up symbol by symbol."""

import math
from collections import defaultdict
from functools import cached_property

import numpy as np

from tickpaper.grid import grid_of, inside_steps, step_for
from tickpaper.report import trades
from tickpaper.report.activity import Activity, Window
from tickpaper.report.basket import Basket
from tickpaper.report.benchmark import Benchmark, MarketPart, by_side
from tickpaper.report.excursions import Excursions
from tickpaper.report.prices import Prices
from tickpaper.report.records import Floats, Records, during, level_at, total_at
from tickpaper.report.results import Breakdown, Trading
from tickpaper.report.stops import time_outside
from tickpaper.report.trips import TripTotals
from tickpaper.report.verdict import ROUNDING_USDT, Evidence, variance_of_total
from tickpaper.units import NEVER, SECOND


class Tally:
    """The paths hold a value for each moment of `grid`, and those of PnL start at zero."""

    def __init__(self, window: Window, records: Records) -> None:
        self.window = window
        self.grid = grid_of(window.start_ns, window.end_ns, step_for(window.end_ns - window.start_ns))
        self.at_mid = _from_zero(total_at(records.liquidations.of(window.strategy), self.grid))
        self.from_prices = np.zeros(len(self.grid))
        self.held = np.zeros((2, len(self.grid) - 1))  # the value during each step: long, and short
        self.is_portfolio = window.strategy in records.portfolios
        self.benchmark = Benchmark(window, self.grid, self.is_portfolio)
        self._basket = Basket(self.grid) if self.is_portfolio else None
        self.excursions = Excursions(self.grid)
        self.mean_net_exposure = 0.0
        self.timed = False  # whether it did anything but hold
        self.parts: dict[str, float] = defaultdict(float, liquidation=float(self.at_mid[-1]))
        self.symbols: dict[str, Trading] = {}
        self._trips = TripTotals()
        self._bets = trades.Bets(window.start_ns, window.end_ns)
        self._idle = records.stops.idle(window.strategy)
        self._began_ns = NEVER
        self._open_value = 0.0

    def add(self, activity: Activity, prices: Prices) -> None:
        window, grid, fills = self.window, self.grid, activity.fills
        mids = prices.last(grid)
        value = activity.position_at(grid) * mids
        funding = _from_zero(total_at(activity.funding, grid))
        paid = level_at(fills["time"], activity.paid, grid)
        paid_at_mid = level_at(fills["time"], np.cumsum(fills["qty"] * trades.fill_mids(fills)), grid)
        net, from_prices = _from_zero(value - paid) + funding, _from_zero(value - paid_at_mid)
        self.at_mid += net
        self.from_prices += from_prices
        exposure = activity.position_at(inside_steps(grid)) * mids[:-1]
        self.held += by_side(exposure)
        self.mean_net_exposure += float(exposure.mean())
        self._open_value += abs(float(value[-1]))
        self._began_ns = min(self._began_ns, activity.began_ns)
        self.benchmark.add(activity, mids)
        if self._basket:
            self._basket.add(activity, mids)
        self.excursions.add(activity, prices, value - paid)

        fills = fills[during(fills["time"], window.start_ns, window.end_ns)]
        costs = trades.execution_costs(fills)
        mid_move = float(from_prices[-1]) - costs["delay"]
        for part, amount in (costs | {"mid_move": mid_move, "funding": float(funding[-1])}).items():
            self.parts[part] += amount
        trips = activity.trips[during(activity.trips["closed"], window.start_ns, window.end_ns)]
        own = TripTotals()
        for totals in (own, self._trips):
            totals.add(trips)
        traded = float(np.sum(np.abs(fills["qty"]) * fills["price"]))
        self.symbols[activity.symbol] = _trading(
            float(net[-1]), len(fills), traded, 0.0 - costs["fees"], own, exposure
        )
        self.timed |= activity.timed
        bets = activity.bets
        bets = bets.compress((bets["closed"] > window.start_ns) & (bets["opened"] <= window.end_ns))
        bets["opened"] = np.maximum(bets["opened"], window.start_ns)
        bets["closed"] = np.minimum(bets["closed"], window.end_ns)
        self._bets.add(bets)

    @cached_property
    def market(self) -> MarketPart:
        """What is not to the strategy's credit. Whatever only holds is its own benchmark."""
        return self._basket.market_part() if self._basket and self.timed else self.benchmark.average

    @property
    def gross(self) -> Floats:
        gross: Floats = self.held[0] - self.held[1]
        return gross

    @property
    def traded(self) -> float:
        return math.fsum(own.traded for own in self.symbols.values())

    @property
    def net_pnl(self) -> float:
        return float(self.at_mid[-1]) if self.window.net_pnl is None else self.window.net_pnl

    @property
    def net(self) -> Floats:
        """The path at the mid, with the account's own figure at its end."""
        return np.append(self.at_mid[:-1], self.net_pnl)

    def months(self) -> dict[str, float]:
        """The net PnL of each UTC month. No step spans two, and a step that ends at midnight is the day's."""
        moments = np.maximum(self.grid[1:] - 1, self.window.start_ns + 1).astype("datetime64[ns]")
        months, firsts = np.unique(moments.astype("datetime64[M]"), return_index=True)
        pnl = np.diff(self.net[[*firsts, -1]])
        return dict(zip(months.astype(str).tolist(), pnl.tolist(), strict=True))

    def breakdown(self) -> Breakdown:
        parts = {name: self.parts[name] + 0.0 for name in Breakdown.__struct_fields__}
        left = self.net_pnl - math.fsum(parts.values())
        parts["mid_move" if abs(left) < ROUNDING_USDT else "mark_to_mid"] += left
        return Breakdown(**parts)

    def trading(self) -> Trading:
        fills = sum(own.fills for own in self.symbols.values())
        return _trading(self.net_pnl, fills, self.traded, 0.0 - self.parts["fees"], self._trips, self.gross)

    def cost_rate(self, *parts: str) -> float | None:
        """These parts of the breakdown, as a share of the value traded."""
        return -sum(self.parts[part] for part in parts) / self.traded if self.traded else None

    def evidence(self) -> Evidence:
        window, market, ratio = self.window, self.market, self.excursions.variance_ratio
        net, from_prices = np.diff(self.net), np.diff(self.from_prices)
        beyond = net - np.diff(market.path), from_prices - np.diff(market.from_prices)
        cost_rate = max(self.cost_rate("spread", "depth", "fees") or 0.0, 0.0)
        return Evidence(
            self.net_pnl,
            variance_of_total(net, from_prices, ratio),
            self.net_pnl - float(market.path[-1]),
            # The benchmark gets its coins for free, so trailing it by their cost shows nothing.
            variance_of_total(*beyond, ratio) + (market.bought * cost_rate) ** 2,
            self._bets.count_independent(),
            time_outside([(-1, self._began_ns), *self._idle], window.start_ns, window.end_ns) / SECOND,
            self._open_value * cost_rate,
        )


def _from_zero(path: Floats) -> Floats:
    return path - float(path[0])


def _trading(
    net_pnl: float, fills: int, traded: float, fees: float, trips: TripTotals, exposure: Floats
) -> Trading:
    count = trips.holds.count
    return Trading(
        net_pnl=net_pnl,
        fills=fills,
        traded=traded,
        fees=fees,
        break_even_fee_bps=(net_pnl + fees) / traded * 1e4 if traded else None,
        round_trips=count,
        win_rate=trips.winners / count if count else None,
        profit_factor=trips.won / trips.lost if trips.lost else None,
        median_hold_s=trips.holds.median_s,
        time_in_market=float(np.mean(exposure != 0)),
    )
