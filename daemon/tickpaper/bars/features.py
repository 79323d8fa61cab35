"""Bar features by name. Each reads a fixed number of closed bars, so older history never changes it."""

from collections.abc import Callable, Sequence
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars import indicators
from tickpaper.bars.bar import BAR, OPTIONAL_COLUMNS
from tickpaper.bars.indicators import NOISE, in_true_ranges, log_ratio, ratio
from tickpaper.errors import InputError
from tickpaper.kernels import bind, kernel

BAR_FEATURE_VERSION = 1
SMOOTHED = 128  # bars, after which the seed of a 14-bar Wilder average has a weight of 0.0002

_WIDTH = BAR.itemsize // 8
_OPEN, _HIGH, _LOW, _CLOSE, _VOLUME, _BOUGHT, _FUNDING, _INTEREST, _RATIO, _LONGS, _SHORTS = range(1, _WIDTH)


class _Formula(IntEnum):
    RETURN = auto()
    SMA_DISTANCE = auto()
    TREND = auto()
    HIGHER_HIGHS = auto()
    LOWER_LOWS = auto()
    RESISTANCE = auto()
    SUPPORT = auto()
    POSITION = auto()
    BODY = auto()
    RANGE = auto()
    ATR = auto()
    BOLLINGER_WIDTH = auto()
    BOLLINGER_POSITION = auto()
    VOLATILITY = auto()
    VOLATILITY_RATIO = auto()
    RSI = auto()
    DIVERGENCE = auto()
    MACD = auto()
    HISTOGRAM = auto()
    SLOW_STOCHASTIC = auto()
    RELATIVE_VOLUME = auto()  # from here on, more than prices is needed
    PROFILE = auto()
    TAKER_BUY = auto()
    FUNDING = auto()
    OPEN_INTEREST = auto()
    LONG_SHORT = auto()
    LIQUIDATIONS = auto()


class _Feature(NamedTuple):
    formula: _Formula
    bars: int
    signed: bool = False
    columns: tuple[str, ...] = ()


_FEATURES = {
    **{f"return_{bars}": _Feature(_Formula.RETURN, bars + 1, True) for bars in (1, 5, 10, 20)},
    **{f"sma_distance_{bars}": _Feature(_Formula.SMA_DISTANCE, bars, True) for bars in (10, 20, 50)},
    "trend": _Feature(_Formula.TREND, SMOOTHED, True),
    "higher_highs": _Feature(_Formula.HIGHER_HIGHS, 11),
    "lower_lows": _Feature(_Formula.LOWER_LOWS, 11),
    "resistance_distance": _Feature(_Formula.RESISTANCE, 21),
    "support_distance": _Feature(_Formula.SUPPORT, 21),
    "price_position": _Feature(_Formula.POSITION, 20, True),
    "bar_body": _Feature(_Formula.BODY, 1, True),
    "bar_range": _Feature(_Formula.RANGE, 15),
    "atr": _Feature(_Formula.ATR, SMOOTHED),
    "bollinger_width": _Feature(_Formula.BOLLINGER_WIDTH, 20),
    "bollinger_position": _Feature(_Formula.BOLLINGER_POSITION, 20, True),
    "log_volatility": _Feature(_Formula.VOLATILITY, 21),
    "volatility_ratio": _Feature(_Formula.VOLATILITY_RATIO, 21),
    "rsi": _Feature(_Formula.RSI, SMOOTHED, True),
    "rsi_divergence": _Feature(_Formula.DIVERGENCE, SMOOTHED, True),
    "macd": _Feature(_Formula.MACD, SMOOTHED, True),
    "macd_histogram": _Feature(_Formula.HISTOGRAM, SMOOTHED, True),
    "stochastic_k": _Feature(_Formula.POSITION, 14, True),
    "stochastic_d": _Feature(_Formula.SLOW_STOCHASTIC, 16, True),
    "relative_volume": _Feature(_Formula.RELATIVE_VOLUME, 20, False, ("volume",)),
    "volume_profile": _Feature(_Formula.PROFILE, 50, True, ("volume",)),
    "taker_buy_share": _Feature(_Formula.TAKER_BUY, 1, True, ("volume", "taker_buy_volume")),
    "funding_rate": _Feature(_Formula.FUNDING, 1, True, ("funding_rate",)),
    "open_interest_change": _Feature(_Formula.OPEN_INTEREST, 6, False, ("open_interest",)),
    "long_short_ratio": _Feature(_Formula.LONG_SHORT, 1, True, ("long_short_ratio",)),
    "liquidation_flow": _Feature(
        _Formula.LIQUIDATIONS, 5, True, ("volume", "long_liquidations", "short_liquidations")
    ),
}

BAR_FEATURE_NAMES = tuple(_FEATURES)
OHLCV_FEATURES = tuple(name for name, feature in _FEATURES.items() if set(feature.columns) <= {"volume"})
FLOW_FEATURES = (
    *("return_1", "return_5", "return_10", "return_20"),
    *("log_volatility", "volatility_ratio", "relative_volume", "price_position", "trend"),
)
# With the chart turned upside down, signed features change sign and mirrored ones change places.
SIGNED_FEATURES = frozenset(name for name, feature in _FEATURES.items() if feature.signed)
MIRRORED_FEATURES = {"higher_highs": "lower_lows", "resistance_distance": "support_distance"}
MIRRORED_FEATURES |= {second: first for first, second in MIRRORED_FEATURES.items()}


@kernel
def _of_prices(formula: int, window: Array) -> float:
    high, low, close = window[:, _HIGH], window[:, _LOW], window[:, _CLOSE]
    price: float = close[-1]
    if formula == _Formula.RETURN:
        return log_ratio(price, close[0])
    if formula == _Formula.SMA_DISTANCE:
        return log_ratio(price, close.mean())
    if formula == _Formula.TREND:
        return (indicators.ema(close, 5) - indicators.ema(close, 20)) / price
    if formula == _Formula.HIGHER_HIGHS:
        return indicators.share_of_steps(high, 1)
    if formula == _Formula.LOWER_LOWS:
        return indicators.share_of_steps(low, -1)
    if formula == _Formula.RESISTANCE:
        return in_true_ranges(high[:-1].max() - price, high, low, close)
    if formula == _Formula.SUPPORT:
        return in_true_ranges(price - low[:-1].min(), high, low, close)
    if formula == _Formula.POSITION:
        return indicators.position(high, low, price)
    if formula == _Formula.BODY:
        return ratio(price - window[-1, _OPEN], high[-1] - low[-1])
    if formula == _Formula.RANGE:
        return in_true_ranges(high[-1] - low[-1], high, low, close)
    if formula == _Formula.ATR:
        return indicators.true_range(high, low, close) / price
    if formula == _Formula.BOLLINGER_WIDTH:
        return ratio(4 * close.std(), close.mean())
    if formula == _Formula.BOLLINGER_POSITION:
        return ratio(price - close.mean(), 2 * close.std(), NOISE * price)
    if formula == _Formula.VOLATILITY:
        return log_ratio(max(indicators.volatility(close), indicators.LEAST_VOLATILITY), 1.0)
    if formula == _Formula.VOLATILITY_RATIO:
        return ratio(indicators.volatility(close[-6:]), indicators.volatility(close), NOISE)
    if formula == _Formula.RSI:
        return indicators.rsi(close)
    if formula == _Formula.DIVERGENCE:
        return indicators.rsi_divergence(close)
    if formula == _Formula.SLOW_STOCHASTIC:
        return indicators.slow_stochastic(high, low, close)
    line, histogram = indicators.macd(close)
    return (line if formula == _Formula.MACD else histogram) / price


@kernel
def _of_activity(formula: int, window: Array) -> float:
    volume, last = window[:, _VOLUME], window[-1]
    if formula == _Formula.RELATIVE_VOLUME:
        return indicators.relative_volume(volume)
    if formula == _Formula.PROFILE:
        return indicators.volume_profile(window[:, _HIGH], window[:, _LOW], volume, last[_CLOSE])
    if formula == _Formula.TAKER_BUY:
        return ratio(2 * last[_BOUGHT] - last[_VOLUME], last[_VOLUME])
    if formula == _Formula.OPEN_INTEREST:
        return log_ratio(last[_INTEREST], window[0, _INTEREST])
    if formula == _Formula.LONG_SHORT:
        return log_ratio(last[_RATIO], 1.0)
    if formula == _Formula.LIQUIDATIONS:
        return ratio(window[:, _SHORTS].sum() - window[:, _LONGS].sum(), volume.sum())
    return float(last[_FUNDING])


@kernel
def _fill(bars: Array, plan: Array, rows: Array) -> None:
    """`rows` end with the last bar."""
    for row in range(len(rows)):
        end = len(bars) - len(rows) + row + 1
        for column in range(len(plan)):
            formula, window = plan[column, 0], bars[end - plan[column, 1] : end]
            if formula < _Formula.RELATIVE_VOLUME:
                rows[row, column] = _of_prices(formula, window)
            else:
                rows[row, column] = _of_activity(formula, window)


@lru_cache(maxsize=256)
def _plan(names: tuple[str, ...]) -> tuple[Array, int]:
    if unknown := [name for name in names if name not in _FEATURES]:
        raise InputError(f"{unknown[0]!r} is not a bar feature; there are {', '.join(_FEATURES)}")
    plan = np.array([_FEATURES[name][:2] for name in names], np.int64).reshape(-1, 2)
    return plan, int(plan[:, 1].max(initial=1))


@lru_cache(maxsize=1)
def _compiled_fill() -> Callable[[Array, Array, Array], None]:
    return bind(_fill, np.empty((2, 2)), np.empty((2, 2), np.int64), np.empty((2, 2)))


def _compute(bars: Array, plan: Array, rows: Array) -> None:
    if bars.dtype != BAR:
        raise TypeError("bar features are computed from an array of BAR")
    _compiled_fill()(np.ascontiguousarray(bars).view(np.float64).reshape(-1, _WIDTH), plan, rows)


def warm_up(names: Sequence[str]) -> int:
    """How many closed bars these features read, the newest included."""
    return _plan(tuple(names))[1]


def required_columns(names: Sequence[str]) -> tuple[str, ...]:
    """The columns that these features read, beyond the four prices."""
    _plan(tuple(names))
    needed = {column for name in names for column in _FEATURES[name].columns}
    return tuple(column for column in ("volume", *OPTIONAL_COLUMNS) if column in needed)


def missing_columns(bars: Array, names: Sequence[str]) -> tuple[str, ...]:
    """The required columns that none of the bars has."""
    return tuple(column for column in required_columns(names) if np.isnan(bars[column]).all())


def latest_features(bars: Array, names: Sequence[str]) -> Array:
    """The features of the last bar. One whose input is unknown is NaN."""
    plan, needed = _plan(tuple(names))
    if len(bars) < needed:
        raise ValueError(f"these features need {needed} bars, not {len(bars)}")
    rows = np.empty((1, len(plan)))
    _compute(bars[-needed:], plan, rows)
    return rows.reshape(-1)


def feature_table(bars: Array, names: Sequence[str]) -> Array:
    """Row i is `latest_features(bars[: i + 1], names)`, and NaN before the warm-up is complete."""
    plan, needed = _plan(tuple(names))
    rows = np.full((len(bars), len(plan)), np.nan)
    _compute(bars, plan, rows[needed - 1 :])
    return rows


def orient(features: Array, names: Sequence[str], direction: Array | float) -> Array:
    """A row or a table, as if the chart were upside down wherever `direction` is negative."""
    try:
        partners = [names.index(MIRRORED_FEATURES.get(name, name)) for name in names]
    except ValueError:
        raise InputError(f"these features must come in pairs: {', '.join(MIRRORED_FEATURES)}") from None
    signs = np.array([-1.0 if name in SIGNED_FEATURES else 1.0 for name in names])
    return np.where(np.asarray(direction)[..., None] < 0, features[..., partners] * signs, features)
