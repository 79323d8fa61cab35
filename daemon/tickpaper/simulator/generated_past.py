"""A generated symbol's past, back to its launch. A day is drawn only when it is asked for.

Midnight prices walk backwards from the starting price, and each day's minutes are tied to its two ends.
Every interval is made from those minutes, so all intervals agree.
"""

import math
import zlib
from functools import cache, lru_cache

import numpy as np

from .contracts import LAUNCH_MS, OPEN_INTEREST_USDT, Contract
from .past import NO_ROWS, Rows, Samples, merge_rows
from .ticker_log import MINUTE_MS
from .ticker_topic import RATE_SPREAD, USUAL_RATE

HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
TURNOVER_USDT_PER_S = 400_000  # near what the order flow trades, so that volume does not leap at the start
ACTIVITY_SPREAD = 0.3  # of the log of volatility, between days and again between hours
_WAVE_DAYS = np.geomspace(0.02, 60, 12)


class GeneratedPast:
    """One generated symbol's candles, funding and open interest from before the exchange started."""

    step_ms = MINUTE_MS

    def __init__(
        self, contract: Contract, seed: int, volatility_bps: float, funding_interval_s: int, end_ms: int
    ) -> None:
        self.end_ms = end_ms
        self.last_price: float | None = contract.start_price
        self._contract = contract
        self._seed = zlib.crc32(f"{seed}/{contract.symbol}/past".encode())
        self._minute_volatility = volatility_bps * 1e-4 * math.sqrt(60)
        self._funding_ms = funding_interval_s * 1000 if funding_interval_s >= 3600 else 8 * HOUR_MS
        self._last_day = (end_ms - 1) // DAY_MS
        # These run backwards, from the last day.
        days = max(1, self._last_day + 1 - LAUNCH_MS // DAY_MS)
        self._activity = _activity(self._random(0), days)
        minutes = np.r_[(end_ms - self._last_day * DAY_MS) / MINUTE_MS, np.full(days - 1, 1440)]
        moves = (
            self._random(1).normal(size=days) * self._activity * self._minute_volatility * np.sqrt(minutes)
        )
        self._log_closes = math.log(contract.start_price) - np.r_[0, moves.cumsum()]
        self._phases = self._random(2).uniform(0, 2 * math.pi, (3, len(_WAVE_DAYS)))
        self._minutes, self._hours = lru_cache(32)(self._draw_minutes), cache(self._merge_hours)

    def rows(self, start_ms: int, end_ms: int, interval_ms: int, now_ms: int) -> Rows:
        of_day = self._hours if interval_ms >= HOUR_MS else self._minutes
        days = range(max(start_ms, LAUNCH_MS) // DAY_MS, min((end_ms - 1) // DAY_MS, self._last_day) + 1)
        rows: Rows = np.concatenate([NO_ROWS, *map(of_day, days)])
        within: Rows = rows[(rows[:, 0] >= start_ms) & (rows[:, 0] < end_ms)]
        return within

    def funding(self, start_ms: int, end_ms: int, limit: int) -> Samples:
        times = _grid(self._funding_ms, start_ms, min(end_ms, self.end_ms), limit)
        return [(ms, USUAL_RATE + RATE_SPREAD * self._wave(0, ms)) for ms in times]

    def open_interest(self, period_ms: int, start_ms: int, end_ms: int, limit: int) -> Samples:
        """Ends at the size that the ticker shows, and stays there as the ticker does."""
        contract, last = self._contract, self._wave(1, self.end_ms)
        size = round(contract.lots_worth(OPEN_INTEREST_USDT * contract.liquidity)) * float(contract.qty_step)
        times = _grid(period_ms, start_ms, end_ms, limit)
        return [(ms, size * math.exp(0.05 * (self._wave(1, min(ms, self.end_ms)) - last))) for ms in times]

    def long_share(self, period_ms: int, start_ms: int, end_ms: int, limit: int) -> Samples:
        return [(ms, 0.55 + 0.05 * self._wave(2, ms)) for ms in _grid(period_ms, start_ms, end_ms, limit)]

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, *stream])

    def _wave(self, which: int, time_ms: int) -> float:
        """A wandering value with a spread near 1, unrelated to prices."""
        angles = 2 * math.pi * time_ms / DAY_MS / _WAVE_DAYS + self._phases[which]
        return float(np.sin(angles) @ np.sqrt(2 * _WAVE_DAYS / _WAVE_DAYS.sum()))

    def _draw_minutes(self, day: int) -> Rows:
        age, contract = self._last_day - day, self._contract
        random = self._random(3, age)
        opens_ms = np.arange(day * DAY_MS, min((day + 1) * DAY_MS, self.end_ms), MINUTE_MS)
        count, elapsed = len(opens_ms), np.minimum(1, (self.end_ms - opens_ms) / MINUTE_MS)
        activity = self._activity[age] * _activity(random, 24).repeat(60)[:count]
        spread, shocks = self._minute_volatility * activity * np.sqrt(elapsed), random.normal(size=count)
        first, last = self._log_closes[age + 1], self._log_closes[age]
        moves, weights = spread * shocks, activity**2 * elapsed
        moves += (last - first - moves.sum()) * weights / weights.sum()
        path = np.r_[first, first + moves.cumsum()[:-1], last]
        # The extremes of a Brownian bridge over each minute.
        reach = np.sqrt(moves**2 + 2 * spread**2 * random.exponential(size=(2, count))) / 2
        middle, tick, lot = path[:-1] + moves / 2, float(contract.tick_size), float(contract.qty_step)
        logs = np.array([path[:-1], middle + reach[0], middle - reach[1], path[1:]])
        prices = np.maximum(1, np.round(np.exp(logs) / tick)) * tick
        bustle = activity * elapsed * (0.6 + 0.5 * abs(shocks)) * random.lognormal(0, 0.3, count)
        volume = np.round(contract.lots_worth(60 * TURNOVER_USDT_PER_S * contract.liquidity) * bustle) * lot
        return np.column_stack([opens_ms, *prices, volume, volume * prices[3]])

    def _merge_hours(self, day: int) -> Rows:
        minutes = self._minutes(day)
        return merge_rows(minutes, minutes[:, 0] // HOUR_MS * HOUR_MS)


def _activity(random: np.random.Generator, count: int) -> Rows:
    """Multipliers of volatility that cluster, with a mean square of 1."""
    memory = 0.8 ** np.arange(16)
    level = np.convolve(random.normal(size=count + 15), memory / np.linalg.norm(memory), "valid")
    multipliers: Rows = np.exp(ACTIVITY_SPREAD * level - ACTIVITY_SPREAD**2)
    return multipliers


def _grid(period_ms: int, start_ms: int, end_ms: int, limit: int) -> range:
    return range(end_ms - end_ms % period_ms, max(start_ms, LAUNCH_MS) - 1, -period_ms)[:limit]
