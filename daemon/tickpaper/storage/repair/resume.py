"""An engine that stands where the journal does, though the tape does not lead there."""

import math
import struct
from decimal import Decimal

import msgspec
from msgspec.structs import replace

from tickpaper import events
from tickpaper.account.funding import GAP_MS, MissedFunding
from tickpaper.engine.engine import Engine
from tickpaper.engine.feed import SymbolFeed, pack_mid
from tickpaper.engine.restatement import RestatedAccount, RestatedSymbol
from tickpaper.engine.runner import StrategyRunner, fresh_state
from tickpaper.engine.trader import TraderState
from tickpaper.instruments import Instrument
from tickpaper.settings import Settings, Terms
from tickpaper.storage.checkpoints import Checkpoint
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.repair.playback import lost_files
from tickpaper.storage.restating import Journalled
from tickpaper.storage.schema.engine import StoredAccount, recast
from tickpaper.storage.tape import TAPE_FORMAT
from tickpaper.units import MILLISECOND, NEVER, ZERO

STAND_IN_GRID = Decimal("1e-12")  # finer than any real contract's, so it rounds nothing


def is_stand_in(instrument: Instrument) -> bool:
    """Such a symbol is not subscribed to until REST has given its true contract."""
    return instrument.tick_size == STAND_IN_GRID


def _stand_in(symbol: str, trading: bool) -> Instrument:
    grid, vast, one = STAND_IN_GRID, Decimal(10**15), Decimal(1)
    return Instrument(
        symbol, grid, grid, grid, ZERO, vast, vast, Decimal(1000), one, one, ZERO, ZERO, trading
    )


def resume(engine: Engine, checkpoint: Checkpoint | None, journal: Journal, folder: StateFolder) -> list[str]:
    """`engine` began from this checkpoint. Returns the strategies that must wait for their files."""
    accounts, journalled = journal.accounts(), Journalled(journal, checkpoint)
    standings = dict(journal.db.execute("SELECT strategy, standing FROM accounts"))
    latest = journal.db.execute("SELECT strategy, settings, max(rowid) FROM epochs GROUP BY 1 ORDER BY 3")
    terms = {name: msgspec.json.decode(text, type=Terms) for name, text, _ in latest}
    configured = [name for name in terms if standings[name] != "removed"]
    waiting = [name for name in configured if _must_wait(name, terms[name], engine, folder)]
    symbols = sorted(set().union(*(journalled.symbols_of(*each) for each in accounts.items())))

    now_ns = max(journal.facts().get("time_ns", 0), engine.clock.now_ns)
    engine.handle(events.Started(now_ns))
    engine.handle(events.TapeHeader(now_ns, TAPE_FORMAT, {}, False))
    # A config may go on naming a symbol that was delisted in this run, but not one that is new to it.
    delisted = journal.db.execute("SELECT symbol FROM notices WHERE event = 'delisted'")
    is_listed = {symbol: False for (symbol,) in delisted} | dict.fromkeys(symbols, True)
    unknown = (_stand_in(*each) for each in is_listed.items() if each[0] not in engine.instruments)
    engine.handle(events.Instruments(now_ns, tuple(unknown)))
    running = {name: terms[name] for name in configured if name not in waiting}
    engine.handle(events.Configure(now_ns, _settings(engine.settings, running, symbols)))
    # Until the next ranking, a universe keeps whatever is held.
    engine.handle(events.Ranking(now_ns, tuple(dict.fromkeys([*symbols, *engine.roster.ranking]))))
    for symbol in symbols:
        if symbol not in engine.feeds:
            engine.roster.open_feed(symbol, history_follows=True)
    for feed in engine.feeds.values():
        _resume_feed(feed, journal, list(accounts.values()), now_ns)
    for name, account in accounts.items():
        runner = engine.runners.get(name) or engine.roster.add_runner(name, fresh_state(terms[name], now_ns))
        restated = recast(journalled.restated(name, account, engine), RestatedAccount)
        for symbol in sorted(restated.symbols.keys() - runner.traders.keys()):
            engine.roster.add_trader(runner, symbol, TraderState())
        runner.state.terms = terms[name]
        _resume_runner(runner, restated, standings[name])
    engine.take_rows()  # none of this is news to the journal
    return waiting


def _must_wait(name: str, terms: Terms, engine: Engine, folder: StateFolder) -> bool:
    """It may also be its retrained model that is gone, which only the checkpoint names."""
    runner = engine.runners.get(name)
    was_left_out = runner is not None and not runner.state.retired and name not in engine.settings.strategies
    return was_left_out or bool(lost_files(terms, folder))


def _settings(known: Settings, running: dict[str, Terms], symbols: list[str]) -> Settings:
    """The journal has each strategy's terms. The next start brings the config's other settings."""
    settings = replace(
        known,
        symbols=None if known.symbols is None else tuple(dict.fromkeys([*known.symbols, *symbols])),
        gates={name: gate for terms in running.values() for name, gate in terms.gates.items()},
        strategies={name: terms.strategy for name, terms in running.items()},
    )
    for terms in running.values():
        settings = replace(settings, depth=terms.depth, stale_after_s=terms.stale_after_s)
    return settings


def _resume_feed(feed: SymbolFeed, journal: Journal, accounts: list[StoredAccount], now_ns: int) -> None:
    market = feed.market
    heard_ns, mid = _last_price(journal, market.symbol)
    if heard_ns > market.time_ns:
        market.time_ns, market.mid, market.mark = heard_ns, mid, mid
    feed.state.mids[:] = pack_mid(market.time_ns + 1, math.nan) if market.time_ns else b""

    # The journal has paid, or owes, all funding up to its end. What fell due since comes from history.
    owed = [one for account in accounts for one in account.owed_funding if one.symbol == market.symbol]
    query = "SELECT coalesce(max(time_ns), 0) FROM settlements WHERE symbol = ?"
    paid_ms = max(
        journal.db.execute(query, (market.symbol,)).fetchone()[0] // MILLISECOND,
        *(account.funded_ms.get(market.symbol, 0) for account in accounts),
        *(one.until_ms for one in owed),
        (market.time_ns or now_ns) // MILLISECOND - GAP_MS - 1,  # a shorter gap would not be looked into
    )
    funding = feed.state.funding
    funding.missed = list(dict.fromkeys(MissedFunding(one.after_ms, one.until_ms, None) for one in owed))
    funding.settled_ms = funding.interrupted_ms = paid_ms
    funding.due_ms, funding.check_ms = funding.due_ms if funding.due_ms > paid_ms else NEVER, 0


def _last_price(journal: Journal, symbol: str) -> tuple[int, float]:
    """Mids are journalled every few seconds, so a fill may be later."""
    query = "SELECT time_ns, price + 0.0 FROM fills WHERE symbol = ? ORDER BY rowid DESC LIMIT 1"
    filled: tuple[int, float] = journal.db.execute(query, (symbol,)).fetchone() or (0, 0.0)
    query = "SELECT points FROM mids WHERE symbol = ? ORDER BY rowid DESC"
    for (points,) in journal.db.execute(query, (symbol,)):
        if known := [point for point in struct.iter_unpack("<qd", points) if not math.isnan(point[1])]:
            return max(filled, known[-1])
    return filled


def _resume_runner(runner: StrategyRunner, restated: RestatedAccount, standing: str) -> None:
    """Like a restatement, but it begins no epoch, and closes nothing for want of a plug-in."""
    runner.state.account, runner.state.retired = restated.account, standing == "removed"
    runner.state.failure = (runner.state.failure or "it had failed") if standing == "failed" else None
    runner.account.restate(restated.account)
    closing = restated.account.halt or {"removed": "removed", "failed": "failure"}.get(standing)
    for symbol, trader in runner.traders.items():
        own = restated.symbols.get(symbol, RestatedSymbol())
        trader.exchange.restate(list(own.orders))
        trader.state.opened_ns = own.opened_ns
        trader.executor.restate(own.signal, own.expires_ns)
        if closing:
            trader.executor.flatten(closing, at_once=False)
    runner.monitor.review_soon()
