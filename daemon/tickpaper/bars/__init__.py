"""Closed bars: how they are built and kept, and their features."""

from tickpaper.bars.bar import (
    BAR,
    INTERVALS_NS,
    OPTIONAL_COLUMNS,
    PRICE_COLUMNS,
    bar_close_ns,
    bar_open_ns,
    empty_bars,
    still_bars,
)
from tickpaper.bars.features import (
    BAR_FEATURE_NAMES,
    BAR_FEATURE_VERSION,
    FLOW_FEATURES,
    MIRRORED_FEATURES,
    OHLCV_FEATURES,
    SIGNED_FEATURES,
    feature_table,
    latest_features,
    missing_columns,
    orient,
    required_columns,
    warm_up,
)

__all__ = [
    "BAR",
    "BAR_FEATURE_NAMES",
    "BAR_FEATURE_VERSION",
    "FLOW_FEATURES",
    "INTERVALS_NS",
    "MIRRORED_FEATURES",
    "OHLCV_FEATURES",
    "OPTIONAL_COLUMNS",
    "PRICE_COLUMNS",
    "SIGNED_FEATURES",
    "bar_close_ns",
    "bar_open_ns",
    "empty_bars",
    "feature_table",
    "latest_features",
    "missing_columns",
    "orient",
    "required_columns",
    "still_bars",
    "warm_up",
]
