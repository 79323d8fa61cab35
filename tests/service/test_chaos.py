"""Kills at seeded random moments, amid every feed fault. Nothing that anyone has seen may change."""

import json
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from decimal import Decimal
from functools import partial
from itertools import cycle

import pytest

from service import sabotage
from service.rig import BTC, COIN, ETH, HOLD, LEARNER, MAKER, fetch, plugin
from service.tapes import alter_a_traded_price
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
        assert not self.rig.log("strategy_failed")

    def export(self, table):
        text = self.rig.run("export", self.rig.state, table).stdout
        assert text.startswith(self.exports[table])
        self.exports[table] = text

    def check(self):
        for table in EXPORTED:
            self.export(table)
        for table, columns in {(table, columns) for table, columns, _ in self.seen}:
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
        witness.export(chance.choice(EXPORTED))
        time.sleep(chance.uniform(0, 0.6))
        witness.read_page()
        time.sleep(chance.uniform(0, 0.05))
        rig.kill()
    witness.read_log()


@pytest.mark.parametrize(
    ("kills", "faults_a_life"), [(10, 4), pytest.param(200, 2, marks=pytest.mark.slow)], ids=["short", "long"]
)
def test_chaos_loses_nothing_and_verifies(bare_rig, kills, faults_a_life):
    chance = random.Random(kills)
    rig = bare_rig.serve(GeneratedMarket(SYMBOLS, seed=kills, edge_bps=3, funding_interval_s=4), SYMBOLS)
    rig.configure(
        {"coin": COIN, "hold": HOLD, "learner": LEARNER, "maker": MAKER}
        | {"quoter": plugin("Quoter"), "portfolio": plugin("Rotates")},
        feed={"stale_after_s": 0.5, "timeout_s": 1, "instruments_every_s": 1},
        storage={"checkpoint_every_s": 0.3, "rotate_every_s": 1},
        limits={"max_daily_loss_pct": 100, "max_drawdown_pct": 100},
    )
    faults, witness = feed_faults(rig), Witness(rig)
    chance.shuffle(faults)
    upcoming = cycle(faults)
    ways = ["trading"] * 6 + ["checkpoints", "checkpoints", "tape", "starting"]
    lives = ["trading", *chance.sample((ways * (kills // 10))[1:], kills - 1)]
    for way in lives:
        chosen = [next(upcoming) for _ in range(faults_a_life if way == "trading" else 0)]
        live_and_die(rig, witness, chance, chosen, way)
        rig.faults.fail_rest(0)  # a 403 left over for the next start would silence REST for ten minutes
    assert lives.count("trading") * faults_a_life >= len(faults)

    rig.start()
    rig.await_trading(BTC, ETH)
    rig.await_log("fill", strategy="maker")
    rig.stop()
    witness.read_log()
    witness.check()
    rig.check_books()
    check_funding_and_orders(rig)
    # In an interpreter of its own, so with other hash seeds than the forked daemons had.
    command = [sys.executable, "-m", "tickpaper", "verify", rig.state]
    proof = subprocess.run(command, capture_output=True, text=True)
    assert proof.returncode == 0, proof.stderr
    print(proof.stdout, Counter(lives), Counter(notice["event"] for notice in rig.rows("notices")))

    alter_a_traded_price(rig)
    assert "the run differs" in rig.verify(status=1).stderr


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
