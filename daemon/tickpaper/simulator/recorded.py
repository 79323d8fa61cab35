"""A tape, played back byte for byte."""

import copy
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

import msgspec

from .market import Clock, Json, Push, is_book, symbol_of
from .past import GivenPast, Past


class _Header(msgspec.Struct):
    topic: str
    data: msgspec.Raw


class _Record(NamedTuple):
    received_ns: int
    topic: str
    frame: bytes


class RecordedMarket:
    """The market frames of a tape. Acks, pongs and other records are left out.

    The frames are held in memory, because a subscription is judged against the topics of the whole tape.
    """

    def __init__(self, frames: Iterable[tuple[int, bytes]], instruments_reply: Json) -> None:
        self._instruments_reply = instruments_reply
        self._records: list[_Record] = []
        decoder = msgspec.json.Decoder(_Header)
        for received_ns, frame in frames:
            try:
                topic = decoder.decode(frame).topic
            except msgspec.DecodeError:
                continue
            self._records.append(_Record(received_ns, topic, frame.rstrip(b"\r\n")))
        if not self._records:
            raise ValueError("the tape holds no market frames")

    def instruments_reply(self) -> Json:
        return copy.deepcopy(self._instruments_reply)

    def play(self, clock: Clock) -> "RecordedPlayback":
        return RecordedPlayback(self._records)

    def pasts(self, start_ms: int) -> dict[str, Past]:
        return {symbol: GivenPast() for symbol in {symbol_of(record.topic) for record in self._records}}

    def archive_frames(self, symbol: str, day_ms: int) -> list[bytes]:
        return []


class _BookMirror:
    """A book topic as a subscriber from the start would hold it."""

    def __init__(self) -> None:
        self._sides: dict[str, dict[Decimal, list[str]]] = {"b": {}, "a": {}}
        self._latest: Json = {}

    def apply(self, message: Json) -> None:
        self._latest = message
        for name, side in self._sides.items():
            for level in message["data"].get(name, ()):
                if float(level[1]):
                    side[Decimal(level[0])] = level
                else:
                    side.pop(Decimal(level[0]), None)

    def snapshot(self) -> bytes:
        levels = {
            name: [side[price] for price in sorted(side, reverse=name == "b")]
            for name, side in self._sides.items()
        }
        return msgspec.json.encode(self._latest | {"type": "snapshot", "data": self._latest["data"] | levels})


class RecordedPlayback:
    """A tape as it plays. It owns the place reached, and a mirror of each book for late subscribers."""

    waits_for_clients = True

    def __init__(self, records: list[_Record]) -> None:
        self._records = records
        self._played = 0
        self._now_ns = records[0].received_ns
        self._books: dict[str, _BookMirror] = {}
        self._topics = {record.topic for record in records}
        # A symbol that never traded, or was recorded without tickers, still has those topics.
        symbols = {symbol_of(topic) for topic in self._topics}
        kinds = ("publicTrade", "tickers", "allLiquidation")
        self._topics |= {f"{kind}.{symbol}" for kind in kinds for symbol in symbols}

    def now_ns(self) -> int:
        return self._now_ns

    def next_due_s(self) -> float | None:
        if self._played == len(self._records):
            return None
        return (self._records[self._played].received_ns - self._records[0].received_ns) / 1e9

    def advance(self) -> list[Push]:
        received_ns, topic, frame = self._records[self._played]
        self._played += 1
        self._now_ns = max(self._now_ns, received_ns)
        if is_book(topic):
            message = msgspec.json.decode(frame)
            if message.get("type") == "snapshot":
                self._books[topic] = _BookMirror()
            if topic in self._books:
                self._books[topic].apply(message)
        return [(topic, frame)]

    def serves(self, topic: str) -> bool:
        return topic in self._topics

    def book_snapshot(self, topic: str) -> bytes | None:
        return self._books[topic].snapshot() if topic in self._books else None

    def change_tick_size(self, symbol: str, tick_size: str) -> list[Push]:
        return []  # a tape's prices stay as they were recorded

    def hold_still(self, symbol: str, still: bool) -> None:
        raise ValueError("a tape plays as it was recorded")

    def reprice(self, symbol: str, price_ratio: float, size_ratio: float) -> list[Push]:
        raise ValueError("a tape plays as it was recorded")
