"""One symbol in the engine: its market, and everyone who follows it."""

import math
import struct
from typing import Literal

from msgspec import Struct, field

from tickpaper.account import funding
from tickpaper.account.funding import FundingSchedule, MissedFunding
from tickpaper.bars.series import BarSeries
from tickpaper.clock import Clock
from tickpaper.engine.bar_feed import BarFeed
from tickpaper.engine.trader import Trader
from tickpaper.events import BookUpdate, Carryover, FundingHistory, Ticker, Trades
from tickpaper.market.book import APPLIED, CROSSED, GAP, IGNORED
from tickpaper.market.history import FULL_BYTES
from tickpaper.market.market import Market
from tickpaper.plugins.guard import GuardedGate
from tickpaper.rows import MidsRow, Notice, Row
from tickpaper.units import HOUR, MILLISECOND, MINUTE, SECOND, exact, iso_time

RESYNC_CAUSES = {GAP: "an update id was skipped", CROSSED: "the book crossed"}
BOOK_HOLE_NS = MINUTE
TRADES_HOLE_NS = HOUR
pack_mid = struct.Struct("<qd").pack


class ListingState(Struct):
    funding: FundingSchedule = field(default_factory=FundingSchedule)
    history_follows: bool = (
        False  # whether funding and bars missed in a gap will come from the exchange's history
    )
    resyncs: int = 0
    series: dict[str, BarSeries] = field(default_factory=dict)
    mids: bytearray = field(default_factory=bytearray)  # not journalled yet


class Listing:
    def __init__(self, market: Market, state: ListingState, clock: Clock, rows: list[Row]) -> None:
        self.market = market
        self.state = state
        self.traders: list[Trader] = []
        self.gates: dict[str, GuardedGate] = {}
        self._funding = state.funding
        self._mids = state.mids
        self._clock = clock
        self._rows = rows
        self.bars = BarFeed(self, state.series)

    def on_book(self, update: BookUpdate) -> None:
        market = self.market
        if update.exchange_ms >= self._funding.check_ms:
            self._settle_funding(update.exchange_ms)
        was_valid, last_ns, last_mid = market.valid, market.time_ns, market.mid
        outcome = market.apply_book(update)
        if len(market.history.log) > FULL_BYTES:
            self.flush_history()
        if outcome != APPLIED:
            return self._on_unusable_book(outcome, was_valid)
        if not was_valid or update.time_ns - last_ns > market.stale_after_ns:
            self._on_book_back(last_ns if was_valid else None)
        elif market.mid != last_mid:
            self._mids += pack_mid(update.time_ns, market.mid)
        if update.exchange_ms >= self.bars.due_ms:
            self.bars.on_time(update.exchange_ms)
        if self.gates:
            for gate in self.gates.values():
                gate.on_book()
        for trader in self.traders:
            trader.on_book()
        return None

    def on_trades(self, trades: Trades) -> None:
        new = self.market.apply_trades(trades)
        if new is not None:
            for trader in self.traders:
                if trader.hears_trades or trader.venue.orders:
                    trader.on_trades(new)
            if self.bars.series:
                if self._in_a_hole(new):
                    self.bars.interrupt()
                self.bars.on_trades(new)

    def on_ticker(self, ticker: Ticker) -> None:
        # Settle first: this ticker's mark and rate belong to the next interval.
        if ticker.exchange_ms >= self._funding.check_ms:
            self._settle_funding(ticker.exchange_ms)
        self.market.apply_ticker(ticker)
        merged = self.market.ticker
        self._funding.announce(ticker.exchange_ms, merged.next_funding_ms, merged.funding_rate)
        if ticker.mark:
            for trader in self.traders:
                trader.on_quote()

    def on_carryover(self, carried: Carryover) -> None:
        """News only to a replay that starts at this tape file."""
        if carried.ticker and carried.ticker.exchange_ms > self.market.ticker.exchange_ms:
            self.on_ticker(carried.ticker)
        if carried.book and carried.book.exchange_ms > self.market.book_stamp[1]:
            self.on_book(carried.book)
        self.bars.take_carried(carried.bars)

    def on_funding_history(self, history: FundingHistory) -> None:
        span = (history.after_ms, history.until_ms)
        self._funding.missed = [gap for gap in self._funding.missed if (gap.after_ms, gap.until_ms) != span]
        for trader in self.traders:
            funding.settle_owed(trader.desk.account, history)
            trader.desk.review()

    def carryover(self, time_ns: int) -> Carryover:
        market = self.market
        book = market.snapshot(time_ns) if market.tradable(time_ns) else None
        ticker = market.ticker.as_event(time_ns, market.symbol) if market.ticker.time_ns else None
        return Carryover(time_ns, market.symbol, book, ticker, self.bars.to_carry())

    def interrupt(self) -> None:
        market = self.market
        self._funding.interrupt(max(market.book_stamp[1], market.ticker.exchange_ms))
        if market.valid:
            self._mids += pack_mid(market.time_ns + 1, math.nan)
        market.invalidate()
        self.bars.interrupt()
        self._tell_of_gap()

    def flush_history(self) -> None:
        self.market.history.flush([trader.venue for trader in self.traders])

    def notify(self, level: Literal["info", "warning", "error"], event: str, detail: str) -> None:
        self._rows.append(Notice(self._clock.now_ns, level, event, "", self.market.symbol, detail))

    def journal_mids(self) -> None:
        if self._mids:
            self._rows.append(MidsRow(self._clock.now_ns, self.market.symbol, bytes(self._mids)))
            self._mids.clear()

    def _in_a_hole(self, trades: Trades) -> bool:
        """Whether the recording broke off before these trades, rather than the market going quiet."""
        if self.market.vectors:
            return trades.time_ns - self.market.time_ns > BOOK_HOLE_NS
        frames = self.market.recent_trades.frames
        return len(frames) > 1 and trades.time_ns - frames[-2].time_ns > TRADES_HOLE_NS

    def _on_book_back(self, silent_since_ns: int | None) -> None:
        market = self.market
        if silent_since_ns is not None:
            self._mids += pack_mid(silent_since_ns + market.stale_after_ns, math.nan)
            silence = f"no book message for {(market.time_ns - silent_since_ns) / SECOND:.1f} s"
            self._tell_of_gap("book_silent", silence)
            if market.time_ns - silent_since_ns > BOOK_HOLE_NS:
                self.bars.interrupt()
        self._mids += pack_mid(market.time_ns, market.mid)

    def _on_unusable_book(self, outcome: int, was_valid: bool) -> None:
        if was_valid and outcome != IGNORED:
            self._mids += pack_mid(self._clock.now_ns, math.nan)
        if outcome in RESYNC_CAUSES:
            self.state.resyncs += 1
            self._tell_of_gap("book_resync", f"{RESYNC_CAUSES[outcome]}; nothing trades until a snapshot")
        elif outcome != IGNORED and was_valid:
            self._tell_of_gap()

    def _tell_of_gap(self, event: str = "", detail: str = "") -> None:
        if event:
            self.notify("warning", event, detail)
        for gate in self.gates.values():
            gate.on_gap()
        for trader in self.traders:
            trader.on_gap()

    def _settle_funding(self, exchange_ms: int) -> None:
        due, source = self._funding.advance(exchange_ms), "live"
        symbol = self.market.symbol
        if isinstance(due, MissedFunding):
            if self.state.history_follows:
                self._funding.missed.append(due)
                for trader in self.traders:
                    funding.owe(trader.desk.account, symbol, due)
                return
            span = f"{iso_time(due.after_ms * MILLISECOND)} to {iso_time(due.until_ms * MILLISECOND)}"
            detail = f"no data from {span}: the next known settlement is charged at the last known rate"
            self.notify("warning", "funding_estimated", detail)
            due, source = due.expected_ms, "estimated"
        if due is not None:
            rate, mark = exact(self._funding.rate), exact(self.market.mark)
            for trader in self.traders:
                funding.settle_held(trader.desk.account, symbol, due, rate, mark, source)
                trader.desk.review()
