"""Strategies with no model. A model that cannot beat these has no edge."""

from tickpaper_strategies.controls.hold import Hold
from tickpaper_strategies.controls.imbalance import Imbalance
from tickpaper_strategies.controls.random import Random

__all__ = ["Hold", "Imbalance", "Random"]
