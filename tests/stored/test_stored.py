"""State folders kept from each format version. They are never made again: a later tickpaper must open them.

`v1` is a demo run with every strategy kind, a reload, resting orders and a pause, ended by kill -9.
"""

import csv
import shutil
from pathlib import Path

import pytest

from support import export
from tickpaper.data.inputs import Inputs
from tickpaper.engine.summary import summarise_accounts
from tickpaper.report.build import build_report
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.recovery import recover
from tickpaper.units import plain

HERE = Path(__file__).parent


@pytest.fixture(params=["v1"])
def stored(request, tmp_path):
    shutil.copytree(HERE / request.param, tmp_path / "state")
    return tmp_path / "state"


def as_exported_then(stored, table):
    with (stored / f"{table}.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("table", ["accounts", "fills"])
def test_the_journal_exports_what_it_did_then(stored, table):
    then = as_exported_then(stored, table)
    assert [{column: row[column] for column in then[0]} for row in export(stored, table)] == then


def test_the_daemon_recovers_every_account_order_and_model(stored):
    folder = StateFolder(stored)
    with Journal(folder.journal, writable=True) as journal:
        recovered = recover(folder, journal, pytest.fail)
    engine, then = recovered.engine, as_exported_then(stored, "accounts")
    found = {
        account.strategy: (plain(account.balance), account.standing) for account in summarise_accounts(engine)
    }
    assert found == {row["strategy"]: (row["balance"], row["standing"]) for row in then}
    assert all(trader.strategy for desk in engine.desks.values() for trader in desk.traders.values())
    assert engine.desks["online"].traders["BTCUSDT"].strategy.health()["updates"] > 100
    assert "open" in [
        order.status for venue in engine.desks["maker"].broker.engaged for order in venue.orders.values()
    ]


def test_the_tape_is_read_and_the_report_is_built(stored):
    assert sum(1 for _ in Inputs([stored], pytest.fail).events()) > 1000
    with Journal(StateFolder(stored).journal) as journal:
        report = build_report(journal)
    assert set(report.strategies) == {row["strategy"] for row in as_exported_then(stored, "accounts")}
