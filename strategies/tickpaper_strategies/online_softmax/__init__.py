"""A three-class softmax that labels its own data and learns as it trades."""

from tickpaper_strategies.online_softmax.strategy import OnlineSoftmax

__all__ = ["OnlineSoftmax"]
