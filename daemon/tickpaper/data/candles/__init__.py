"""Candle files, as people save them."""

from tickpaper.data.candles.detect import is_candle_file
from tickpaper.data.candles.funding import SETTLEMENT
from tickpaper.data.candles.series import Candles, common_interval, read_candles

__all__ = ["SETTLEMENT", "Candles", "common_interval", "is_candle_file", "read_candles"]
