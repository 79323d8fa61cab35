"""Data to learn from: candles, labelled bars, and recordings as the very rows that the engine serves."""

from tickpaper.config.load import load_features
from tickpaper.data.candles import Candles, common_interval, is_candle_file, read_candles
from tickpaper.data.labelled import LabelledBar, read_labelled_bars
from tickpaper.data.signals import read_signals
from tickpaper.datasets.labels import CLASSES, NO_LABEL, default_threshold_bps, label_moves
from tickpaper.datasets.named import bar_inputs, read_inputs, window_rows
from tickpaper.datasets.rows import Rows, read_rows
from tickpaper.market.book_tensor import BOOK_COLUMNS, BOOK_SHAPE, book_filler
from tickpaper.plugins.inputs import check_definitions, resolve_inputs, warm_up_bars
from tickpaper.settings import ModelInputs

__all__ = [
    "BOOK_COLUMNS",
    "BOOK_SHAPE",
    "CLASSES",
    "NO_LABEL",
    "Candles",
    "LabelledBar",
    "ModelInputs",
    "Rows",
    "bar_inputs",
    "book_filler",
    "check_definitions",
    "common_interval",
    "default_threshold_bps",
    "is_candle_file",
    "label_moves",
    "load_features",
    "read_candles",
    "read_inputs",
    "read_labelled_bars",
    "read_rows",
    "read_signals",
    "resolve_inputs",
    "warm_up_bars",
    "window_rows",
]
