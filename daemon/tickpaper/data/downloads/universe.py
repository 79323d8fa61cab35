"""The symbols that a universe would have held."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from tickpaper.bars.turnover import DailyTurnover, daily_turnover, rank_by_turnover
from tickpaper.bybit.history import closed_bars
from tickpaper.bybit.rest import BadParameterError, BybitRest
from tickpaper.data.downloads.retry import with_retries
from tickpaper.data.downloads.together import Advance, run_together
from tickpaper.settings import Universe
from tickpaper.units import DAY


def past_members(
    rest: BybitRest,
    universe: Universe,
    pool: Collection[str],
    span: tuple[int, int],
    warn: Callable[[str], None],
) -> list[str]:
    """Each that led on some day, delisted since or not. Today's leaders alone would flatter a replay."""
    if not pool:
        pool = with_retries(lambda: rest.catalogue(statuses=("PreLaunch", "Closed")), warn).instruments
    first, last = span[0] // DAY, span[1] // DAY

    def fetch(symbol: str, advance: Advance) -> DailyTurnover:
        advance(1)
        ask = partial(closed_bars, rest, symbol, "1d", (first - universe.days) * DAY, span[1])
        with suppress(BadParameterError):
            return daily_turnover(with_retries(ask, warn))
        return {}

    turnovers = dict(zip(pool, run_together(partial(fetch, symbol) for symbol in pool), strict=True))
    members: set[str] = set()
    for today in range(first, last + 1):
        # A replay of the download knows nothing before its first day, so its first windows are shorter.
        for days in {universe.days, max(min(universe.days, today - first), 1)}:
            members.update(rank_by_turnover(turnovers, today, days)[: universe.top])
    return sorted(members)
