"""Routes each event to the symbols and strategies it concerns."""

from typing import Literal

import msgspec

from tickpaper import events
from tickpaper.account.account import AccountState
from tickpaper.clock import Clock
from tickpaper.engine.candle_listing import CandleListing
from tickpaper.engine.desk import Desk, DeskState, Terms, open_desk
from tickpaper.engine.listing import Listing, ListingState
from tickpaper.engine.trader import Trader, TraderState
from tickpaper.events import BookUpdate, Candle, CandleOpen, Event, Started, Ticker, Trades
from tickpaper.instruments import Instrument
from tickpaper.market.candle_market import CandleMarket
from tickpaper.market.market import Market, SavedMarket
from tickpaper.plugins.guard import FAULTS, GuardedGate, Plugins
from tickpaper.rows import Notice, Row
from tickpaper.settings import Settings
from tickpaper.units import DAY, SECOND, iso_time, nanoseconds


class Engine:
    """Feed it events with `handle`, and take what it has to say from `rows`."""

    def __init__(self, plugins: Plugins) -> None:
        self.plugins = plugins
        self.clock = Clock()
        self.rows: list[Row] = []
        self.settings = Settings(symbols=())
        self.instruments: dict[str, Instrument] = {}
        self.listings: dict[str, Listing] = {}
        self.desks: dict[str, Desk] = {}
        self.brakes: set[str] = set()
        self.own_tape = False
        self.sample_ns = 0
        self.changes = 0  # rises whenever the topics that are wanted may have grown

    def handle(self, event: Event) -> None:
        clock, time_ns = self.clock, event.time_ns
        if time_ns >= clock.due_ns or time_ns >= self.sample_ns or type(event) is Started:
            self._advance(event)
        # Exact type tests, commonest first: this runs on every frame.
        if type(event) is BookUpdate:
            clock.now_ns = time_ns
            if listing := self.listings.get(event.symbol) or self._open_listing(event.symbol):
                listing.on_book(event)
        elif type(event) is Trades:
            clock.now_ns = time_ns
            if listing := self.listings.get(event.symbol) or self._open_listing(event.symbol):
                listing.on_trades(event)
        elif type(event) is Ticker:
            clock.now_ns = time_ns
            if listing := self.listings.get(event.symbol) or self._open_listing(event.symbol):
                listing.on_ticker(event)
        elif type(event) is Candle or type(event) is CandleOpen:
            clock.now_ns = time_ns
            if isinstance(
                listing := self.listings.get(event.symbol) or self._open_listing(event.symbol), CandleListing
            ):
                listing.on_close(event) if isinstance(event, Candle) else listing.on_open(event)
        else:
            self._handle_rare(event)

    def take_rows(self) -> list[Row]:
        rows = self.rows.copy()
        self.rows.clear()
        return rows

    def journal_mids(self) -> None:
        for listing in self.listings.values():
            listing.journal_mids()

    def wanted_symbols(self) -> set[str]:
        """The configured symbols, and any other in which an account still has something to close."""
        wanted = set(self.settings.symbols or ())
        for desk in self.desks.values():
            wanted.update(desk.account.state.positions)
            wanted.update(venue.market.symbol for venue in desk.broker.engaged if venue.orders)
        return wanted

    def add_listing(self, symbol: str, state: ListingState, saved: SavedMarket | None) -> Listing:
        listing_type, market_type = (
            (CandleListing, CandleMarket) if self.settings.bookless else (Listing, Market)
        )
        market = market_type(symbol, self.settings, saved)
        self.listings[symbol] = listing_type(market, state, self.clock, self.rows)
        return self.listings[symbol]

    def add_desk(self, name: str, state: DeskState) -> Desk:
        self.desks[name] = Desk(name, state, self.clock, self.rows, self.brakes)
        return self.desks[name]

    def add_trader(self, desk: Desk, listing: Listing, state: TraderState) -> Trader:
        symbol = listing.market.symbol
        desk.traders[symbol] = trader = Trader(desk, listing.market, self.instruments[symbol], state)
        # By name, so that the order does not depend on when each strategy was added.
        listing.traders = sorted([*listing.traders, trader], key=lambda other: other.desk.name)
        return trader

    def start_strategy(self, trader: Trader, saved: bytes | None) -> None:
        try:
            strategy = self.plugins.strategy(trader.desk.settings, trader.instrument, saved)
            trader.desk.state.bar_interval = strategy.bars.interval if strategy.bars else ""
            trader.run(strategy)
        except FAULTS as error:
            trader.desk.fail(error, trader.market.symbol)

    def _advance(self, event: Event) -> None:
        """Do what falls due before this event, against the frames received so far."""
        time_ns = event.time_ns
        if type(event) is Started:
            # Orders that were on their way arrived while nobody was watching the book.
            for listing in self.listings.values():
                listing.interrupt()
        # A candle that closes at the moment of a sample belongs in it.
        passed_ns = time_ns - self.settings.bookless
        if passed_ns >= self.sample_ns:
            if self.sample_ns:
                self.clock.run_until(self.sample_ns)
                self.clock.now_ns = self.sample_ns
                for desk in self.desks.values():
                    desk.sample(self.sample_ns, passed_ns // DAY)
                self.journal_mids()
            every_ns = nanoseconds(self.settings.equity_every_s)
            self.sample_ns = (passed_ns // every_ns + 1) * every_ns
        self.clock.run_until(time_ns)

    def _handle_rare(self, event: Event) -> None:
        last_ns, self.clock.now_ns = self.clock.now_ns, event.time_ns
        match event:
            case events.TapeHeader():
                self.own_tape = True
            case Started() if self.listings:
                silent_ns = max(listing.market.time_ns for listing in self.listings.values()) or last_ns
                gap = f"no data for {(event.time_ns - silent_ns) / SECOND:.1f} s, since {iso_time(silent_ns)}"
                self._notify("warning", "downtime", gap)
            case events.Stopped():
                self.journal_mids()
            case events.FeedDelay():
                for desk in self.desks.values():
                    desk.heed_feed_delay(event.delay_ms)
            case events.Connected():
                self._notify("info", "connected", _some(event.symbols))
            case events.Disconnected():
                self._notify("warning", "disconnected", f"{_some(event.symbols)}: {event.reason}")
                for symbol in event.symbols:
                    if symbol in self.listings:
                        self.listings[symbol].interrupt()
            case events.Carryover():
                if found := self.listings.get(event.symbol) or self._open_listing(event.symbol):
                    found.on_carryover(event)
            case events.FundingHistory() if event.symbol in self.listings:
                self.listings[event.symbol].on_funding_history(event)
            case events.Kline() | events.Liquidations() | events.BarHistory():
                if found := self.listings.get(event.symbol) or self._open_listing(event.symbol):
                    found.bars.handle(event)
            case events.Brake(on=True):
                self.brakes.add(event.cause)
                for desk in self.desks.values():
                    desk.wake()
                self._notify("error", event.cause, "no position is opened until this clears")
            case events.Brake():
                self.brakes.discard(event.cause)
                self._notify("info", f"{event.cause}_cleared", "positions are opened again")
            case events.Instruments():
                self._update_instruments(event.instruments)
            case events.Configure():
                self._configure(event.settings)
            case events.Command():
                self._obey(event)
            case events.Restate():
                self._restate(event.accounts)

    def _notify(self, level: Literal["info", "warning", "error"], event: str, detail: str) -> None:
        self.rows.append(Notice(self.clock.now_ns, level, event, "", "", detail))

    def _in_scope(self, symbol: str) -> bool:
        return self.settings.symbols is None or symbol in self.settings.symbols

    def _open_listing(self, symbol: str) -> Listing | None:
        if not self._in_scope(symbol):
            return None
        listing = self.add_listing(symbol, ListingState(history_follows=self.own_tape), None)
        self._staff(listing)
        return listing

    def _staff(self, listing: Listing) -> None:
        """Start and stop this symbol's gates and strategies, to match the settings."""
        self.changes += 1
        symbol = listing.market.symbol
        instrument = self.instruments.get(symbol)
        if instrument is None:
            return
        gates: dict[str, GuardedGate] = {}
        for desk in self.desks.values():
            trader = desk.traders.get(symbol)
            chosen = self._in_scope(symbol) and symbol in (desk.settings.symbols or (symbol,))
            if not chosen or not instrument.trading or desk.state.retired or desk.state.failure:
                if trader and trader.strategy:
                    trader.run(None)
                    trader.flatten("removed")
                continue
            trader = trader or self.add_trader(desk, listing, TraderState())
            for name in desk.settings.gates:
                gates[name] = gates.get(name) or self._gate(name, listing, instrument)
            trader.gates = [gates[name] for name in desk.settings.gates]
            if trader.strategy is None:
                self.start_strategy(trader, None)
        listing.gates = gates
        listing.bars.match_needs()

    def _gate(self, name: str, listing: Listing, instrument: Instrument) -> GuardedGate:
        gate, settings = listing.gates.get(name), self.settings.gates[name]
        if gate is None or gate.gate is None or gate.settings != settings:
            gate = GuardedGate(name, settings, listing.market, self.rows)
            gate.start(self.plugins, instrument, None)
        return gate

    def _staff_all(self) -> None:
        for listing in self.listings.values():
            self._staff(listing)

    def _update_instruments(self, instruments: tuple[Instrument, ...]) -> None:
        self.changes += 1
        for instrument in instruments:
            known = self.instruments.get(instrument.symbol)
            self.instruments[instrument.symbol] = instrument
            listing = self.listings.get(instrument.symbol)
            if listing is None or known == instrument:
                continue
            if known and known.trading and not instrument.trading:
                listing.notify("error", "delisted", "open positions are settled at the last mark")
            elif known and (known.tick_size, known.lot_size) != (instrument.tick_size, instrument.lot_size):
                grid = f"tick {instrument.tick_size}, lot {instrument.lot_size}"
                listing.notify("warning", "instrument_changed", grid)
            for trader in listing.traders:
                trader.venue.set_instrument(instrument)
                trader.on_new_terms()
                if not instrument.trading:
                    trader.venue.close_at_mark("delisting")
                trader.desk.review_soon()
            self._staff(listing)

    def _configure(self, settings: Settings) -> None:
        if settings.equity_every_s != self.settings.equity_every_s:
            self.sample_ns = 0
        self.settings = settings
        self.changes += 1
        for listing in self.listings.values():
            listing.market.configure(settings)
        for name, desk in self.desks.items():
            if name not in settings.strategies and not desk.state.retired:
                desk.state.retired = True
                desk.account.notify("info", "strategy_removed", "its positions are closed, its history kept")
                desk.stop("removed")
        for name, strategy in settings.strategies.items():
            gates = {gate: settings.gates[gate] for gate in strategy.gates}
            self._configure_desk(name, Terms(strategy, gates, settings.depth, settings.stale_after_s))
        self._staff_all()

    def _configure_desk(self, name: str, terms: Terms) -> None:
        desk = self.desks.get(name)
        if desk is None:
            return self.add_desk(name, open_desk(terms, self.clock.now_ns)).begin_epoch("started")
        old, new = desk.settings, terms.strategy
        cause = (
            "restored" if desk.state.retired else "settings changed" if terms != desk.state.terms else None
        )
        if (old.kind, old.params) != (new.kind, new.params):
            cause = "model changed"
            desk.stop("model_changed")
        if old.balance != new.balance:
            desk.account.notify(
                "warning", "balance_unchanged", "a new balance applies after `tickpaper reset`"
            )
        desk.state.retired, desk.state.failure = False, None
        if cause:
            desk.configure(terms)
            desk.begin_epoch(cause)
        return None

    def _obey(self, command: events.Command) -> None:
        for name, desk in self.desks.items():
            if command.strategy not in (None, name) or desk.state.retired:
                continue
            desk.account.notify("info", "command", command.action)
            if command.action == "resume":
                desk.resume()
            elif command.action == "reset":
                desk.reset()
            else:
                desk.account.state.paused = True
                desk.wake()
                if command.action == "flatten":
                    desk.flatten("flatten")
        self._staff_all()

    def _restate(self, accounts: dict[str, str]) -> None:
        for name, saved in accounts.items():
            desk = self.desks[name]
            for trader in desk.traders.values():
                trader.venue.cancel_now("the account was restated from the journal")
            desk.state.account = desk.account.state = msgspec.json.decode(saved, type=AccountState)
            for symbol in desk.account.state.positions.keys() - desk.traders.keys():
                self.add_trader(desk, self.listings[symbol], TraderState())
            for trader in desk.traders.values():
                trader.adopt_position()
            desk.account.notify("warning", "restated", "replaying the tape disagreed, so the journal stands")
            desk.begin_epoch("restated")
            desk.review_soon()


def _some(symbols: tuple[str, ...]) -> str:
    return ", ".join(symbols) if len(symbols) <= 5 else f"{symbols[0]} and {len(symbols) - 1} more"
