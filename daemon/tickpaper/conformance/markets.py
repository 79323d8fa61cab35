"""The generated markets that a plug-in is tried on."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tickpaper.bars.bar import INTERVALS_NS, OPTIONAL_COLUMNS, bar_close_ns, bar_open_ns, empty_bars
from tickpaper.bybit.instruments import Catalogue
from tickpaper.data.bookless import candle_events
from tickpaper.data.candles import SETTLEMENT, Candles
from tickpaper.data.inputs import ALWAYS
from tickpaper.events import Event, Message, one_by_one
from tickpaper.instruments import Instrument
from tickpaper.plugins.api import BarNeed, Plugin
from tickpaper.plugins.inputs import Source
from tickpaper.plugins.portfolio import Portfolio
from tickpaper.simulator import GeneratedMarket
from tickpaper.storage.tape import decode_record

SYMBOLS = ("BTCUSDT", "ETHUSDT")
MANY_SYMBOLS = (*SYMBOLS, *(f"COIN{number}USDT" for number in range(10)))  # enough to rank
NAME = "trial"
BOOK_SECONDS = 150
BARS_AFTER_WARM_UP = 300
EDGE_BPS = 2.0  # so that a learner finds something to say
FIRST_BAR_NS = 1_577_836_800 * 10**9


class Scene(NamedTuple):
    events: list[Event]
    instruments: tuple[Instrument, ...]
    bookless: bool


def scenes_for(
    plugin: Plugin, symbols: tuple[str, ...] | None, sources: Sequence[Source] = ()
) -> list[Scene]:
    """Bars for one that asks for them, and books for one that can hear them."""
    named = (symbols or ())[: len(MANY_SYMBOLS)]
    if others := [source.symbol for source in sources if source.symbol]:
        named = tuple(dict.fromkeys([*others, *(named or SYMBOLS)[:2]]))
    needs = (*plugin.bar_needs, *(source.bars for source in sources if source.bars))
    scenes = []
    if plugin.bar_needs:
        scenes.append(_bars(needs, named or (MANY_SYMBOLS if isinstance(plugin, Portfolio) else SYMBOLS)))
    if not scenes or any(map(plugin.defines, ("on_book", "on_trades", "on_timer"))):
        scenes.append(_books(named[: 2 + len(others)] or SYMBOLS))
    messages = getattr(plugin, "example_messages", ())
    return [scene._replace(events=_with_messages(scene.events, messages)) for scene in scenes]


def _with_messages(events: list[Event], messages: Sequence[dict[str, Any]]) -> list[Event]:
    """Evenly spaced through the second half."""
    events = events.copy()
    for number, message in enumerate(messages):
        place = len(events) // 2 + number * len(events) // (2 * len(messages))
        events.insert(place, Message(events[place].time_ns, NAME, msgspec.json.encode(message).decode()))
    return events


@cache
def _instruments(symbols: tuple[str, ...]) -> tuple[Instrument, ...]:
    rows = GeneratedMarket(symbols).instruments_reply()["result"]["list"]
    return tuple(Catalogue(rows, "the generated market").instruments.values())


@cache
def _books(symbols: tuple[str, ...]) -> Scene:
    """With a silence part-way, which is a gap."""
    frames = list(GeneratedMarket(symbols, edge_bps=EDGE_BPS).frames(BOOK_SECONDS * 0.6))
    resumed = GeneratedMarket(symbols, seed=1, edge_bps=EDGE_BPS, start_ns=frames[-1][0] + 11 * 10**9)
    records = (decode_record(*row) for row in (*frames, *resumed.frames(BOOK_SECONDS * 0.4)))
    return Scene([record for record in records if isinstance(record, Event)], _instruments(symbols), False)


def _bars(needs: tuple[BarNeed, ...], symbols: tuple[str, ...]) -> Scene:
    """Candles of the finest interval, from which the others are made."""
    finest = min((need.interval for need in needs), key=INTERVALS_NS.__getitem__)
    warm_up_ns = max((need.warm_up + 1) * INTERVALS_NS[need.interval] for need in needs)
    count = (warm_up_ns + (BARS_AFTER_WARM_UP - 1) * INTERVALS_NS[needs[0].interval]) // INTERVALS_NS[finest]
    edges_ns = [bar_open_ns(FIRST_BAR_NS, finest)]
    for _ in range(count):
        edges_ns.append(bar_close_ns(edges_ns[-1], finest))
    series = []
    for seed, symbol in enumerate(symbols):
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
        series.append(Candles(symbol, finest, bars, np.array(edges_ns[1:]), np.zeros(0, SETTLEMENT)))
    return Scene(
        list(one_by_one(candle_events(series, [need.interval for need in needs], ALWAYS, None))),
        _instruments(symbols),
        True,
    )
