"""State folders kept from each format version. They are never made again: a later tickpaper must open them.

`v1` is a demo run with every strategy kind, a reload, resting orders and a pause, ended by kill -9.
`v1-exits` is a scripted run with exits, a halt, a failed strategy and gate, and a rotation, stopped cleanly.
`v2` is a simulated run with quotes, a portfolio, a message and a retrained model, stopped cleanly.
`v3` is a simulated run in which a reload brings a plug-in that hangs and one that is slow, stopped cleanly.
The expected values are what the version that wrote each folder found in it.
"""

import csv
from decimal import Decimal as D

import pytest

from support import START_NS, SYMBOL, export
from tickpaper import events
from tickpaper.data.inputs import Inputs
from tickpaper.engine.summary import summarise_accounts
from tickpaper.replay.verify import verify
from tickpaper.report.build import build_report
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.units import MILLISECOND, NEVER, SECOND, plain

SAMPLES = ["v1", "v1-exits", "v2", "v3"]
BTC, ETH = "BTCUSDT", "ETHUSDT"


def as_exported_then(folder, table):
    with (folder / f"{table}.csv").open() as file:
        return list(csv.DictReader(file))


def each_trader(engine):
    return {(name, s): one for name, runner in engine.runners.items() for s, one in runner.traders.items()}


def positions(engine):
    return {
        (name, symbol): (held.qty, held.cost, runner.traders[symbol].position().opened_ns)
        for name, runner in engine.runners.items()
        for symbol, held in runner.account.state.positions.items()
    }


def orders(engine):
    return {
        order.id: (order.owner, order.status, order.side, order.qty, order.price)
        + ((order.trigger.price, order.trigger.rises, order.trigger.trail) if order.trigger else ())
        for trader in each_trader(engine).values()
        for order in trader.exchange.by_id.values()
    }


@pytest.mark.parametrize("table", ["accounts", "fills"])
@pytest.mark.parametrize("name", SAMPLES)
def test_the_journal_exports_what_it_did_then(sample, name, table):
    then = as_exported_then(folder := sample(name), table)
    assert export(folder, table) == then


@pytest.mark.parametrize("name", SAMPLES)
def test_the_daemon_recovers_every_account_and_restates_none(sample, start, name):
    recovered = start(folder := sample(name))
    assert not recovered.restated
    found = {
        account.strategy: (plain(account.balance), plain(account.equity), account.standing)
        for account in summarise_accounts(recovered.engine)
    }
    then = as_exported_then(folder, "accounts")
    assert found == {row["strategy"]: (row["balance"], row["equity"], row["standing"]) for row in then}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_tape_is_read_and_the_report_is_built(sample, name):
    folder = sample(name)
    assert sum(isinstance(one, events.Trades) for one in Inputs([folder], pytest.fail).events()) >= 10
    with Journal(StateFolder(folder).journal) as journal:
        report = build_report(journal)
    assert set(report.strategies) == {row["strategy"] for row in as_exported_then(folder, "accounts")}


@pytest.mark.parametrize("name", SAMPLES)
def test_it_verifies(sample, name):
    proof = verify(StateFolder(folder := sample(name)))
    assert proof.rows["fills"] == len(as_exported_then(folder, "fills"))


def test_v1_keeps_its_positions_orders_and_signals(sample, start):
    engine = start(sample("v1")).engine
    assert positions(engine) == {
        ("onnx", ETH): (D("-0.4"), D("-996.036"), 1798880404697166639),
        ("coin", ETH): (D("-0.39"), D("-974.9259"), 1798880385525773343),
        ("hold", BTC): (D("0.015"), D("974.9415"), 1798880385488044842),
        ("hold", ETH): (D("0.39"), D("974.9298"), 1798880385525773343),
    }
    assert orders(engine) == {
        "maker-1": ("target", "open", 1, D("6.02"), D("2489.01")),
        "maker-2": ("target", "open", 1, D("0.229"), D("65298.5")),
    }
    wishes = {seat: trader.state.wish for seat, trader in each_trader(engine).items()}
    assert {
        seat: (w.signal.exposure, w.target.qty, w.expires_ns) for seat, w in wishes.items() if w.target.qty
    } == {
        ("onnx", ETH): (-1, D("-0.4"), 1798880408146121622),
        ("coin", ETH): (-1, D("-0.39"), NEVER),
        ("hold", BTC): (1, D("0.015"), NEVER),
        ("hold", ETH): (1, D("0.39"), NEVER),
        ("maker", BTC): (1, D("0.229"), NEVER),
        ("maker", ETH): (1, D("6.02"), NEVER),
    }


def test_v1_keeps_what_every_model_and_gate_had_learned(sample, start):
    engine = start(sample("v1")).engine
    models = {seat: trader.guard.plugin for seat, trader in each_trader(engine).items()}
    assert all(models.values())
    for name in ("online", "online_gated"):
        for symbol, updates, log_loss in ((BTC, 170, 1.012521148245858), (ETH, 169, 1.0607517051003512)):
            health = models[name, symbol].health()
            assert (health["updates"], health["log_loss"]) == (updates, pytest.approx(log_loss, rel=1e-12))
    assert models["onnx", BTC].state.confidence == pytest.approx(0.4513468, abs=1e-6)
    assert [models["matching", symbol].state.reduced for symbol in (BTC, ETH)] == [True, False]
    forecast = models["flow", BTC].state
    assert (forecast.mean, forecast.variance) == (0.0002079551882625844, 1.3292763737587772e-05)
    assert models["patterns", BTC].health() == {"formations": 0}
    assert (models["coin", BTC].state.draws, models["coin", BTC].state.next_ns) == (1, 1798880445238044842)
    gate = engine.feeds[ETH].gates["familiar"].health()
    assert (gate["scores"], gate["threshold"]) == (20, pytest.approx(-25.0756855))


def test_v1_exits_keeps_its_stops_halt_and_failures(sample, start):
    engine = start(sample("v1-exits")).engine
    opened_ns, qty = START_NS + 550 * MILLISECOND, D("9.995")
    assert positions(engine) == {
        ("bracket", SYMBOL): (qty, D("1000.4995"), opened_ns),
        ("trailing", SYMBOL): (-qty, D("-999.5"), opened_ns),
    }
    assert orders(engine) == {
        "bracket-2": ("exits", "untriggered", -1, qty, None, 95, False, None),
        "bracket-3": ("exits", "untriggered", -1, qty, None, 120, True, None),
        "trailing-2": ("exits", "untriggered", 1, qty, None, D("104.5"), True, 8),
    }
    bracket = engine.runners["bracket"].traders[SYMBOL]
    assert bracket.state.wish.expires_ns == START_NS + 3600 * SECOND + 300 * MILLISECOND
    assert bracket.guard.plugin.state.books == 10
    assert engine.runners["halted"].account.state.halt == "drawdown"
    assert engine.runners["failed"].state.failure.startswith("ValueError: as asked")
    assert engine.feeds[SYMBOL].gates["broken"].verdict() == (0, "it has failed")


def test_v2_keeps_its_quotes_portfolio_message_and_retrained_model(sample, start):
    engine = start(sample("v2")).engine
    assert positions(engine) == {
        ("quoter", ETH): (D("0.22"), D("549.89640306"), 1798912242610512088),
        ("portfolio", BTC): (D("-0.015"), D("-978.6795"), 1798912256020000000),
        ("portfolio", ETH): (D("0.39"), D("975.8814"), 1798912256020000000),
        ("outside", BTC): (D("-0.007"), D("-455.1771"), 1798912243101386823),
        ("retrained", BTC): (D("0.015"), D("978.846"), 1798912257218191357),
    }
    assert orders(engine) == {
        "quoter-84": ("quotes", "open", 1, D("0.11"), D("2502.61")),
        "quoter-85": ("quotes", "open", 1, D("0.11"), D("2477.58")),
        "quoter-86": ("quotes", "open", -1, D("0.11"), D("2502.62")),
        "outside-2": ("exits", "untriggered", 1, D("0.007"), None, 70_000, True, None),
        "outside-3": ("exits", "untriggered", 1, D("0.007"), None, 60_000, False, None),
    }
    assert engine.runners["outside"].traders[BTC].state.wish.expires_ns == 1798915843081386823
    assert engine.runners["portfolio"].portfolio.guard.plugin.state.turns == 7
    served = engine.runners["retrained"].traders[BTC].guard.plugin.params.model
    assert served.parent.name.startswith("3e790d344a14")


def test_v3_keeps_its_stopped_plug_ins_barred(sample, start):
    engine = start(sample("v3")).engine
    assert {key: cause[:25] for key, cause in engine.warden.barred.items()} == {
        "strategies.hangs": "it hung, and was interrup",
        "strategies.dawdles": "it kept the engine behind",
    }
    assert {seat: held[0] for seat, held in positions(engine).items()} == {
        ("coin", ETH): D("-0.39"),
        ("hold", BTC): D("0.015"),
        ("hold", ETH): D("0.39"),
    }
