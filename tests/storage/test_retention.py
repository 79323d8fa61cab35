"""Thinning bounds the folder, and changes no money and no verdict."""

import os
import shutil
import sqlite3
import time
from contextlib import closing

import msgspec
import numpy as np
import pytest

from storage.runs import CONFIG, PLUGINS, SYMBOLS, Run, checkpoints, contents, money, query, tapes
from storage.test_recover import mend, report, start
from support import START_NS, export
from tickpaper import events, grid
from tickpaper.commands.setup import check
from tickpaper.grid import MID
from tickpaper.replay.verify import verify
from tickpaper.storage.export import omissions
from tickpaper.storage.folder import StateFolder
from tickpaper.storage.journal import Journal
from tickpaper.storage.models import pin_model
from tickpaper.storage.recorder import Recorder
from tickpaper.storage.retention import thinning
from tickpaper.storage.retention.picks import pick_equity, pick_prices
from tickpaper.storage.schema.journal_steps import STEPS
from tickpaper.units import DAY, SECOND

BUSY = CONFIG.replace("every_s = 7", "every_s = 200").replace(':Quoter"', ':Quoter"\naway = 0.45')
BUSY += f'[strategies.wavers]\nkind = "{PLUGINS}:Wavers"\n'
THINNED = ("mids", "signals", "orders", "order_updates", "equity", "health")
# What the report says that it takes only from the time after the thinned rows.
OF_RECENT_ROWS = {"signals", "markouts", "confidence", "blocked", "resting_orders", "break_even"}
COARSER = {"health", "price_charts", "drawdowns"}  # of which the deepest is still `max_drawdown`


@pytest.fixture(autouse=True)
def _coarse_grid(monkeypatch):
    """So that an hour is sampled as a month would be."""
    monkeypatch.setattr(grid, "MAX_STEPS", 100)


@pytest.fixture(scope="module")
def _hour(tmp_path_factory):
    """With a short epoch, a gap and a reset among its old rows."""
    with Run(state := tmp_path_factory.mktemp("hour") / "state", BUSY) as run:
        run.trade(900, 2).rotate().reload(f"{BUSY}notional = 2000")
        run.trade(200, 2).reload(f"{BUSY}notional = 3000")
        run.send(events.Disconnected, SYMBOLS, "as asked")
        run.now_ns += 70 * SECOND
        run.trade(700, 2).send(events.Command, "reset", "coin")
        run.trade(900, 2).rotate().trade(60, 2).rotate().trade(60, 2).stop()
    return state


@pytest.fixture
def old(_hour, tmp_path):
    state = shutil.copytree(_hour, tmp_path / "state")
    for file in state.rglob("*"):
        os.utime(file, (time.time() - 3 * 86_400,) * 2)
    return state


def expire(state, steps=10**9):
    """As the daemon does with a retention of one day. Returns how many steps the thinning took."""
    with Journal(state / "journal.sqlite", writable=True) as journal:
        recorder = Recorder(StateFolder(state), journal)
        recorder.expire(DAY)
        taken = 0
        while taken < steps and recorder._thinner.has_work:
            recorder.thin(0)
            taken += 1
        recorder.close()
    return taken


def lasting(value):
    if isinstance(value, dict):
        return {key: lasting(each) for key, each in value.items() if key not in OF_RECENT_ROWS | COARSER}
    return [lasting(each) for each in value] if isinstance(value, list) else value


def old_rows(state, table, until_ns):
    size = "total(length(points))" if table == "mids" else "count(*)"
    return query(state, f"SELECT {size} FROM {table} WHERE time_ns <= ?", until_ns)[0][0]


def test_the_report_is_the_same_to_the_last_digit_but_for_what_it_says_was_thinned(old, _hour):
    assert expire(old) > 50  # in small steps
    before, after = report(_hour), report(old)
    assert len(before.strategies["wavers"].epochs) == 3 and before.strategies["quoter"].quoting
    assert lasting(msgspec.to_builtins(after.strategies)) == lasting(msgspec.to_builtins(before.strategies))
    assert after.outages == before.outages and money(old) == money(_hour)
    ((until_ns,),) = query(old, "SELECT value FROM facts WHERE name = 'thinned_until_ns'")
    assert after.thinned_until_ns == until_ns and before.thinned_until_ns is None
    assert START_NS + 2700 * SECOND < until_ns < START_NS + 2800 * SECOND
    for table in THINNED:
        assert 0 < old_rows(old, table, until_ns) < 0.6 * old_rows(_hour, table, until_ns), table
        recent = f"SELECT rowid, * FROM {table} WHERE time_ns > ?"
        assert query(old, recent, until_ns) == query(_hour, recent, until_ns)
    filled = [[one for one in export(state, "orders") if one["filled_qty"] != "0"] for state in (old, _hour)]
    assert filled[0] == filled[1]
    with Journal(old / "journal.sqlite") as journal:
        assert "kept only some of the signals" in omissions(journal, "signals")[0]
        assert not omissions(journal, "fills")
    assert len(tapes(old)) == 2 and len(checkpoints(old)) == 3
    assert verify(StateFolder(old)).first_record and not start(old).restated and not mend(old)


def test_the_verdict_stays_the_same_as_the_run_grows_on_to_coarser_grids(old, _hour, monkeypatch):
    expire(old)
    monkeypatch.setattr(grid, "MAX_STEPS", 10)
    before, after = (msgspec.to_builtins(report(state).strategies) for state in (_hour, old))
    assert lasting(after) == lasting(before)


def test_thinning_that_is_killed_and_begun_again_comes_to_the_same(old, tmp_path):
    steps = expire(whole := shutil.copytree(old, tmp_path / "whole"))
    for stop in (3, steps // 4, steps // 3):
        expire(old, stop)
    expire(old)
    for table in THINNED:
        assert query(old, f"SELECT rowid, * FROM {table}") == query(whole, f"SELECT rowid, * FROM {table}")


def test_the_whole_folder_levels_off(tmp_path, monkeypatch):
    def size():
        run.journal.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return sum(file.stat().st_size for file in run.folder.path.rglob("*") if file.is_file())

    monkeypatch.setattr(grid, "MAX_STEPS", 2)
    monkeypatch.setattr(thinning, "SPARE_PAGES", 0)
    quiet = CONFIG.partition("[strategies.")[0] + f'[strategies.wavers]\nkind = "{PLUGINS}:Wavers"\n'
    sizes, growths = [], []
    with Run(tmp_path / "state", quiet) as run:
        for _ in range(8):
            before = size()
            run.trade(200, 1).rotate()
            growths.append(size() - before)
            run.recorder.expire(1)
            run.recorder.thin(60)
            sizes.append(size())
    assert sizes[-1] - sizes[3] < 0.1 * sum(growths[4:])


def test_freed_pages_go_back_to_the_disk(old, monkeypatch):
    monkeypatch.setattr(thinning, "SPARE_PAGES", 0)
    before = (old / "journal.sqlite").stat().st_size
    expire(old)
    assert (old / "journal.sqlite").stat().st_size < 0.5 * before


def test_a_journal_of_an_older_version_shrinks_at_a_start_and_keeps_its_rowids(old):
    with closing(sqlite3.connect(old / "journal.sqlite")) as db:
        db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    expire(old)
    before, size = query(old, "SELECT rowid, * FROM orders"), (old / "journal.sqlite").stat().st_size
    with Run(old, f"{BUSY}notional = 3000") as run:
        run.recorder.compact()
        assert not run.commit().notices and run.journal.pragma("auto_vacuum") == 2
    assert (old / "journal.sqlite").stat().st_size < 0.5 * size
    assert query(old, "SELECT rowid, * FROM orders")[: len(before)] == before
    assert query(old, "PRAGMA user_version") == [(len(STEPS),)] and verify(StateFolder(old)).rows


def test_only_models_and_downloads_that_nothing_needs_are_deleted(old):
    (served,) = old.glob("models/*")
    stale, fresh = (old / pin_model(content, StateFolder(old)) for content in (b"stale", b"fresh"))
    (home := old / "retraining" / "key").mkdir(parents=True)
    (home / "old.parquet").touch(), (home / "new.parquet").touch()
    for path in (served, stale.parent, home / "old.parquet"):
        os.utime(path, (1, 1))
    expire(old, 0)
    assert set(old.glob("models/*")) == {served, fresh.parent}
    assert [path.name for path in home.iterdir()] == ["new.parquet"]


def test_nothing_goes_while_the_tape_is_within_the_retention(_hour, tmp_path):
    before = contents(state := shutil.copytree(_hour, tmp_path / "state"))
    assert expire(state) == 0 and contents(state) == before


def test_the_wal_is_cut_back_after_a_slow_reader(tmp_path):
    with Journal(path := tmp_path / "journal.sqlite", writable=True) as journal:
        with Journal(path) as reader, reader.transaction():
            reader.facts()
            journal.set_facts(large=bytes(12_000_000))
            assert path.with_name("journal.sqlite-wal").stat().st_size > 12_000_000
        for number in range(3):
            journal.set_facts(number=number)
        assert path.with_name("journal.sqlite-wal").stat().st_size <= 8 * 2**20


@pytest.mark.parametrize("seed", range(5))
def test_picks_keep_each_spans_range_and_the_deepest_fall(seed):
    chance = np.random.default_rng(seed)
    points = np.zeros(400, MID)
    points["time"], points["mid"] = np.arange(400), chance.normal(size=400).cumsum()
    walk, moments = points["mid"].copy(), np.sort(chance.choice(400, 9, replace=False))
    points["mid"][chance.choice(400, 3)] = np.nan
    kept = pick_prices(points, moments)
    assert len(kept) <= 3 * 10 + 3 * 3 + 1
    for after, until in zip([-1, *moments], [*moments, 400], strict=True):
        whole, thin = (one["mid"][(one["time"] > after) & (one["time"] <= until)] for one in (points, kept))
        for figure in (np.nanmin, np.nanmax, lambda mids: mids[-1], lambda mids: np.isnan(mids).sum()):
            assert not len(whole) or np.array_equal(figure(whole), figure(thin), equal_nan=True)
    few = walk[pick_equity(points["time"], walk, moments[:1])]
    assert len(few) <= 13
    assert (np.maximum.accumulate(few) - few).max() == (np.maximum.accumulate(walk) - walk).max()


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (CONFIG, "about 260 to 680 MB a day, as measured on liquid symbols and fast strategies. Nothing is"),
        (
            f"{CONFIG}[storage]\nretention_days = 30",
            "it keeps 7.8 to 20 GB, plus about 450 bytes",
        ),
        (
            "[feed]\ndepth = 200\nuniverse = {top = 30}",
            "3.3 to 8.4 GB a day, as measured on liquid symbols, and more",
        ),
    ],
)
def test_check_says_how_much_disk_a_day_takes(tmp_path, capsys, config, said):
    (tmp_path / "config.toml").write_text(config)
    check(tmp_path / "config.toml")
    assert said in capsys.readouterr().out
