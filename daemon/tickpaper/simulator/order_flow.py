"""The random process behind one generated symbol: quotes, taker orders and moves of the mid.

The mid changes only in `_move`, by an amount drawn without looking at the book or the trades.
The book and the trades then follow. That order of cause is what makes the mid a martingale.
"""

import math
from collections.abc import Callable
from random import Random
from statistics import NormalDist
from typing import NamedTuple

from .contracts import Contract
from .ladder import OCCUPANCY, REACH_TICKS, Ladder

STEP_MS = 10
STEP_S = STEP_MS / 1000

# Calibrated against real tapes by benchmarks/simulator_calibration.py.
JUMPS_PER_S = 1.5
SMALL_ORDERS_PER_S = 10.0
REQUOTES_PER_S = 26.0
EXTRA_LEVELS_PER_REQUOTE = 9.0
EXTRA_PRINTS_PER_SMALL_ORDER = 1.9
EXTRA_PRINTS_PER_SWEEP = 16.0
WIDE_AFTER_JUMP = 0.3
WIDE_SPREAD_LASTS_S = 0.1

# The planted edge.
STATE_LASTS_S = 5.0
DRIFT_MOVES_PER_S = 5.0
LEANING_LEVELS = 5
LEAN_SIZE_FACTOR = 2.0
LEAN_BUY_SHARE = 0.3

_TABLE_SIZE = 1024
_QUANTILES = [(index + 0.5) / _TABLE_SIZE for index in range(_TABLE_SIZE)]
_NORMAL_SCORES = [NormalDist().inv_cdf(quantile) for quantile in _QUANTILES]
# Ticks from the best price at which quotes change: mostly near it, now and then anywhere.
_REQUOTE_OFFSETS = [int(REACH_TICKS ** (quantile**1.3)) - 1 for quantile in _QUANTILES]


class TakerOrder(NamedTuple):
    buys: bool
    prints: list[tuple[int, int]]  # ladder key, lots
    seq: int


class OrderFlow:
    """Owns one symbol's true book and hidden drift, and moves them a step at a time."""

    def __init__(self, contract: Contract, seed: int, edge_bps: float, volatility_bps: float) -> None:
        self._uniform = Random(f"{seed}/{contract.symbol}/flow").random
        self._level_lots = self._lognormal_lots(contract, median_usdt=5_000, sigma=1.5)
        self._best_lots = self._lognormal_lots(contract, median_usdt=150_000, sigma=0.8)
        self._print_lots = self._lognormal_lots(contract, median_usdt=600, sigma=1.6)
        # An exponential size has a mean square of twice its squared mean.
        self._mean_jump = volatility_bps * 1e-4 / math.sqrt(2 * JUMPS_PER_S)
        # The state may flip during the next second, so the drift is a little above the edge it yields.
        flips = 2 / STATE_LASTS_S
        self._drift_move = edge_bps * 1e-4 * flips / (1 - math.exp(-flips)) / DRIFT_MOVES_PER_S
        self._state = 0 if edge_bps == 0 else self._coin()
        self._wide = False
        self.seq = 1_000_000
        self.reopen(round(contract.start_price / float(contract.tick_size)))

    @property
    def mid_ticks(self) -> float:
        return self._centre + 0.5

    def reopen(self, bid_ticks: int) -> None:
        """Start a fresh book at this price."""
        self._centre = max(2, bid_ticks)  # the best bid whenever the spread is one tick
        self.bids = Ladder(-self._centre, self._uniform, self._level_lots)
        self.asks = Ladder(self._centre + 1, self._uniform, self._level_lots)
        self._requote_top()

    def step(self) -> list[TakerOrder]:
        """Advance by STEP_MS. Takers come first, so that they meet the book as the last step left it."""
        uniform = self._uniform
        orders: list[TakerOrder] = []
        if uniform() < SMALL_ORDERS_PER_S * STEP_S:
            self._take_from_best(orders)
        move = 0.0
        if uniform() < JUMPS_PER_S * STEP_S:
            move = self._coin() * self._exponential(self._mean_jump)
        if self._state and uniform() < DRIFT_MOVES_PER_S * STEP_S:
            move += self._state * self._drift_move
        if move:
            self._move(move, orders)
        elif self._wide and uniform() < STEP_S / WIDE_SPREAD_LASTS_S:
            self._wide = False
            self._place_best()
        if self._state and uniform() < STEP_S / STATE_LASTS_S:
            self._state = -self._state
            self._requote_top()
        if uniform() < REQUOTES_PER_S * STEP_S:
            self._requote_some()
        return orders

    def _take_from_best(self, orders: list[TakerOrder]) -> None:
        buys = self._uniform() < 0.5 + LEAN_BUY_SHARE * self._state
        side = self.asks if buys else self.bids
        prints = []
        for _ in range(1 + int(self._exponential(EXTRA_PRINTS_PER_SMALL_ORDER))):
            # Emptying the level would move the mid, and a thin level would then predict that move.
            lots = min(self._print_lots(), side.lots[0] - 1)
            if lots:
                side.lots[0] -= lots
                prints.append((side.keys[0], lots))
        self._record(orders, buys, prints)

    def _move(self, fraction: float, orders: list[TakerOrder]) -> None:
        # Rounding at random keeps the mean on a coarse grid. The cap is the same up and down.
        ticks = min(int(abs(fraction) * self.mid_ticks + self._uniform()), (self._centre - 2) // 2)
        if not ticks:
            return
        buys = fraction > 0
        self._centre += ticks if buys else -ticks
        self._wide = self._uniform() < WIDE_AFTER_JUMP
        side = self.asks if buys else self.bids
        bid_key, ask_key = self._best_keys()
        new_best = ask_key if buys else bid_key
        # A taker sweeps the nearest levels whole, and the makers behind them withdraw.
        reach = 1 + int(self._exponential(EXTRA_PRINTS_PER_SWEEP))
        nearest = zip(side.keys[:reach], side.lots[:reach], strict=True)
        self._record(orders, buys, [(key, lots) for key, lots in nearest if key < new_best])
        self._place_best()

    def _record(self, orders: list[TakerOrder], buys: bool, prints: list[tuple[int, int]]) -> None:
        if prints:
            self.seq += 1
            orders.append(TakerOrder(buys, prints, self.seq))

    def _best_keys(self) -> tuple[int, int]:
        # The spread opens by a tick on both sides at once, which leaves the mid where it is.
        opened = 1 if self._wide else 0
        return -(self._centre - opened), self._centre + 1 + opened

    def _place_best(self) -> None:
        bid_key, ask_key = self._best_keys()
        self.bids.move_best(bid_key)
        self.asks.move_best(ask_key)
        self._requote_top()

    def _requote_top(self) -> None:
        for side in (self.bids, self.asks):
            for rank in range(min(LEANING_LEVELS, len(side.keys))):
                side.lots[rank] = self._leaning(side, self._level_lots() if rank else self._best_lots())
        self.seq += 2 * LEANING_LEVELS

    def _requote_some(self) -> None:
        uniform = self._uniform
        count = 1 + int(self._exponential(EXTRA_LEVELS_PER_REQUOTE))
        for _ in range(count):
            side = self.bids if uniform() < 0.5 else self.asks
            offset = _REQUOTE_OFFSETS[int(uniform() * _TABLE_SIZE)]
            if offset == 0:
                # The best level holds many orders, and only some of them change at a time.
                side.lots[0] = (3 * side.lots[0] + self._leaning(side, self._best_lots())) // 4
                continue
            lots = self._level_lots() if uniform() < OCCUPANCY else 0
            if lots and offset <= LEANING_LEVELS:
                lots = self._leaning(side, lots)
            side.set(side.keys[0] + offset, lots)
        self.seq += count

    def _leaning(self, side: Ladder, lots: int) -> int:
        """Show the hidden state: more size on the side that the price is leaving behind."""
        if not self._state:
            return lots
        supports = (side is self.bids) == (self._state > 0)
        return math.ceil(lots * LEAN_SIZE_FACTOR if supports else lots / LEAN_SIZE_FACTOR)

    def _coin(self) -> int:
        return 1 if self._uniform() < 0.5 else -1

    def _exponential(self, mean: float) -> float:
        return -mean * math.log(1.0 - self._uniform())

    def _lognormal_lots(self, contract: Contract, median_usdt: float, sigma: float) -> Callable[[], int]:
        # A table of quantiles is several times faster than Random.lognormvariate.
        median = contract.lots_worth(median_usdt * contract.liquidity)
        table = [max(1, round(median * math.exp(sigma * score))) for score in _NORMAL_SCORES]
        uniform = self._uniform
        return lambda: table[int(uniform() * _TABLE_SIZE)]
