"""Downloads candles with their funding, open interest and long/short ratio."""

import time
from collections.abc import Callable

from tickpaper.bars.bar import INTERVALS_NS, bar_close_ns, bar_open_ns
from tickpaper.bybit.history import add_funding, closed_bars
from tickpaper.bybit.rest import KLINE_PAGE, BadParameterError, BybitRest
from tickpaper.data.downloads.candle_file import CandleFile
from tickpaper.data.downloads.retry import with_retries
from tickpaper.errors import InputError
from tickpaper.units import MILLISECOND

SAVE_EVERY_S = 10  # each save writes the whole file


class CandleDownload:
    """Fetches what the file lacks, outwards from what it holds, so that any stop leaves no hole."""

    def __init__(
        self, rest: BybitRest, file: CandleFile, since_ns: int, until_ns: int, warn: Callable[[str], None]
    ) -> None:
        self._rest, self._file, self._warn = rest, file, warn
        interval = file.interval
        since_ns, until_ns = bar_open_ns(since_ns, interval), bar_open_ns(until_ns, interval)
        held = (file.first_open_ns, bar_close_ns(file.last_open_ns, interval)) if file else (until_ns,) * 2
        step_ns = KLINE_PAGE * INTERVALS_NS[interval]
        self._later = [(at, min(at + step_ns, until_ns)) for at in range(held[1], until_ns, step_ns)]
        self._earlier = [(max(at - step_ns, since_ns), at) for at in range(held[0], since_ns, -step_ns)]
        self.pages = len(self._later) + len(self._earlier)
        self._saved_s = time.monotonic()

    def run(self, advance: Callable[[int], None]) -> None:
        try:
            for _, until_ns in self._later:
                # From the file's end, since the page before may have held back its last candles.
                self._page(bar_close_ns(self._file.last_open_ns, self._file.interval), until_ns)
                advance(1)
            for span in self._earlier:
                if not self._page(*span) and not self._has_candles_before(span[0]):
                    break
                advance(1)
        except BadParameterError as error:
            raise InputError(f"Bybit refused {self._file.symbol} ({error}); check the symbol") from None
        finally:
            self._file.save()

    def _page(self, since_ns: int, until_ns: int) -> int:
        rest, symbol, interval = self._rest, self._file.symbol, self._file.interval
        sampled = ("open_interest", "long_short_ratio")
        bars = with_retries(
            lambda: closed_bars(rest, symbol, interval, since_ns, until_ns, sampled), self._warn
        )
        if len(bars):
            self._file.add(bars, with_retries(lambda: add_funding(rest, symbol, interval, bars), self._warn))
        if time.monotonic() - self._saved_s >= SAVE_EVERY_S:
            self._file.save()
            self._saved_s = time.monotonic()
        return len(bars)

    def _has_candles_before(self, time_ns: int) -> bool:
        """Tells a halt in trading from the time before the listing."""
        query = (self._file.symbol, self._file.interval, 0, max(0, time_ns // MILLISECOND - 1), 1)
        return bool(with_retries(lambda: self._rest.klines(*query), self._warn)[0])
