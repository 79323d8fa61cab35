"""Paths of returns, drawn from the conditional flow one bar after another."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from tickpaper import Array
from tickpaper.bars import bar_close_ns
from tickpaper.serving import Model
from tickpaper_strategies.flow import forecast
from tickpaper_strategies.flow.conditions import MOVES, condition_table, conditions_of, moves_of

RECENT_BARS = 4000
LEAST_SHARED_BARS = 30
NEIGHBOURS = 10
LARGEST_MOVE = 1.0  # a bar's log return; without a cap, one far draw feeds on its own volatility
PATHS_PER_BLOCK = 4096


class History:
    """One symbol's bars, up to the moment at which its paths start. There are more than the warm-up."""

    def __init__(self, bars: Array, close_ns: Array, interval: str) -> None:
        self.interval, self.price, self.end_ns = interval, float(bars["close"][-1]), int(close_ns[-1])
        self.moves = moves_of(bars)
        recent, recent_ns = self.moves[:, -RECENT_BARS - MOVES :], close_ns[-RECENT_BARS - MOVES - 1 :]
        units = np.exp(condition_table(recent, recent_ns)[:-1, 0])
        self.recent_ns = recent_ns[MOVES + 1 :]
        self.in_units, ranges = recent[:, MOVES:] / units
        order = np.argsort(np.abs(self.in_units))
        self._sizes = np.abs(self.in_units)[order]
        self._overshoots = ranges[order] - self._sizes

    def returns_over(self, bars: int) -> Array:
        """The log return of every run of this many bars."""
        level = np.concatenate([[0.0], self.moves[0].cumsum()])
        return np.asarray(level[bars:] - level[:-bars])

    def draw_ranges(self, returns: Array, units: Array, random: np.random.Generator) -> Array:
        """The flow gives only closes. Each bar borrows its wicks from a real one that moved about as far."""
        place = np.searchsorted(self._sizes, np.abs(returns) / units)
        place += random.integers(-NEIGHBOURS, NEIGHBOURS, len(place))
        return np.asarray(np.abs(returns) + units * self._overshoots.take(place, mode="clip"))


def correlation(histories: Sequence[History]) -> Array:
    """Of recent returns, each in its own volatility. Raises ValueError if too few bars are shared."""
    if len(histories) == 1:
        return np.ones((1, 1))
    shared_ns = reduce(np.intersect1d, (history.recent_ns for history in histories))
    returns = np.array([history.in_units[np.isin(history.recent_ns, shared_ns)] for history in histories])
    if len(shared_ns) < LEAST_SHARED_BARS or not np.ptp(returns, axis=1).all():
        raise ValueError(f"the symbols need {LEAST_SHARED_BARS} moving bars in common after the warm-up")
    return np.asarray(np.corrcoef(returns))


def sample_paths(model: Model, histories: Sequence[History], paths: int, bars: int, seed: int) -> Array:
    """Log returns as [symbols, paths, bars].

    The symbols' noise is one multivariate draw from the base, so they move, and crash, together.
    """
    random, degrees = np.random.default_rng(seed), model.extras(forecast.TraderExtras).degrees
    noise = random.multivariate_normal(np.zeros(len(histories)), correlation(histories), (paths, bars))
    if degrees is not None:
        noise /= np.sqrt(random.chisquare(degrees, (paths, bars, 1)) / degrees)
    blocks = np.split(noise, range(PATHS_PER_BLOCK, paths, PATHS_PER_BLOCK))
    return np.array(
        [
            np.concatenate([_continue(model, history, block[..., index], random) for block in blocks])
            for index, history in enumerate(histories)
        ]
    )


def _continue(model: Model, history: History, noise: Array, random: np.random.Generator) -> Array:
    paths, bars = noise.shape
    moves, close_ns = np.empty((2, paths, MOVES + bars)), history.end_ns
    moves[..., :MOVES] = history.moves[:, None, -MOVES:]
    for bar in range(bars):
        conditions = conditions_of(moves[..., bar : bar + MOVES], np.full(paths, close_ns))
        returns = forecast.decode(model, conditions, noise[:, bar]).clip(-LARGEST_MOVE, LARGEST_MOVE)
        moves[..., MOVES + bar] = returns, history.draw_ranges(returns, np.exp(conditions[:, 0]), random)
        close_ns = bar_close_ns(close_ns, history.interval)
    return moves[0, :, MOVES:].copy()
