"""One pass over a journal's prices, shared by every window that is studied."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol

from tickpaper.report.activity import Activity, Window
from tickpaper.report.prices import Prices
from tickpaper.report.records import Records
from tickpaper.report.results import Gaps
from tickpaper.report.tally import Tally


class Reader(Protocol):
    window: Window

    def add(self, activity: Activity, prices: Prices) -> None: ...


def prices_of(records: Records, symbol: str, end_ns: int, mids_until_ns: int) -> Prices:
    # Only a live journal's mids can trail its fills.
    traders = sorted(records.traders()) if mids_until_ns < end_ns else []
    fills = [records.fills.of(*trader) for trader in traders if trader[1] == symbol]
    return Prices(records.mids(symbol), fills, mids_until_ns)


def study(records: Records, readers: Iterable[Reader], end_ns: int, mids_until_ns: int) -> dict[str, Gaps]:
    """Show each reader what its strategy did in each symbol. Returns the gaps in each symbol's prices."""
    by_strategy = defaultdict(list)
    for reader in readers:
        by_strategy[reader.window.strategy].append(reader)
    traders, gaps = records.traders(), {}
    for symbol in records.symbols():
        prices = prices_of(records, symbol, end_ns, mids_until_ns)
        gaps[symbol] = prices.gaps(end_ns)
        for strategy in [strategy for strategy in by_strategy if (strategy, symbol) in traders]:
            activity = Activity(records, strategy, symbol, end_ns)
            for reader in by_strategy[strategy]:
                reader.add(activity, prices)
    return gaps


def tally_windows(records: Records, windows: Iterable[Window], end_ns: int) -> list[Tally]:
    """The money alone, in a finished replay."""
    tallies = [Tally(window, records) for window in windows]
    study(records, tallies, end_ns, end_ns)
    return tallies
