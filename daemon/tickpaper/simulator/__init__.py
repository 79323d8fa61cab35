"""A simulated Bybit on loopback. See docs/simulator.md.

Nothing here imports the rest of tickpaper, so it stays an independent check on the decoder.
"""

from .counters import Counters
from .exchange import SimulatedExchange, serve_in_thread
from .faults import Faults
from .generated import GeneratedMarket
from .past import GivenPast
from .recorded import RecordedMarket

__all__ = [
    "Counters",
    "Faults",
    "GeneratedMarket",
    "GivenPast",
    "RecordedMarket",
    "SimulatedExchange",
    "serve_in_thread",
]
