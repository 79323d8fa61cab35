"""Kills at seeded random moments, amid faults of the feed, the files and plug-ins. Nothing seen changes."""

import json
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from decimal import Decimal
from functools import partial
from itertools import cycle
from pathlib import Path

import pytest

from service import sabotage, vandal
from service.rig import BTC, COIN, ETH, HOLD, LEARNER, MAKER, fetch, plugin
from service.tapes import alter_a_traded_price, tape_files
from tickpaper.simulator import GeneratedMarket

DOOMED = "SOLUSDT"
SYMBOLS = (BTC, ETH, DOOMED)
LOGGED = {
    "fill": ("fills", ("time_ns", "strategy", "symbol", "order_id", "side", "price", "qty", "fee")),
    "signal": ("signals", ("time_ns", "strategy", "symbol", "exposure", "confidence")),
    "equity": ("equity", ("time_ns", "strategy", "equity", "balance")),
}
SHOWN = {
    "fills": ("time_ns", "strategy", "symbol", "side", "price", "qty", "fee"),
    "signals": ("time_ns", "strategy", "symbol", "exposure", "confidence"),
}
EXPORTED = ("fills", "signals", "ledger", "equity", "order_updates")
MONEY = ("fills", "ledger")  # which retention leaves alone
BAD_PLUGINS = Path(__file__).with_name("bad_plugins.py")
MISTAKES = (
    "cancels",
    "loops",
    "cycle",
    "os_exit",
    "writes_mid",
    "sets_precision",
    "segfault",
    "deque",
    "waits",
)
GOOD = {"coin": COIN, "hold": HOLD, "learner": LEARNER, "maker": MAKER}
GOOD |= {"quoter": plugin("Quoter"), "portfolio": plugin("Rotates")}


def feed_faults(rig):
    faults, ticks = rig.faults, cycle(["0.05", "0.01"])
    return [
        faults.drop_connections,
        lambda: (faults.refuse_connections(2), faults.drop_connections()),
        faults.go_half_open,
        partial(faults.silence_symbol, ETH),
        lambda: (faults.reject_subscriptions(f"orderbook.50.{BTC}"), faults.skip_delta(BTC)),
        partial(faults.skip_delta, ETH),
        partial(faults.duplicate_book_frame, BTC),
        partial(faults.duplicate_trade_frame, BTC),
        partial(faults.send_snapshot, BTC),
        partial(faults.send_snapshot, ETH, restart=True),
        partial(faults.cross_book, BTC),
        faults.send_malformed_frame,
        partial(faults.send_oversized_frame, 5 * 2**20),
        lambda: faults.change_tick_size(ETH, next(ticks)),
        partial(faults.fail_rest, 2),
        partial(faults.fail_rest, ret_code=10006),
        partial(faults.fail_rest, status=403),
        partial(faults.delist, DOOMED),
        lambda: rig.daemon.signal(signal.SIGUSR1),
        lambda: rig.daemon.signal(signal.SIGHUP),
    ]


class Witness:
    """Remembers all that was logged, exported or shown."""

    def __init__(self, rig):
        self.rig = rig
        self.seen = []  # (table, columns, values)
        self.exports = dict.fromkeys(EXPORTED, "")
        self.fills_counted = 0
        self.money = {}

    def read_page(self):
        page = json.loads(fetch(f"{self.rig.url}status.json")[1])
        for table, columns in SHOWN.items():
            self._note(table, columns, page[table])
        self.fills_counted = self.rig.metric("tickpaper_fills_total")

    def read_log(self):
        for event, (table, columns) in LOGGED.items():
            self._note(table, columns, self.rig.log(event))
        assert len(self.rig.rows("fills")) >= self.fills_counted
        assert not self.rig.log("restated")
        assert not {entry["strategy"] for entry in self.rig.log("strategy_failed")} & GOOD.keys()

    def export(self, table):
        text = self.rig.run("export", self.rig.state, table).stdout
        assert text.startswith(self.exports[table])
        self.exports[table] = text

    def read_money(self):
        """Every row that the journal ever had is still there, in its place."""
        now = {table: self.rig.rows(table) for table in MONEY}
        assert all(now[table][: len(rows)] == rows for table, rows in self.money.items())
        self.money = now

    def expect_thinning(self):
        self.check()
        self.exports = {table: self.exports[table] for table in MONEY}

    def check(self):
        for table in self.exports:
            self.export(table)
        for table, columns in {(table, columns) for table, columns, _ in self.seen if table in self.exports}:
            stored = {tuple(row[name] for name in columns) for row in self.rig.rows(table)}
            assert {values for *kind, values in self.seen if kind == [table, columns]} <= stored

    def _note(self, table, columns, rows):
        self.seen += [(table, columns, tuple(row[name] for name in columns)) for row in rows]


def live_and_die(rig, witness, chance, faults, way):
    """One life of the daemon, which ends by kill -9."""
    if way in ("checkpoints", "tape"):
        rig.launch(sabotage=partial(sabotage.die_at_sync, way, chance.randint(1, 6)))
        assert rig.daemon.wait().status == -9
    elif way == "starting":
        rig.launch()
        time.sleep(chance.uniform(0, 0.3))
        rig.kill()
    else:
        rig.start(sabotage=partial(sabotage.step_wall_clock, -30))  # it trades again, or this fails
        for fault in faults:
            fault()
            time.sleep(chance.uniform(0, 0.15))
        witness.export(chance.choice([*witness.exports]))
        time.sleep(chance.uniform(0, 0.6))
        witness.read_page()
        time.sleep(chance.uniform(0, 0.05))
        rig.kill()
    witness.read_log()


def die_migrating(rig, witness, statements):
    """The run begins as a folder of the first version."""
    shutil.copytree(Path(__file__).parents[1] / "stored" / "v1-exits", rig.state)
    witness.read_money()
    for number in statements:
        rig.launch(sabotage=partial(sabotage.die_in_migration, number))
        assert rig.daemon.wait().status == -9
        witness.read_money()
        with closing(sqlite3.connect(rig.state / "journal.sqlite")) as db:
            assert db.execute("PRAGMA user_version").fetchone() == (1,)


def live_with_a_bad_plugin(rig, witness, mistake):
    """It may end the process itself. The start after that must work with the plug-in still in the config."""
    name = f"bad{len(witness.money['fills'])}"
    rig.configure(GOOD | {name: {"kind": f"{BAD_PLUGINS}:Bad", "mistake": mistake, "symbols": [BTC]}})
    rig.start(trading=False, sabotage=sabotage.be_impatient)
    if mistake in ("os_exit", "segfault"):
        assert rig.daemon.wait().status
        witness.read_log()
        rig.start(trading=False).await_log("plugin_disabled")
    rig.await_log("fill" if mistake == "sets_precision" else "strategy_failed", strategy=name)
    rig.await_trading(BTC, strategy="coin")
    rig.kill()
    witness.read_log()
    rig.configure(GOOD)


def lose_files_while_running(rig, witness, damage):
    rig.start()
    witness.read_money()
    damage(rig.state)
    if damage in vandal.ENDS_THE_DAEMON:
        ended = rig.daemon.wait()
        assert ended.status == -signal.SIGBUS or "tickpaper recover" in ended.stderr.splitlines()[-1]
    else:
        rig.until(lambda: rig.log("file_restored") or rig.log("file_lost"))
        rig.await_trading(BTC)
        rig.kill()


def recover(rig, chance):
    """It is killed once, at one of its moves, and a second run of it has nothing to do."""
    rig.spawn("recover", rig.state, sabotage=partial(sabotage.die_at_move, chance.randint(1, 4))).wait()
    assert "Lost: fills" not in rig.run("recover", rig.state).stdout
    assert "Nothing was changed" in rig.run("recover", rig.state).stdout


def live_through(rig, witness, chance, lives, faults, mistakes, damages):
    for way in lives:
        if way == "plug-in":
            live_with_a_bad_plugin(rig, witness, next(mistakes))
        elif way == "files":
            damage, while_running = next(damages)
            print(damage.__name__, "while running" * while_running)
            if while_running:
                lose_files_while_running(rig, witness, damage)
            else:
                rig.start().kill()
                witness.read_money()
                damage(rig.state)
            recover(rig, chance)
            witness.read_log()
        else:
            live_and_die(rig, witness, chance, next(faults) if way == "trading" else (), way)
        rig.faults.fail_rest(0)  # a 403 left over for the next start would silence REST for ten minutes
        witness.read_money()


def prove(rig, witness):
    rig.start()
    rig.await_trading(BTC, ETH)
    rig.await_log("fill", strategy="maker")
    rig.stop()
    witness.read_log()
    witness.read_money()
    witness.check()
    rig.check_books()
    check_funding_and_orders(rig)


@pytest.mark.parametrize("kills", [12, pytest.param(204, marks=pytest.mark.slow)], ids=["short", "long"])
def test_chaos_loses_nothing_and_verifies(bare_rig, kills):
    chance, is_short = random.Random(kills), kills == 12
    rig = bare_rig.serve(GeneratedMarket(SYMBOLS, seed=kills, edge_bps=3, funding_interval_s=4), SYMBOLS)
    rig.configure(
        GOOD,
        feed={"stale_after_s": 0.5, "timeout_s": 1, "instruments_every_s": 1},
        storage={"checkpoint_every_s": 0.3, "rotate_every_s": 1},
        limits={"max_daily_loss_pct": 100, "max_drawdown_pct": 100},
    )
    witness, every_fault = Witness(rig), feed_faults(rig)
    chance.shuffle(every_fault)
    mistakes = cycle(MISTAKES)
    faults = zip(*[cycle(every_fault)] * (4 if is_short else 2), strict=False)
    ways = ["trading"] * 5 + ["checkpoints", "tape", "starting", "files", "files", "plug-in", "files"]
    lives = ways * (kills // 12)
    first, last = (ways[:11], ways[11:]) if is_short else (lives[:120], lives[120:])

    def live(lives, damage):
        damages = cycle(chance.sample(damage, len(damage)))
        live_through(rig, witness, chance, chance.sample(lives, len(lives)), faults, mistakes, damages)

    die_migrating(rig, witness, [6] if is_short else range(1, 9))
    live(first, vandal.LEAVES_THE_TAPE_WHOLE)
    prove(rig, witness)
    # In an interpreter of its own, so with other hash seeds than the forked daemons had.
    command = [sys.executable, "-m", "tickpaper", "verify", rig.state]
    proof = subprocess.run(command, capture_output=True, text=True)
    assert proof.returncode == 0 and "checkpoint" not in proof.stdout, proof.stderr
    print(proof.stdout, Counter(lives))
    sound = {path: path.read_bytes() for path in tape_files(rig)}
    alter_a_traded_price(rig, symbol=BTC)
    assert ": differs" in rig.verify(status=1).stdout
    for path, content in sound.items():
        path.write_bytes(content)

    witness.expect_thinning()
    rig.configure(storage={"retention_days": 2 / 86_400})
    live(last, vandal.LOSES_TAPE)
    began_ns = rig.start().status()["started_ns"]
    rig.until(lambda: any(row["value"] > began_ns for row in rig.rows("facts", name="thinning_done_ns")))
    witness.read_page()
    rig.kill()
    witness.read_log()
    prove(rig, witness)
    assert "retention has kept only some" in rig.run("export", rig.state, "equity").stderr
    print(rig.verify().stdout, Counter(notice["event"] for notice in rig.rows("notices")))
    print(len(witness.money["fills"]), "fills")


def check_funding_and_orders(rig):
    funding = rig.rows("ledger", kind="funding")
    settlements = Counter((row["strategy"], row["symbol"], row["reference"].split()[0]) for row in funding)
    assert set(settlements.values()) == {1}
    assert all(Decimal(row["amount"]) for row in funding)
    working = [order for order in rig.export("orders") if order["status"] == "open"]
    places = Counter(
        (order["strategy"], order["symbol"], order["strategy"] == "quoter" and order["price"])
        for order in working
    )
    assert max(places.values(), default=1) == 1
    assert rig.rows("fills", strategy="maker", liquidity="maker")
    assert rig.rows("fills", strategy="quoter") and rig.rows("fills", strategy="portfolio")
