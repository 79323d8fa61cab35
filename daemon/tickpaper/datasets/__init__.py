"""Data to learn from: candles, labelled bars, and recordings as the very rows that the engine serves."""

from tickpaper.data.candles import Candles, common_interval, is_candle_file, read_candles
from tickpaper.data.labelled import LabelledBar, read_labelled_bars
from tickpaper.datasets.book_tensor import BOOK_COLUMNS, BOOK_SHAPE, book_filler
from tickpaper.datasets.labels import CLASSES, NO_LABEL, default_threshold_bps, label_moves
from tickpaper.datasets.rows import Rows, read_rows

__all__ = [
    "BOOK_COLUMNS",
    "BOOK_SHAPE",
    "CLASSES",
    "NO_LABEL",
    "Candles",
    "LabelledBar",
    "Rows",
    "book_filler",
    "common_interval",
    "default_threshold_bps",
    "is_candle_file",
    "label_moves",
    "read_candles",
    "read_labelled_bars",
    "read_rows",
]
