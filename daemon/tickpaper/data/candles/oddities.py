"""What is odd about some candles, though no reason to refuse them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tickpaper.arrays import Array
from tickpaper.bars.aggregate import bar_bounds
from tickpaper.data.candles.breaks import jumps
from tickpaper.data.candles.intervals import INTERVAL_OF, spell
from tickpaper.units import iso_time

SYMBOLS_NAMED = 5


class Oddities:
    """Gives one warning for each file and kind, however many symbols the file holds."""

    def __init__(self) -> None:
        self._times_ns = defaultdict[tuple[str, str], dict[str, Array]](dict)

    def note(self, file: str, symbol: str, bars: Array, close_ns: Array, step_ns: int) -> None:
        opens, volumes = bars["open_ns"].copy(), bars["volume"].copy()  # several times as quick to scan
        interval = INTERVAL_OF.get(step_ns)
        grid = bar_bounds(opens, interval)[0] if interval else opens - opens % step_ns
        found = {
            "gap(s) between candles": close_ns[:-1][opens[1:] - close_ns[:-1] > step_ns // 2],
            "jump(s) in price, as in a split or a change of units": opens[np.logical_or(*jumps(bars))],
            f"candle(s) off Bybit's {spell(step_ns)} grid": opens[opens != grid],
            "candle(s) with zero volume": opens[volumes == 0],
            "candle(s) without a volume": opens[np.isnan(volumes)],
        }
        for what, times_ns in found.items():
            if len(times_ns):
                self._times_ns[file, what][symbol] = times_ns

    def warnings(self, names_symbols: bool) -> Iterator[str]:
        for (file, what), by_symbol in self._times_ns.items():
            count = sum(map(len, by_symbol.values()))
            first = iso_time(min(int(times_ns[0]) for times_ns in by_symbol.values()))
            where = f", in {', '.join(list(by_symbol)[:SYMBOLS_NAMED])}" * names_symbols
            if len(by_symbol) > SYMBOLS_NAMED:
                where += f" and {len(by_symbol) - SYMBOLS_NAMED} more"
            yield f"{file}: {count:,} {what}, the first at {first}{where}"
