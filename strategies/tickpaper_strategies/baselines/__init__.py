"""Textbook strategies with textbook settings. A model should have to beat the one of its own shape."""

from tickpaper_strategies.baselines.carry import Carry
from tickpaper_strategies.baselines.market_maker import MarketMaker
from tickpaper_strategies.baselines.momentum import Momentum
from tickpaper_strategies.baselines.pairs import Pairs

__all__ = ["Carry", "MarketMaker", "Momentum", "Pairs"]
