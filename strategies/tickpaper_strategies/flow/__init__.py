"""Continuous normalizing flows: a gate on how familiar the market is, and a trader of the next return."""

from tickpaper_strategies.flow.gate import FlowLikelihood
from tickpaper_strategies.flow.trader import FlowTrader

__all__ = ["FlowLikelihood", "FlowTrader"]
