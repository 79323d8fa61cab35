"""A seeded market, written out as frames or served live."""

import copy
import heapq
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from . import ticker_topic
from .book_topic import PUSH_PERIOD_MS, BookTopic
from .contracts import LAUNCH_MS, Contract, Notation
from .generated_past import GeneratedPast
from .liquidation_topic import LiquidationTopic
from .market import Clock, Json, Push, envelope, symbol_of
from .order_flow import STEP_MS, STEP_S, OrderFlow
from .past import Past
from .trade_topic import TradeTopic

DEFAULT_START_NS = 1_767_225_600 * 10**9  # 2026-01-01 00:00 UTC
ARCHIVE_SECONDS = 30


class GeneratedMarket:
    """A market in which each symbol's prices and sizes depend only on the seed, its name and the settings.

    `edge_bps` is the expected move of the mid over the next second, in the direction of a hidden state
    that shows in the book and the trades. At zero there is no such state and the mid is a martingale.
    `volatility_bps` is the standard deviation of one second's unpredictable move.
    `start_ns` and `feed_delay_ms` apply to `frames`; served live, frames carry the real time.
    `kinds` gives symbols a `symbolType`, such as "stock", or makes them "pre-market".
    `prices` gives symbols another starting price.
    """

    def __init__(
        self,
        symbols: Sequence[str],
        *,
        seed: int = 0,
        edge_bps: float = 0.0,
        start_ns: int | None = None,
        funding_interval_s: int = 28_800,
        volatility_bps: float = 0.75,
        feed_delay_ms: int = 5,
        kinds: Mapping[str, str] | None = None,
        prices: Mapping[str, float] | None = None,
    ) -> None:
        if isinstance(symbols, str) or not symbols or len(set(symbols)) != len(symbols):
            raise ValueError(f"symbols must be a list of one or more different names, not {symbols!r}")
        amounts = {"edge_bps": edge_bps, "volatility_bps": volatility_bps, "feed_delay_ms": feed_delay_ms}
        for name, amount in amounts.items():
            if not 0 <= amount < math.inf:
                raise ValueError(f"{name} must be zero or more, not {amount}")
        if funding_interval_s < 1:
            raise ValueError(f"funding_interval_s must be 1 or more, not {funding_interval_s}")
        self.kinds = dict(kinds or {})
        if unknown := self.kinds.keys() - set(symbols):
            raise ValueError(f"kinds names {sorted(unknown)}, which the market lacks")
        self.contracts = [
            replace(contract, start_price=(prices or {}).get(contract.symbol, contract.start_price))
            for contract in map(Contract.named, symbols)
        ]
        self.seed = seed
        self.edge_bps = edge_bps
        self.start_ns = DEFAULT_START_NS if start_ns is None else start_ns
        self.funding_interval_s = funding_interval_s
        self.volatility_bps = volatility_bps
        self.feed_delay_ms = feed_delay_ms

    def instruments_reply(self) -> Json:
        rows = [
            contract.instrument_row(self.funding_interval_s, self.kinds.get(contract.symbol, ""))
            for contract in self.contracts
        ]
        return envelope({"category": "linear", "list": rows, "nextPageCursor": ""}, self.start_ns // 10**6)

    def frames(self, seconds: float, depth: int = 50) -> Iterator[tuple[int, bytes]]:
        """(receive time in ns, frame) for the book, trades and tickers. Each call starts afresh."""
        if depth not in PUSH_PERIOD_MS:
            raise ValueError(f"depth must be one of {list(PUSH_PERIOD_MS)}, not {depth}")
        steps = round(seconds / STEP_S)
        return heapq.merge(*(self._frames_of(contract, steps, depth) for contract in self.contracts))

    def play(self, clock: Clock) -> "GeneratedPlayback":
        return GeneratedPlayback(self, clock)

    def pasts(self, start_ms: int) -> dict[str, Past]:
        settings = (self.seed, self.volatility_bps, self.funding_interval_s, start_ms)
        return {contract.symbol: GeneratedPast(contract, *settings) for contract in self.contracts}

    def archive_frames(self, symbol: str, day_ms: int) -> list[bytes]:
        day = copy.copy(self)
        day.contracts = [contract for contract in self.contracts if contract.symbol == symbol]
        day.seed, day.start_ns = self.seed + day_ms, day_ms * 10**6
        return [frame for _, frame in day.frames(ARCHIVE_SECONDS, 200)] if day_ms >= LAUNCH_MS else []

    def _frames_of(self, contract: Contract, steps: int, depth: int) -> Iterator[tuple[int, bytes]]:
        feed = SymbolFeed(self, contract)
        now_ms = self.start_ns // 10**6
        # The offset comes from the name, so that a symbol's times do not depend on its company.
        offset_ns = zlib.crc32(contract.symbol.encode()) % 900 * 1000
        received_ns = self.start_ns + self.feed_delay_ms * 10**6 + offset_ns
        yield received_ns, feed.book(depth, now_ms).snapshot(now_ms)
        for _ in range(steps):
            for position, (_topic, frame) in enumerate(feed.step(now_ms), start=1):
                yield received_ns + position * 1000, frame
            now_ms += STEP_MS
            received_ns += STEP_MS * 10**6


class SymbolFeed:
    """One symbol's order flow and the topics that publish it."""

    def __init__(self, market: GeneratedMarket, contract: Contract, liquidations: bool = False) -> None:
        self._contract = contract
        self._liquidations = LiquidationTopic(contract, market.seed) if liquidations else None
        self._notation = Notation(contract)
        self._flow = OrderFlow(contract, market.seed, market.edge_bps, market.volatility_bps)
        self._trades = TradeTopic(contract, market.seed)
        self._ticker = ticker_topic.TickerTopic(
            contract, market.seed, market.funding_interval_s, self._flow, self._trades
        )
        self._books: dict[int, BookTopic] = {}
        self._steps = self._changed_ms = 0
        self.still = False

    def book(self, depth: int, now_ms: int) -> BookTopic:
        """A depth costs nothing until it is first asked for; from then on it is published."""
        if depth not in self._books:
            self._books[depth] = BookTopic(self._contract.symbol, depth, self._flow, self._notation, now_ms)
        return self._books[depth]

    def step(self, now_ms: int) -> list[Push]:
        pushes = []
        seq = self._flow.seq
        for order in () if self.still else self._flow.step():
            pushes.append((self._trades.name, self._trades.push(order, self._notation, now_ms)))
            if self._liquidations:
                self._liquidations.observe(order, self._notation, now_ms)
        if self._liquidations and (frame := self._liquidations.push(self._steps, now_ms)):
            pushes.append((self._liquidations.name, frame))
        if self._flow.seq != seq:
            self._changed_ms = now_ms
        for book in self._books.values():
            if self._steps % book.period_steps == 0 and (frame := book.push(now_ms, self._changed_ms)):
                pushes.append((book.name, frame))
        ticker_due = self._steps % ticker_topic.PERIOD_STEPS == 0
        if ticker_due and (frame := self._ticker.push(self._notation, now_ms)):
            pushes.append((self._ticker.name, frame))
        self._steps += 1
        return pushes

    def change_tick_size(self, tick_size: str, now_ms: int) -> list[Push]:
        mid = self._flow.mid_ticks * self._notation.tick
        self._notation = Notation(replace(self._contract, tick_size=tick_size))
        return self._reopen(mid, now_ms)

    def reprice(self, price_ratio: float, size_ratio: float, now_ms: int) -> list[Push]:
        self._ticker.scale_open_interest(size_ratio, self._notation)
        return self._reopen(self._flow.mid_ticks * self._notation.tick * price_ratio, now_ms)

    def _reopen(self, mid: float, now_ms: int) -> list[Push]:
        self._flow.reopen(int(mid / self._notation.tick))
        for book in self._books.values():
            book.restate(self._notation, now_ms)
        return [(book.name, book.snapshot(now_ms)) for book in self._books.values()]


class GeneratedPlayback:
    """A generated market as it runs on a clock. It owns a feed for each symbol."""

    waits_for_clients = False

    def __init__(self, market: GeneratedMarket, clock: Clock) -> None:
        self._clock = clock
        self._feeds = {
            contract.symbol: SymbolFeed(market, contract, liquidations=True) for contract in market.contracts
        }
        self._kinds = {"publicTrade", "tickers", "allLiquidation"}
        self._kinds |= {f"orderbook.{depth}" for depth in PUSH_PERIOD_MS}
        self._steps = 0

    def now_ns(self) -> int:
        return self._clock()

    def next_due_s(self) -> float:
        return self._steps * STEP_S

    def advance(self) -> list[Push]:
        self._steps += 1
        now_ms = self._clock() // 10**6
        return [push for feed in self._feeds.values() for push in feed.step(now_ms)]

    def serves(self, topic: str) -> bool:
        kind, _, symbol = topic.rpartition(".")
        return kind in self._kinds and symbol in self._feeds

    def book_snapshot(self, topic: str) -> bytes:
        now_ms = self._clock() // 10**6
        return self._feeds[symbol_of(topic)].book(int(topic.split(".")[1]), now_ms).snapshot(now_ms)

    def change_tick_size(self, symbol: str, tick_size: str) -> list[Push]:
        feed = self._feeds.get(symbol)
        return feed.change_tick_size(tick_size, self._clock() // 10**6) if feed else []

    def hold_still(self, symbol: str, still: bool) -> None:
        self._feeds[symbol].still = still

    def reprice(self, symbol: str, price_ratio: float, size_ratio: float) -> list[Push]:
        return self._feeds[symbol].reprice(price_ratio, size_ratio, self._clock() // 10**6)
