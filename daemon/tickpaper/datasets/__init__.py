"""Recordings as rows to learn from. They come from the engine itself, so they are the rows it serves."""

from tickpaper.datasets.book_tensor import BOOK_COLUMNS, BOOK_SHAPE, book_filler
from tickpaper.datasets.labels import CLASSES, NO_LABEL, default_threshold_bps, label_moves
from tickpaper.datasets.rows import Rows, read_rows

__all__ = [
    "BOOK_COLUMNS",
    "BOOK_SHAPE",
    "CLASSES",
    "NO_LABEL",
    "Rows",
    "book_filler",
    "default_threshold_bps",
    "label_moves",
    "read_rows",
]
