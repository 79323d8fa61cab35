"""The one reader of tables that people bring: candles, funding, orders, labelled examples and signals.

It imports pandas, which is slow, so the daemon and tape replays import it only when they meet a table.
"""

from tickpaper.data.tables.numbers import read_numbers
from tickpaper.data.tables.reader import read_table
from tickpaper.data.tables.table import TIMES, Layout, Table
from tickpaper.data.tables.times import read_time_column, read_times

__all__ = ["TIMES", "Layout", "Table", "read_numbers", "read_table", "read_time_column", "read_times"]
