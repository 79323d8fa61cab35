"""The API for authors of strategies and gates. docs/strategies.md shows how to use it."""

from importlib import import_module
from typing import TYPE_CHECKING

from tickpaper.errors import InputError
from tickpaper.events import Print, Trades
from tickpaper.instruments import Instrument
from tickpaper.plugins.api import BarNeed, Gate, Params, Quotes, Signal, State, Strategy
from tickpaper.plugins.portfolio import Portfolio
from tickpaper.plugins.views import Market, Position, WorkingOrder
from tickpaper.rows import Fill
from tickpaper.settings import Seconds
from tickpaper.units import NEVER, iso_time, nanoseconds

if TYPE_CHECKING:
    from tickpaper.arrays import Array
    from tickpaper.kernels import bind, kernel
    from tickpaper.market.features import FEATURE_NAMES, FEATURE_VERSION, STANDARD_FEATURE_COUNT
    from tickpaper.plugins.features import BookFeatures, InputNeed, ModelStrategy
    from tickpaper.plugins.tables import BarFeatures, TableStrategy

__all__ = [
    "FEATURE_NAMES",
    "FEATURE_VERSION",
    "NEVER",
    "STANDARD_FEATURE_COUNT",
    "Array",
    "BarFeatures",
    "BarNeed",
    "BookFeatures",
    "Fill",
    "Gate",
    "InputError",
    "InputNeed",
    "Instrument",
    "Market",
    "ModelStrategy",
    "Params",
    "Portfolio",
    "Position",
    "Print",
    "Quotes",
    "Seconds",
    "Signal",
    "State",
    "Strategy",
    "TableStrategy",
    "Trades",
    "WorkingOrder",
    "bind",
    "iso_time",
    "kernel",
    "nanoseconds",
]

# These load numpy and numba, which `tickpaper --help` and `status` should not wait for.
_ON_FIRST_USE = {
    "Array": "tickpaper.arrays",
    "BarFeatures": "tickpaper.plugins.tables",
    "TableStrategy": "tickpaper.plugins.tables",
    "BookFeatures": "tickpaper.plugins.features",
    "InputNeed": "tickpaper.plugins.features",
    "ModelStrategy": "tickpaper.plugins.features",
    "bind": "tickpaper.kernels",
    "kernel": "tickpaper.kernels",
    "FEATURE_NAMES": "tickpaper.market.features",
    "FEATURE_VERSION": "tickpaper.market.features",
    "STANDARD_FEATURE_COUNT": "tickpaper.market.features",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'tickpaper' has no attribute {name!r}")
        return getattr(import_module(_ON_FIRST_USE[name]), name)
