"""Routes each event to the symbols and strategies it concerns."""

from msgspec import Struct

from tickpaper import events
from tickpaper.account.funding import USUAL_FUNDING_NS
from tickpaper.clock import Clock
from tickpaper.engine.candle_walk import close_candle, close_candles
from tickpaper.engine.feed import SymbolFeed
from tickpaper.engine.quiet_candles import play_candles
from tickpaper.engine.quiet_frames import FramePlayer
from tickpaper.engine.restatement import Restate
from tickpaper.engine.retrained import Lineage
from tickpaper.engine.roster import Roster
from tickpaper.events import BookUpdate, Candle, CandleOpen, Event, Started, Ticker, Trades
from tickpaper.instruments import Instrument
from tickpaper.plugins.guard import Plugins
from tickpaper.plugins.inputs import input_symbols
from tickpaper.rows import Level, Notice, Row
from tickpaper.runs.candles import CandleRun
from tickpaper.runs.frames import FrameRun
from tickpaper.settings import Settings
from tickpaper.units import DAY, SECOND, iso_time, nanoseconds

_BETWEEN_EVENTS = (events.HookInterrupted, events.PluginStopped)  # no time passes with these


class EngineState(Struct):
    now_ns: int
    sample_ns: int
    own_tape: bool
    brakes: list[str]
    settings: Settings
    instruments: list[Instrument]
    ranking: list[str]
    lineages: dict[str, Lineage]
    barred: dict[str, str]


class Engine:
    """Owns time. Feed it events with `handle`, and take what it has to say with `take_rows`."""

    def __init__(self, plugins: Plugins, state: EngineState | None = None) -> None:
        self.clock = Clock(state.now_ns if state else 0)
        self.rows: list[Row] = []
        self.roster = Roster(plugins, self.clock, self.rows)
        self.feeds, self.runners = self.roster.feeds, self.roster.runners
        self.instruments, self.brakes = self.roster.instruments, self.roster.brakes
        self.warden = self.roster.warden
        self._frames = FramePlayer(self)
        self.sample_ns = state.sample_ns if state else 0
        self._own_tape = state.own_tape if state else False
        if state:
            self.roster.restore(state.settings, state.instruments, state.brakes, state.ranking)
            self.roster.retrained.lineages = state.lineages
            for key, cause in state.barred.items():
                self.warden.bar(key, cause)

    @property
    def settings(self) -> Settings:
        return self.roster.settings

    def handle(self, event: Event) -> None:
        clock, time_ns = self.clock, event.time_ns
        if time_ns >= clock.due_ns or time_ns >= self.sample_ns or type(event) is Started:
            self._advance(event)
        # Exact type tests, commonest first: this runs on every frame.
        if type(event) is BookUpdate:
            clock.now_ns = time_ns
            if feed := self.feeds.get(event.symbol) or self._feed(event.symbol):
                feed.on_book(event)
        elif type(event) is Trades:
            clock.now_ns = time_ns
            if feed := self.feeds.get(event.symbol) or self._feed(event.symbol):
                feed.on_trades(event)
        elif type(event) is Ticker:
            clock.now_ns = time_ns
            if feed := self.feeds.get(event.symbol) or self._feed(event.symbol):
                feed.on_ticker(event)
        elif type(event) is Candle:
            clock.now_ns = time_ns
            if feed := self.feeds.get(event.symbol) or self._feed(event.symbol):
                close_candle(feed, event)
        elif type(event) is CandleOpen:
            clock.now_ns = time_ns
            if feed := self.feeds.get(event.symbol) or self._feed(event.symbol):
                feed.on_open(event)
        elif type(event) is FrameRun:
            self._frames.play(event)
        elif type(event) is CandleRun:
            play_candles(self, event)
        elif type(event) is events.HookInterrupted:
            self.warden.expect(event)
        elif type(event) is events.PluginStopped:
            self.roster.stop_plugin(event.key, event.cause)
        else:
            self._handle_rare(event)

    def advance(self, time_ns: int) -> bool:
        """Do what falls due before an event at this time. Returns whether more may have changed than rows."""
        # A candle that closes at the moment of a sample belongs in it, so the sample waits for a later event.
        passed_ns, matters = time_ns - self.roster.settings.bookless, False
        if passed_ns >= self.sample_ns:
            if self.sample_ns:
                matters = self._sample(passed_ns)
            self._plan_sample(passed_ns)
        if self.clock.due_ns > time_ns:
            return matters
        self.clock.run_until(time_ns)
        return True

    def sample_quietly(self, time_ns: int) -> bool:
        """`advance` among candles, if all that it would do is journal the equity. That needs only marks."""
        sample_ns, today = self.sample_ns, (time_ns - 1) // DAY
        if today != (sample_ns - 1) // DAY:
            return False
        for runner in self.runners.values():
            if not runner.sample_quietly(sample_ns, today):
                return False
        self._plan_sample(time_ns - 1)
        return True

    def follows(self, symbol: str) -> bool:
        return self.roster.is_in_scope(symbol)

    def take_rows(self) -> list[Row]:
        rows = self.rows.copy()
        self.rows.clear()
        return rows

    def journal_mids(self) -> None:
        for feed in self.feeds.values():
            feed.journal_mids()

    def wanted_symbols(self) -> set[str]:
        """The symbols to trade or read, and any other in which an account still has something to close."""
        settings = self.settings
        wanted = (
            input_symbols(settings) | self.roster.members
            if settings.universe
            else set(settings.symbols or ())
        )
        for symbol in self.feeds.keys() - wanted:
            if any(trader.exchange.is_engaged for trader in self.feeds[symbol].traders):
                wanted.add(symbol)
        return wanted

    def save(self) -> EngineState:
        instruments = list(self.instruments.values())
        return EngineState(
            self.clock.now_ns,
            self.sample_ns,
            self._own_tape,
            sorted(self.brakes),
            self.settings,
            instruments,
            list(self.roster.ranking),
            self.roster.retrained.lineages,
            self.warden.barred,
        )

    def _feed(self, symbol: str) -> SymbolFeed | None:
        return self.feeds.get(symbol) or self.roster.open_feed(symbol, self._own_tape)

    def _advance(self, event: Event) -> None:
        if type(event) in _BETWEEN_EVENTS:
            return
        if type(event) is Started:
            # Orders that were on their way arrived while nobody was watching the book.
            for feed in self.feeds.values():
                feed.interrupt()
        self.advance(event.time_ns)

    def _plan_sample(self, passed_ns: int) -> None:
        every_ns = nanoseconds(self.roster.settings.equity_every_s)
        # A day must begin at midnight, whether or not the period divides it.
        self.sample_ns = min((passed_ns // every_ns + 1) * every_ns, (passed_ns // DAY + 1) * DAY)

    def _sample(self, passed_ns: int) -> bool:
        clock, time_ns, today = self.clock, self.sample_ns, passed_ns // DAY
        matters = clock.due_ns <= time_ns
        if matters:
            clock.run_until(time_ns)
        clock.now_ns = time_ns
        for runner in self.runners.values():
            matters |= runner.sample(time_ns, today)
        for feed in self.feeds.values():
            if feed.market.is_streamed or today != (time_ns - 1) // DAY:  # candles' mids go in by the day
                feed.journal_mids()
        every_ns = nanoseconds(self.settings.equity_every_s)
        self._doubt_funding((time_ns - 1) // every_ns * every_ns, passed_ns // every_ns * every_ns)
        return matters

    def _doubt_funding(self, after_ns: int, until_ns: int) -> None:
        if settlements := until_ns // USUAL_FUNDING_NS - after_ns // USUAL_FUNDING_NS:
            for feed in self.feeds.values():
                if feed.lacks_tickers:
                    feed.doubt_funding(settlements)

    def _handle_rare(self, event: Event) -> None:
        last_ns, self.clock.now_ns = self.clock.now_ns, event.time_ns
        match event:
            case events.CandleCloses():
                for other in self.feeds.values():
                    other.market.leave_open(event.time_ns)
                close_candles(
                    [(self.feeds[each.symbol], each) for each in event.candles if each.symbol in self.feeds]
                )
            case events.CandleBreak() if event.symbol in self.feeds:
                self.feeds[event.symbol].on_break(event)
            case events.Kline() | events.Liquidations() | events.BarHistory():
                if feed := self._feed(event.symbol):
                    feed.bars.handle(event)
            case events.Carryover():
                if feed := self._feed(event.symbol):
                    feed.on_carryover(event)
            case events.FundingHistory() if event.symbol in self.feeds:
                self.feeds[event.symbol].on_funding_history(event)
            case events.BookUnchanged() if event.symbol in self.feeds:
                self.feeds[event.symbol].on_unchanged_book(event)
            case events.TapeHeader():
                self._own_tape = True
            case Started() if self.feeds:
                silent_ns = max(feed.market.time_ns for feed in self.feeds.values()) or last_ns
                gap = f"no data for {(event.time_ns - silent_ns) / SECOND:.1f} s, since {iso_time(silent_ns)}"
                self._notify("warning", "downtime", gap)
            case events.Stopped():
                self.journal_mids()
            case events.FeedDelay():
                for runner in self.runners.values():
                    runner.heed_feed_delay(event.delay_ms)
            case events.Connected():
                self._notify("info", "connected", _some(event.symbols))
            case events.Disconnected():
                self._on_disconnected(event)
            case events.Brake():
                self._on_brake(event)
            case events.Instruments():
                self.roster.update_instruments(event.instruments)
            case events.Ranking():
                self.roster.rank(event.symbols)
            case events.Configure():
                if event.settings.equity_every_s != self.settings.equity_every_s:
                    self.sample_ns = 0
                self.roster.configure(event.settings, event.is_reload)
            case events.PluginSlow():
                self._notify("warning", "strategy_slow", event.detail, event.key.removeprefix("strategies."))
            case events.Command():
                self.roster.obey(event)
            case events.Message() if event.strategy in self.runners:
                self.runners[event.strategy].on_message(event.text)
            case events.NewModel() | events.FitFailed():
                self.roster.take_fit(event)
            case Restate():
                self.roster.restate(event)

    def _on_disconnected(self, event: events.Disconnected) -> None:
        self._notify("warning", "disconnected", f"{_some(event.symbols)}: {event.reason}")
        for symbol in event.symbols:
            if symbol in self.feeds:
                self.feeds[symbol].interrupt()

    def _on_brake(self, brake: events.Brake) -> None:
        self.roster.set_brake(brake.cause, brake.on)
        if brake.on:
            self._notify("error", brake.cause, "no position is opened until this clears")
        else:
            self._notify("info", f"{brake.cause}_cleared", "positions are opened again")

    def _notify(self, level: Level, event: str, detail: str, strategy: str = "") -> None:
        self.rows.append(Notice(self.clock.now_ns, level, event, strategy, "", detail))


def _some(symbols: tuple[str, ...]) -> str:
    return ", ".join(symbols) if len(symbols) <= 5 else f"{symbols[0]} and {len(symbols) - 1} more"
