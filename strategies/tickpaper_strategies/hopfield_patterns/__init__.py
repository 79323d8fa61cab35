"""Chart patterns, recalled by a Hopfield network. docs/models/hopfield-patterns.md has the method."""

from typing import TYPE_CHECKING

from tickpaper_strategies.lazy import on_first_use

if TYPE_CHECKING:
    from tickpaper_strategies.hopfield_patterns.strategy import HopfieldPatterns

__all__ = ["HopfieldPatterns"]
__getattr__ = on_first_use(__name__, HopfieldPatterns="strategy")
