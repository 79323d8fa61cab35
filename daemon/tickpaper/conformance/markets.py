"""The generated markets that a plug-in is tried on."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tickpaper.bars.bar import OPTIONAL_COLUMNS, bar_close_ns, bar_open_ns, empty_bars
from tickpaper.bybit.instruments import Catalogue
from tickpaper.data.bookless import candle_events
from tickpaper.data.candles import SETTLEMENT, Candles
from tickpaper.data.inputs import ALWAYS
from tickpaper.events import Event
from tickpaper.instruments import Instrument
from tickpaper.plugins.api import BarNeed, Gate, Plugin, Strategy
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.tape import decode_record

SYMBOLS = ("BTCUSDT", "ETHUSDT")
BOOK_SECONDS = 150
BARS_AFTER_WARM_UP = 300
EDGE_BPS = 2.0  # so that a learner finds something to say
FIRST_BAR_NS = 1_577_836_800 * 10**9


class Scene(NamedTuple):
    events: list[Event]
    instruments: tuple[Instrument, ...]
    bookless: bool


def scenes_for(plugin: Plugin) -> list[Scene]:
    """Bars for one that asks for them, and books for one that can hear them."""
    kind = type(plugin)
    hears_books = kind.on_book not in (Strategy.on_book, Gate.on_book)  # type: ignore[attr-defined]
    hears_trades = getattr(kind, "on_trades", Strategy.on_trades) is not Strategy.on_trades
    scenes = [_bars(plugin.bars)] if plugin.bars else []
    return [*scenes, _books()] if hears_books or hears_trades or not scenes else scenes


@cache
def _instruments() -> tuple[Instrument, ...]:
    rows = GeneratedMarket(SYMBOLS).instruments_reply()["result"]["list"]
    return tuple(Catalogue(rows, "the generated market").instruments.values())


@cache
def _books() -> Scene:
    """With a silence part-way, which is a gap."""
    frames = list(GeneratedMarket(SYMBOLS, edge_bps=EDGE_BPS).frames(BOOK_SECONDS * 0.6))
    resumed = GeneratedMarket(SYMBOLS, seed=1, edge_bps=EDGE_BPS, start_ns=frames[-1][0] + 11 * 10**9)
    records = (decode_record(*row) for row in (*frames, *resumed.frames(BOOK_SECONDS * 0.4)))
    return Scene([record for record in records if isinstance(record, Event)], _instruments(), False)


def _bars(need: BarNeed) -> Scene:
    count = need.warm_up + BARS_AFTER_WARM_UP
    edges_ns = [bar_open_ns(FIRST_BAR_NS, need.interval)]
    for _ in range(count):
        edges_ns.append(bar_close_ns(edges_ns[-1], need.interval))
    series = []
    for seed, symbol in enumerate(SYMBOLS):
        random, bars = np.random.default_rng(seed), empty_bars(count)
        # Ten steps to a bar, with volatility and drift that come and go.
        volatility = 0.001 * np.exp(np.sin(np.arange(count * 10) / 300))
        drift = np.repeat(random.normal(0, 0.3, count // 8 + 1), 80)[: count * 10]
        path = 1000 * np.exp(np.cumsum(volatility * (drift + random.standard_t(4, count * 10))))
        path = path.round(1).reshape(count, 10)
        bars["open_ns"], bars["open"], bars["close"] = edges_ns[:-1], path[:, 0], path[:, -1]
        bars["high"], bars["low"] = path.max(axis=1), path.min(axis=1)
        for column in ("volume", *OPTIONAL_COLUMNS):
            bars[column] = random.lognormal(0, 0.3, count)
        bars["taker_buy_volume"] = bars["volume"] * random.uniform(0.3, 0.7, count)
        bars["funding_rate"] = random.normal(1e-4, 1e-4, count)
        series.append(Candles(symbol, need.interval, bars, np.array(edges_ns[1:]), np.zeros(0, SETTLEMENT)))
    return Scene(list(candle_events(series, [need.interval], ALWAYS, None)), _instruments(), True)
