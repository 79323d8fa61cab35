"""What a position could make or lose over the next bars, by the flow and by history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from msgspec import Struct

from tickpaper import Array, InputError
from tickpaper.datasets import Candles
from tickpaper.serving import Model
from tickpaper_strategies.flow.conditions import WARM_UP_BARS
from tickpaper_strategies.flow.paths import History, sample_paths

SCENARIOS_FORMAT = 1
MOST_DRAWS = 5_000_000
LEAST_IN_TAIL = 5


class Tail(Struct):
    """Losses are positive, in USDT."""

    value_at_risk: float
    expected_shortfall: float


class Level(Struct):
    confidence_pct: float
    model: Tail
    history: Tail | None  # None where there are too few real outcomes


class Holding(Struct):
    price: float
    notional: float  # negative when short


class Summary(Struct):
    """`scenarios --json`."""

    format: int
    time_ns: int
    interval: str
    bars: int
    paths: int
    positions: dict[str, Holding]
    mean_pnl: float
    levels: list[Level]


@dataclass(frozen=True)
class Scenarios:
    summary: Summary
    returns: Array  # log returns, [symbols, paths, bars]
    pnl: Array  # since the start, [paths, bars]
    real_pnl: Array  # of the same notionals, over each run of as many real bars

    def rows(self) -> dict[str, Array]:
        symbol, path, bar = np.indices(self.returns.shape).reshape(3, -1)
        positions = self.summary.positions
        prices = np.array([holding.price for holding in positions.values()])
        return {
            "symbol": np.array(list(positions))[symbol],
            "path": path + 1,
            "bar": bar + 1,
            "log_return": self.returns.ravel(),
            "price": prices[symbol] * np.exp(self.returns.cumsum(2)).ravel(),
        }


def _tail_size(outcomes: int, confidence_pct: float) -> int:
    return int(outcomes * (100 - confidence_pct) / 100 + 1e-9)


def tail_of(pnl: Array, confidence_pct: float) -> Tail:
    worst = np.sort(pnl)[: _tail_size(len(pnl), confidence_pct)]
    return Tail(-float(worst[-1]), -float(worst.mean()))


def check_request(symbols: int, paths: int, bars: int, confidences_pct: Sequence[float]) -> None:
    if symbols * paths * bars > MOST_DRAWS:
        raise InputError(f"symbols, --paths and --bars multiply to more than {MOST_DRAWS:,}; ask for fewer")
    for confidence in confidences_pct:
        if not 50 <= confidence < 100:
            raise InputError(
                f"--confidence is a percentage from 50 to below 100, such as 99, not {confidence:g}"
            )
        if _tail_size(paths, confidence) < LEAST_IN_TAIL:
            raise InputError(
                f"{paths:,} paths leave under {LEAST_IN_TAIL} beyond {confidence:g}%; raise --paths"
            )


def _histories(series: Sequence[Candles], end_ns: int) -> list[History]:
    histories = []
    for candles in series:
        if (count := int(np.searchsorted(candles.close_ns, end_ns, "right"))) <= WARM_UP_BARS:
            raise InputError(
                f"{candles.symbol} has {count} usable bars of {candles.interval}, and scenarios need "
                f"{WARM_UP_BARS + 1}; give more candles"
            )
        histories.append(History(candles.bars[:count], candles.close_ns[:count], candles.interval))
    return histories


def _real_returns(series: Sequence[Candles], histories: Sequence[History], bars: int) -> Array:
    """[symbols, runs], for the runs that end at the same moment in every symbol."""
    returns = [history.returns_over(bars) for history in histories]
    ends = [candles.close_ns[bars : bars + len(own)] for candles, own in zip(series, returns, strict=True)]
    shared = reduce(np.intersect1d, ends)
    return np.array([own[np.isin(end, shared)] for own, end in zip(returns, ends, strict=True)])


def simulate(
    model: Model,
    series: Sequence[Candles],
    held: Mapping[str, float] | float,
    paths: int,
    bars: int,
    confidences_pct: Sequence[float],
    seed: int = 0,
) -> Scenarios:
    """`held` is each symbol's signed quantity, or one notional. Paths start at the last close all have."""
    check_request(len(series), paths, bars, confidences_pct)
    end_ns = min(int(candles.close_ns[-1]) if len(candles.close_ns) else 0 for candles in series)
    histories = _histories(series, end_ns)
    positions = {
        candles.symbol: Holding(
            past.price, held[candles.symbol] * past.price if isinstance(held, Mapping) else held
        )
        for candles, past in zip(series, histories, strict=True)
    }
    try:
        returns = sample_paths(model, histories, paths, bars, seed)
    except ValueError as error:
        raise InputError(f"{error}; give more candles") from None
    notionals = np.array([holding.notional for holding in positions.values()])
    pnl = np.tensordot(notionals, np.expm1(returns.cumsum(2)), 1)
    real_pnl = notionals @ np.expm1(_real_returns(series, histories, bars))
    levels = [
        Level(
            confidence,
            tail_of(pnl[:, -1], confidence),
            tail_of(real_pnl, confidence) if _tail_size(len(real_pnl), confidence) >= LEAST_IN_TAIL else None,
        )
        for confidence in confidences_pct
    ]
    mean = float(pnl[:, -1].mean())
    summary = Summary(SCENARIOS_FORMAT, end_ns, series[0].interval, bars, paths, positions, mean, levels)
    return Scenarios(summary, returns, pnl, real_pnl)
