"""From closed bars to the network's inputs. Training, evaluation and trading all use this one path."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from tickpaper import Array, InputError, kernel
from tickpaper.bars import (
    BAR_FEATURE_NAMES,
    BAR_FEATURE_VERSION,
    INTERVALS_NS,
    SIGNED_FEATURES,
    empty_bars,
    feature_table,
    orient,
    required_columns,
    warm_up,
)
from tickpaper.serving import Model
from tickpaper_strategies.dual_attention.segments import fitted_slope, piece_ends

KIND = "dual_attention"
BPS = 10_000
LEAST_VOLATILITY = 1e-6
LEAST_SPREAD = 1e-9  # a feature that varies less than this over a window is constant
SLOPE, LOG_DURATION, STRENGTH = range(3)  # of a segment

Window = Annotated[int, Meta(ge=8, le=128, multiple_of=4)]
Lookback = Annotated[int, Meta(ge=16, le=1000)]
Segments = Annotated[int, Meta(ge=1, le=16)]
Tolerance = Annotated[float, Meta(gt=0, le=100)]
BarsAhead = Annotated[int, Meta(ge=1, le=256)]


class Layout(Struct, frozen=True, kw_only=True):
    """The contract's extras. Lengths are in bars, and the tolerance in one-bar volatilities."""

    window: Window
    lookback: Lookback
    segments: Segments
    tolerance: Tolerance
    horizon: BarsAhead
    trend_bars: BarsAhead
    attention: bool
    usual_duration: float = 1.0  # the median of the training rows, for the zero forecast


class Inputs(NamedTuple):
    """Each window is turned so that its last segment rises, so the network cannot learn a market's drift."""

    features: Array  # [row, feature, bar]
    segments: Array  # [row, segment, 3], oldest first, after zeros if there are too few
    scale_bps: Array  # [row, 1]: the volatility, negative where the window was turned upside down


@kernel
def _fill_segments(log_closes: Array, tolerance: float, out: Array) -> float:
    """Returns the signed volatility."""
    volatility = max(np.sqrt(np.mean((log_closes[1:] - log_closes[:-1]) ** 2)), LEAST_VOLATILITY)
    ends = piece_ends(log_closes, tolerance * volatility)
    scale: float = -volatility if fitted_slope(log_closes[ends[-2] :]) < 0 else volatility
    out[:] = 0
    for back in range(1, min(len(out) + 1, len(ends))):
        start, stop = ends[-back - 1], ends[-back]
        slope = fitted_slope(log_closes[start : stop + 1]) / scale
        out[-back, SLOPE] = slope
        out[-back, LOG_DURATION] = np.log(stop - start)
        out[-back, STRENGTH] = slope * np.sqrt(stop - start)
    return scale


@kernel
def _fill_features(table: Array, mirror: Array, signed: Array, upside_down: bool, out: Array) -> None:
    for feature in range(len(out)):
        values = table[:, abs(mirror[feature]) - 1 if upside_down else feature]
        # Centring a signed feature would remove the very trend that is to be found.
        centre = 0.0 if signed[feature] else values.mean()
        squares = 0.0
        for value in values:
            squares += (value - centre) ** 2
        spread = np.sqrt(squares / len(values))
        sign = -1.0 if upside_down and mirror[feature] < 0 else 1.0
        for at in range(len(values)):
            out[feature, at] = 0.0 if spread < LEAST_SPREAD else sign * (values[at] - centre) / spread


@kernel
def _fill(
    table: Array, closes: Array, mirror: Array, signed: Array, lookback: int, tolerance: float, out: Inputs
) -> None:
    """The table, the closes and the rows of `out` all end with the same bar."""
    log_closes, rows, window = np.log(closes), len(out.features), out.features.shape[2]
    for row in range(rows):
        stop = len(closes) - rows + row + 1
        scale = _fill_segments(log_closes[stop - lookback : stop], tolerance, out.segments[row])
        out.scale_bps[row, 0] = scale * BPS
        stop = len(table) - rows + row + 1
        _fill_features(table[stop - window : stop], mirror, signed, scale < 0, out.features[row])


class Windows:
    """Fills a model's inputs from bars. It knows the model's features and layout, and keeps no bars."""

    def __init__(self, features: Sequence[str], layout: Layout, interval: str) -> None:
        self.features, self.layout, self.interval = tuple(features), layout, interval
        self.columns = required_columns(features)
        self._feature_bars = warm_up(features) + layout.window - 1
        self.warm_up = max(layout.lookback, self._feature_bars)
        # Which feature, counted from 1, takes each one's place upside down, and with which sign.
        self._mirror = orient(np.arange(1, len(features) + 1), features, -1).astype(np.int64)
        self._signed = np.array([name in SIGNED_FEATURES for name in features])

    @classmethod
    def of(cls, model: Model) -> "Windows":
        contract = model.require(KIND, feature_version=BAR_FEATURE_VERSION, known_features=BAR_FEATURE_NAMES)
        if contract.interval is None or contract.interval not in INTERVALS_NS:
            raise InputError(f"{model.name} has a damaged contract in its metadata: no known bar interval")
        return cls(contract.features, model.extras(Layout), contract.interval)

    def empty(self, rows: int) -> Inputs:
        return Inputs(
            np.zeros((rows, len(self.features), self.layout.window), np.float32),
            np.zeros((rows, self.layout.segments, 3), np.float32),
            np.ones((rows, 1), np.float32),
        )

    def prepare(self) -> None:
        """Load the kernels now, and not while the first bar waits."""
        self.fill(empty_bars(self.warm_up), self.empty(1))

    def fill(self, bars: Array, out: Inputs) -> None:
        """One row for each of the last bars. Unknown values give NaN features."""
        earlier, layout = len(out.features) - 1, self.layout
        if len(bars) < self.warm_up + earlier:
            raise ValueError(f"these windows need {self.warm_up + earlier} bars, not {len(bars)}")
        table = feature_table(bars[-self._feature_bars - earlier :], self.features)
        _fill(table, bars["close"].copy(), self._mirror, self._signed, layout.lookback, layout.tolerance, out)
