"""The input, one span at a time. A trainer that is shown only that span cannot look ahead."""

from collections import deque
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from tickpaper.arrays import Array
from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.data.candles import SETTLEMENT, Candles
from tickpaper.data.inputs import Inputs
from tickpaper.datasets.bar_rows import History, closes_ns, read_history
from tickpaper.datasets.named import book_tables, join_tables, table_of_history
from tickpaper.errors import InputError, ignore
from tickpaper.plugins.api import BarNeed
from tickpaper.plugins.inputs import warm_up_bars
from tickpaper.settings import ModelInputs, Settings
from tickpaper.training.copies import RecordingCopier, Span, Symbols, copy_candles
from tickpaper.units import iso_time


def time_range(inputs: Inputs) -> Span:
    if inputs.candles:
        return inputs.first_ns, max(int(candles.close_ns[-1]) for candles in inputs.candles)
    events = inputs.events()
    if (first := next(events, None)) is None:
        raise InputError(f"{inputs.files[0]} holds no market data")
    return first.time_ns, deque(chain([first], events), 1)[0].time_ns


class _BookRows:
    """Owns the rows from `since_ns` on that have been computed, and what computes the rest."""

    def __init__(self, tables: Iterator[pd.DataFrame], symbols: Symbols) -> None:
        self.since_ns = 0
        self._tables, self._symbols = tables, symbols
        self._kept: deque[pd.DataFrame] = deque()

    def can_give(self, span: Span, symbols: Symbols) -> bool:
        has_symbols = self._symbols is None or (symbols is not None and set(symbols) <= set(self._symbols))
        return span[0] >= self.since_ns and has_symbols

    def reaching(self, span: Span) -> deque[pd.DataFrame]:
        self.since_ns, kept = span[0], self._kept
        while True:
            while kept and kept[0]["time_ns"].iloc[-1] < span[0]:
                kept.popleft()
            if (kept and kept[-1]["time_ns"].iloc[-1] > span[1]) or (
                more := next(self._tables, None)
            ) is None:
                return kept
            kept.append(more)


class Past:
    """Owns what was read for earlier spans, so that a schedule of fits reads a recording only once.

    `feed` says how books are followed, and plug-in files are under `folder`.
    """

    def __init__(self, inputs: Inputs, feed: Settings | None = None, folder: Path = Path()) -> None:
        self._inputs, self._feed, self._folder = inputs, feed or Settings(), folder
        self._histories: dict[str, History] = {}
        # By the span's length too, since schedules with different windows take turns.
        self._book_rows: dict[str, _BookRows] = {}
        self._copiers: dict[int, RecordingCopier] = {}

    def table(
        self, wanted: ModelInputs, horizon_s: float, span: Span, symbols: Symbols = None
    ) -> pd.DataFrame:
        """As `read_inputs`. The last rows' returns may reach past the span."""
        if wanted.interval:
            warm_up_ns = warm_up_bars(wanted) * INTERVALS_NS[wanted.interval]
            history = self._bars(wanted, (span[0] - warm_up_ns, span[1]))
            table = table_of_history(history, wanted, horizon_s, self._folder, tuple(symbols or ()))
        else:
            table = self._of_books(wanted, horizon_s, span, symbols)
        chosen = table["time_ns"].between(*span)
        return table[chosen & table["symbol"].isin(symbols) if symbols else chosen]

    def files(
        self, span: Span, folder: Path, symbols: Symbols = None, interval: str | None = None
    ) -> list[Path]:
        """With an `interval` a recording becomes candles, which is all that trainers of bar models read."""
        all_candles = self._inputs.candles or (self._as_candles(interval, span) if interval else None)
        if all_candles is None:
            length_ns = span[1] - span[0]
            if length_ns not in self._copiers or span[0] < self._copiers[length_ns].since_ns:
                self._copiers[length_ns] = RecordingCopier(self._inputs, self._feed)
            copies = self._copiers[length_ns].copy(span, folder, symbols)
        else:
            chosen = (candles for candles in all_candles if symbols is None or candles.symbol in symbols)
            copies = [copy_candles(candles, span, folder) for candles in chosen]
        if not any(copies):
            raise InputError(f"there is no data from {iso_time(max(span[0], 0))} to {iso_time(span[1])}")
        return [copy for copy in copies if copy]

    def _of_books(self, wanted: ModelInputs, horizon_s: float, span: Span, symbols: Symbols) -> pd.DataFrame:
        """From one pass, so that each feature has the memory that it had when the model was served."""
        key = repr((wanted, horizon_s, span[1] - span[0]))
        rows = self._book_rows.pop(key, None)  # for good, if reading raises
        if rows is None or not rows.can_give(span, symbols):
            followed = symbols if rows is None else None  # a universe's members will change again
            tables = book_tables(
                self._inputs, wanted, horizon_s, ignore, self._folder, tuple(followed or ()), self._feed
            )
            rows = _BookRows(tables, followed)
        table = join_tables(rows.reaching(span), wanted)
        self._book_rows[key] = rows
        return table

    def _bars(self, wanted: ModelInputs, span: Span) -> History:
        """Those that these inputs are made from, and that closed within the span."""
        if (key := repr(wanted)) not in self._histories:
            whole = read_history(self._inputs, wanted, self._feed, self._folder)
            self._histories[key] = whole._replace(bars=cache(whole.bars))
        history = self._histories[key]

        def within(symbol: str, need: BarNeed) -> Array:
            bars = history.bars(symbol, BarNeed(need.interval, 1, tuple(need.columns)))
            return bars[slice(*closes_ns(bars["open_ns"], need.interval).searchsorted(span, "right"))]

        return history._replace(bars=within)

    def _as_candles(self, interval: str, span: Span) -> Iterator[Candles]:
        history = self._bars(ModelInputs(("return_1",), interval), span)
        for symbol in history.symbols:
            bars = history.bars(symbol, BarNeed(interval, 1))
            close_ns = closes_ns(bars["open_ns"], interval)
            yield Candles(symbol, interval, bars, close_ns, np.zeros(0, SETTLEMENT))
