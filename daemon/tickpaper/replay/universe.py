"""Adds to a replay's events the rankings that a daemon would have made."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np

from tickpaper.bars.aggregate import aggregate
from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.bars.turnover import DailyTurnover, daily_turnover, rank_by_turnover
from tickpaper.data.candles import Candles
from tickpaper.engine.engine import Engine
from tickpaper.errors import InputError
from tickpaper.events import BarHistory, Event, Ranking, Trades
from tickpaper.settings import Universe
from tickpaper.units import DAY, MINUTE

FIRST_RANKING_NS = MINUTE  # into a recording, which may well end before midnight


def ranked_candles(
    stream: Iterator[Event],
    all_candles: Sequence[Candles],
    span: tuple[int, int],
    universe: Universe,
    engine: Engine,
) -> Iterator[Event]:
    """As in the daemon, a ranking follows the close of the day, and a symbol that joins is backfilled."""
    for candles in all_candles:
        if INTERVALS_NS[candles.interval] > DAY or np.isnan(candles.bars["volume"]).all():
            lack = f"those of {candles.symbol} are not"
            raise InputError(f"feed.universe needs candles of a day or less with a volume, and {lack}")
    by_symbol = {candles.symbol: candles for candles in all_candles}
    rankings = _rankings(all_candles, span, universe.days)
    for event in heapq.merge(stream, rankings, key=attrgetter("time_ns")):
        before = engine.roster.members
        yield event
        if type(event) is Ranking:
            for symbol in sorted(engine.roster.members - before):
                yield from _warm_up(by_symbol[symbol], engine, event.time_ns)


def _rankings(all_candles: Sequence[Candles], span: tuple[int, int], days: int) -> Iterator[Ranking]:
    first_ns = min(int(each.close_ns[0]) for each in all_candles)
    last_ns = max(int(each.close_ns[each.close_ns <= span[1]].max(initial=0)) for each in all_candles)
    start_ns = max(first_ns, span[0])
    turnovers = {each.symbol: daily_turnover(each.bars) for each in all_candles}
    if start_ns // DAY > (first_ns - 1) // DAY:
        opening = rank_by_turnover(turnovers, start_ns // DAY, days)
    else:  # no day has ended yet
        so_far = {each.symbol: daily_turnover(each.bars[each.close_ns <= start_ns]) for each in all_candles}
        opening = rank_by_turnover(so_far, start_ns // DAY + 1, 1)
    yield Ranking(start_ns + 1, opening)
    for today in range(start_ns // DAY + 1, (last_ns - 1) // DAY + 1):
        yield Ranking(today * DAY + 1, rank_by_turnover(turnovers, today, days))


def _warm_up(candles: Candles, engine: Engine, time_ns: int) -> Iterator[BarHistory]:
    feed, end = engine.feeds.get(candles.symbol), int(np.searchsorted(candles.close_ns, time_ns))
    for name, series in list(feed.bars.series.items()) if feed else ():
        interval = series.builder.interval
        each = -(-INTERVALS_NS[interval] // INTERVALS_NS[candles.interval])
        past = slice(max(end - 2 * (series.keep + 1) * each, 0), end)
        bars = candles.bars[past]
        if interval != candles.interval:
            bars = aggregate(bars, candles.close_ns[past], interval)[0]
        yield BarHistory(time_ns, candles.symbol, interval, time_ns, bars[-series.keep :].tobytes(), name)


def ranked_recording(stream: Iterator[Event], universe: Universe) -> Iterator[Event]:
    """By its own trades, unless it carries the rankings of the daemon that made it."""
    volumes: defaultdict[tuple[str, int], float] = defaultdict(float)
    turnovers: defaultdict[str, DailyTurnover] = defaultdict(dict)
    due_ns = 0
    for event in stream:
        if type(event) is Ranking:
            yield event
            yield from stream
            return
        if due_ns and event.time_ns >= due_ns:
            ranking = rank_by_turnover(turnovers, (due_ns - 1) // DAY + 1, universe.days)
            yield Ranking(event.time_ns, ranking)
            due_ns = (event.time_ns // DAY + 1) * DAY
        if type(event) is Trades:
            due_ns = due_ns or min(event.time_ns + FIRST_RANKING_NS, (event.time_ns // DAY + 1) * DAY)
            day, prints = event.time_ns // DAY, list(event.prints())
            volumes[event.symbol, day] += sum(abs(trade.size) for trade in prints)
            turnovers[event.symbol][day] = volumes[event.symbol, day] * prints[-1].price
        yield event
