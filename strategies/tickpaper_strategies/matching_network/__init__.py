"""A few-shot chart-pattern detector. docs/models/matching-network.md describes it."""

from typing import TYPE_CHECKING

from tickpaper_strategies.lazy import on_first_use

if TYPE_CHECKING:
    from tickpaper_strategies.matching_network.strategy import MatchingNetwork

__all__ = ["MatchingNetwork"]
__getattr__ = on_first_use(__name__, MatchingNetwork="strategy")
