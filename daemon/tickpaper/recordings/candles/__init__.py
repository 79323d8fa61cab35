"""Candle files, as people save them."""

from tickpaper.recordings.candles.detect import is_candle_file
from tickpaper.recordings.candles.part import SETTLEMENT
from tickpaper.recordings.candles.series import Candles, common_interval, read_candles

__all__ = ["SETTLEMENT", "Candles", "common_interval", "is_candle_file", "read_candles"]
