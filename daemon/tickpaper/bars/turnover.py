"""Ranks symbols by turnover. The daemon, replays and downloads share it, and so choose alike."""

from collections.abc import Mapping

import numpy as np

from tickpaper.arrays import Array
from tickpaper.units import DAY

DailyTurnover = dict[int, float]  # by the number of the UTC day


def daily_turnover(bars: Array) -> DailyTurnover:
    """A day's volume times its last close, which candles of any interval agree on."""
    if not len(bars):
        return {}
    days, first = np.unique(bars["open_ns"] // DAY, return_index=True)
    volumes = np.add.reduceat(np.nan_to_num(bars["volume"]), first)
    closes = bars["close"][np.append(first[1:], len(bars)) - 1]
    return dict(zip(days.tolist(), (volumes * closes).tolist(), strict=True))


def rank_by_turnover(turnovers: Mapping[str, DailyTurnover], today: int, days: int) -> tuple[str, ...]:
    """Over the `days` before today, the greatest first. One that did not trade yesterday is left out."""
    totals = {
        symbol: sum(by_day.get(day, 0.0) for day in range(today - days, today))
        for symbol, by_day in turnovers.items()
        if by_day.get(today - 1)
    }
    return tuple(sorted(totals, key=lambda symbol: (-totals[symbol], symbol)))
