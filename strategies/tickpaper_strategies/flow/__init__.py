"""Continuous normalizing flows: a gate on how familiar the market is, and a trader of the next return."""

from typing import TYPE_CHECKING

from tickpaper_strategies.lazy import on_first_use

if TYPE_CHECKING:
    from tickpaper_strategies.flow.gate import FlowLikelihood
    from tickpaper_strategies.flow.trader import FlowTrader

__all__ = ["FlowLikelihood", "FlowTrader"]
__getattr__ = on_first_use(__name__, FlowLikelihood="gate", FlowTrader="trader")
