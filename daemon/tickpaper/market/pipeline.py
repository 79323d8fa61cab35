"""One compiled call per frame: book, features, normaliser."""

import numpy as np

from tickpaper.arrays import Array
from tickpaper.events import PRINT_MS, PRINT_PRICE, PRINT_SIZE, PRINT_WIDTH
from tickpaper.kernels import kernel
from tickpaper.market.book import APPLIED, BOOK, apply_message
from tickpaper.market.features import FEATURE_COUNT, FLOW, TREND, add_trade, compute_features
from tickpaper.market.normaliser import NORMALISER, normalise
from tickpaper.market.volatility import VOLATILITY, track_volatility

# One record holds all the state, because each array argument adds to the cost of a call.
PIPELINE = np.dtype(
    [
        ("book", BOOK),
        ("trend", TREND),
        ("flow", FLOW),
        ("normaliser", NORMALISER),
        ("volatility", VOLATILITY),
        ("raw", "f8", FEATURE_COUNT),
        ("normalised", "f8", FEATURE_COUNT),
    ]
)


@kernel
def process_book(pipeline: Array, levels: Array, message: bytes) -> tuple[int, float]:
    """Returns what the message did to the book, and the latest valid mid."""
    state = pipeline[0]
    header, values = np.frombuffer(message, np.int64), np.frombuffer(message, np.float64)
    outcome = apply_message(state.book, levels, header, values)
    if outcome == APPLIED:
        compute_features(state.book, levels, state.trend, state.flow, state.raw)
        normalise(state.normaliser, state.raw, state.normalised)
        track_volatility(state.volatility, state.book.time_ns, state.trend.mid)
    return outcome, state.trend.mid


@kernel
def process_trades(pipeline: Array, time_ns: int, message: bytes) -> tuple[float, float]:
    """Returns the lowest and the highest price printed."""
    values = np.frombuffer(message, np.float64)
    low, high = np.inf, 0.0
    for row in range(0, len(values), PRINT_WIDTH):
        price = values[row + PRINT_PRICE]
        add_trade(pipeline[0].flow, time_ns, values[row + PRINT_MS], price, values[row + PRINT_SIZE])
        low, high = min(low, price), max(high, price)
    return low, high
