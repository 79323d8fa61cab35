"""A three-class softmax that labels its own data and learns as it trades."""

from typing import TYPE_CHECKING

from tickpaper_strategies.lazy import on_first_use

if TYPE_CHECKING:
    from tickpaper_strategies.online_softmax.strategy import OnlineSoftmax

__all__ = ["OnlineSoftmax"]
__getattr__ = on_first_use(__name__, OnlineSoftmax="strategy")
