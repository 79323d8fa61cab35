"""Fetches the bars that the stream has not brought, and the columns that it never does."""

from functools import partial

import numpy as np

from tickpaper import events
from tickpaper.bars.bar import INTERVALS_NS, bar_close_ns, bar_open_ns
from tickpaper.bars.series import BarSeries
from tickpaper.bybit.history import SAMPLE_PATIENCE_NS, closed_bars
from tickpaper.engine.engine import Engine
from tickpaper.service.bus import Bus
from tickpaper.service.rest_sync import Request, RestSync, keep_asking
from tickpaper.units import SECOND

# Bybit pushes klines every 1 to 60 s. A bar that is fetched before its kline comes would never trade.
KLINE_PATIENCE_NS = 75 * SECOND
BAR_PATIENCE_NS = 30 * SECOND
ASK_AGAIN_NS = 2 * SECOND
RECHECKED_NS = 10 * SAMPLE_PATIENCE_NS  # a sample that came too late for its own bar mends the window


class Backfill:
    """Owns what has been fetched for each series since the daemon started."""

    def __init__(self, rest_sync: RestSync, engine: Engine, bus: Bus) -> None:
        self._rest_sync, self._engine, self._bus = rest_sync, engine, bus
        self._fetched_until_ns: dict[tuple[str, str], int] = {}
        self._next_try_ns: dict[tuple[str, str], int] = {}

    async def run(self) -> None:
        await keep_asking(self._requests, "cannot_fetch_bars")

    def _requests(self) -> list[Request]:
        now_ns, wanted = self._bus.now_ns(), self._engine.wanted_symbols()
        return [
            partial(self._fetch, symbol, name, series)
            for symbol, feed in self._engine.feeds.items()
            for name, series in feed.bars.series.items()
            if symbol in wanted
            and self._engine.instruments[symbol].trading
            and now_ns >= self._next_try_ns.get((symbol, name), 0)
            and self._lacks_bars((symbol, name), series)
        ]

    def _lacks_bars(self, key: tuple[str, str], series: BarSeries) -> bool:
        until_ns = self._until_ns(key, series)
        overdue = series.next_close_ns <= until_ns and self._fetched_until_ns.get(key, 0) < until_ns
        return series.wants_history or overdue

    def _until_ns(self, key: tuple[str, str], series: BarSeries) -> int:
        """The latest close that is not left to its kline. A waiting bar has closed, by any clock."""
        interval = series.builder.interval
        is_following = key in self._fetched_until_ns and len(series.bars) > 0
        closed_ns = bar_open_ns(self._bus.now_ns() - KLINE_PATIENCE_NS * is_following, interval)
        return max([closed_ns, *(bar_close_ns(at, interval) for at in series.waiting["open_ns"].tolist())])

    async def _fetch(self, symbol: str, name: str, series: BarSeries) -> None:
        key, interval, columns = (symbol, name), series.builder.interval, series.rest_columns
        until_ns = self._until_ns(key, series)
        since_ns = max(
            until_ns - (series.keep + 1) * INTERVALS_NS[interval] * 31 // 30 - SAMPLE_PATIENCE_NS, 0
        )
        if len(series.bars) >= series.keep and not any(np.isnan(series.bars[each]).any() for each in columns):
            since_ns = max(since_ns, int(series.bars["open_ns"][-1]) - RECHECKED_NS * bool(columns))
        bars = await self._rest_sync.call(
            lambda rest: closed_bars(rest, symbol, interval, since_ns, until_ns, columns)
        )
        now_ns = self._bus.now_ns()
        reached_ns = bar_close_ns(int(bars["open_ns"][-1]), interval) if len(bars) else 0
        patience_ns = BAR_PATIENCE_NS + SAMPLE_PATIENCE_NS * bool(columns)
        if reached_ns >= until_ns or now_ns - until_ns > patience_ns:
            self._fetched_until_ns[key] = until_ns
        else:
            self._next_try_ns[key] = now_ns + ASK_AGAIN_NS
            if columns:  # a waiting bar goes on waiting for its sample
                until_ns = reached_ns
                if len(series.bars) and reached_ns < series.next_close_ns:
                    return
        self._bus.publish(events.BarHistory, symbol, interval, until_ns, bars.tobytes(), name)
