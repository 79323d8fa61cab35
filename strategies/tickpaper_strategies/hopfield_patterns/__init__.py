"""Chart patterns, recalled by a Hopfield network. docs/models/hopfield-patterns.md has the method."""

from tickpaper_strategies.hopfield_patterns.strategy import HopfieldPatterns

__all__ = ["HopfieldPatterns"]
