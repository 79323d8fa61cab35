"""One symbol in the engine: its market, and everyone who follows it."""

import math
import struct
from bisect import insort
from functools import partial
from itertools import islice

from msgspec import Struct, field

from tickpaper.account.doubts import doubt_break, doubt_funding
from tickpaper.account.funding import FundingSchedule, MissedFunding
from tickpaper.arrays import Array
from tickpaper.bars.series import BarSeries
from tickpaper.clock import Clock
from tickpaper.engine.bar_feed import BarFeed
from tickpaper.engine.features import BookFeatureHost, SymbolFeatures
from tickpaper.engine.splits import SplitState, SplitWatch
from tickpaper.engine.trader import Trader
from tickpaper.events import (
    BookUnchanged,
    BookUpdate,
    Candle,
    CandleBreak,
    CandleOpen,
    Carryover,
    FundingHistory,
    Settlement,
    Ticker,
    Trades,
    is_delta,
)
from tickpaper.instruments import Instrument
from tickpaper.market.book import APPLIED, CROSSED, GAP, IGNORED
from tickpaper.market.history import FULL_BYTES
from tickpaper.market.market import Market
from tickpaper.market.trades import PassedTrades
from tickpaper.plugins import views
from tickpaper.plugins.gates import GateHost
from tickpaper.plugins.warden import Warden
from tickpaper.rows import Level, MidsRow, Notice, Row, SettlementRow
from tickpaper.settings import PluginSettings
from tickpaper.units import DAY, HOUR, MILLISECOND, MINUTE, SECOND, exact, iso_time

RESYNC_CAUSES = {GAP: "an update id was skipped", CROSSED: "the book crossed"}
BOOK_HOLE_NS = MINUTE
TRADES_HOLE_NS = HOUR
LATE_NS = 2 * SECOND
pack_mid = struct.Struct("<qd").pack


class FeedState(Struct):
    history_follows: bool  # whether funding and bars missed in a gap will come from the exchange's history
    funding: FundingSchedule = field(default_factory=FundingSchedule)
    resyncs: int = 0
    mids: bytearray = field(default_factory=bytearray)  # not journalled yet
    split: SplitState = field(default_factory=SplitState)


def _was_quiet(update: BookUpdate, last_ns: int) -> bool:
    """Bybit sends only changes. A delta that follows on from the last, and is not late, has missed none."""
    is_fresh = abs(update.time_ns - update.exchange_ms * MILLISECOND) < LATE_NS
    return is_delta(update) and is_fresh and update.time_ns - last_ns <= BOOK_HOLE_NS


class SymbolFeed:
    """Owns one symbol's market, funding schedule, bars and gates, and passes each event on to its traders."""

    def __init__(
        self,
        market: Market,
        state: FeedState,
        series: dict[str, BarSeries],
        clock: Clock,
        rows: list[Row],
        warden: Warden,
    ) -> None:
        self.market = market
        self.state = state
        self.traders: list[Trader] = []
        self.acting_after_close: list[Trader] = []
        self.gates: dict[str, GateHost] = {}
        self.bars = BarFeed(market, state.funding, series, state.history_follows)
        self.features = SymbolFeatures(market, self.bars, self.notify, warden)
        self._before_traders: list[BookFeatureHost | GateHost] = []
        self._funding = state.funding
        self._mids = state.mids
        self._clock = clock
        self._rows = rows
        self._warden = warden
        self._splits: SplitWatch | None = None
        self._settled_ns = 0

    def add_trader(self, trader: Trader) -> None:
        # By name, so that the order does not depend on when each strategy was added.
        insort(self.traders, trader, key=lambda other: other.account.name)

    def add_gate(self, name: str, settings: PluginSettings) -> GateHost:
        on_failure = partial(self._on_gate_failure, name)
        self.gates[name] = GateHost(self._warden, name, settings, views.Market(self.market), on_failure)
        return self.gates[name]

    def show_instrument(self, instrument: Instrument) -> None:
        watch = SplitWatch(self.market, self.state.split, self.traders, self._clock, self.notify)
        self._splits = watch if instrument.can_split else None
        for gate in self.gates.values():
            gate.show_instrument(instrument)

    def serve(self, gates: dict[str, GateHost]) -> None:
        """Call it once these gates, and the traders' plug-ins, have started."""
        self.gates = gates
        on_books = [gate for gate in gates.values() if gate.plugin and gate.plugin.defines("on_book")]
        self._before_traders = [*self.features.on_books.values(), *on_books]
        other_bars = [
            reader for trader in self.traders if trader.guard.plugin for reader in trader.timeframes.others
        ]
        self.bars.serve(list(gates.values()), [*self.traders, *other_bars, *self.features.bar_readers])
        self.acting_after_close = [trader for trader in self.traders if trader.acts_after_close]

    def on_book(self, update: BookUpdate) -> None:
        market = self.market
        if update.exchange_ms >= self._funding.check_ms:
            self._check_funding(update.exchange_ms)
        was_valid, last_ns, last_mid = market.valid, market.time_ns, market.mid
        outcome = market.apply_book(update)
        if len(market.history.log) > FULL_BYTES:
            self.flush_history()
        if outcome != APPLIED:
            self._on_unusable_book(outcome, was_valid)
            return
        if self._splits and self._splits.holds_book():
            return
        if not was_valid or (
            update.time_ns - last_ns > market.stale_after_ns and not _was_quiet(update, last_ns)
        ):
            self._on_book_back(last_ns if was_valid else None)
        elif market.mid != last_mid:
            self._mids += pack_mid(update.time_ns, market.mid)
        if update.exchange_ms >= self.bars.due_ms:
            self.bars.on_time(update.exchange_ms)
        self.show_book()

    def show_book(self) -> None:
        for host in self._before_traders:
            host.on_book()
        for trader in self.traders:
            trader.on_book()

    @property
    def has_book_hosts(self) -> bool:
        return bool(self._before_traders)

    @property
    def watches_splits(self) -> bool:
        return self._splits is not None

    def pass_books(self, mids: memoryview, log: memoryview) -> None:
        """What is left to keep of messages that the market has taken already."""
        self._mids += mids
        self.market.history.log += log
        if len(self.market.history.log) > FULL_BYTES:
            self.flush_history()

    def pass_trades(self, frames: PassedTrades, prints: bytes) -> None:
        """The same for trades, none of which closes a bar."""
        self.market.recent_trades.add_passed(frames)
        if prints:
            self.bars.on_prints(prints)

    def on_unchanged_book(self, proof: BookUnchanged) -> None:
        market = self.market
        if market.tradable(proof.time_ns) and market.update_id == proof.update_id:
            self.on_book(market.no_change(proof.time_ns, proof.exchange_ms))

    def on_trades(self, trades: Trades) -> None:
        new = self.market.apply_trades(trades)
        if new is not None and not (self._splits and self._splits.holds_trades()):
            for trader in self.traders:
                if trader.hears_trades or trader.exchange.by_id:
                    trader.on_trades(new)
            if self.bars.series:
                if self._in_a_hole(new):
                    self.bars.interrupt()
                self.bars.on_prints(new.message)

    def on_ticker(self, ticker: Ticker) -> None:
        # Settle first: this ticker's mark and rate belong to the next interval.
        if ticker.exchange_ms >= self._funding.check_ms:
            self._check_funding(ticker.exchange_ms)
        self.market.apply_ticker(ticker, self.market.mid)
        merged = self.market.ticker
        self._funding.announce(ticker.exchange_ms, merged.next_funding_ms, merged.funding_rate)
        if self._splits and self._splits.holds_ticker(ticker.mark):
            return
        if ticker.mark:
            for trader in self.traders:
                trader.on_quote()

    def on_open(self, opening: CandleOpen) -> None:
        self._mids += self.market.open_candle(opening)
        for trader in self.traders:
            trader.on_open()

    def close_market(self, candle: Candle) -> None:
        self._mids += self.market.close_candle(candle)

    def pass_candles(self, candles: Array, start: int, stop: int) -> None:
        """Steps that concern no trader."""
        self._mids += self.market.pass_candles(candles, start, stop)

    def on_break(self, found: CandleBreak) -> None:
        if found.unseen:
            self._mids += pack_mid(self.market.time_ns + 1, math.nan)
        if found.unseen and found.kind != "ended_early":
            self._mids += pack_mid(found.time_ns, self.market.mid)  # for an open that is no change
        for trader in self.traders:
            doubt_break(trader.account, found, trader.equity())
        if found.funding_rate or found.unknown_settlements:
            self.settle_funding(found)
        for trader in self.traders if found.unseen else ():
            trader.on_hole()

    def doubt_funding(self, settlements: int, last_rate: float = 0.0) -> None:
        for trader in self.traders:
            doubt_funding(trader.account, self.market.symbol, self.market.mark, settlements, last_rate)

    @property
    def lacks_tickers(self) -> bool:
        """Whether it is a recording that has said nothing of funding."""
        return self.market.is_streamed and self.market.ticker.funding_rate is None

    def settle_funding(self, candle: Candle | CandleBreak) -> None:
        """At a close, or at the end of a hole. A quiet stretch may have done so ahead of the event."""
        if candle.time_ns == self._settled_ns:
            return
        self._settled_ns = candle.time_ns
        if candle.unknown_settlements:
            self.doubt_funding(candle.unknown_settlements, candle.last_funding_rate)
        if candle.funding_rate:
            settlement = self._settlement(
                candle.time_ns // MILLISECOND, candle.funding_rate, candle.funding_mark
            )
            for trader in self.traders:
                trader.account.settle_funding(candle.symbol, settlement, "from the file")

    def review_accounts(self, candle: Candle) -> None:
        """Those that its close or its funding may have taken to a limit."""
        for trader in self.traders:
            band, monitor = trader.band, trader.monitor
            if not band.low < candle.close < band.high or (
                candle.funding_rate and monitor.has_outgrown_bands
            ):
                monitor.review()
            # What is decided at midnight fills in the new day, so the old day's halt must not hold it back.
            if candle.time_ns % DAY == 0 and trader.account.state.halt == "daily_loss":
                monitor.begin_day(candle.time_ns // DAY, monitor.margin.equity())
                monitor.review()

    def on_candle(self, candle: Candle) -> None:
        """The last step of a close."""
        for table, count in candle.bars:
            self.bars.on_bar(table, count)
        for trader in self.traders:
            trader.on_book()

    def on_carryover(self, carried: Carryover) -> None:
        """News only to a replay that starts at this tape file."""
        if carried.ticker and carried.ticker.exchange_ms > self.market.ticker.exchange_ms:
            self.on_ticker(carried.ticker)
        if carried.book and carried.book.exchange_ms > self.market.book_stamp[1]:
            self.on_book(carried.book)
        self.bars.take_carried(carried.bars)

    def on_funding_history(self, history: FundingHistory) -> None:
        self._funding.history_came(history.after_ms, history.until_ms)
        for past in history.settlements:
            self._journal_settlement(past)
        for trader in self.traders:
            trader.account.settle_owed_funding(history)
            trader.monitor.review()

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
        if self._splits:
            self._splits.interrupt()
        self.bars.interrupt()
        self._tell_of_gap()

    def flush_history(self) -> None:
        self.market.history.flush([trader.exchange.fills for trader in self.traders])

    def notify(self, level: Level, event: str, detail: str) -> None:
        self._rows.append(Notice(self._clock.now_ns, level, event, "", self.market.symbol, detail))

    def journal_mids(self) -> None:
        if self._mids:
            self._rows.append(MidsRow(self._clock.now_ns, self.market.symbol, bytes(self._mids)))
            self._mids.clear()

    def _in_a_hole(self, trades: Trades) -> bool:
        """Whether the recording broke off before these trades, rather than the market going quiet."""
        if self.market.vectors:
            return trades.time_ns - self.market.time_ns > BOOK_HOLE_NS
        before = next(islice(self.market.recent_trades, 1, None), trades)
        return trades.time_ns - before.time_ns > TRADES_HOLE_NS

    def _on_book_back(self, silent_since_ns: int | None) -> None:
        market = self.market
        if silent_since_ns is not None:
            silence_ns = market.time_ns - silent_since_ns
            self._mids += pack_mid(silent_since_ns + market.stale_after_ns, math.nan)
            self.notify("warning", "book_silent", f"no book message for {silence_ns / SECOND:.1f} s")
            self._tell_of_gap()
            if silence_ns > BOOK_HOLE_NS:
                self.bars.interrupt()
        self._mids += pack_mid(market.time_ns, market.mid)
        for trader in self.traders:
            trader.on_market_back()

    def _on_unusable_book(self, outcome: int, was_valid: bool) -> None:
        was_lost = was_valid and outcome != IGNORED
        if was_lost:
            self._mids += pack_mid(self._clock.now_ns, math.nan)
        if outcome in RESYNC_CAUSES:
            self.state.resyncs += 1
            self.notify(
                "warning", "book_resync", f"{RESYNC_CAUSES[outcome]}; nothing trades until a snapshot"
            )
        if was_lost or outcome in RESYNC_CAUSES:
            self._tell_of_gap()

    def _tell_of_gap(self) -> None:
        self.features.on_gap()
        for gate in self.gates.values():
            gate.on_gap()
        for trader in self.traders:
            trader.on_gap()

    def _on_gate_failure(self, name: str, cause: str) -> None:
        self.notify("error", "gate_failed", f"gate {name} stays shut until a reload: {cause}")

    def _check_funding(self, exchange_ms: int) -> None:
        due_ms, missed = self._funding.advance(exchange_ms)
        if missed and self.state.history_follows:
            self._await_funding_history(missed)
            return
        if missed:
            span = f"{iso_time(missed.after_ms * MILLISECOND)} to {iso_time(missed.until_ms * MILLISECOND)}"
            detail = f"no data from {span}: the next known settlement is charged at the last known rate"
            self.notify("warning", "funding_estimated", detail)
        if due_ms is not None:
            settlement, source = (
                self._settlement(due_ms, self._funding.rate),
                "estimated" if missed else "live",
            )
            for trader in self.traders:
                trader.account.settle_funding(self.market.symbol, settlement, source)
                trader.monitor.review()

    def _await_funding_history(self, missed: MissedFunding) -> None:
        self._funding.await_history(missed)
        for trader in self.traders:
            trader.account.owe_funding(self.market.symbol, missed.after_ms, missed.until_ms)

    def _settlement(self, due_ms: int, rate: float, mark: float = 0.0) -> Settlement:
        settlement = Settlement(due_ms, exact(rate), exact(mark or self.market.mark))
        self._journal_settlement(settlement)
        return settlement

    def _journal_settlement(self, settlement: Settlement) -> None:
        rate, mark = float(settlement.rate), float(settlement.mark)
        self._rows.append(SettlementRow(self._clock.now_ns, self.market.symbol, rate, mark))
