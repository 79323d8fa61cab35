"""A daemon, its simulated exchange and its folder, seen only as a user can see them."""

import csv
import io
import json
import signal
import socket
import sqlite3
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, closing
from decimal import Decimal
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from service.processes import PATIENCE_S, Command
from tickpaper.simulator import GeneratedMarket, serve_in_thread

BTC, ETH = "BTCUSDT", "ETHUSDT"
COIN = {"kind": "random", "every_s": 0.15, "seed": 1}
HOLD = {"kind": "hold"}
LEARNER = {"kind": "online_softmax", "horizon_s": 0.2, "min_updates": 0, "min_confidence": 0.34}
MAKER = {"kind": "random", "every_s": 0.7, "seed": 2, "execution": {"style": "post_only"}}

direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url):
    """The HTTP status and the body."""
    try:
        with direct.open(url, timeout=PATIENCE_S) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, explain=lambda: ""):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited in vain\n{explain()}"
        time.sleep(0.03)
    return found


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


class Rig(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.state, self.config = folder, folder / "state", folder / "config.toml"
        self.daemon = None
        self.tables = {
            "feed": {},
            "metrics": {"listen": "127.0.0.1:0"},
            "broker": {"latency_ms": 20},
            "limits": {"max_orders_per_minute": 100_000},
            "storage": {"equity_every_s": 0.2, "min_free_mb": 0},
            "strategies": {"coin": COIN},
        }

    def serve(self, market=None, symbols=(BTC, ETH), **options):
        market = market or GeneratedMarket(symbols, seed=1, edge_bps=3)
        self.exchange = self.enter_context(serve_in_thread(market, **options))
        self.faults, self.counters = self.exchange.faults, self.exchange.counters
        urls = {"ws_url": self.exchange.ws_url, "rest_url": self.exchange.rest_url}
        return self.configure(feed={"symbols": list(symbols), **urls})

    def configure(self, strategies=None, **tables):
        """`strategies` replaces them all. Other tables are updated key by key."""
        if strategies is not None:
            self.tables["strategies"] = strategies
        for name, table in tables.items():
            self.tables[name] = self.tables.get(name, {}) | table
        assert all("//127.0.0.1:" in self.tables["feed"][key] for key in ("ws_url", "rest_url"))
        self.config.write_text("".join(f"{name} = {_toml(table)}\n" for name, table in self.tables.items()))
        return self

    def spawn(self, *arguments, **options):
        command = Command(self.folder, *arguments, **options)
        self.callback(command.process.join)
        self.callback(command.signal, signal.SIGKILL)
        return command

    def launch(self, *arguments, **options):
        self.daemon = self.spawn(*(arguments or ("run", "-c", self.config)), **options)
        self._log, self._log_offset = [], 0

    def start(self, trading=True, **options):
        self.launch(**options)
        self.url = self.await_log("started")["status_page"]
        if trading:
            self.await_log("fill")
        return self

    def start_demo(self):
        self.launch("demo", "--listen", f"127.0.0.1:{free_port()}", "--state-dir", self.state)
        self.url = self.await_log("started")["status_page"]

    def stop(self, number=signal.SIGTERM):
        self.daemon.signal(number)
        ended = self.daemon.wait()
        assert ended.status == (-number if number == signal.SIGKILL else 0), ended.stderr[-3000:]

    def kill(self):
        self.stop(signal.SIGKILL)

    def run(self, *arguments, status=0):
        ended = self.spawn(*arguments).wait(5 * PATIENCE_S)
        assert ended.status == status, ended.stderr
        assert "Traceback" not in ended.stderr
        return ended

    def tell(self, *arguments, status=0):
        return self.run(*arguments, "-c", self.config, status=status)

    def verify(self, *options, status=0):
        return self.run("verify", self.state, *options, status=status)

    def export(self, table, state=None):
        return list(csv.DictReader(io.StringIO(self.run("export", state or self.state, table).stdout)))

    def rows(self, table, **wanted):
        """Straight from the journal, for polling."""
        with closing(sqlite3.connect(f"{(self.state / 'journal.sqlite').as_uri()}?mode=ro", uri=True)) as db:
            db.row_factory = sqlite3.Row
            return _matching(map(dict, db.execute(f"SELECT * FROM {table} ORDER BY rowid")), wanted)

    def log(self, event=None, **wanted):
        """Of the latest start. Every line but a closing error must be JSON."""
        with self.daemon.stderr.open("rb") as file:
            file.seek(self._log_offset)
            whole_lines = b"".join(file.read().rpartition(b"\n")[:2])
        self._log_offset += len(whole_lines)
        self._log += [json.loads(line) for line in whole_lines.splitlines() if not line.startswith(b"error:")]
        return _matching(self._log, wanted | ({"event": event} if event else {}))

    def until(self, condition):
        def checked():
            alive = self.daemon.process.is_alive()
            found = condition()
            assert found or alive, f"the daemon ended\n{tail()}"
            return found

        def tail():
            return self.daemon.stderr.read_text()[-3000:]

        return until(checked, tail)

    def await_log(self, event, after_ns=0, **wanted):
        def later():
            return [entry for entry in self.log(event, **wanted) if entry.get("time_ns", 1) > after_ns]

        return self.until(later)[0]

    def await_trading(self, *symbols, **wanted):
        """Until each symbol has had a fill from now on."""
        now_ns = time.time_ns()
        for symbol in symbols or (BTC, ETH):
            self.await_log("fill", now_ns, symbol=symbol, **wanted)

    def status(self):
        return json.loads(fetch(f"{self.url}status.json")[1])["status"]

    def account(self, name):
        return _matching(self.status()["accounts"], {"strategy": name})[0]

    def metric(self, name, **labels):
        """Summed over the labels not named. None if there is no such series."""
        families = text_string_to_metric_families(fetch(f"{self.url}metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        values = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
        return sum(values) if values else None

    def check_books(self):
        """Of a stopped daemon: each balance follows from the ledger, and each position from the fills."""
        ledger, fills = self.export("ledger"), self.export("fills")
        for account in self.export("accounts"):
            own = {"strategy": account["strategy"]}
            booked = sum(Decimal(row["amount"]) for row in _matching(ledger, own))
            assert Decimal(account["balance"]) == Decimal(account["starting_balance"]) + booked
            assert Decimal(account["fees"]) == sum(Decimal(row["fee"]) for row in _matching(fills, own))
        held = {}
        for fill in fills:
            key, qty = (fill["strategy"], fill["symbol"]), Decimal(fill["qty"])
            held[key] = held.get(key, 0) + (qty if fill["side"] == "buy" else -qty)
            assert held[key] == Decimal(fill["position"])
        order_ids = [order["order_id"] for order in self.export("orders")]
        assert len(order_ids) == len(set(order_ids))

    def finish(self):
        self.stop()
        self.verify()


def _matching(rows, wanted):
    return [row for row in rows if wanted.items() <= row.items()]


def plugin(name, **params):
    return {"kind": f"{Path(__file__).with_name('plugins.py')}:{name}", **params}
