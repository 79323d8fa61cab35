"""A few-shot chart-pattern detector. docs/models/matching-network.md describes it."""

from tickpaper_strategies.matching_network.strategy import MatchingNetwork

__all__ = ["MatchingNetwork"]
