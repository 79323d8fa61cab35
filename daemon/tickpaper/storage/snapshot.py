"""The whole engine as its stored records, and back. A restored one goes on as the first would have."""

from tickpaper.broker.fills.book import BookFills
from tickpaper.engine.engine import Engine, EngineState
from tickpaper.engine.feed import FeedState, SymbolFeed
from tickpaper.engine.roster import Roster
from tickpaper.engine.runner import RunnerState
from tickpaper.engine.trader import Trader, TraderState
from tickpaper.market.market import Market, Prices
from tickpaper.plugins.guard import Plugins
from tickpaper.plugins.state import SavedState
from tickpaper.storage.caches import (
    BARS_CACHE,
    BOOK_CACHE,
    FEATURE_CACHE,
    PLACES_CACHE,
    PLUGIN_FEATURES_CACHE,
    ROWS_CACHE,
    TAKEN_CACHE,
    BarsCache,
    PluginFeaturesCache,
)
from tickpaper.storage.schema.engine import StoredEngine, StoredFeed, StoredRunner, recast


def save_engine(engine: Engine) -> StoredEngine:
    """It shares nothing that the engine will change, so another thread may write it."""
    feeds = {symbol: _feed_parts(feed) for symbol, feed in engine.feeds.items()}
    runners = {
        name: {
            "state": runner.state,
            "portfolio": runner.portfolio.guard.save() if runner.portfolio else None,
            "traders": {symbol: _trader_parts(trader) for symbol, trader in runner.traders.items()},
        }
        for name, runner in engine.runners.items()
    }
    return recast({"state": engine.save(), "feeds": feeds, "runners": runners}, StoredEngine)


def _feed_parts(feed: SymbolFeed) -> dict[str, object]:
    feed.flush_history()
    prices, book, features = feed.market.save()
    bars = BarsCache(feed.bars.series)
    caches = BOOK_CACHE.pack(book) | FEATURE_CACHE.pack(features) | BARS_CACHE.pack(bars)
    if own_features := feed.features.save():
        caches |= PLUGIN_FEATURES_CACHE.pack(PluginFeaturesCache(own_features))
    return {
        "state": feed.state,
        "prices": prices,
        "gates": {name: gate.save() for name, gate in feed.gates.items()},
        "caches": caches,
    }


def _trader_parts(trader: Trader) -> dict[str, object]:
    caches = {}
    if isinstance(fills := trader.exchange.fills, BookFills):
        places, taken = fills.save()
        caches = PLACES_CACHE.pack(places) | TAKEN_CACHE.pack(taken)
    if trader.inputs:
        caches |= ROWS_CACHE.pack(trader.inputs.save())
    return {"state": trader.state, "strategy": trader.guard.save(), "caches": caches}


def restore_engine(stored: StoredEngine, plugins: Plugins) -> Engine:
    engine = Engine(plugins, recast(stored.state, EngineState))
    roster = engine.roster
    for symbol, stored_feed in stored.feeds.items():
        _restore_feed(roster, symbol, stored_feed)
    for name, stored_runner in stored.runners.items():
        _restore_runner(roster, name, stored_runner)
    for feed in engine.feeds.values():
        _restore_features(roster, feed, stored)
        feed.serve(feed.gates)
    return engine


def _restore_feed(roster: Roster, symbol: str, stored: StoredFeed) -> None:
    market, caches = Market(symbol, roster.settings), stored.caches
    market.restore(recast(stored.prices, Prices), BOOK_CACHE.unpack(caches), FEATURE_CACHE.unpack(caches))
    market.configure(roster.settings)
    bars = BARS_CACHE.unpack(caches) or BarsCache({})
    feed = roster.add_feed(market, recast(stored.state, FeedState), bars.series)
    for name, saved in stored.gates.items():
        gate = feed.add_gate(name, roster.settings.gates[name])
        if saved:
            roster.start_gate(gate, symbol, recast(saved, SavedState))


def _restore_features(roster: Roster, feed: SymbolFeed, stored: StoredEngine) -> None:
    symbol = feed.market.symbol
    saved = PLUGIN_FEATURES_CACHE.unpack(stored.feeds[symbol].caches)
    roster.features.staff(feed, saved=saved.by_definition if saved else None)
    for trader in feed.traders:
        if trader.inputs and (
            rows := ROWS_CACHE.unpack(stored.runners[trader.account.name].traders[symbol].caches)
        ):
            trader.inputs.restore(rows)


def _restore_runner(roster: Roster, name: str, stored: StoredRunner) -> None:
    runner = roster.add_runner(name, recast(stored.state, RunnerState))
    for symbol, saved in stored.traders.items():
        trader = roster.add_trader(runner, symbol, recast(saved.state, TraderState))
        if isinstance(fills := trader.exchange.fills, BookFills):
            fills.restore(PLACES_CACHE.unpack(saved.caches), TAKEN_CACHE.unpack(saved.caches))
    if stored.portfolio:
        runner.resume_portfolio(
            roster.retrained.plugins_for(f"strategies.{name}"), recast(stored.portfolio, SavedState)
        )
    for symbol, trader in runner.traders.items():
        if (strategy := stored.traders[symbol].strategy) and not runner.state.failure:
            trader.executor.set_gates([roster.feeds[symbol].gates[gate] for gate in runner.settings.gates])
            roster.start_strategy(runner, trader, recast(strategy, SavedState))
    runner.monitor.restore_bands()
