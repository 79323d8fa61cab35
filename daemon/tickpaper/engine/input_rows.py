"""A model's inputs as rows, from its own symbol's features and from others'. Datasets use the same."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from msgspec import Struct

from tickpaper.arrays import Array
from tickpaper.engine.features import FeatureError, SymbolFeatures
from tickpaper.market.book_tensor import BOOK_COLUMNS, LEVEL_COLUMNS, book_filler, fill_levels
from tickpaper.market.features import FEATURE_NAMES
from tickpaper.market.market import Market
from tickpaper.plugins.inputs import Z_NAMES, Source, matching_opens, sources_of
from tickpaper.settings import ModelInputs

Everyone = Mapping[str, SymbolFeatures]  # by symbol
Writer = Callable[[SymbolFeatures, Array], None]  # puts a source's values in their places in a row


class RowsCache(Struct):
    recent: Array  # the rows of a window on the book
    awaited_ns: int  # the opening time of a bar whose inputs are not all in, or 0


def _built_in_writer(source: Source) -> Writer:
    shares, levels = np.zeros(len(BOOK_COLUMNS)), np.zeros(len(LEVEL_COLUMNS))
    fill_shares = book_filler(shares) if set(BOOK_COLUMNS) & set(source.columns) else None

    def read_shares(market: Market) -> Array:
        assert fill_shares
        fill_shares(market.bids, market.asks, shares)
        return shares

    groups: dict[tuple[str, ...], Callable[[Market], Array]] = {
        ("mid",): lambda market: np.array([market.mid]),
        FEATURE_NAMES: lambda market: market.features,
        Z_NAMES: lambda market: market.normalised,
        BOOK_COLUMNS: read_shares,
        LEVEL_COLUMNS: lambda market: fill_levels(market.bids, market.asks, levels),
    }
    steps = []
    for names, read in groups.items():
        pairs = zip(source.places, source.columns, strict=True)
        if found := [(place, names.index(name)) for place, name in pairs if name in names]:
            places, taken = np.array(found).T.copy()
            steps.append((read, places, taken))

    def write(features: SymbolFeatures, row: Array) -> None:
        market = features.market
        for read, places, taken in steps:
            row[places] = read(market)[taken] if market.warm else np.nan

    return write


def _book_writer(source: Source) -> Writer:
    assert source.feature
    key, places = source.feature.sha256, np.array(source.places)
    taken = np.array([source.feature.columns.index(name) for name in source.columns])

    def write(features: SymbolFeatures, row: Array) -> None:
        row[places] = features.on_books[key].values[taken] if key in features.on_books else np.nan

    return write


def _latest_bar_writer(source: Source) -> Writer:
    places, seen, values = np.array(source.places), None, np.full(len(source.places), np.nan)
    failure: str | None = None

    def write(features: SymbolFeatures, row: Array) -> None:
        nonlocal seen, values, failure
        assert source.bars
        bars = features.closed_bars(source.bars)
        if bars is not seen and bars is not None:
            seen, failure = bars, None
            try:
                values = features.bar_rows(source, bars, bars["open_ns"][-1:])[0]
            except FeatureError as error:
                failure = str(error)  # kept, or the plug-in would be asked again at every message
        if failure:
            raise FeatureError(failure)
        row[places] = values

    return write


def _writer(source: Source) -> Writer:
    if source.bars:
        return _latest_bar_writer(source)
    return _book_writer(source) if source.feature else _built_in_writer(source)


class BookRows:
    """Owns the latest rows of one model in one symbol, at one row for each book message."""

    def __init__(self, wanted: ModelInputs, symbol: str, everyone: Everyone) -> None:
        self._own, self._everyone, self._window = everyone[symbol], everyone, wanted.window
        self._writers = [
            (source.symbol or symbol, source.places, _writer(source)) for source in sources_of(wanted)
        ]
        # Twice the window, so that rows are moved once in a window and not at each message.
        self._rows = np.empty((2 * wanted.window, len(wanted.names)))
        self._end = 0
        self._gaps = self._own.gaps

    def fill(self, row: Array) -> None:
        """What is not known is NaN, and so is all of a symbol whose book is lost or silent."""
        own = self._own
        for symbol, places, write in self._writers:
            features = self._everyone.get(symbol)
            if features is own or (features and features.market.tradable(own.market.time_ns)):
                write(features, row)
            else:
                row[places] = np.nan

    def advance(self) -> Array | None:
        """The window, unless it would reach back over a gap or an unknown value."""
        rows, window, end = self._rows, self._window, self._end
        if self._gaps != self._own.gaps:
            self._gaps, end = self._own.gaps, 0
        elif end == len(rows):
            rows[: window - 1], end = rows[window + 1 :], window - 1
        self._end = 0
        self.fill(rows[end])
        if not math.isfinite(rows[end].sum()):
            return None
        self._end = end = end + 1
        return rows[end - window : end].copy() if end >= window else None

    @property
    def recent(self) -> Array:
        end = self._end if self._gaps == self._own.gaps else 0
        return self._rows[max(end + 1 - self._window, 0) : end]

    def restore(self, recent: Array) -> None:
        self._rows[: len(recent)], self._end = recent, len(recent)


class BarRows:
    """Works out the rows of one model in one symbol, at one row for each closed bar."""

    def __init__(self, wanted: ModelInputs, symbol: str, everyone: Everyone) -> None:
        assert wanted.interval
        self._interval, self._width = wanted.interval, len(wanted.names)
        self._symbol, self._everyone, self._sources = symbol, everyone, sources_of(wanted)

    def at(self, open_ns: Array) -> Array | None:
        """None while a bar that closes with the last of these is still to come."""
        found = []
        for source in self._sources:
            assert source.bars
            features = self._everyone.get(source.symbol or self._symbol)
            bars = features.closed_bars(source.bars) if features else None
            opens = matching_opens(open_ns, self._interval, source.bars.interval)
            if features is None or bars is None or bars["open_ns"][-1] < opens[-1]:
                return None
            found.append((source, features, bars, opens))
        rows = np.empty((len(open_ns), self._width))
        for source, features, bars, opens in found:
            rows[:, source.places] = features.bar_rows(source, bars, opens)
        return rows
