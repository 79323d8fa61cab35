"""The dual-attention trend model. Only `network`, `actor` and `fitting` import torch."""

from tickpaper_strategies.dual_attention.strategy import DualAttention

__all__ = ["DualAttention"]
