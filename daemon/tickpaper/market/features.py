"""The 13 book features. docs/features.md defines each one."""

import math
from typing import Any

import numpy as np

from tickpaper.arrays import Array
from tickpaper.kernels import kernel
from tickpaper.market.book import ASKS, BIDS

FEATURE_VERSION = 1
FEATURE_NAMES = (
    "imbalance",
    "spread",
    "rsi",
    "macd",
    "depth_ratio",
    "ema_deviation",
    "atr",
    "vwap_deviation",
    "depth_slope",
    "trade_flow",
    "kyle_lambda",
    "vpin",
    "hawkes",
)
FEATURE_COUNT = len(FEATURE_NAMES)
STANDARD_FEATURE_COUNT = 12

BPS = 10_000.0
TOP_LEVELS = 5
WILDER = 1 / 14
TRADE_WINDOW = 100
FLOW_WINDOW = 20
KYLE_MIN_TRADES = 20
BUCKET_WINDOW = 50
TRADES_PER_BUCKET = 50
FULL_WITHIN = 1e-9

TREND = np.dtype(
    [
        (name, "f8")
        for name in ("mid", "gain", "loss", "ema_12", "ema_26", "ema_50", "macd_signal", "true_range")
    ]
)

FLOW = np.dtype(
    [
        ("trades", "i8"),
        ("summarised_trades", "i8"),
        ("last_trade_ms", "f8"),
        ("last_price", "f8"),
        ("price", "f8", TRADE_WINDOW),
        ("signed_size", "f8", TRADE_WINDOW),
        ("move_bps", "f8", TRADE_WINDOW),
        ("vwap", "f8"),
        ("buy_share", "f8"),
        ("kyle_lambda", "f8"),
        ("buckets", "i8"),
        ("bucket_capacity", "f8"),
        ("bucket_volume", "f8"),
        ("bucket_net", "f8"),
        ("bucket_imbalance", "f8", BUCKET_WINDOW),
        ("vpin", "f8"),
        ("intensity", "f8"),
        ("intensity_ns", "i8"),
    ]
)


@kernel
def _intensity_at(flow: Any, time_ns: int) -> float:
    return float(flow.intensity * math.exp((flow.intensity_ns - time_ns) * 1e-9))


@kernel
def _fill_buckets(flow: Any, signed_size: float) -> None:
    left = abs(signed_size)
    while left > 0:
        if flow.bucket_capacity == 0:
            recent = min(flow.trades, TRADE_WINDOW)
            volume = 0.0
            for trade in range(recent):
                volume += abs(flow.signed_size[trade])
            flow.bucket_capacity = TRADES_PER_BUCKET * volume / recent
        poured = min(left, flow.bucket_capacity - flow.bucket_volume)
        left -= poured
        flow.bucket_volume += poured
        flow.bucket_net += math.copysign(poured, signed_size)
        if flow.bucket_volume >= flow.bucket_capacity * (1 - FULL_WITHIN):
            flow.bucket_imbalance[flow.buckets % BUCKET_WINDOW] = abs(flow.bucket_net) / flow.bucket_capacity
            flow.buckets += 1
            flow.vpin = flow.bucket_imbalance.sum() / min(flow.buckets, BUCKET_WINDOW)
            flow.bucket_capacity = flow.bucket_volume = flow.bucket_net = 0.0


@kernel
def add_trade(flow: Any, time_ns: int, trade_ms: float, price: float, signed_size: float) -> None:
    slot = flow.trades % TRADE_WINDOW
    flow.price[slot] = price
    flow.signed_size[slot] = signed_size
    flow.move_bps[slot] = (price - flow.last_price) / flow.last_price * BPS if flow.trades else 0.0
    if trade_ms != flow.last_trade_ms or not flow.trades:
        flow.intensity = _intensity_at(flow, time_ns) + 1
        flow.intensity_ns = time_ns
    flow.trades += 1
    flow.last_price = price
    flow.last_trade_ms = trade_ms
    _fill_buckets(flow, signed_size)


@kernel
def _summarise_trades(flow: Any) -> None:
    """Sums are taken afresh: running ones would drift over a month of trades."""
    recent = min(flow.trades, TRADE_WINDOW)
    volume = turnover = impact = squares = 0.0
    for trade in range(recent):
        size = flow.signed_size[trade]
        volume += abs(size)
        turnover += abs(size) * flow.price[trade]
        impact += size * flow.move_bps[trade]
        squares += size * size
    flow.vwap = turnover / volume
    flow.kyle_lambda = math.tanh(impact / squares * volume / recent) if recent >= KYLE_MIN_TRADES else 0.0

    bought = traded = 0.0
    for trade in range(max(0, flow.trades - FLOW_WINDOW), flow.trades):
        size = flow.signed_size[trade % TRADE_WINDOW]
        bought += max(size, 0.0)
        traded += abs(size)
    flow.buy_share = bought / traded
    flow.summarised_trades = flow.trades


@kernel
def _update_trend(trend: Any, bid: float, ask: float) -> None:
    mid = (bid + ask) / 2
    if trend.mid == 0:
        trend.mid = trend.ema_12 = trend.ema_26 = trend.ema_50 = mid
        trend.true_range = ask - bid
    trend.gain += WILDER * (max(mid - trend.mid, 0.0) - trend.gain)
    trend.loss += WILDER * (max(trend.mid - mid, 0.0) - trend.loss)
    trend.true_range += WILDER * (max(ask, trend.mid) - min(bid, trend.mid) - trend.true_range)
    trend.ema_12 += 2 / 13 * (mid - trend.ema_12)
    trend.ema_26 += 2 / 27 * (mid - trend.ema_26)
    trend.ema_50 += 2 / 51 * (mid - trend.ema_50)
    trend.macd_signal += 2 / 10 * (trend.ema_12 - trend.ema_26 - trend.macd_signal)
    trend.mid = mid


@kernel
def compute_features(book: Any, levels: Array, trend: Any, flow: Any, out: Array) -> None:
    """Write the vector for a two-sided book into `out`, in the order of FEATURE_NAMES."""
    bid, bid_size = levels[BIDS, 0, 0], levels[BIDS, 0, 1]
    ask, ask_size = levels[ASKS, 0, 0], levels[ASKS, 0, 1]
    _update_trend(trend, bid, ask)
    if flow.summarised_trades != flow.trades:
        _summarise_trades(flow)
    mid = trend.mid

    top_bids = min(book.count[BIDS], TOP_LEVELS)
    bid_depth = ask_depth = 0.0
    for level in range(top_bids):
        bid_depth += levels[BIDS, level, 1]
    for level in range(min(book.count[ASKS], TOP_LEVELS)):
        ask_depth += levels[ASKS, level, 1]
    movement = trend.gain + trend.loss
    histogram = trend.ema_12 - trend.ema_26 - trend.macd_signal

    out[0] = (bid_size - ask_size) / (bid_size + ask_size)
    out[1] = (ask - bid) / mid * BPS / 100
    out[2] = trend.gain / movement if movement > 1e-12 * mid else 0.5
    out[3] = min(max(histogram / mid * BPS, -1.0), 1.0)
    out[4] = bid_depth / (bid_depth + ask_depth)
    out[5] = (mid - trend.ema_50) / trend.ema_50
    out[6] = trend.true_range / mid
    out[7] = (mid - flow.vwap) / flow.vwap if flow.trades else 0.0
    out[8] = (bid - levels[BIDS, top_bids - 1, 0]) / mid
    out[9] = flow.buy_share if flow.trades else 0.5
    out[10] = flow.kyle_lambda
    out[11] = flow.vpin
    out[12] = math.log1p(_intensity_at(flow, book.time_ns))
