"""A live run's folder, written in this process as the daemon writes it, and read with plain SQLite."""

import json
import random
import sqlite3
from contextlib import ExitStack, closing
from decimal import Decimal
from pathlib import Path

from support import START_NS, instrument
from tickpaper import events
from tickpaper.config.load import load_config
from tickpaper.engine.summary import summarise_accounts
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.models import pin_files, pinned_in
from tickpaper.storage.recorder import Batch, Recorder
from tickpaper.storage.recovery import open_to_run, recover
from tickpaper.storage.schema.tape import encode_record
from tickpaper.storage.snapshot import save_engine
from tickpaper.storage.tape import TAPE_FORMAT, decode_record
from tickpaper.storage.versions import versions
from tickpaper.units import MILLISECOND, SECOND

SYMBOLS = ("AUSDT", "BUSDT")
PLUGINS = Path(__file__).with_name("plugins.py")
CONFIG = f"""
[feed]
symbols = {json.dumps(SYMBOLS)}
stale_after_s = 600
ws_url = "ws://127.0.0.1:9"
rest_url = "http://127.0.0.1:9"
[limits]
max_daily_loss_pct = 100
max_drawdown_pct = 100
[strategies.coin]
kind = "random"
every_s = 7
[strategies.guarded]
kind = "{PLUGINS}:Guarded"
[strategies.quoter]
kind = "{PLUGINS}:Quoter"
"""


class Run(ExitStack):
    """Leaving it without `stop` is a kill."""

    def __init__(self, path, config=CONFIG, seed=1, start_ns=START_NS):
        super().__init__()
        self.folder, self.chance, self.notices = StateFolder(path), random.Random(seed), []
        self.enter_context(self.folder.locked())
        self.journal = self.enter_context(open_to_run(self.folder))
        settings = self._pin(config)
        self.engine, _, restated = recover(self.folder, self.journal, self.notices.append)
        assert not restated
        self.recorder = self.enter_context(closing(Recorder(self.folder, self.journal)))
        self.now_ns, self._lines, self._update = max(self.engine.clock.now_ns + SECOND, start_ns), [], 1
        markets = {symbol: feed.market for symbol, feed in self.engine.feeds.items()}
        self.bids = {
            symbol: round(markets[symbol].mid, 1) if symbol in markets else 1000 for symbol in SYMBOLS
        }
        self.commit(checkpoint=True)
        self.send(events.Started)
        self._begin_file()
        self.send(events.Configure, settings)
        self.send(events.Instruments, tuple(map(instrument, SYMBOLS)))
        self.commit()

    def _pin(self, config):
        (file := self.folder.path.with_suffix(".toml")).write_text(config)
        return pin_files(load_config(file).settings, self.folder)

    def reload(self, config):
        self.send(events.Configure, self._pin(config))

    def send(self, kind, *fields):
        self._take(encode_record(kind(self.now_ns, *fields)))

    def frame(self, topic, data):
        message = {"topic": topic, "type": "snapshot", "ts": self.now_ns // MILLISECOND, "data": data}
        self._take(json.dumps(message, separators=(",", ":")).encode())

    def _take(self, payload):
        self.engine.handle(decode_record(self.now_ns, payload))
        self._lines.append(b"%d %b\n" % (self.now_ns, payload))

    def _begin_file(self):
        self.send(events.TapeHeader, TAPE_FORMAT, versions(), False)
        self.send(events.Instruments, tuple(self.engine.instruments.values()))

    def quote(self, symbol, bid):
        """A book, and a trade through one side of it."""
        self.bids[symbol], self._update = round(bid, 1), self._update + 1
        sides = {"b": [[f"{bid:.1f}", "50"]], "a": [[f"{bid + 0.1:.1f}", "50"]]}
        self.frame(f"orderbook.50.{symbol}", sides | {"u": self._update, "seq": self.now_ns // 1000})
        side, price = self.chance.choice([("Sell", bid), ("Buy", bid + 0.1)])
        stamp = {"T": self.now_ns // MILLISECOND, "i": str(self.now_ns), "seq": self.now_ns // 1000}
        self.frame(f"publicTrade.{symbol}", [{"S": side, "p": f"{price:.1f}", "v": "1"} | stamp])

    def trade(self, seconds, every_s=0.5):
        for _ in range(round(seconds / every_s)):
            self.now_ns += round(every_s * SECOND * self.chance.uniform(0.9, 1.1))
            for symbol in SYMBOLS:
                self.quote(symbol, round(self.bids[symbol] + self.chance.gauss(0, 0.2), 1))
        return self

    def commit(self, checkpoint=False, ends_file=False):
        engine, lines, self._lines = self.engine, self._lines, []
        saved = save_engine(engine) if checkpoint or ends_file else None
        batch = Batch(self.now_ns, lines, engine.take_rows(), summarise_accounts(engine), saved, ends_file)
        self.recorder.files_in_use = pinned_in(engine.settings)
        self.recorder.write(batch)
        self.notices += [row for row in batch.rows if getattr(row, "event", "").startswith("file_")]
        return self

    def rotate(self):
        self.commit(ends_file=True)
        self._begin_file()
        return self

    def stop(self):
        self.send(events.Stopped)
        self.commit(ends_file=True)


def query(path, sql, *values):
    with closing(sqlite3.connect(path / "journal.sqlite")) as db, db:
        return db.execute(sql, values).fetchall()


def money(path):
    return {table: query(path, f"SELECT * FROM {table}") for table in ("fills", "ledger")}


def balances(path):
    return query(
        path, "SELECT strategy, balance, json_extract(state, '$.positions') FROM accounts ORDER BY 1"
    )


def tapes(path):
    return sorted(path.glob("tape/*"))


def checkpoints(path):
    return sorted(path.glob("checkpoints/*.checkpoint"))


def contents(path):
    """Without SQLite's index of its WAL, to which readers write."""
    files = (file for file in path.rglob("*") if file.is_file() and not file.name.endswith("-shm"))
    return {file.relative_to(path): file.read_bytes() for file in files}


def halve(file):
    with file.open("r+b") as opened:
        opened.truncate(file.stat().st_size // 2)


def check_books(path):
    """Each balance follows from the ledger and each position from the fills, and no order id recurs."""
    held = {}
    for *seat, side, qty, position in query(path, "SELECT strategy, symbol, side, qty, position FROM fills"):
        held[*seat] = held.get((*seat,), 0) + Decimal(qty) * (1 if side == "buy" else -1)
        assert held[*seat] == Decimal(position)
    for name, state in query(path, "SELECT strategy, state FROM accounts"):
        account, amounts = (
            json.loads(state),
            query(path, "SELECT amount FROM ledger WHERE strategy = ?", name),
        )
        booked = sum(Decimal(amount) for (amount,) in amounts)
        assert Decimal(account["starting_balance"]) + booked == Decimal(account["balance"])
        positions = {(name, symbol): Decimal(one["qty"]) for symbol, one in account["positions"].items()}
        assert positions == {seat: qty for seat, qty in held.items() if seat[0] == name and qty}
    assert query(path, "SELECT count(*) - count(DISTINCT order_id) FROM orders") == [(0,)]
