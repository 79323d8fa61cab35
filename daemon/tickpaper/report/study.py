"""One pass over a journal's prices, shared by every window that is studied."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from tickpaper.grid import MID
from tickpaper.report.activity import Activity, Window
from tickpaper.report.prices import Prices
from tickpaper.report.records import Records, Rows, during
from tickpaper.report.results import Gaps
from tickpaper.report.tally import Tally
from tickpaper.report.trades import fill_mids
from tickpaper.units import NEVER


class Reader(Protocol):
    window: Window

    def add(self, activity: Activity, prices: Prices) -> None: ...


def prices_of(records: Records, symbol: str, end_ns: int, mids_until_ns: int) -> Prices:
    # A live journal's mids trail its fills by a few seconds, so the latest fills' quotes stand in.
    traders = [name for name, traded in records.fills.owners if traded == symbol and mids_until_ns < end_ns]

    def pieces() -> Iterator[Rows]:
        last_ns = 0
        late: list[tuple[int, float]] = []
        for points in records.mids.pieces(symbol):
            last_ns = points["time"][-1]
            yield points
        for fills in (piece for name in traders for piece in records.fills.pieces(name, symbol)):
            fills = fills[during(fills["time"], last_ns, NEVER)]
            has_book = (fills["bid"] > 0) & (fills["ask"] > 0) & ~fills["split"]
            mids = np.where(has_book, fill_mids(fills), fills["price"])
            late += zip(fills["time"].tolist(), mids.tolist(), strict=True)
        yield np.array(sorted(late), MID)

    most = records.mids.count(symbol) + sum(records.fills.count(name, symbol) for name in traders)
    return Prices(pieces(), most, mids_until_ns)


def study(records: Records, readers: Iterable[Reader], end_ns: int, mids_until_ns: int) -> dict[str, Gaps]:
    """Show each reader what its strategy did in each symbol. Returns the gaps in each symbol's prices."""
    by_strategy = defaultdict(list)
    for reader in readers:
        by_strategy[reader.window.strategy].append(reader)

    def show(symbol: str) -> Gaps:
        """A function of its own, so that one symbol's arrays are freed before the next is read."""
        prices = prices_of(records, symbol, end_ns, mids_until_ns)
        for strategy, own in by_strategy.items():
            if (strategy, symbol) in records.traders:
                activity = Activity(records, strategy, symbol, end_ns)
                for reader in own:
                    reader.add(activity, prices)
                del activity
        return prices.gaps(end_ns)

    return {symbol: show(symbol) for symbol in records.symbols()}


def tally_windows(records: Records, windows: Iterable[Window], end_ns: int) -> list[Tally]:
    """The money alone, in a finished replay."""
    tallies = [Tally(window, records) for window in windows]
    study(records, tallies, end_ns, end_ns)
    return tallies
