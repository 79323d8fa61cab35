"""What many tests need: the command line, and small markets written by hand."""

import csv
import io
import json
import subprocess
import sys
from decimal import Decimal

import msgspec

from tickpaper import Gate, Instrument, Portfolio, Signal, Strategy, events
from tickpaper.bars.bar import INTERVALS_NS
from tickpaper.bars.table import BarTable
from tickpaper.bybit.frames import decode_frame
from tickpaper.engine.engine import Engine
from tickpaper.plugins.state import restore_state
from tickpaper.settings import PluginSettings, Settings, StrategySettings
from tickpaper.storage.schema.engine import StoredEngine
from tickpaper.storage.snapshot import restore_engine, save_engine
from tickpaper.units import MILLISECOND

START_NS = 1_767_229_200 * 10**9  # 2026-01-01 01:00 UTC
SYMBOL = "TESTUSDT"


def tickpaper(*arguments, check=True, **options):
    """Runs the command line as a user would."""
    command = [sys.executable, "-m", "tickpaper", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert not check or result.returncode == 0, result.stderr
    return result


def export(state_dir, table):
    from tickpaper.storage.export import export_table
    from tickpaper.storage.folder import StateFolder
    from tickpaper.storage.journal import Journal

    text = io.StringIO()
    with Journal(StateFolder(state_dir).journal) as journal:
        export_table(journal, table, text)
    return list(csv.DictReader(io.StringIO(text.getvalue())))


def write_market(folder, market, seconds):
    """A generated market as a tape and an instruments file."""
    tape, instruments = folder / "market.tape", folder / "instruments.json"
    tape.write_bytes(b"".join(b"%d %s\n" % row for row in market.frames(seconds)))
    instruments.write_text(json.dumps(market.instruments_reply()))
    return tape, instruments


def replay(recordings, config_text, state_dir, instruments=None, symbols=(), warn=lambda message: None):
    """An in-process replay, which is much quicker than a new interpreter."""
    from tickpaper.config.load import load_config
    from tickpaper.data.inputs import Inputs
    from tickpaper.replay import replay

    config = state_dir.with_suffix(".toml")
    config.write_text(config_text)
    inputs = Inputs(recordings if isinstance(recordings, list) else [recordings], warn, *symbols[:1])
    return replay.replay(inputs, load_config(config), state_dir, warn, instruments, symbols)


def closed_bar(interval, bar):
    """As a `Candle` carries it."""
    return BarTable(interval, bar, bar["open_ns"] + INTERVALS_NS[interval]), 1


def instrument(symbol=SYMBOL, tiers=(), trading=True, **changes):
    terms = {
        "tick_size": "0.1",
        "lot_size": "0.001",
        "min_qty": "0.001",
        "min_notional": "5",
        "max_limit_qty": "1000000",
        "max_market_qty": "1000000",
        "max_leverage": "100",
        "band_ratio": "0.05",
        "band_cap_ratio": "0.1",
        "maker_fee_rate": "0.0002",
        "taker_fee_rate": "0.00055",
    } | changes
    return Instrument(symbol, tiers=tiers, trading=trading, **{key: Decimal(v) for key, v in terms.items()})


class Puppet(Strategy):
    """Gives, at the next book, whatever signal the test has put in `script`."""

    def on_book(self, market):
        return self.params["script"].pop(market.symbol, None)

    def on_fill(self, fill):
        self.params["heard"].append(fill)


class Bench:
    """An engine with one account, "test", fed real Bybit frames a step at a time."""

    def __init__(
        self, *instruments, strategy=Puppet, gates=None, stale_after_s=10, bookless=False, **settings
    ):
        self.script, self.heard, self.rows = {}, [], []
        self.now_ns, self._strategy, self._gates = START_NS, strategy, gates or {}
        self._update_ids, self._levels, self._sequence = {}, {}, 0
        self.engine = Engine(self)
        self.send(events.Instruments, instruments or (instrument(),))
        self.settings = Settings(
            stale_after_s=stale_after_s,
            bookless=bookless,
            gates={name: PluginSettings(name) for name in self._gates},
            strategies={
                "test": StrategySettings(
                    "puppet",
                    gates=tuple(self._gates),
                    is_portfolio=issubclass(strategy, Portfolio),
                    **settings,
                )
            },
        )
        self.settings = msgspec.json.decode(msgspec.json.encode(self.settings), type=Settings)  # as taped
        self.send(events.Configure, self.settings)

    def create(self, base, settings, contract, saved, context):
        if base is Gate:
            kind, params = self._gates[settings.kind], None
        else:
            kind, params = self._strategy, {"script": self.script, "heard": self.heard}
        return kind(params, contract, saved and restore_state(kind, saved), context)

    def save(self):
        return msgspec.msgpack.encode(save_engine(self.engine))

    def restart(self, saved=None):
        """Through a checkpoint's bytes."""
        self.rows += self.engine.take_rows()
        self.engine = restore_engine(msgspec.msgpack.decode(saved or self.save(), type=StoredEngine), self)

    def handle(self, event):
        self.engine.handle(event)

    @property
    def runner(self):
        return self.engine.runners["test"]

    @property
    def account(self):
        return self.runner.account.state

    def exchange(self, symbol=SYMBOL):
        return self.runner.broker.symbols[symbol]

    def position(self, symbol=SYMBOL):
        return self.runner.account.position(symbol)

    def table(self, name):
        self.rows += self.engine.take_rows()
        return [row for row in self.rows if row.table == name]

    def fills(self):
        return [
            (fill.side, float(fill.price), float(fill.qty), fill.liquidity) for fill in self.table("fills")
        ]

    def refusals(self):
        return [row.cause for row in self.table("refusals")]

    def send(self, event_type, *fields):
        self.handle(event_type(self.now_ns, *fields))

    def wait(self, ms):
        self.now_ns += round(ms * MILLISECOND)
        self.send(events.Timer)

    def frame(self, topic, data, kind="snapshot"):
        """Each frame comes a millisecond after whatever went before."""
        self.now_ns += MILLISECOND
        message = {"topic": topic, "type": kind, "ts": self.now_ns // MILLISECOND, "data": data}
        if event := decode_frame(self.now_ns, json.dumps(message, separators=(",", ":")).encode()):
            self.handle(event)

    def book(self, bids, asks, symbol=SYMBOL, kind="snapshot", skip=0):
        self._update_ids[symbol] = self._update_ids.get(symbol, 1) + 1 + skip
        self._sequence += 1
        sides = {"b": bids, "a": asks}
        data = {
            side: [[str(price), str(size)] for price, size in rows.items()] for side, rows in sides.items()
        }
        self.frame(
            f"orderbook.50.{symbol}", data | {"u": self._update_ids[symbol], "seq": self._sequence}, kind
        )

    def delta(self, bids=None, asks=None, symbol=SYMBOL, skip=0):
        self.book(bids or {}, asks or {}, symbol, "delta", skip)

    def quote(self, bid, ask=None, size=1000, symbol=SYMBOL):
        self.book({bid: size}, {ask or round(bid + 0.1, 1): size}, symbol)

    def trade(self, side, price, size, symbol=SYMBOL, **flags):
        self._sequence += 1
        stamp = {"T": self.now_ns // MILLISECOND + 1, "i": str(self._sequence), "seq": self._sequence}
        self.frame(f"publicTrade.{symbol}", [{"S": side, "p": str(price), "v": str(size)} | stamp | flags])

    def ticker(self, symbol=SYMBOL, **fields):
        self.frame(f"tickers.{symbol}", {name: str(value) for name, value in fields.items()}, "delta")

    def signal(self, exposure, symbol=SYMBOL, **terms):
        """The strategy gives this signal on a book message that changes nothing."""
        self.script[symbol] = Signal(exposure, **terms)
        self.delta(symbol=symbol)

    def settle(self, symbol=SYMBOL):
        """Lets what was sent arrive, and the order manager look again."""
        self.wait(300)
        self.delta(symbol=symbol)

    def order(self, side, qty, price=None, time_in_force="GTC", symbol=SYMBOL, arrive=True, **terms):
        """Sends an order straight to the paper exchange, past the order manager."""
        from tickpaper.broker.orders import Order

        self.runner.traders[symbol].executor.work = lambda: None
        price = None if price is None else Decimal(str(price))
        order = Order(1 if side == "buy" else -1, Decimal(str(qty)), price, time_in_force, **terms)
        self.exchange(symbol).submit(order)
        if arrive:
            self.wait(300)
        return order
