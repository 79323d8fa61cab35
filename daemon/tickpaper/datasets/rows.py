"""A row for each book message, in blocks, so that memory does not grow with the input."""

from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path

import numpy as np
from msgspec import structs

from tickpaper import events
from tickpaper.arrays import Array
from tickpaper.data.inputs import Inputs
from tickpaper.data.readers import Progress
from tickpaper.datasets.labels import forward_moves_bps
from tickpaper.engine.engine import Engine
from tickpaper.engine.input_rows import BookRows, Everyone
from tickpaper.errors import InputError, Warn
from tickpaper.events import Event
from tickpaper.market.book_tensor import BOOK_COLUMNS, book_filler
from tickpaper.market.features import FEATURE_COUNT
from tickpaper.market.market import Market
from tickpaper.plugins.inputs import sources_of
from tickpaper.plugins.loading import PluginLoader
from tickpaper.replay.run import NOT_REPLAYED
from tickpaper.rows import Notice
from tickpaper.settings import ModelInputs, Settings
from tickpaper.units import nanoseconds

ROWS_PER_BLOCK = 32_768
HORIZON_RANGE_S = (0.001, 86_400)
_TABLES = (".parquet", ".feather")


@dataclass(frozen=True)
class Rows:
    """Columns of equal length, in the order in which the engine saw the books."""

    time_ns: Array
    symbols: list[str]  # all that have been seen so far
    symbol: Array  # positions in `symbols`
    stretch: Array  # the same number for as long as a symbol's book has no gap
    warm: Array  # models are served only these rows
    mid: Array
    raw: Array
    normalised: Array
    book: Array  # with no columns, unless it was asked for
    named: Array  # the inputs that were asked for by name; NaN where they are not known
    moves_bps: Array  # a column for each horizon; NaN where it crosses a gap or the end

    def __len__(self) -> int:
        return len(self.time_ns)

    def by_symbol(self) -> Iterator[tuple[str, Array]]:
        """Each symbol, and the numbers of its rows."""
        for code in np.unique(self.symbol):
            yield self.symbols[code], np.flatnonzero(self.symbol == code)


def read_rows(
    paths: Sequence[Path] | Inputs,
    warn: Warn,
    horizons_s: Sequence[float] = (),
    book: bool = False,
    symbols: Sequence[str] = (),
    on_progress: Progress | None = None,
    named: ModelInputs | None = None,
    settings: Settings | None = None,
    folder: Path = Path(),
) -> Iterator[Rows]:
    """Blocks of rows from recordings, for the given symbols or for all."""
    least, most = HORIZON_RANGE_S
    for horizon_s in horizons_s:
        if not least <= horizon_s <= most:
            raise InputError(f"a horizon must be from {least} to {most:,} seconds, not {horizon_s:g}")
    inputs = paths if isinstance(paths, Inputs) else open_recordings(paths, warn)
    chosen = {symbol.upper() for symbol in symbols}
    others = {source.symbol for source in sources_of(named) if source.symbol} if named else set()
    settings = structs.replace(settings or Settings(), symbols=tuple(chosen | others) if chosen else None)
    engine = dataset_engine(settings, named, folder)
    markets = _updated_markets(inputs.events(on_progress), engine, others, warn)
    if chosen and others - chosen:
        markets = (each for each in markets if each[0].symbol in chosen)
    blocks = _blocks(markets, book, named, engine.roster.features.everyone)
    if not horizons_s:
        return blocks
    horizons_ns = np.array([nanoseconds(horizon_s) for horizon_s in horizons_s])
    return _with_moves(blocks, horizons_ns, nanoseconds(settings.stale_after_s))


def open_recordings(paths: Sequence[Path], warn: Warn) -> Inputs:
    for path in paths:
        if path.suffix.lower() in _TABLES:
            raise InputError(f"{path} is a table, and this needs order books; give a tape or a state folder")
    return Inputs(paths, warn)


def dataset_engine(settings: Settings, named: ModelInputs | None, folder: Path) -> Engine:
    """With no strategy, and with the features that these inputs need."""
    engine = Engine(PluginLoader(folder))
    engine.roster.features.for_dataset = named
    engine.handle(events.Configure(0, settings))
    return engine


def _updated_markets(
    stream: Iterable[Event], engine: Engine, needed: set[str], warn: Warn
) -> Iterator[tuple[Market, bool]]:
    """The market after each message that left its book valid, and whether a gap came before it."""
    feeds, handle = engine.feeds, engine.handle
    for event in stream:
        if type(event) is events.BookUpdate or type(event) is events.Carryover:
            if feed := feeds.get(event.symbol):
                market = feed.market
                vectors, gap = market.vectors, not market.tradable(event.time_ns)
                handle(event)
                if market.vectors != vectors:
                    yield market, gap
            else:
                handle(event)
                if (feed := feeds.get(event.symbol)) and feed.market.vectors:
                    yield feed.market, True
        elif type(event) not in NOT_REPLAYED:
            handle(event)
        if engine.rows:
            for row in engine.take_rows():
                if isinstance(row, Notice) and row.event == "book_resync":
                    warn(row.describe())
                elif isinstance(row, Notice) and row.event == "feature_failed":
                    raise InputError(f"{row.symbol}: {row.detail.rpartition('; ')[0]}")
    if lacking := needed - feeds.keys():
        raise InputError(f"an input needs {min(lacking)}, which the recording lacks")


def _blocks(
    markets: Iterator[tuple[Market, bool]], with_book: bool, named: ModelInputs | None, everyone: Everyone
) -> Iterator[Rows]:
    codes: dict[str, int] = {}
    # For each symbol: its stretch, its code, and its two vectors as views that are quick to append.
    current: dict[str, tuple[int, int, memoryview, memoryview]] = {}
    stretches, tensor = count(), np.zeros(len(BOOK_COLUMNS))
    fill_book, tensor_view = book_filler(tensor) if with_book else None, tensor.data
    row, fillers = np.zeros(len(named.names) if named else 0), dict[str, BookRows]()
    while True:
        extras = bytearray()
        whole, mids, vectors, books = list[int](), array("d"), bytearray(), bytearray()
        for market, gap in islice(markets, ROWS_PER_BLOCK):
            if gap:
                code = codes.setdefault(market.symbol, len(codes))
                current[market.symbol] = next(stretches), code, market.features.data, market.normalised.data
                if named and market.symbol not in fillers:
                    fillers[market.symbol] = BookRows(named, market.symbol, everyone)
            stretch, code, raw, normalised = current[market.symbol]
            whole += (market.time_ns, code, stretch, market.warm)
            mids.append(market.mid)
            vectors += raw
            vectors += normalised
            if fill_book:
                fill_book(market.bids, market.asks, tensor)
                books += tensor_view
            if named:
                fillers[market.symbol].fill(row)
                extras += row.data
        if not (length := len(mids)):
            return
        time_ns, symbol, in_stretch, warm = np.array(whole, np.int64).reshape(length, -1).T.copy()
        both = np.frombuffer(vectors).reshape(length, 2, FEATURE_COUNT)
        yield Rows(
            time_ns=time_ns,
            symbols=list(codes),
            symbol=symbol,
            stretch=in_stretch,
            warm=warm.astype(bool),
            mid=np.frombuffer(mids),
            raw=both[:, 0],
            normalised=both[:, 1],
            book=np.frombuffer(books).reshape(length, -1),
            named=np.frombuffer(extras).reshape(length, -1),
            moves_bps=np.empty((length, 0)),
        )


def _with_moves(blocks: Iterator[Rows], horizons_ns: Array, stale_after_ns: int) -> Iterator[Rows]:
    """A block waits until each of its horizons has either passed or turned out to lie in a gap."""
    waiting: deque[Rows] = deque()

    def finish_oldest() -> Rows:
        time_ns, mid, stretch = (
            np.concatenate([getattr(block, name) for block in waiting])
            for name in ("time_ns", "mid", "stretch")
        )
        oldest = waiting.popleft()
        return replace(oldest, moves_bps=forward_moves_bps(time_ns, mid, stretch, len(oldest), horizons_ns))

    wait_ns = horizons_ns.max() + stale_after_ns
    for block in blocks:
        waiting.append(block)
        while block.time_ns[-1] > waiting[0].time_ns[-1] + wait_ns:
            yield finish_oldest()
    while waiting:
        yield finish_oldest()
