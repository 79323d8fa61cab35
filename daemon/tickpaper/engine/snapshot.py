"""The whole engine as bytes, and back. A restored engine goes on exactly as the first would have."""

from msgspec import Struct

from tickpaper.arrays import pack_state, unpack_state
from tickpaper.engine.desk import DeskState
from tickpaper.engine.engine import Engine
from tickpaper.engine.listing import ListingState
from tickpaper.engine.trader import TraderState
from tickpaper.instruments import Instrument
from tickpaper.market.market import SavedMarket
from tickpaper.plugins.api import Plugin
from tickpaper.plugins.guard import GuardedGate, Plugins
from tickpaper.settings import Settings


class SavedListing(Struct):
    state: ListingState
    market: SavedMarket
    gates: dict[str, bytes | None]  # None: it has failed


class SavedTrader(Struct):
    state: TraderState
    strategy: bytes | None  # None: it is not running


class SavedDesk(Struct):
    state: DeskState
    traders: dict[str, SavedTrader]


class SavedEngine(Struct):
    now_ns: int
    sample_ns: int
    own_tape: bool
    brakes: list[str]
    settings: Settings
    instruments: list[Instrument]
    listings: dict[str, SavedListing]
    desks: dict[str, SavedDesk]


def _pack_plugin(plugin: Plugin | None) -> bytes | None:
    if plugin is None:
        return None
    try:
        return pack_state(plugin.state)
    except (TypeError, OverflowError):
        return b""  # fails that plug-in on restore, and keeps everyone else's checkpoint


def save_engine(engine: Engine) -> bytes:
    listings = {}
    for symbol, listing in engine.listings.items():
        listing.flush_history()
        gates = {name: _pack_plugin(gate.gate) for name, gate in listing.gates.items()}
        listings[symbol] = SavedListing(listing.state, listing.market.save(), gates)
    desks = {}
    for name, desk in engine.desks.items():
        traders = {
            symbol: SavedTrader(trader.state, _pack_plugin(trader.strategy))
            for symbol, trader in desk.traders.items()
        }
        desks[name] = SavedDesk(desk.state, traders)
    instruments = list(engine.instruments.values())
    return pack_state(
        SavedEngine(
            engine.clock.now_ns,
            engine.sample_ns,
            engine.own_tape,
            sorted(engine.brakes),
            engine.settings,
            instruments,
            listings,
            desks,
        )
    )


def restore_engine(packed: bytes, plugins: Plugins) -> Engine:
    saved = unpack_state(packed, SavedEngine)
    engine = Engine(plugins)
    engine.clock.now_ns, engine.sample_ns, engine.own_tape = saved.now_ns, saved.sample_ns, saved.own_tape
    engine.brakes.update(saved.brakes)
    engine.settings = saved.settings
    engine.instruments = {instrument.symbol: instrument for instrument in saved.instruments}
    for symbol, saved_listing in saved.listings.items():
        listing = engine.add_listing(symbol, saved_listing.state, saved_listing.market)
        for name, state in saved_listing.gates.items():
            listing.gates[name] = GuardedGate(name, saved.settings.gates[name], listing.market, engine.rows)
            if state is not None:
                listing.gates[name].start(plugins, engine.instruments[symbol], state)
    for name, saved_desk in saved.desks.items():
        desk = engine.add_desk(name, saved_desk.state)
        for symbol, saved_trader in saved_desk.traders.items():
            engine.add_trader(desk, engine.listings[symbol], saved_trader.state)
        for symbol, trader in desk.traders.items():
            if (state := saved_desk.traders[symbol].strategy) is not None and not desk.state.failure:
                trader.gates = [engine.listings[symbol].gates[gate] for gate in desk.settings.gates]
                engine.start_strategy(trader, state)
        desk.set_safe_bands()
    return engine
