"""Takes real orders out of the books that recorded them.

No book holds a paper order. Left in, a real order would be one more arrival that its paper twin may have to
wait behind. Its neighbours at that price must stay, so it takes several readings of a tape to play them all.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal

import numpy as np

from tickpaper import events
from tickpaper.data.orders import RealOrder
from tickpaper.events import BookUpdate, Event
from tickpaper.replay.shadow import CLOSE_ENOUGH_NS

Level = tuple[str, float]  # side and price


def _level(order: RealOrder) -> Level:
    return order.side, float(order.price)


def _leaves_ns(order: RealOrder) -> int:
    return order.first_fill_ns or order.cancel_ns


def strangers(orders: Iterable[RealOrder]) -> list[list[RealOrder]]:
    """Groups whose members never stand in one queue together, and so can share a reading."""
    groups = defaultdict(list)
    taken_until: dict[Level, dict[int, int]] = defaultdict(dict)  # by group
    for order in sorted(orders, key=lambda order: order.placed_ns):
        taken, group = taken_until[_level(order)], 0
        while taken.get(group, 0) >= order.placed_ns:
            group += 1
        taken[group] = _leaves_ns(order) + 2 * CLOSE_ENOUGH_NS  # past any fill that would still be right
        groups[group].append(order)
    return list(groups.values())


def unpack(update: BookUpdate) -> tuple[list[int], dict[Level, float]]:
    """A book message's header, and its sizes."""
    header = np.frombuffer(update.message, np.int64, events.BOOK_HEADER).tolist()
    rows = np.frombuffer(update.message)[events.BOOK_HEADER :].reshape(-1, 2).tolist()
    sides = ["buy"] * header[events.BID_COUNT] + ["sell"] * header[events.ASK_COUNT]
    return header, {(side, price): size for side, (price, size) in zip(sides, rows, strict=True)}


class _BookWithout:
    def __init__(self, orders: list[RealOrder]) -> None:
        arrivals = [(order.placed_ns, _level(order), order.qty) for order in orders]
        departures = [(_leaves_ns(order), _level(order), -order.qty) for order in orders]
        self._moves = sorted(arrivals + departures, reverse=True)
        self._own: dict[Level, Decimal] = defaultdict(Decimal)
        self._recorded: dict[Level, float] = {}
        self._published: dict[Level, float] = {}

    def rewrite(self, update: BookUpdate) -> BookUpdate:
        header, sizes = unpack(update)
        time_ns, exchange_ms, sequence, update_id, depth, is_snapshot, _, _ = header
        if is_snapshot:
            self._recorded, self._published = {}, {}
        self._recorded |= sizes
        while self._moves and self._moves[-1][0] < time_ns:
            _, level, qty = self._moves.pop()
            self._own[level] += qty
            sizes[level] = self._recorded.get(level, 0.0)
        bids: list[events.Level] = []
        asks: list[events.Level] = []
        for level, size in sizes.items():
            others = max(0.0, size - float(self._own[level]))
            if others != self._published.get(level, 0.0):
                self._published[level] = others
                (bids if level[0] == "buy" else asks).append((level[1], others))
        return events.book_update(
            time_ns, update.symbol, bids, asks, bool(is_snapshot), depth, update_id, exchange_ms, sequence
        )


def without(stream: Iterable[Event], symbol: str, orders: list[RealOrder]) -> Iterator[Event]:
    """The stream until the last of these orders is cancelled, with books that do not hold them."""
    by_depth: dict[int, _BookWithout] = defaultdict(lambda: _BookWithout(orders))
    last_ns = max(order.cancel_ns for order in orders)
    for event in stream:
        if isinstance(event, BookUpdate) and event.symbol == symbol:
            yield by_depth[memoryview(event.message).cast("q")[events.DEPTH]].rewrite(event)
        else:
            yield event
        if event.time_ns > last_ns:
            return
