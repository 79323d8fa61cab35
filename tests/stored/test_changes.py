"""What becomes of a stored folder when the code, or the folder, is no longer as it was."""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from decimal import Decimal as D
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from msgspec import inspect

from support import SYMBOL, export, tickpaper
from tickpaper import InputError, events
from tickpaper.bars.bar import BAR
from tickpaper.data.inputs import Inputs
from tickpaper.engine.engine import EngineState
from tickpaper.engine.feed import FeedState
from tickpaper.engine.restatement import RestatedAccount
from tickpaper.engine.runner import RunnerState
from tickpaper.engine.trader import TraderState
from tickpaper.market.market import FeatureCache, Prices
from tickpaper.market.pipeline import PIPELINE
from tickpaper.rows import Notice
from tickpaper.storage import caches, journal
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.recorder import Batch, Recorder
from tickpaper.storage.schema import engine as stored
from tickpaper.storage.schema import tape
from tickpaper.storage.schema.journal_steps import STEPS, Step
from tickpaper.storage.tape import decode_record

NOBODY = 65534


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run_sql(folder, statement, *values):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as db, db:
        return db.execute(statement, values).fetchall()


def field_paths(kind, path=""):
    if isinstance(kind, inspect.StructType):
        fields = [field for field in kind.fields if field.name != "place"]  # an order's place is a cache
        return {
            found for f in fields for found in (f"{path}.{f.name}", *field_paths(f.type, f"{path}.{f.name}"))
        }
    inner = [*getattr(kind, "types", ()), getattr(kind, "value_type", None), getattr(kind, "item_type", None)]
    return {found for member in filter(None, inner) for found in field_paths(member, path)}


@pytest.mark.parametrize(
    ("running", "record"),
    [
        (EngineState, stored.StoredEngineState),
        (FeedState, stored.StoredFeedState),
        (Prices, stored.StoredPrices),
        (RunnerState, stored.StoredRunnerState),
        (TraderState, stored.StoredTraderState),
        (RestatedAccount, tape.StoredRestatedAccount),
    ],
)
def test_every_field_of_a_running_state_has_its_place_in_a_record(running, record):
    assert field_paths(inspect.type_info(running)) == field_paths(inspect.type_info(record))


def test_an_account_with_a_key_that_is_not_known_is_refused_and_not_read_as_flat(sample, start):
    run_sql(folder := sample("v1"), "UPDATE accounts SET state = replace(state, '\"positions\"', '\"held\"')")
    with pytest.raises(InputError, match="unknown field `held`"):
        start(folder)


def test_accounts_are_compared_by_value_and_not_as_text(sample, start):
    for name, text in run_sql(folder := sample("v1"), "SELECT strategy, state FROM accounts"):
        account = json.loads(text)
        account["balance"] += "000"
        run_sql(
            folder,
            "UPDATE accounts SET state = ? WHERE strategy = ?",
            json.dumps(account, sort_keys=True),
            name,
        )
    assert not start(folder).restated


def test_a_new_column_reaches_writers_by_migration_and_readers_by_disguise(sample, start, monkeypatch):
    view = "CREATE TEMP VIEW accounts AS SELECT 'none' AS note, * FROM main.accounts;"
    step = Step("ALTER TABLE accounts ADD COLUMN note TEXT DEFAULT 'none';", view)
    monkeypatch.setattr(journal, "STEPS", [*STEPS, step])
    monkeypatch.setattr(journal, "JOURNAL_FORMAT", len(STEPS) + 1)
    folder = sample("v1-exits")
    before, accounts = contents(folder), export(folder, "accounts")
    with journal.Journal(folder / "journal.sqlite") as reader:
        assert reader.db.execute("SELECT DISTINCT note FROM accounts").fetchall() == [("none",)]
    assert contents(folder) == before
    start(folder)
    assert run_sql(folder, "SELECT DISTINCT note FROM accounts") == [("none",)]
    assert export(folder, "accounts") == accounts


def test_a_migrated_journal_has_the_columns_of_a_new_one(sample, start, tmp_path):
    """So a column that is added to a released step, and not by a new one, fails here."""
    start(folder := sample("v1-exits"))
    with journal.Journal(tmp_path / "journal.sqlite", writable=True):
        pass
    columns = "SELECT t.name, c.name, c.type FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY 1, 2"
    assert run_sql(folder, columns) == run_sql(tmp_path, columns) != []


def test_a_row_that_does_not_fit_its_table_is_not_blamed_on_the_disk(sample):
    run_sql(folder := sample("v1-exits"), "ALTER TABLE notices DROP COLUMN detail")
    batch = Batch(1, [b"1 {}\n"], [Notice(1, "info", "event", "", "", "")], [], None, False)
    with journal.Journal(folder / "journal.sqlite", writable=True) as writer:
        recorder = Recorder(StateFolder(folder), writer)
        with pytest.raises(sqlite3.OperationalError, match="no column named detail"):
            recorder.write(batch)


def test_a_kill_in_the_middle_of_a_migration_loses_nothing(sample, start):
    folder = sample("v1-exits")
    script = f"""
import os, sqlite3, pathlib
from tickpaper.storage.journal import Journal
def connect(*arguments, connect=sqlite3.connect, **options):
    db = connect(*arguments, **options)
    db.set_trace_callback(lambda sql: "user_version =" in sql and os.kill(os.getpid(), 9))
    return db
sqlite3.connect = connect
Journal(pathlib.Path({str(folder / "journal.sqlite")!r}), writable=True)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert run_sql(folder, "PRAGMA user_version") == [(1,)]
    assert run_sql(folder, "SELECT name FROM sqlite_master WHERE name = 'doubts'") == []
    recovered = start(folder)
    assert not recovered.restated and recovered.engine.runners["bracket"].account.position(SYMBOL) == D(
        "9.995"
    )
    assert run_sql(folder, "PRAGMA user_version") == [(len(STEPS),)]


def test_features_of_another_layout_are_warmed_again_and_the_money_stays(sample, start, monkeypatch):
    kept = start(shutil.copytree(folder := sample("v1-exits"), folder.with_name("copy"))).engine
    assert kept.feeds[SYMBOL].market.vectors == 10
    longer = [*PIPELINE.descr[:-1], ("normalised", "<f8", (14,))]
    other = caches.CacheFormat("features", 1, FeatureCache, longer, caches.FEATURE_NAMES)
    monkeypatch.setattr(caches.FEATURE_CACHE, "version", other.version)
    recovered = start(folder)
    market = recovered.engine.feeds[SYMBOL].market
    assert (market.vectors, market.features.any(), market.bid) == (0, False, 98)
    assert not recovered.restated
    assert (
        recovered.engine.runners["bracket"].broker.margin.equity()
        == kept.runners["bracket"].broker.margin.equity()
    )


def test_bars_on_an_old_tape_are_read_by_name_when_bars_gain_a_column(sample, monkeypatch):
    wider = np.dtype([BAR.descr[0], ("turnover", "f8"), *BAR.descr[1:]])
    monkeypatch.setattr(tape, "BAR", wider)
    monkeypatch.setattr(tape, "empty_bars", lambda count: np.zeros(count, wider))
    taped = list(Inputs([sample("v1-exits")], pytest.fail).events())
    (history,) = [one for one in taped if isinstance(one, events.BarHistory)]
    (carried,) = [one for one in taped if isinstance(one, events.Carryover)]
    taped_again = decode_record(history.time_ns, tape.encode_record(history))
    for raw in (history.bars, carried.bars["1m"], taped_again.bars):
        bars = np.frombuffer(raw, wider)
        assert bars[["close", "open_interest"]].tolist() == [(98, 50), (99, 60), (100, 70)]
    assert events.book_levels(carried.book)["bids"] == [(97, 1000), (96, 5)]


def test_a_restatement_on_an_old_tape_is_read(sample):
    ((state,),) = run_sql(sample("v1-exits"), "SELECT state FROM accounts WHERE strategy = 'bracket'")
    line = json.dumps({"tickpaper": "restate", "time_ns": 5, "accounts": {"bracket": state}})
    restated = decode_record(5, line.encode()).accounts["bracket"]
    assert restated.account.positions[SYMBOL].qty == D("9.995") and list(restated.symbols) == [SYMBOL]


@pytest.mark.parametrize("command", [("export", "fills"), ("report", "--json"), ("verify",)])
def test_readers_leave_an_older_folder_as_it_was(sample, command):
    before = contents(folder := sample("v1-exits"))
    assert tickpaper(command[0], folder, *command[1:]).stdout
    assert contents(folder) == before


@pytest.fixture
def public_path():
    """Unlike `tmp_path`, another user can reach it."""
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def test_a_folder_that_cannot_be_written_is_read(sample, public_path):
    fills = export(folder := shutil.copytree(sample("v1-exits"), public_path / "state"), "fills")
    script = f"""
import os, pathlib
from tickpaper.replay.verify import verify
from tickpaper.report.build import build_report
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
def read():
    folder = StateFolder(pathlib.Path({str(folder)!r}))
    with Journal(folder.journal) as journal:
        return len(build_report(journal).strategies), verify(folder).rows["fills"]
read()  # loads all that it needs, while it still may
for path in [pathlib.Path({str(folder)!r}), *pathlib.Path({str(folder)!r}).rglob("*")]:
    path.chmod(0o555)
if os.geteuid() == 0:
    os.setuid({NOBODY})
print(*read())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.split() == ["6", str(len(fills))], result.stderr


def test_an_edited_copy_of_a_plug_in_is_refused_and_never_run(sample, start, tmp_path):
    (copy,) = (folder := sample("v1-exits")).glob("models/*/guarded.py")
    copy.write_text(f"{copy.read_text()}\nopen({str(tmp_path / 'ran')!r}, 'w')\n")
    result = tickpaper("verify", folder, check=False)
    assert result.returncode == 1 and f"{copy} was altered" in result.stderr
    with pytest.raises(InputError, match="was altered"):
        start(folder)
    assert not (tmp_path / "ran").exists()
